"""A stamp that leaps away from its source's clock may be wild, or the first after a silence. Only later rows tell.

So the row is used, and its channel is put on trial: it goes on in a twin, and what it had is shelved. A near leap
takes the evidence along, and a far one starts afresh. If the old time comes back, so does all that was shelved.
If the source's clock follows the leap, the trial is over.
"""

from nctr.engine.kernel import inlined
from nctr.engine.tracks import clocks
from nctr.engine.tracks.state import (
    CLEAR,
    FAR,
    INHERIT,
    NEAR,
    NO_TRIAL,
    NONE,
    RENEW,
    SHOW,
    SWAP,
    Table,
    activate,
    find,
    note,
    open_channel,
    retire,
    unqueue,
)


@inlined
def twin_of(table: Table, channel: int) -> int:
    return find(table, table.channels[channel].track, table.channels[channel].stream, True)


@inlined
def _hand_over(table: Table, channel: int, twin: int, what: int) -> int:
    """The twin takes the channel's place."""
    old, new = table.channels[channel], table.channels[twin]
    new.ran_s, new.off_run, new.fed = old.ran_s, old.off_run, old.fed
    unqueue(table, twin)
    if old.active:
        activate(table, twin, channel)
    unqueue(table, channel)
    old.shelved, new.shelved, old.trial = True, False, NO_TRIAL
    note(table, what, old.track, twin, channel)
    return twin


@inlined
def leap(table: Table, channel: int, t: float, is_far: bool) -> int:
    """Begin a trial, and return the channel that goes on. A track with no room for a twin has no trial."""
    old = table.channels[channel]
    twin = twin_of(table, channel)
    if twin == NONE:
        twin = open_channel(table, old.track, True)
    if twin == NONE:
        return channel
    new = table.channels[twin]
    new.stream, new.source, new.cold, new.trial, new.stamps = old.stream, old.source, True, FAR if is_far else NEAR, 1
    new.first_t, new.t, new.from_t = t if is_far else old.first_t, t, old.t
    new.at, new.gap_s, new.range_m = table.tracks[old.track].now, old.gap_s, 0.0
    return _hand_over(table, channel, twin, SHOW if is_far else INHERIT)


@inlined
def go_on(table: Table, channel: int) -> int:
    """At a near leap's second stamp the two change places, so that recognizers go on with the windows that they had."""
    twin = twin_of(table, channel)
    old, new = table.channels[channel], table.channels[twin]
    new.t, old.t, new.at, old.at, new.stamps, old.stamps = old.t, new.t, old.at, new.at, old.stamps, new.stamps
    new.from_t, new.trial, old.cold, old.range_m = old.t, NEAR, True, 0.0
    return _hand_over(table, channel, twin, SWAP)


@inlined
def go_back(table: Table, channel: int) -> int:
    """The leap was wild. Returns the channel as it was before."""
    twin = _hand_over(table, channel, twin_of(table, channel), SHOW)
    retire(table, channel)
    old = table.channels[twin]
    old.from_t = table.tracks[old.track].t = old.t
    return twin


@inlined
def confirm(table: Table, channel: int) -> None:
    """The leap was real. A far one ends the track's old life, unless another channel carries that on."""
    twin, new = twin_of(table, channel), table.channels[channel]
    old, track = table.channels[twin], table.tracks[new.track]
    if new.trial == FAR and track.active <= 1:
        note(table, SHOW, new.track, twin, channel)
        note(table, RENEW, new.track, NONE, NONE)
        note(table, CLEAR, new.track, channel, twin)
    new.at = max(new.at, clocks.advanced(old.at, new.t - old.t, track.now, table.rules[0]))
    new.gap_s = clocks.longest(new.gap_s, new.t - old.t) if new.trial == NEAR else new.gap_s
    new.trial, new.from_t = NO_TRIAL, new.t
    retire(table, twin)


@inlined
def settle(table: Table, channel: int) -> int:
    """No more rows will come. One far stamp by itself was wild, unless its source's clock has followed it."""
    state = table.channels[channel]
    if state.trial == FAR and state.stamps < 2 and not state.from_t < state.t <= table.sources[state.source].t:
        return go_back(table, channel)
    if state.trial:
        confirm(table, channel)
    return channel
