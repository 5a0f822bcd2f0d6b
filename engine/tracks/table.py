"""The bounded table of live tracks and their channels, with the names that its slots stand for."""

from collections.abc import Sequence

import numpy as np

from nctr.engine.block import Stream
from nctr.engine.config import TracksConfig
from nctr.engine.errors import Rejected
from nctr.engine.limits import MAX_STREAMS
from nctr.engine.storage.snapshot import CHANNELS, TRACKS, Snapshot
from nctr.engine.tracks import admission
from nctr.engine.tracks.admission import ENDED_QUEUE, FIRST_SOURCE, NONE, TRACK_QUEUE
from nctr.engine.tracks.slots import Numbering, filled, grown


class TrackTable:
    def __init__(self, config: TracksConfig) -> None:
        self._config = config
        self.slots, self.streams, self._sources = Numbering(), Numbering(), Numbering()
        self.counts = np.zeros(1, admission.COUNTS)
        self.tracks = np.zeros(0, admission.TRACK)
        self.channels = np.zeros(0, admission.CHANNEL)
        self._queues = np.full(FIRST_SOURCE + MAX_STREAMS, NONE, admission.QUEUE)
        self._free = np.zeros(0, np.int32)
        self._events = np.zeros(0, admission.EVENT)

    def count(self, name: str) -> int:
        """Tracks that are `live` or have `expired` or been `evicted`, or the `rows` admitted so far."""
        return self.counts[name].item()

    def source_number(self, source: str) -> int:
        return FIRST_SOURCE + self._sources[source]

    def knows(self, source: str) -> bool:
        return source in self._sources

    def save(self) -> tuple[Snapshot, np.ndarray, np.ndarray]:
        """A snapshot that has no evidence yet, and the slots of the tracks and of the channels in it."""
        slots, held = self.live(), np.flatnonzero(self.channels["stream"] != NONE)
        slots, held = slots[self.tracks["fed"][slots].argsort()], held[self.channels["opened"][held].argsort()]
        channels = {name: self.channels[name][held] for name in CHANNELS}
        place = np.empty(len(self.tracks), np.int32)
        place[slots] = np.arange(len(slots))
        used, stream = np.unique(channels["stream"], return_inverse=True)
        channels |= {"track": place[channels["track"]], "stream": stream.astype(np.int32)}
        streams = [self.streams.keys_by_number[number] for number in used]
        sources = {one.source: float(self._queues["t"][self.source_number(one.source)]) for one in streams}
        tracks = {name: self.tracks[name][slots] for name in TRACKS}
        return Snapshot(self.ids(slots), streams, sources, tracks, channels, {}), slots, held

    def load(self, snapshot: Snapshot) -> None:
        """Fill an empty table from a checked snapshot. Each track and channel takes the slot of its row there."""
        self.slots, self.streams = Numbering.of(snapshot.ids), Numbering.of(snapshot.streams)
        self._sources = Numbering.of(snapshot.sources)
        queues = self._queues = np.full(FIRST_SOURCE + max(MAX_STREAMS, len(self._sources)), NONE, admission.QUEUE)
        queues["t"][FIRST_SOURCE:][: len(self._sources)] = list(snapshot.sources.values())
        tracks = self.tracks = filled(admission.TRACK, snapshot.tracks)
        channels = self.channels = filled(admission.CHANNEL, snapshot.channels)
        self.counts["live"], self.counts["rows"] = len(tracks), len(tracks)

        tracks["live"], tracks["fed"] = True, 1 + np.arange(len(tracks))
        tracks["active"] = np.bincount(channels["track"][channels["active"]], minlength=len(tracks))
        _enqueue(queues, tracks, np.arange(len(tracks)), np.full(len(tracks), TRACK_QUEUE))

        sources = np.array([self.source_number(stream.source) for stream in snapshot.streams], np.int32)
        channels["source"], channels["cold"] = sources[channels["stream"]], True
        # These two only order the channels, and must put them all before any that is yet to come.
        channels["opened"] = np.arange(-len(channels), 0)
        channels["fed"] = channels["fed"].argsort(kind="stable").argsort() - len(channels)
        queued = np.lexsort((channels["fed"], channels["source"]))
        queued = queued[channels["active"][queued]]
        _enqueue(queues, channels, queued, channels["source"][queued])
        listed = channels["track"].argsort(kind="stable")
        channels["next"][listed], later = _neighbours(listed, channels["track"][listed])
        tracks["head"] = listed[later == NONE]

    def address(self, rows: np.ndarray, track: Sequence[str], stream: Stream | None) -> None:
        """Write into `rows` the numbers that stand for their tracks and their stream."""
        if stream is not None:
            if stream not in self.streams and len(self.streams) >= MAX_STREAMS:
                raise Rejected("limit", f"more than {MAX_STREAMS} sources, kinds and bands are in use")
            rows["stream"], rows["source"] = self.streams[stream], self.source_number(stream.source)
        rows["track"] = np.fromiter(map(self.slots.__getitem__, track), np.int32, len(track))

    def admit(self, rows: np.ndarray, sequence: np.ndarray) -> np.ndarray:
        """Fill in each row's outcome and channel. Returns the events, which stay valid until `release`."""
        self.tracks = grown(self.tracks, max(1, len(self.slots.keys_by_number)))
        self._events = grown(self._events, len(self.tracks) + 2 * len(rows))
        spare = self.count("free")
        if spare < len(rows):
            before = len(self.channels)
            self.channels = grown(self.channels, before + len(rows))
            self.channels["stream"][before:] = NONE
            added = np.arange(len(self.channels) - 1, before - 1, -1)
            self._free = grown(self._free, len(self.channels))
            self._free[: spare + len(added)] = np.concatenate([added, self._free[:spare]])
            self.counts["free"] += len(added)
        admission.admit(
            self.counts, self._queues, self._free, self.tracks, self.channels, self._events, rows, sequence,
            float(self._config.time_to_live_s), self._config.max_tracks,
        )  # fmt: skip
        return self._events[: self.count("events")]

    def release(self, rows: np.ndarray, events: np.ndarray) -> dict[str, np.ndarray]:
        """Forget the tracks that ended, the ids that never became tracks, and streams that nothing uses.

        Returns the channels that have ended, by their kind.
        """
        by_kind: dict[str, np.ndarray] = {}
        if self._queues.item(ENDED_QUEUE)[0] != NONE:
            ended = np.empty(len(self.channels), admission.ENDED)
            ended = ended[: admission.release(self.counts, self._queues, self._free, self.channels, events, ended)]
            used, stream = np.unique(ended["stream"], return_inverse=True)
            kinds = [self.streams.keys_by_number[number].kind for number in used.tolist()]
            by_kind = {kind: ended["channel"][np.array([one == kind for one in kinds])[stream]] for kind in set(kinds)}
        if len(self.slots) > self.count("live"):
            touched = np.unique(np.concatenate([rows["track"], events["track"]]))
            for slot in touched[(touched >= 0) & ~self.tracks["live"][touched]].tolist():
                self.slots.drop(slot)
        if len(self.streams) >= MAX_STREAMS:
            for number in np.setdiff1d(list(self.streams.values()), self.channels["stream"]).tolist():
                self.streams.drop(number)
            for source in self._sources.keys() - {stream.source for stream in self.streams}:
                self._sources.drop(self._sources[source])
        return by_kind

    def live(self) -> np.ndarray:
        """The slots of the live tracks."""
        return np.flatnonzero(self.tracks["live"])

    def ids(self, slots: np.ndarray) -> list[str]:
        return list(map(self.slots.keys_by_number.__getitem__, slots.tolist()))

    def not_fed_since(self, rows_admitted: float) -> list[str]:
        """The live tracks whose last row was among the first `rows_admitted`, sorted."""
        return sorted(self.ids(np.flatnonzero(self.tracks["live"] & (self.tracks["fed"] <= rows_admitted))))


def _neighbours(items: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items that are sorted by group: the one before each and the one after it in its group, or NONE."""
    starts = np.diff(group, prepend=NONE) != 0
    return np.where(starts, NONE, np.roll(items, 1)), np.where(np.roll(starts, -1), NONE, np.roll(items, -1))


def _enqueue(queues: np.ndarray, records: np.ndarray, items: np.ndarray, queue: np.ndarray) -> None:
    """Put items into empty queues. They are sorted by their queue, and then from the oldest."""
    older, newer = records["older"][items], records["newer"][items] = _neighbours(items, queue)
    queues["oldest"][queue[older == NONE]] = items[older == NONE]
    queues["newest"][queue[newer == NONE]] = items[newer == NONE]
