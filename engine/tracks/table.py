"""The bounded table of live tracks and their channels, with the names that its slots stand for."""

from collections.abc import Sequence

import numpy as np

from nctr.engine.block import Stream
from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.limits import MAX_STREAMS, PROBES
from nctr.engine.tracks import admission, clocks, joining, stamps, state
from nctr.engine.tracks.slots import Numbering, grown
from nctr.engine.tracks.state import ENDED_QUEUE, NONE, Table


class TrackTable:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.slots, self.streams, self.sources = Numbering(), Numbering(), Numbering()
        self._stream_numbers: dict[tuple[str, str], dict[str, int]] = {}  # by kind and band, and then by source
        self._aliasing: set[int] = set()  # slots that are kept without a track: aliases, and the ids that they wait for
        self._tidy_at = MAX_STREAMS // 2
        self.arrays = Table(
            counts=np.zeros(1, state.COUNTS),
            rules=np.array([(*config.tracks.waits_s, config.tracks.max_tracks)], state.RULES),
            queues=np.full(2, NONE, state.QUEUE),
            sources=np.zeros(0, state.SOURCE),
            probes=np.zeros((0, PROBES), state.PROBE),
            free=np.zeros(0, np.int32),
            tracks=np.zeros(1, state.TRACK),
            channels=np.zeros(0, state.CHANNEL),
            paces=np.zeros(0, stamps.PACE),
            seen=np.zeros(stamps.SEEN, np.uint32),
            events=np.zeros(0, state.EVENT),
        )

    @property
    def tracks(self) -> np.ndarray:
        return self.arrays.tracks

    @property
    def channels(self) -> np.ndarray:
        return self.arrays.channels

    def count(self, name: str) -> int:
        """Tracks that are `live` or have `expired` or been `evicted`, or the `rows` admitted so far."""
        return self.arrays.counts[name].item()

    def track_numbers(self, ids: Sequence[str]) -> np.ndarray:
        numbers = np.fromiter(map(self.slots.__getitem__, ids), np.int32, len(ids))
        self._grow(tracks=len(self.slots.keys_by_number))
        return numbers

    def source_numbers(self, names: Sequence[str], most: float = MAX_STREAMS) -> list[int]:
        numbers = list(map(self.sources.get, names))
        if None in numbers:
            new = [name for name in dict.fromkeys(names) if name not in self.sources]
            if len(self.sources) + len(new) > most:
                raise Rejected("limit", f"more than {MAX_STREAMS} sources are in use")
            for name in new:
                self._add_source(name)
            numbers = list(map(self.sources.get, names))
        return numbers  # type: ignore[return-value]

    def _add_source(self, name: str) -> None:
        number, given = self.sources[name], self._config.source(name)
        self._grow(sources=number + 1, probes=number + 1)
        self.arrays.sources[number] = self.arrays.probes[number] = 0
        source = self.arrays.sources[number]
        source["oldest"] = source["newest"] = NONE
        source["reliability"] = given.reliability
        source["half_life_s"] = given.half_life_s or self._config.fusion.half_life_s or 0

    def stream_numbers(self, sources: Sequence[str], kind: str, band: str) -> list[int]:
        known = self._stream_numbers.get((kind, band), {})
        numbers = list(map(known.get, sources))
        if None in numbers:
            new = [source for source in dict.fromkeys(sources) if source not in known]
            if len(self.streams) + len(new) > MAX_STREAMS:
                raise Rejected("limit", f"more than {MAX_STREAMS} sources, kinds and bands are in use")
            numbers = [self.stream_number(Stream(source, kind, band)) for source in sources]
        return numbers  # type: ignore[return-value]

    def known_stream(self, source: str, kind: str, band: str) -> int:
        return self.streams.get(Stream(source, kind, band), NONE)

    def stream_number(self, stream: Stream) -> int:
        number = self._stream_numbers.setdefault((stream.kind, stream.band), {})[stream.source] = self.streams[stream]
        return number

    def admit(self, rows: np.ndarray, sequence: np.ndarray) -> np.ndarray:
        """Fill in each row's outcome and channel. Returns the events, which stay valid until the next call."""
        self.make_room(len(rows), len(rows))
        admission.admit(self.arrays, rows, sequence)
        return self.events()

    def events(self) -> np.ndarray:
        return self.arrays.events[: self.count("events")]

    def make_room(self, rows: int, channels: int) -> None:
        """For the events of so many rows, and for so many more channels."""
        counts, before = self.arrays.counts, len(self.channels)
        counts["events"] = 0
        if (spare := self.count("free")) < channels:
            self._grow(channels=before + channels)
            self._grow(free=len(self.channels), paces=len(self.channels))
            self.channels["stream"][before:] = NONE
            added = np.arange(len(self.channels) - 1, before - 1, -1)
            self.arrays.free[: spare + len(added)] = np.concatenate([added, self.arrays.free[:spare]])
            counts["free"] += len(added)
        # A channel in use is half of a trial or a track that may end, and each has few events.
        self._grow(events=2 * (before - spare) + state.EVENTS_A_ROW * max(rows, channels))

    def _grow(self, **lengths: int) -> None:
        for name, length in lengths.items():
            if len(array := getattr(self.arrays, name)) < length:
                self.arrays = self.arrays._replace(**{name: grown(array, length)})

    def release(self, touched: np.ndarray, events: np.ndarray) -> dict[str, np.ndarray]:
        """Forget the tracks that ended, the `touched` slots that are no tracks, and streams that nothing uses.

        Returns the channels that have ended, by their kind.
        """
        by_kind: dict[str, np.ndarray] = {}
        if self.arrays.queues.item(ENDED_QUEUE)[0] != NONE:
            ended = np.empty(len(self.channels), state.ENDED)
            ended = ended[: state.release(self.arrays, events, ended)]
            used, stream = np.unique(ended["stream"], return_inverse=True)
            kinds = [self.streams.keys_by_number[number].kind for number in used.tolist()]
            by_kind = {kind: ended["channel"][np.array([one == kind for one in kinds])[stream]] for kind in set(kinds)}
        if self._aliasing or len(self.slots) > self.count("live"):
            self._forget(np.concatenate([touched, events["track"]]))
        if max(len(self.streams), len(self.sources)) >= self._tidy_at:
            self._forget_streams()
        return by_kind

    def _forget(self, slots: np.ndarray) -> None:
        slots = slots[slots >= 0]
        idle = set(slots[~self.tracks["live"][slots]].tolist())
        if self.count("lapsed"):
            self.arrays.counts["lapsed"] = 0
            idle |= self._aliasing
        slots = np.array(sorted(idle), int)
        slots = slots[~self.tracks["live"][slots]]
        is_kept = (self.tracks["aliases"][slots] > 0) | (self.resolved(slots) != slots)
        self._aliasing -= idle
        self._aliasing.update(slots[is_kept].tolist())
        for slot in slots[~is_kept].tolist():
            self.slots.drop(slot)

    def _forget_streams(self) -> None:
        for number in np.setdiff1d(list(self.streams.values()), self.channels["stream"]).tolist():
            self.streams.drop(number)
        self._stream_numbers.clear()
        for stream in self.streams:
            self.stream_number(stream)
        for source in self.sources.keys() - {stream.source for stream in self.streams}:
            self.sources.drop(self.sources[source])
        self._tidy_at = (MAX_STREAMS + max(len(self.streams), len(self.sources))) // 2

    def resolved(self, slots: np.ndarray) -> np.ndarray:
        """For an alias the slot that it stands for, and for any other slot itself."""
        found = slots.astype(np.int32)
        joining.resolve(self.arrays, found)
        return found

    def aliases(self) -> tuple[np.ndarray, np.ndarray]:
        """Their slots, and those that they stand for."""
        slots = np.array(sorted(self._aliasing), int)
        holds = (targets := self.resolved(slots)) != slots
        return slots[holds], targets[holds]

    def alias(self, olds: np.ndarray, tracks: np.ndarray) -> None:
        joining.alias(self.arrays, olds.astype(np.int32), tracks.astype(np.int32))

    @property
    def has_aliases(self) -> bool:
        return bool(self._aliasing)

    def make_room_for_aliases(self) -> bool:
        """At the limit, those go whose track has never come. Returns whether there is room."""
        if len(self._aliasing) >= self._config.tracks.max_tracks:
            olds, targets = self.aliases()
            self.alias(waiting := olds[~self.tracks["live"][targets]], np.full(len(waiting), NONE))
            self._forget(waiting)
        return len(self._aliasing) < self._config.tracks.max_tracks

    def is_alias(self, track: str) -> bool:
        """Or the id that one waits for."""
        return self.slots.get(track) in self._aliasing

    def slot_of(self, track: str) -> int | None:
        """Of the live track that an id stands for."""
        slot = self.resolved(np.array([self.slots[track]])).item() if track in self.slots else None
        return slot if slot is not None and self.tracks["live"][slot] else None

    def live(self, first: int = 0) -> np.ndarray:
        """The slots of the live tracks, from this one on."""
        return first + np.flatnonzero(self.tracks["live"][first:])

    def ids(self, slots: np.ndarray) -> list[str]:
        return list(map(self.slots.keys_by_number.__getitem__, slots.tolist()))

    def silent(self, rows_admitted: np.ndarray, ago_s: np.ndarray) -> np.ndarray:
        """The tracks that every source has stopped waiting for, given how long ago so many rows had been admitted."""
        oldest = self.arrays.queues["oldest"][state.TRACK_QUEUE]
        ago_s, rules = np.append(ago_s, -1.0), self.arrays.rules[0]
        if oldest == NONE or ago_s[rows_admitted.searchsorted(self.tracks["fed"][oldest])] < rules["time_to_live_s"]:
            return np.zeros(0, int)
        clocks.patiences_s(self.arrays.sources, rules, patience_s := np.empty(len(self.arrays.sources)))
        waits_s, active = np.zeros(len(self.tracks)), self.channels["active"]
        np.maximum.at(waits_s, self.channels["track"][active], patience_s[self.channels["source"][active]])
        return np.flatnonzero(self.tracks["live"] & (ago_s[rows_admitted.searchsorted(self.tracks["fed"])] >= waits_s))

    def clock_offsets_s(self) -> dict[str, float]:
        """How far each source's clock is ahead of the reference: the first source of those that are running."""
        names, sources = list(self.sources), self.arrays.sources[list(self.sources.values())]
        age_s = self.arrays.counts["now"] - (sources["t"] - sources["offset_s"])
        running = np.flatnonzero(sources["known"] & (age_s <= self.arrays.rules["first_wait_s"]))
        offsets_s = sources["offset_s"][running]
        return dict(zip(map(names.__getitem__, running), (offsets_s - offsets_s[:1]).tolist()))
