"""The kernels by which a track begins, expires and ends."""

import numpy as np

from nctr.engine.kernel import inlined, outlined
from nctr.engine.tracks import clocks, leaps
from nctr.engine.tracks.state import END, NONE, TRACK_QUEUE, Table, dequeue, enqueue, note, retire


@outlined
def end(table: Table, track: int) -> None:
    state, channels = table.tracks[track], table.channels
    channel = state.head
    while channel != NONE:
        if channels[channel].trial:
            leaps.settle(table, channel)
        channel = channels[channel].next
    channel = state.head
    while channel != NONE:
        if channels[channel].active:
            retire(table, channel)
        channel = channels[channel].next
    note(table, END, track, NONE, NONE)
    dequeue(table.queues[TRACK_QUEUE], table.tracks, track)
    table.counts[0].live -= 1
    state.live = False
    lapse(table, track)


@inlined
def lapse(table: Table, track: int) -> None:
    """The aliases of an id that has no track stand for it no longer."""
    state = table.tracks[track]
    table.counts[0].lapsed += state.aliases > 0
    state.life, state.aliases = state.life + 1, 0


@outlined
def expire(table: Table, channel: int) -> None:
    """The channel's source has moved on. Its track ends if no other channel is still fed."""
    track = table.channels[channel].track
    if table.channels[channel].active:
        retire(table, leaps.settle(table, channel))
    if not table.tracks[track].active:
        table.counts[0].expired += 1
        end(table, track)


@inlined
def expire_silent(table: Table, number: int) -> None:
    source = table.sources[number]
    patience_s = clocks.patience_s(source, table.rules[0])
    while source.oldest != NONE and source.ran_s - table.channels[source.oldest].ran_s > patience_s:
        expire(table, source.oldest)


@inlined
def feed(table: Table, track: int) -> bool:
    """Make a track the one that was fed last. Returns whether it had to be begun."""
    state, counts, queue = table.tracks[track], table.counts[0], table.queues[TRACK_QUEUE]
    is_new = not state.live
    if is_new:
        if counts.live >= table.rules[0].max_tracks:
            counts.evicted += 1
            end(table, queue.oldest)
        state.live, state.head, state.now, state.seen, state.range_rate_mps = True, NONE, 0.0, counts.now, np.nan
        counts.live += 1
    else:
        dequeue(queue, table.tracks, track)
    enqueue(queue, table.tracks, track, queue.newest)
    counts.rows += 1
    state.fed = counts.rows
    return is_new
