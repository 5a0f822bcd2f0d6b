"""The bounded table of live tracks and their channels, with the names that its slots stand for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nctr.engine import admission
from nctr.engine.admission import NONE
from nctr.engine.config import TracksConfig
from nctr.engine.errors import Rejected
from nctr.engine.state import Stored

MAX_STREAMS = 4096


class Stream(NamedTuple):
    """With a track, this names a channel."""

    source: str
    kind: str
    band: str = ""


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` if it has `rows` rows, or else a copy with zeros added, at least twice as long."""
    if len(array) >= rows:
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Numbering(dict):
    """Gives each new key the next small number, and reuses the numbers of keys that were dropped."""

    def __init__(self) -> None:
        self.keys_by_number: list = []
        self._spare: list[int] = []

    def __missing__(self, key: object) -> int:
        if self._spare:
            number = self._spare.pop()
            self.keys_by_number[number] = key
        else:
            number = len(self.keys_by_number)
            self.keys_by_number.append(key)
        self[key] = number
        return number

    @classmethod
    def of(cls, keys_by_number: list) -> "Numbering":
        """One that goes on from another's `keys_by_number`."""
        numbering = cls()
        numbering.update((key, number) for number, key in enumerate(keys_by_number) if key is not None)
        numbering.keys_by_number = list(keys_by_number)
        numbering._spare = [number for number, key in enumerate(keys_by_number) if key is None]
        return numbering

    def drop(self, number: int) -> None:
        del self[self.keys_by_number[number]]
        self.keys_by_number[number] = None
        self._spare.append(number)


class TrackTable:
    _STORED = ("counts", "tracks", "channels", "_queues", "_free")

    def __init__(self, config: TracksConfig) -> None:
        self._config = config
        self.slots, self.streams, self._sources = Numbering(), Numbering(), Numbering()
        self.counts = np.zeros(1, admission.COUNTS)
        self.tracks = np.zeros(0, admission.TRACK)
        self.channels = np.zeros(0, admission.CHANNEL)
        self._queues = np.full(1 + MAX_STREAMS, NONE, admission.QUEUE)
        self._free = np.zeros(0, np.int32)
        self._events = np.zeros(0, admission.EVENT)

    def count(self, name: str) -> int:
        """Tracks that are `live` or have `expired` or been `evicted`, or the `rows` admitted so far."""
        return int(self.counts[name][0])

    def source_number(self, source: str) -> int:
        return 1 + self._sources[source]  # queue 0 is the tracks' own

    def knows(self, source: str) -> bool:
        return source in self._sources

    def save(self) -> Stored:
        names = {"tracks": self.slots, "streams": self.streams, "sources": self._sources}
        return Stored.of(self, self._STORED, **{name: one.keys_by_number for name, one in names.items()})

    def load(self, stored: Stored) -> None:
        stored.fill(self, self._STORED)
        self.channels["cold"] = True
        self.slots, self._sources = Numbering.of(stored.names["tracks"]), Numbering.of(stored.names["sources"])
        self.streams = Numbering.of([one and Stream(*one) for one in stored.names["streams"]])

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

    def release(self, rows: np.ndarray, events: np.ndarray) -> None:
        """Forget the tracks that ended, the ids that never became tracks, and streams that nothing uses."""
        if len(self.slots) > self.count("live") or (events["row"] == NONE).any():
            admission.release(self.counts, self._free, self.channels, events)
            touched = np.unique(np.concatenate([rows["track"], events["track"]]))
            for slot in touched[(touched >= 0) & ~self.tracks["live"][touched]].tolist():
                self.slots.drop(slot)
        if len(self.streams) >= MAX_STREAMS:
            for number in np.setdiff1d(list(self.streams.values()), self.channels["stream"]).tolist():
                self.streams.drop(number)
            for source in self._sources.keys() - {stream.source for stream in self.streams}:
                self._sources.drop(self._sources[source])

    def ids(self, slots: np.ndarray) -> list[str]:
        return list(map(self.slots.keys_by_number.__getitem__, slots.tolist()))

    def not_fed_since(self, rows_admitted: float) -> list[str]:
        """The live tracks whose last row was among the first `rows_admitted`, sorted."""
        return sorted(self.ids(np.flatnonzero(self.tracks["live"] & (self.tracks["fed"] <= rows_admitted))))
