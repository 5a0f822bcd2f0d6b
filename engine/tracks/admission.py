"""The kernels of the track table: which rows are in time, and where in the sequence each track ends.

They run before any model does, row by row, so that nothing depends on where a batch is cut. A channel is
never reused within a batch and a track's list only grows at its head, so an event's `head` still leads
to the track's channels as they were then.
"""

import numpy as np

from nctr.engine.kernel import inlined, record
from nctr.engine.limits import MAX_CHANNELS

NONE = -1

# What a row asks for.
OBSERVE, FINISH, CLOSE, SKIP, TICK = range(5)
# What became of it.
PROCESSED, LATE, DUPLICATE, CROWDED, ORPHANED, SKIPPED = range(6)


# Tracks are queued by when they were last fed, and so are each source's active channels. Channels that have
# ended wait in one more queue, until recognizers are told.
TRACK_QUEUE, ENDED_QUEUE, FIRST_SOURCE = range(3)
QUEUE = record(oldest="i4", newest="i4", t="f8")  # t: of the source's latest row
TRACK = record(older="i4", newer="i4", head="i4", active="i4", live="?", fed="i8", t="f8", range_rate_mps="f8")
CHANNEL = record(
    older="i4",
    newer="i4",
    next="i4",
    track="i4",
    stream="i4",
    source="i4",
    active="?",
    ended="?",  # it is in the queue of those
    cold="?",  # it has ended or was restored, so recognizers hold nothing for it
    opened="i8",  # the rows that had been admitted by then
    began="i8",  # by its last cold row, that one included
    fed="i8",  # and by its last row
    first_t="f8",
    t="f8",
    range_m="f8",
)
COUNTS = record(live="i8", free="i8", events="i8", rows="i8", expired="i8", evicted="i8")
ROW = record(
    t="f8", action="i4", track="i4", stream="i4", source="i4", part="i4",
    outcome="i4", channel="i4", fresh="?", new_track="?", has_evidence="?",
    answered="?",  # it gets a result
    began="i8",  # as in its channel: recognizers must start afresh where this changes
    range_m="f8", range_rate_mps="f8",  # what it says, or 0; and the track's latest
)  # fmt: skip
EVENT = record(row="i4", track="i4", head="i4", t="f8")  # row is NONE where the track ends
ENDED = record(channel="i4", stream="i4")


@inlined
def _enqueue(queue: np.ndarray, items: np.ndarray, item: int) -> None:
    items[item].older, items[item].newer = queue[0].newest, NONE
    if queue[0].newest == NONE:
        queue[0].oldest = item
    else:
        items[queue[0].newest].newer = item
    queue[0].newest = item


@inlined
def _dequeue(queue: np.ndarray, items: np.ndarray, item: int) -> None:
    older, newer = items[item].older, items[item].newer
    if older == NONE:
        queue[0].oldest = newer
    else:
        items[older].newer = newer
    if newer == NONE:
        queue[0].newest = older
    else:
        items[newer].older = older


@inlined
def _note(counts: np.ndarray, events: np.ndarray, tracks: np.ndarray, track: int, row: int) -> None:
    event = events[counts[0].events]
    event.row, event.track, event.head, event.t = row, track, tracks[track].head, tracks[track].t
    counts[0].events += 1


@inlined
def _unqueue(queues: np.ndarray, tracks: np.ndarray, channels: np.ndarray, channel: int) -> None:
    """Take a channel out of whichever queue it is in."""
    state = channels[channel]
    if state.active or state.ended:
        tracks[state.track].active -= state.active
        _dequeue(queues[state.source if state.active else ENDED_QUEUE :], channels, channel)
        state.active = state.ended = False


@inlined
def _deactivate(queues: np.ndarray, tracks: np.ndarray, channels: np.ndarray, channel: int) -> None:
    if channels[channel].active:
        _unqueue(queues, tracks, channels, channel)
        _enqueue(queues[ENDED_QUEUE:], channels, channel)
        channels[channel].ended = channels[channel].cold = True


@inlined
def _end(
    counts: np.ndarray,
    queues: np.ndarray,
    tracks: np.ndarray,
    channels: np.ndarray,
    events: np.ndarray,
    track: int,
) -> None:
    _note(counts, events, tracks, track, NONE)
    channel = tracks[track].head
    while channel != NONE:
        _deactivate(queues, tracks, channels, channel)
        channel = channels[channel].next
    _dequeue(queues, tracks, track)
    tracks[track].live = False
    counts[0].live -= 1


@inlined
def _expire(
    counts: np.ndarray,
    queues: np.ndarray,
    tracks: np.ndarray,
    channels: np.ndarray,
    events: np.ndarray,
    channel: int,
) -> None:
    """The channel's source has moved on. Its track ends if no other channel is still fed."""
    _deactivate(queues, tracks, channels, channel)
    if not tracks[channels[channel].track].active:
        counts[0].expired += 1
        _end(counts, queues, tracks, channels, events, channels[channel].track)


@inlined
def _find(tracks: np.ndarray, channels: np.ndarray, track: int, stream: int) -> int:
    channel = tracks[track].head if tracks[track].live else NONE
    while channel != NONE and channels[channel].stream != stream:
        channel = channels[channel].next
    return channel


@inlined
def _open(counts: np.ndarray, free: np.ndarray, tracks: np.ndarray, channels: np.ndarray, track: int) -> int:
    """A new channel for the track. A full track gives up an expired one, if it has any."""
    channel, length, spare = tracks[track].head, 0, NONE
    while channel != NONE:
        length += 1
        spare = spare if channels[channel].active else channel
        channel = channels[channel].next
    if length >= MAX_CHANNELS:
        return spare
    counts[0].free -= 1
    channel = free[counts[0].free]
    channels[channel].track, channels[channel].next = track, tracks[track].head
    tracks[track].head, channels[channel].opened = channel, counts[0].rows
    return channel


@inlined
def admit(
    counts: np.ndarray,
    queues: np.ndarray,
    free: np.ndarray,
    tracks: np.ndarray,
    channels: np.ndarray,
    events: np.ndarray,
    rows: np.ndarray,
    sequence: np.ndarray,
    time_to_live_s: float,
    max_tracks: int,
) -> None:
    """Give each row an outcome and a channel, and list the events."""
    counts[0].events = 0
    for number in sequence:
        row = rows[number]
        track, t = row.track, row.t
        row.outcome = SKIPPED if row.action == SKIP else PROCESSED
        if row.action == CLOSE and tracks[track].live:
            _end(counts, queues, tracks, channels, events, track)
        if row.action == FINISH:
            row.channel = _find(tracks, channels, track, row.stream)
            if row.channel != NONE and channels[row.channel].first_t <= t <= channels[row.channel].t:
                _note(counts, events, tracks, track, number)
            else:
                row.outcome = ORPHANED
        if row.action not in (OBSERVE, TICK):
            continue

        # A source has moved on only if two rows running say so: one wild time ends no other track.
        source = queues[row.source]
        while source.oldest != NONE:
            last_t = channels[source.oldest].t
            if min(abs(t - last_t), abs(source.t - last_t)) <= time_to_live_s:
                break
            _expire(counts, queues, tracks, channels, events, source.oldest)
        source.t = t
        if row.action == TICK:
            continue

        channel = _find(tracks, channels, track, row.stream)
        row.fresh = channel == NONE or abs(t - channels[channel].t) > time_to_live_s
        if not row.fresh and t <= channels[channel].t:
            row.outcome = DUPLICATE if t == channels[channel].t else LATE
            continue
        if row.fresh and channel != NONE:
            _expire(counts, queues, tracks, channels, events, channel)

        row.new_track = not tracks[track].live
        if row.new_track:
            if counts[0].live >= max_tracks:
                counts[0].evicted += 1
                _end(counts, queues, tracks, channels, events, queues[TRACK_QUEUE].oldest)
            tracks[track].live, tracks[track].head, channel = True, NONE, NONE
            tracks[track].range_rate_mps = np.nan
            counts[0].live += 1
        if channel == NONE:
            channel = _open(counts, free, tracks, channels, track)
        if channel == NONE:
            row.outcome = CROWDED
            continue

        if not row.new_track:
            _dequeue(queues, tracks, track)
        _enqueue(queues, tracks, track)
        _unqueue(queues, tracks, channels, channel)
        _enqueue(queues[row.source :], channels, channel)
        counts[0].rows += 1
        tracks[track].active += 1
        tracks[track].fed, tracks[track].t = counts[0].rows, t
        state = channels[channel]
        if row.range_m > 0 and state.range_m > 0 and not row.fresh:
            tracks[track].range_rate_mps = (row.range_m - state.range_m) / (t - state.t)
        state.range_m, row.range_rate_mps = row.range_m, tracks[track].range_rate_mps
        state.active, state.stream, state.source, state.t = True, row.stream, row.source, t
        state.fed = counts[0].rows
        if row.fresh:
            state.first_t = t
        if row.fresh or state.cold:
            state.began, state.cold = counts[0].rows, False
        row.channel, row.began = channel, state.began
        _note(counts, events, tracks, track, number)


@inlined
def release(
    counts: np.ndarray, queues: np.ndarray, free: np.ndarray, channels: np.ndarray, events: np.ndarray,
    ended: np.ndarray,
) -> int:  # fmt: skip
    """Free the channels of the tracks that ended, now that the batch is done with them.

    The channels that ended, with their track or before it, are listed in `ended`. Returns how many there are.
    """
    count = 0
    while queues[ENDED_QUEUE].oldest != NONE:
        channel = queues[ENDED_QUEUE].oldest
        _dequeue(queues[ENDED_QUEUE:], channels, channel)
        ended[count].channel, ended[count].stream, channels[channel].ended = channel, channels[channel].stream, False
        count += 1
    for event in events:
        channel = event.head if event.row == NONE else NONE
        while channel != NONE:
            channels[channel].stream = NONE
            free[counts[0].free] = channel
            counts[0].free += 1
            channel = channels[channel].next
    return count
