"""The kernels by which channels leave one track and join another."""

import numpy as np

from nctr.engine.kernel import inlined, outlined, record
from nctr.engine.tracks import lives
from nctr.engine.tracks.state import (
    JOIN,
    NO_TRIAL,
    NONE,
    Table,
    activate,
    attach,
    find,
    lift,
    note,
    resolved,
    room,
    unqueue,
)

# For one link: the channels that it brings are `staged[start:stop]`. The rest is of the track that they come from.
ARRIVAL = record(start="i8", stop="i8", t="f8", now="f8", idle_s="f8", range_rate_mps="f8")


@outlined
def channels_of(table: Table, tracks: np.ndarray, found: np.ndarray) -> int:
    count = 0
    for track in tracks:
        channel = table.tracks[track].head
        while channel != NONE:
            found[count], channel, count = channel, table.channels[channel].next, count + 1
    return count


@outlined
def resolve(table: Table, tracks: np.ndarray) -> None:
    for number in range(len(tracks)):
        tracks[number] = resolved(table, tracks[number])


@outlined
def alias(table: Table, olds: np.ndarray, tracks: np.ndarray) -> None:
    """Each old id stands for a track from now on, or for none where that is NONE."""
    for number in range(len(olds)):
        old, track = olds[number], tracks[number]
        lift(table, old)
        if track != NONE and track != old and not table.tracks[old].live:
            table.tracks[old].alias, table.tracks[old].alias_life = track + 1, table.tracks[track].life
            table.tracks[track].aliases += 1


@outlined
def join(table: Table, rows: np.ndarray, arrivals: np.ndarray, staged: np.ndarray) -> None:
    """Give each row's track the channels that arrive for it. Each track's shelved ones come first."""
    counts = table.counts[0]
    for number in range(len(rows)):
        row, arrival = rows[number], arrivals[number]
        if arrival.start == arrival.stop:
            continue
        row.new_track, track = lives.feed(table, row.track), table.tracks[row.track]
        if row.new_track:
            track.t, track.now, track.seen = arrival.t, arrival.now, counts.now - arrival.idle_s
        earlier_s = arrival.idle_s - (counts.now - track.seen)  # its last row came than this track's
        shift_s = track.now - earlier_s - arrival.now
        if earlier_s < 0:
            track.t, track.now, track.seen = arrival.t, track.now - earlier_s, track.seen - earlier_s
        if np.isnan(track.range_rate_mps):
            track.range_rate_mps = arrival.range_rate_mps
        for channel in staged[arrival.start : arrival.stop]:
            own = _adopt(table, row.track, channel, shift_s)
            if own != NONE:
                note(table, JOIN, row.track, own, channel)
                table.events[counts.events - 1].now = shift_s
            if own != channel:
                table.channels[channel].stream = NONE
                table.free[counts.free] = channel
                counts.free += 1
        row.t, row.at, row.answered = row.t if abs(row.t) < np.inf else track.t, track.now, True
        note(table, number, row.track, NONE, NONE)


@inlined
def _was_fed_later(one: np.recarray, other: np.recarray, source: np.recarray) -> bool:
    return one.ran_s > other.ran_s or (source.off_s >= 0 and one.off_run == source.off_run != other.off_run)


@inlined
def _adopt(table: Table, track: int, channel: int, shift_s: float) -> int:
    """Returns the channel that takes its evidence: itself, the track's own of that stream, or NONE for want of room."""
    new = table.channels[channel]
    own, is_active = find(table, track, new.stream, False), new.active
    new.at, new.heard, new.active = new.at + shift_s, new.heard + shift_s, False
    if own == NONE:
        if not room(table, track, new.shelved)[0] or find(table, track, new.stream, new.shelved) != NONE:
            return NONE
        if new.trial and find(table, track, new.stream, True) == NONE:
            new.trial, new.from_t = NO_TRIAL, new.t
        attach(table, track, channel)
        own = channel
    elif new.shelved:
        return NONE
    state = table.channels[own]
    if own != channel and new.t > state.t and not (new.trial or state.trial):
        state.t, state.from_t, state.at, state.heard = new.t, new.t, new.at, new.heard
    if is_active and (not state.active or new.ran_s > state.ran_s):
        state.ran_s, state.off_run = new.ran_s, new.off_run
    is_active |= state.active
    if is_active:
        unqueue(table, own)
        older = table.sources[state.source].newest
        while older != NONE and _was_fed_later(table.channels[older], state, table.sources[state.source]):
            older = table.channels[older].older
        activate(table, own, older)
        state.fed = table.counts[0].rows
    return own
