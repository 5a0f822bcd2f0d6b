"""Reads what differs in recordings and snapshots of format 1: the state, and the engine's own blocks.

Its state held the engine's own arrays, with their free slots and linked lists. Only the live tracks are taken
from them, and each link is checked as it is followed.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from nctr.engine.block import END, Block, Stream
from nctr.engine.bundle import Trust
from nctr.engine.config import HALF_LIFE_S, TIME_TO_LIVE_S, YEAR_S
from nctr.engine.errors import NctrError
from nctr.engine.own_blocks import Ends, Finished, Provenance, Ticks
from nctr.engine.recognizers import IDENTITY
from nctr.engine.storage.snapshot import CHANNELS, CLOCKS, EVIDENCE, TRACKS, Column, Columns, Frame, Snapshot
from nctr.engine.transport.wire import DECODE_ERRORS, Array

_NONE = -1
# Each array's fields. A plain array has one, with no name.
_TABLE = {
    "counts": "live free events rows expired evicted",
    "tracks": "older newer head active live fed t range_rate_mps",
    "channels": "older newer next track stream source active cold first_t t range_m",
    "queues": "oldest newest t",
    "free": "",
}
_FUSION = {
    "memories": "t looks progress reliability correlation half_life_s echoes model",
    "means": "",
    "looks": "",
    "verdicts": "t label",
}


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    arrays: dict[str, dict[str, Array]]
    names: dict[str, list[Any]]

    def columns(self, expected: dict[str, str]) -> dict[str, Columns]:
        found = {f"{array}.{field}" for array, fields in self.arrays.items() for field in fields}
        if odd := found ^ {f"{array}.{field}" for array, fields in expected.items() for field in fields.split(" ")}:
            raise ValueError(f"the field {min(odd)!r:.40} is {'unknown' if min(odd) in found else 'missing'}")
        return {array: {name: one.numpy() for name, one in fields.items()} for array, fields in self.arrays.items()}


class _State(msgspec.Struct, forbid_unknown_fields=True):
    trees: dict[str, dict[str, list[str]]]
    table: _Stored
    fusions: dict[str, _Stored]


class _LaneMeta(msgspec.Struct):
    kind: str
    band: str
    classes: tuple[str, ...]
    trust: tuple[float, float, bool, str]


def block(stored: Block) -> Block:
    """The engine's own blocks had the kinds `lane` and `clock`, and its ends had no source."""
    if stored.kind == "lane":
        meta = stored.read_meta(_LaneMeta)
        trust = msgspec.convert(dict(zip(Trust.__struct_fields__, meta.trust)), Trust)
        provenance = Provenance(meta.band, IDENTITY, meta.classes, trust)
        return Finished(meta.kind, stored.source, stored.track, stored.t, stored.columns, provenance)
    if stored.kind == "clock":
        return Ticks(stored.source, stored.t)
    return Ends(stored.track) if stored.kind == END and not stored.source else stored


def snapshot(data: bytes) -> Snapshot:
    try:
        migrated = _migrated(msgspec.msgpack.decode(data, type=_State))
    except (LookupError, TypeError, ValueError, *DECODE_ERRORS) as error:
        raise NctrError(f"its state cannot be right: {error}") from None
    return migrated.check()


def _migrated(state: _State) -> Snapshot:
    arrays, names = state.table.columns(_TABLE), state.table.names
    tracks, channels, queues = arrays["tracks"], arrays["channels"], arrays["queues"]
    slots = np.array(_lists(queues["oldest"][:1], tracks["newer"])[0], int)
    if not np.array_equal(np.sort(slots), np.flatnonzero(tracks["live"])):
        raise ValueError("the queue of tracks does not hold the live ones")
    lists = _lists(tracks["head"][slots], channels["next"])
    held = np.array([channel for newest_first in lists for channel in reversed(newest_first)], int)
    track = np.repeat(np.arange(len(slots), dtype=np.int32), list(map(len, lists)))
    if not np.array_equal(channels["track"][held], slots[track]):
        raise ValueError("a channel is in another track's list")

    used, stream = np.unique(channels["stream"][held], return_inverse=True)
    streams = [Stream(*one) for one in _named(names["streams"], used, tuple[str, str, str])]
    numbers = {one.source: 1 + names["sources"].index(one.source) for one in streams}  # queue 0 is the tracks'
    queued = [one for queue in _lists(queues["oldest"][list(numbers.values())], channels["newer"]) for one in queue]
    fed = np.zeros(len(channels["next"]), np.int64)
    fed[queued] = np.arange(len(queued))

    # All sources were on one clock then. Each track's own time is 0 at its last row.
    last_t, own = tracks["t"][slots], {name: channels[name][held] for name in ("active", "first_t", "t", "range_m")}
    at, source_t = _since(own["t"], last_t[track]), queues["t"][list(numbers.values())]
    own |= {"track": track, "stream": stream.astype(np.int32), "fed": fed[held], "stamps": np.full(len(held), 2)}
    own |= {"from_t": own["t"], "range_t": own["t"], "at": at, "heard": at}
    own_source_t = np.array([queues["t"][numbers[one.source]] for one in streams])[stream]
    own["ran_s"] = np.minimum(_since(own["t"], own_source_t), 0)
    clocks = {"known": np.ones(len(numbers), bool), "t": source_t, "high": source_t, "offset_s": source_t}
    return Snapshot(
        ids=_named(names["tracks"], slots, str),
        streams=streams,
        sources=list(numbers),
        now=0.0,
        aliases={},
        clocks=_padded(clocks | {"off_s": np.full(len(numbers), -1.0)}, CLOCKS),
        tracks=_padded({"t": last_t, "range_rate_mps": tracks["range_rate_mps"][slots]}, TRACKS),
        channels=_padded(own, CHANNELS),
        frames={
            name: _frame(one, state.trees[name], slots, held, last_t, track) for name, one in state.fusions.items()
        },
    )


def _frame(
    stored: _Stored, tree: dict[str, list[str]], slots: np.ndarray, held: np.ndarray,
    last_t: np.ndarray, track: np.ndarray,
) -> Frame:  # fmt: skip
    arrays = stored.columns(_FUSION)
    channel = np.flatnonzero(arrays["memories"]["looks"][held]).astype(np.int32)
    evidence = {name: values[held[channel]] for name, values in arrays["memories"].items()}
    support, reserve = arrays["means"][""][held[channel]].swapaxes(0, 1)
    evidence |= {"channel": channel, "support": support, "reserve": reserve, "look": arrays["looks"][""][held[channel]]}
    evidence["from_echoes"] = evidence.pop("echoes") != _NONE
    evidence["at"] = _since(evidence["t"], last_t[track[channel]])
    evidence["time_to_live_s"] = (evidence["half_life_s"] / HALF_LIFE_S).clip(1, YEAR_S) * TIME_TO_LIVE_S
    verdicts = {name: values[slots] for name, values in arrays["verdicts"].items()}
    verdicts["now"] = _since(verdicts["t"], last_t)
    classes, models = (msgspec.convert(stored.names[name], list[str]) for name in ("classes", "versions"))
    return Frame(tree, classes, models, verdicts, _padded(evidence, EVIDENCE))


def _since(t: np.ndarray, start: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(t - start).clip(-YEAR_S, YEAR_S)


def _padded(columns: Columns, schema: Mapping[str, Column]) -> Columns:
    """With zeros in the columns that format 1 did not have."""
    rows = len(columns["t"])
    lacking = {name: column for name, column in schema.items() if name not in columns}
    widths = {name: [one.width] if isinstance(one.width, int) else [] for name, one in lacking.items()}
    return columns | {name: np.zeros([rows, *widths[name]], one.dtype) for name, one in lacking.items()}


def _lists(heads: np.ndarray, links: np.ndarray) -> list[list[int]]:
    """The items of the linked list that starts at each head."""
    following, lists = dict(enumerate(links.tolist())), list[list[int]]()
    for item in heads.tolist():
        lists.append([])
        while item != _NONE:
            if item not in following:
                raise ValueError(f"a link leads to {item}, which is not there or is linked twice")
            lists[-1].append(item)
            item = following.pop(item)
    return lists


def _named(names: list[Any], numbers: np.ndarray, declared: Any) -> list[Any]:
    if not ((numbers >= 0) & (numbers < len(names))).all():
        raise ValueError("a track or a stream has no name")
    return msgspec.convert([names[number] for number in numbers], list[declared])
