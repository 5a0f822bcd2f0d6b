"""Tracks copied out of the table into a snapshot, and from one into a table."""

import numpy as np

from nctr.engine.limits import MAX_CHANNELS
from nctr.engine.storage.snapshot import CHANNELS, CLOCKS, TRACKS, Snapshot
from nctr.engine.tracks import joining, state
from nctr.engine.tracks.slots import filled
from nctr.engine.tracks.state import NONE, TRACK_QUEUE
from nctr.engine.tracks.table import TrackTable

_PROBE = "probe_"  # before the names of the probes' fields, among the clocks' columns


def save(table: TrackTable, slots: np.ndarray | None = None) -> tuple[Snapshot, np.ndarray, np.ndarray]:
    """A snapshot that has no evidence yet, and the slots of the tracks and of the channels in it.

    Of only some `slots`, it has no clocks.
    """
    arrays, (olds, targets) = table.arrays, table.aliases()
    if slots is None:
        sources, slots, held = list(table.sources), table.live(), np.flatnonzero(table.channels["stream"] != NONE)
    else:
        olds, targets = (one[np.isin(targets, slots)] for one in (olds, targets))
        sources, slots = [], slots[table.tracks["live"][slots]].astype(np.int32)
        held = np.empty(2 * MAX_CHANNELS * len(slots), np.int32)
        held = held[: joining.channels_of(arrays, slots, held)]
    slots, held = slots[table.tracks["fed"][slots].argsort()], held[table.channels["opened"][held].argsort()]
    chosen = table.channels[held]
    channels = {name: chosen[name].copy() for name in CHANNELS}
    channels["ran_s"] -= arrays.sources["ran_s"][chosen["source"]]
    by_slot = slots.argsort()
    used, stream = np.unique(channels["stream"], return_inverse=True)
    track = by_slot[slots.searchsorted(channels["track"], sorter=by_slot)]
    channels |= {"track": track.astype(np.int32), "stream": stream.astype(np.int32)}
    numbers = [table.sources[name] for name in sources]
    clocks = {
        name: (arrays.probes if name.startswith(_PROBE) else arrays.sources)[name.removeprefix(_PROBE)][numbers]
        for name in CLOCKS
    }
    snapshot = Snapshot(
        ids=table.ids(slots),
        streams=[table.streams.keys_by_number[number] for number in used],
        sources=sources,
        now=arrays.counts["now"].item(),
        aliases=dict(zip(table.ids(olds), table.ids(targets))),
        clocks=clocks,
        tracks={name: table.tracks[name][slots] for name in TRACKS},
        channels=channels,
        frames={},
    )
    return snapshot, slots, held


def load(table: TrackTable, snapshot: Snapshot) -> None:
    """Fill an empty table from a checked snapshot. Each track and channel takes the slot of its row there."""
    numbers = table.source_numbers(snapshot.sources, np.inf)
    for name, values in snapshot.clocks.items():
        records = table.arrays.probes if name.startswith(_PROBE) else table.arrays.sources
        records[name.removeprefix(_PROBE)][numbers] = values
    slots, held = table.track_numbers(snapshot.ids), _stage(table, snapshot)
    arrays, channels = table.arrays, table.channels[: len(held)]
    tracks = table.tracks[: len(slots)]
    tracks[:] = filled(state.TRACK, snapshot.tracks)
    arrays.counts["live"], arrays.counts["rows"], arrays.counts["now"] = len(tracks), len(tracks), snapshot.now

    tracks["live"], tracks["fed"] = True, 1 + slots
    tracks["active"] = np.bincount(channels["track"][channels["active"]], minlength=len(tracks))
    _enqueue(arrays.queues, tracks, slots, np.full(len(tracks), TRACK_QUEUE))

    # These two only order the channels, and must put them all before any that is yet to come.
    channels["opened"] = held - len(held)
    sources = arrays.sources[channels["source"]]
    is_off_clock = (sources["off_s"] >= 0) & (channels["off_run"] == sources["off_run"])
    channels["fed"] = np.lexsort((channels["fed"], is_off_clock, channels["ran_s"])).argsort() - len(held)
    queued = np.lexsort((channels["fed"], channels["source"]))
    queued = queued[channels["active"][queued]]
    _enqueue(arrays.sources, channels, queued, channels["source"][queued])
    listed = channels["track"].argsort(kind="stable")
    channels["next"][listed], later = _neighbours(listed, channels["track"][listed])
    tracks["head"] = listed[later == NONE]
    olds = table.track_numbers(list(snapshot.aliases))
    table.alias(olds, table.track_numbers(list(snapshot.aliases.values())))
    table.release(np.arange(len(table.slots)), table.events())


def join(table: TrackTable, snapshot: Snapshot, origins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Join to each row's track the snapshot's track at its place in `origins`, unless that is NONE.

    Returns the slots that the snapshot's channels were given.
    """
    held, channels = _stage(table, snapshot, len(rows)), snapshot.channels
    order = np.lexsort((~channels["shelved"], channels["track"]))
    arrivals, found = np.zeros(len(rows), joining.ARRIVAL), origins != NONE
    for name, side in (("start", "left"), ("stop", "right")):
        arrivals[name] = channels["track"][order].searchsorted(origins, side)  # type: ignore[call-overload]
    columns = snapshot.tracks | {"idle_s": snapshot.now - snapshot.tracks["seen"]}
    for name in ("t", "now", "idle_s", "range_rate_mps"):
        arrivals[name][found] = columns[name][origins[found]]
    joining.join(table.arrays, rows, arrivals, held[order])
    return held


def _stage(table: TrackTable, snapshot: Snapshot, rows: int = 0) -> np.ndarray:
    """Put the snapshot's channels into free slots, and return those."""
    channels = filled(state.CHANNEL, snapshot.channels)
    sources = table.source_numbers([stream.source for stream in snapshot.streams], np.inf)
    channels["source"], channels["cold"] = np.array(sources, int)[channels["stream"]], True
    channels["ran_s"] += table.arrays.sources["ran_s"][channels["source"]]
    channels["stream"] = np.array(list(map(table.stream_number, snapshot.streams)), int)[channels["stream"]]
    table.make_room(rows, len(channels))
    spare = table.count("free")
    held = table.arrays.free[spare - len(channels) : spare][::-1].copy()
    table.arrays.counts["free"] -= len(held)
    table.channels[held] = channels
    return held


def _neighbours(items: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items that are sorted by group: the one before each and the one after it in its group, or NONE."""
    starts = np.diff(group, prepend=NONE) != 0
    return np.where(starts, NONE, np.roll(items, 1)), np.where(np.roll(starts, -1), NONE, np.roll(items, -1))


def _enqueue(queues: np.ndarray, records: np.ndarray, items: np.ndarray, queue: np.ndarray) -> None:
    """Put items into empty queues. They are sorted by their queue, and then from the oldest."""
    older, newer = records["older"][items], records["newer"][items] = _neighbours(items, queue)
    queues["oldest"][queue[older == NONE]] = items[older == NONE]
    queues["newest"][queue[newer == NONE]] = items[newer == NONE]
