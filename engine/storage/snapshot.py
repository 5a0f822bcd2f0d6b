"""The schema of a snapshot: the live tracks, their channels, and the evidence that those hold.

It says what is known, and nothing of how the engine lays that out in memory. Kernels check no index, so
`Snapshot.check` must pass before any of it reaches them.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nctr.engine.block import Stream
from nctr.engine.errors import NctrError
from nctr.engine.limits import LOOK, MAX_CHANNELS, PROBES
from nctr.engine.transport.wire import DECODE_ERRORS, Array
from nctr.engine.tree import ClassTree

Columns = dict[str, np.ndarray]  # of one table, by name; the first axis is the row


class Column(NamedTuple):
    """What a column may hold. A text in place of a number stands for the length of that list or table."""

    dtype: str
    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    nan: bool = False
    place_in: str | None = None
    width: int | str | None = None


_TIME, _FLAG, _SHARE = Column("f8"), Column("?"), Column("f8", 0, 1)
_ANY = Column("f8", -np.inf, np.inf, nan=True)
_SLACK = 1e-6  # for rounding in a running mean

_OWN_TIME, _SPAN = Column("f8", -1e15, 1e15), Column("f8", 0, 1e15)  # the first is the engine's, or a track's
_POSITIVE = Column("f8", np.nextafter(0, 1))

# `tracks.state` says what the columns of the first three tables mean. This one has a row for each source.
CLOCKS = {
    **dict.fromkeys(("known", "is_doubtful", "is_settled"), _FLAG),
    **dict.fromkeys(("t", "from_t", "high", "offset_s", "off_s", "off_t", "off_key_t"), _TIME),
    "at": _OWN_TIME,
    "revisit_s": _SPAN,
    "ran_s": _OWN_TIME,
    **dict.fromkeys(("off_run", "off_key"), Column("i8")),
    "probe_key": Column("i8", width=PROBES),
    "probe_t": _TIME._replace(width=PROBES),
    "probe_before_t": _ANY._replace(width=PROBES),
    **dict.fromkeys(("probe_gap_s", "probe_revisit_s", "probe_span_s"), _SPAN._replace(width=PROBES)),
}
# A row for each of `Snapshot.ids`, from the track that has been quiet longest.
TRACKS = {"t": _TIME, "now": _OWN_TIME, "seen": _OWN_TIME, "range_rate_mps": _ANY}
# A track's channels stand in the order in which they were opened.
CHANNELS = {
    "track": Column("i4", place_in="ids"),
    "stream": Column("i4", place_in="streams"),
    "active": _FLAG,  # it has not expired
    "shelved": _FLAG,
    "trial": Column("i4", 0, 2),
    "stamps": Column("i8"),
    "fed": Column("i8"),  # the higher, the later its last row came
    **dict.fromkeys(("first_t", "t", "from_t"), _TIME),
    **dict.fromkeys(("at", "heard"), _OWN_TIME),
    "gap_s": _SPAN,
    "ran_s": _OWN_TIME,  # less its source's, so that it can go to another engine
    "off_run": Column("i8"),
    **dict.fromkeys(("range_m", "range_t"), _ANY),
}
# A row for each track. `t` is NaN until it has had a result.
VERDICTS = {"t": Column("f8", nan=True), "now": _OWN_TIME, "label": Column("i4", place_in="classes")}
# A row for each channel that holds evidence. `fusion.accumulate` defines the quantities and their bounds.
EVIDENCE = {
    "channel": Column("i4", place_in="channels"),
    "model": Column("i4", place_in="models"),
    "t": _TIME,
    "at": _OWN_TIME,
    "split_t": _TIME,
    "shared": Column("f8", 0, 1 + _SLACK),
    "looks": Column("f8", 1, 1e18),
    "progress": Column("f8", 0, 1 + _SLACK),
    "reliability": _SHARE,
    "correlation": _SHARE,
    "half_life_s": _POSITIVE,
    "time_to_live_s": _POSITIVE,
    "from_echoes": _FLAG,
    "support": Column("f8", -_SLACK, 7, width="classes"),
    "reserve": Column("f8", -_SLACK, 10 + _SLACK, width="classes"),
    "look": _ANY._replace(dtype="f4", width=LOOK),
}


class Frame(msgspec.Struct, forbid_unknown_fields=True):
    """What is believed of identity, or of intention."""

    tree: dict[str, list[str]]
    classes: list[str]  # the tree's nodes
    models: list[str]
    verdicts: Columns
    evidence: Columns


class Snapshot(msgspec.Struct, forbid_unknown_fields=True):
    ids: list[str]
    streams: list[Stream]
    sources: list[str]  # those whose clocks it holds
    now: float  # the engine's time
    aliases: dict[str, str]  # each old id, and the one that its rows go to
    clocks: Columns
    tracks: Columns
    channels: Columns
    frames: dict[str, Frame]

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=Array.of)

    @classmethod
    def decode(cls, data: bytes) -> "Snapshot":
        try:
            return msgspec.msgpack.decode(data, type=cls, dec_hook=_array).check()
        except DECODE_ERRORS as error:
            raise _wrong(str(error)) from None

    def check(self) -> "Snapshot":
        """Itself, or an error that names the first thing in it that cannot be so."""
        sizes = {"ids": len(self.ids), "streams": len(self.streams)}
        _check_table("tracks", self.tracks, TRACKS, sizes, len(self.ids))
        sizes["channels"] = _check_table("channels", self.channels, CHANNELS, sizes)
        track, stream = self.channels["track"].astype(np.int64), self.channels["stream"]
        _require(len(set(self.ids)) == len(self.ids), "a track is listed twice")
        _require(len(set(self.streams)) == len(self.streams), "a stream is listed twice")
        _check_table("clocks", self.clocks, CLOCKS, sizes, len(self.sources))
        _require(len(set(self.sources)) == len(self.sources), "a source is listed twice")
        _require(abs(self.now) <= _OWN_TIME.high, "the engine's time is not finite")
        _require(self.aliases.keys().isdisjoint([*self.ids, *self.aliases.values()]), "an alias is also a track")
        shelved, on_trial = self.channels["shelved"], self.channels["trial"] > 0
        pair = track * len(self.streams) + stream
        _require(_are_distinct(2 * pair + shelved), "a track has one channel twice")
        _require(np.isin(pair[on_trial], pair[shelved]).all(), "a channel is on trial, and has no twin")
        _require(not (shelved & (on_trial | self.channels["active"])).any(), "a shelved channel is in use")
        _require(self.channels["active"][on_trial].all(), "an expired channel is on trial")
        most = np.bincount(2 * track + shelved).max(initial=0)
        _require(most <= MAX_CHANNELS, f"a track has over {MAX_CHANNELS} channels")
        fed = np.bincount(track[self.channels["active"]], minlength=len(self.ids))
        _require(fed.all(), "a track has no active channel")
        for name, frame in self.frames.items():
            _require(sorted(frame.classes) == sorted(ClassTree(frame.tree).names), "the classes are not the tree's")
            sizes |= {"classes": len(frame.classes), "models": len(frame.models)}
            _check_table(f"{name} verdicts", frame.verdicts, VERDICTS, sizes, len(self.ids))
            _check_table(f"{name} evidence", frame.evidence, EVIDENCE, sizes)
            _require(_are_distinct(frame.evidence["channel"]), "a channel has two rows of evidence")
        return self


def _array(declared: type, stored: Any) -> np.ndarray:
    return msgspec.convert(stored, Array).numpy()


def _wrong(why: str) -> NctrError:
    return NctrError(f"its state cannot be right: {why}")


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise _wrong(otherwise)


def _are_distinct(numbers: np.ndarray) -> bool:
    return bool(np.diff(np.sort(numbers)).all())


def _check_table(
    table: str, columns: Columns, schema: Mapping[str, Column], sizes: Mapping[str, int], rows: int | None = None
) -> int:
    """Returns the number of rows, which is the first column's unless it is given."""
    if strays := columns.keys() ^ schema.keys():
        name = min(strays)
        raise _wrong(f"{table} {'lack the' if name in schema else 'have an unknown'} field {name!r:.40}")
    for name, (dtype, low, high, nan, place_in, width) in schema.items():
        values, field = columns[name], f"{name} in {table}"
        rows = values.size if rows is None else rows
        shape = (rows,) if width is None else (rows, sizes[width] if isinstance(width, str) else width)
        _require(values.shape == shape, f"{field} has shape {values.shape}, not {shape}")
        _require(values.dtype.newbyteorder("=") == dtype, f"{field} is {values.dtype}, not {np.dtype(dtype)}")
        if dtype == "?":
            values, high = values.view(np.uint8), 1
        if place_in:
            low, high = 0, sizes[place_in] - 1
        outside = (values < low) | (values > high) if nan else ~((values >= low) & (values <= high))
        _require(not outside.any(), f"{field} holds {values[outside][:1].tolist()}, outside {low:g} to {high:g}")
    return rows or 0
