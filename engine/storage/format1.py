"""Reads what differs in recordings and snapshots of format 1: the state, and the engine's own blocks.

Its state held the engine's own arrays, with their free slots and linked lists. Only the live tracks are taken
from them, and each link is checked as it is followed.
"""

from typing import Any

import msgspec
import numpy as np

from nctr.engine.block import END, Block, Stream
from nctr.engine.bundle import Trust
from nctr.engine.errors import NctrError
from nctr.engine.own_blocks import Ends, Finished, Provenance, Ticks
from nctr.engine.recognizers import IDENTITY
from nctr.engine.storage.snapshot import Columns, Frame, Snapshot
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
    return Snapshot(
        _named(names["tracks"], slots, str),
        streams,
        {source: float(queues["t"][number]) for source, number in numbers.items()},
        {name: tracks[name][slots] for name in ("t", "range_rate_mps")},
        {"track": track, "stream": stream.astype(np.int32), "fed": fed[held]}
        | {name: channels[name][held] for name in ("active", "first_t", "t", "range_m")},
        {name: _frame(stored, state.trees[name], slots, held) for name, stored in state.fusions.items()},
    )


def _frame(stored: _Stored, tree: dict[str, list[str]], slots: np.ndarray, held: np.ndarray) -> Frame:
    arrays = stored.columns(_FUSION)
    channel = np.flatnonzero(arrays["memories"]["looks"][held]).astype(np.int32)
    evidence = {name: values[held[channel]] for name, values in arrays["memories"].items()}
    support, reserve = arrays["means"][""][held[channel]].swapaxes(0, 1)
    evidence |= {"channel": channel, "support": support, "reserve": reserve, "look": arrays["looks"][""][held[channel]]}
    evidence["from_echoes"] = evidence.pop("echoes") != _NONE
    classes, models = (msgspec.convert(stored.names[name], list[str]) for name in ("classes", "versions"))
    return Frame(tree, classes, models, {name: values[slots] for name, values in arrays["verdicts"].items()}, evidence)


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
