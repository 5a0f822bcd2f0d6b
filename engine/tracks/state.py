"""The track table's records, and the kernels that begin and end its tracks and channels.

A channel is never freed within a batch and a track's list only grows at its head, so an event's `head` still leads
to the track's channels as they were then.
"""

from typing import NamedTuple

import numpy as np

from nctr.engine.kernel import inlined, record
from nctr.engine.limits import MAX_CHANNELS

NONE = -1

# What a row asks for.
OBSERVE, FINISH, CLOSE, SKIP = range(4)
# What became of it.
PROCESSED, LATE, DUPLICATE, CROWDED, ORPHANED, SKIPPED = range(6)
# A channel whose time has leapt is on trial, and a shelved twin holds what it had before. See `leaps`.
NO_TRIAL, NEAR, FAR = range(3)
# An event is a row's number, or one of these. The first two give a final row, and the others move evidence.
END, RENEW, SHOW, INHERIT, SWAP, CLEAR, JOIN = range(-1, -8, -1)

# Tracks are queued by when they were last fed, and so are each source's active channels. Channels that have
# ended wait in one more queue, until recognizers are told.
TRACK_QUEUE, ENDED_QUEUE = range(2)
QUEUE = record(oldest="i4", newest="i4")
RULES = record(time_to_live_s="f8", first_wait_s="f8", longest_wait_s="f8", max_tracks="i8")
COUNTS = record(
    live="i8", free="i8", events="i8", rows="i8", expired="i8", evicted="i8",
    lapsed="i8",  # tracks that have ended while they had aliases
    now="f8",  # the engine's time. See `clocks`.
)  # fmt: skip
SOURCE = record(
    known="?", oldest="i4", newest="i4",
    reliability="f8", half_life_s="f8",  # as configured; the second is 0 where it is not
    t="f8",  # its clock
    high="f8", at="f8", offset_s="f8",  # the furthest that has gone; that in the engine's time; and their difference
    ran_s="f8",  # how far it has run in all, by which its silent channels expire
    is_doubtful="?", from_t="f8",  # its clock rests on one stamp; and what it read before that
    is_settled="?", revisit_s="f8",  # whether it has shown how often it comes back to a track, and that time
    off_run="i8", off_s="f8", off_t="f8", off_key="i8", off_key_t="f8",  # of the latest run of rows off its clock
)  # fmt: skip
PROBE = record(key="i8", t="f8", before_t="f8", gap_s="f8", revisit_s="f8", span_s="f8")
TRACK = record(
    older="i4", newer="i4", head="i4", active="i4", live="?", fed="i8",
    life="i8",  # how many tracks have ended in this slot
    alias="i4", alias_life="i8", aliases="i4",  # 1 + the slot that this id stands for, or 0; and how many stand for it
    t="f8", now="f8", seen="f8",  # at its last row: the stamp, its own time and the engine's
    range_rate_mps="f8",
)  # fmt: skip
CHANNEL = record(
    older="i4", newer="i4", next="i4", track="i4", stream="i4", source="i4", active="?",
    ended="?",  # it is in the queue of those
    cold="?",  # it has ended or was restored, so recognizers hold nothing for it
    shelved="?", trial="i4", from_t="f8",  # from_t: the time that it has just leapt from, or else `t`
    stamps="i8",  # how many different ones it has had since it began or leapt
    opened="i8",  # the rows that had been admitted by then
    began="i8",  # by its last cold row, that one included
    fed="i8",  # and by its last row
    first_t="f8", t="f8",  # its earliest stamp and its latest
    at="f8", heard="f8",  # that stamp in its track's time, and its track's time when it came
    gap_s="f8",  # its longest recent step
    ran_s="f8", off_run="i8",  # its source's at its last row; the second is 0 if that was on the clock
    range_m="f8", range_t="f8",
)  # fmt: skip
ROW = record(
    t="f8", action="i4", track="i4", stream="i4", part="i4",
    source="i4", key="i8",  # the clock that it moves, or NONE; and `clocks.keys`
    content="u4", outcome="i4", channel="i4", fresh="?", new_track="?",
    stepped_back="?", trial="i4",  # its channel's clock has; and the trial that it stands or falls with
    has_evidence="?", answered="?",  # the second: it gets a result
    began="i8",  # as in its channel: recognizers must start afresh where this changes
    home="i4", home_began="i8",  # the same for recognizers that take leaps in their stride
    evened_t="f8", rising_t="f8", period_s="f8",  # see `stamps.even`
    at="f8",  # when it came, in its track's time
    revisit_s="f8", time_to_live_s="f8",
    range_m="f8", range_rate_mps="f8",  # what it says, or 0; and the track's latest
)  # fmt: skip
EVENT = record(row="i4", track="i4", head="i4", channel="i4", twin="i4", t="f8", now="f8")
EVENTS_A_ROW = 12  # the most that a row can cause, with the end of what it opens
ENDED = record(channel="i4", stream="i4")


class Table(NamedTuple):
    counts: np.ndarray
    rules: np.ndarray
    queues: np.ndarray
    sources: np.ndarray
    probes: np.ndarray  # (sources, PROBES)
    free: np.ndarray  # the numbers of unused channels
    tracks: np.ndarray
    channels: np.ndarray
    paces: np.ndarray  # by channel: `stamps.PACE`
    seen: np.ndarray  # `stamps.is_repeat` keeps the latest rows' fingerprints here
    events: np.ndarray


@inlined
def enqueue(queue: np.recarray, items: np.ndarray, item: int, older: int) -> None:
    """Put an item after `older`, or first for NONE."""
    newer = queue.oldest if older == NONE else items[older].newer
    items[item].older, items[item].newer = older, newer
    if older == NONE:
        queue.oldest = item
    else:
        items[older].newer = item
    if newer == NONE:
        queue.newest = item
    else:
        items[newer].older = item


@inlined
def dequeue(queue: np.recarray, items: np.ndarray, item: int) -> None:
    older, newer = items[item].older, items[item].newer
    if older == NONE:
        queue.oldest = newer
    else:
        items[older].newer = newer
    if newer == NONE:
        queue.newest = older
    else:
        items[newer].older = older


@inlined
def note(table: Table, what: int, track: int, channel: int, twin: int) -> None:
    event, state = table.events[table.counts[0].events], table.tracks[track]
    event.row, event.track, event.head, event.channel, event.twin = what, track, state.head, channel, twin
    event.t, event.now = state.t, state.now
    table.counts[0].events += 1


@inlined
def unqueue(table: Table, channel: int) -> None:
    """Take a channel out of whichever queue it is in."""
    state = table.channels[channel]
    if state.active:
        table.tracks[state.track].active -= 1
        dequeue(table.sources[state.source], table.channels, channel)
    elif state.ended:
        dequeue(table.queues[ENDED_QUEUE], table.channels, channel)
    state.active = state.ended = False


@inlined
def activate(table: Table, channel: int, older: int) -> None:
    state = table.channels[channel]
    enqueue(table.sources[state.source], table.channels, channel, older)
    table.tracks[state.track].active += 1
    state.active = True


@inlined
def retire(table: Table, channel: int) -> None:
    """Recognizers will be told that they can let go of it."""
    state, queue = table.channels[channel], table.queues[ENDED_QUEUE]
    unqueue(table, channel)
    enqueue(queue, table.channels, channel, queue.newest)
    state.ended = state.cold = True


@inlined
def find(table: Table, track: int, stream: int, shelved: bool) -> int:
    channels = table.channels
    channel = table.tracks[track].head if table.tracks[track].live else NONE
    while channel != NONE and (channels[channel].stream != stream or channels[channel].shelved != shelved):
        channel = channels[channel].next
    return channel


@inlined
def room(table: Table, track: int, shelved: bool) -> tuple[bool, int]:
    """Whether a track can take one more channel, or one more shelved one; and an expired channel, if it has one."""
    channel, length, spare = table.tracks[track].head, 0, NONE
    while channel != NONE:
        state = table.channels[channel]
        if state.shelved == shelved:
            length += 1
            spare = spare if state.active else channel
        channel = state.next
    return length < MAX_CHANNELS, spare


@inlined
def attach(table: Table, track: int, channel: int) -> None:
    state = table.channels[channel]
    state.track, state.next, state.opened = track, table.tracks[track].head, table.counts[0].rows
    table.tracks[track].head = channel


@inlined
def open_channel(table: Table, track: int, shelved: bool) -> int:
    """A full track gives up an expired channel, if it has any."""
    has_room, spare = room(table, track, shelved)
    if not has_room:
        return NONE if shelved else spare
    table.counts[0].free -= 1
    channel = table.free[table.counts[0].free]
    attach(table, track, channel)
    table.channels[channel].shelved, table.channels[channel].trial = shelved, NO_TRIAL
    return channel


@inlined
def resolved(table: Table, track: int) -> int:
    """The track that an id stands for: its own, unless it is an alias of one that has not ended."""
    state = table.tracks[track]
    return state.alias - 1 if state.alias and table.tracks[state.alias - 1].life == state.alias_life else track


@inlined
def lift(table: Table, track: int) -> bool:
    """An alias is one no longer. Returns whether it was one."""
    target = resolved(table, track)
    table.tracks[track].alias = 0
    table.tracks[target].aliases -= target != track
    table.counts[0].lapsed += target != track
    return target != track


@inlined
def release(table: Table, events: np.ndarray, ended: np.ndarray) -> int:
    """Free the channels of the tracks that ended, now that the batch is done with them.

    The channels that ended, with their track or before it, are listed in `ended`. Returns how many there are.
    """
    count, channels, counts = 0, table.channels, table.counts[0]
    while table.queues[ENDED_QUEUE].oldest != NONE:
        channel = table.queues[ENDED_QUEUE].oldest
        unqueue(table, channel)
        ended[count].channel, ended[count].stream = channel, channels[channel].stream
        count += 1
    for event in events:
        channel = event.head if event.row == END else NONE
        while channel != NONE:
            channels[channel].stream = NONE
            table.free[counts.free] = channel
            counts.free += 1
            channel = channels[channel].next
    return count
