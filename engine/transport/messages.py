"""One sensor's message, decoded and checked."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.block import CONTROL, LINK, TO, id_column, numbers, track_ids
from nctr.engine.errors import Rejected
from nctr.engine.limits import MAX_NAME, MAX_STREAMS
from nctr.engine.transport import wire
from nctr.engine.transport.wire import Array

COARSEST_S, FINE_S = 0.01, 1e-4  # float32 times are refused beyond the first, and taken within the second

_Rows = Meta(max_length=wire.MAX_MESSAGE_ROWS)
_Columns = Meta(max_length=wire.MAX_COLUMNS)
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Empty = Annotated[list[None], Meta(max_length=0)]  # some languages cannot tell an empty map from an empty list
_FLOAT32 = 0xCA
_NO_META = msgspec.Raw(b"\xc0")

Layout = list[tuple[str, str, tuple[int, ...]]]  # each column's name, dtype and shape of a row


class Header(msgspec.Struct, gc=False):
    source: Annotated[str, Meta(max_length=MAX_NAME)]
    seq: _Count | None = None
    rows_sent: _Count | None = None
    sender: _Count | None = None


class Outline(Header, gc=False):
    """Enough of a message to shed it."""

    track: list[msgspec.Raw] | Array | None = None
    wait: bool | None = None

    @property
    def rows(self) -> int:
        return math.prod(self.track.shape) if isinstance(self.track, Array) else len(self.track or ())


class Message(Header, gc=False, kw_only=True):
    v: int
    track: Annotated[list[str | int], _Rows] | Array | None = None
    t: Annotated[list[float], _Rows] | Array | None = None
    columns: Annotated[dict[str, Array | list | None], _Columns] | _Empty | None = None
    meta: msgspec.Raw = _NO_META
    wait: bool | None = None


class _LargeMessage(Message, gc=False, kw_only=True):
    """Lists can take seventy times their size once decoded, so these have arrays alone."""

    columns: Annotated[dict[str, Array | None], _Columns] | _Empty | None = None  # type: ignore[assignment]


class _Times(msgspec.Struct):
    t: list[msgspec.Raw]


# Without `strict`, a double that is a whole number is taken as one.
header = msgspec.msgpack.Decoder(Header, strict=False).decode
outline = msgspec.msgpack.Decoder(Outline, strict=False).decode
_small, _large = (msgspec.msgpack.Decoder(one, strict=False).decode for one in (Message, _LargeMessage))
_meta = msgspec.msgpack.Decoder(dict[str, Any] | _Empty | None).decode


class Values(NamedTuple):
    track: Sequence[str | int]
    t: Sequence[float] | np.ndarray
    columns: dict[str, np.ndarray]


class Checked(NamedTuple):
    message: Message
    kind: str
    meta: dict[str, Any]
    layout: Layout
    values: Values


class Checker:
    def __init__(self) -> None:
        self.kinds: dict[bytes, str] = {}  # by topic
        self._have_doubles: set[str] = set()  # sources that have sent a time that float32 cannot hold

    def check(self, topic: bytes, payload: memoryview) -> Checked:
        message = _decode(payload)
        if message.v != wire.VERSION:
            raise Rejected("version", f"wire version {message.v} is not {wire.VERSION}")
        if (kind := self.kinds.get(topic)) is None:
            raise Rejected("topic", f"topic {topic[:40]!r} is not one of {b' '.join(self.kinds).decode()}")
        track, t = _listed("track", message.track), _listed("t", message.t)
        if len(t) != len(track):
            if t or kind not in CONTROL:
                raise Rejected("shape", f"track has {len(track)} entries and t has {len(t)}")
            t = [math.nan] * len(track)
        elif t and message.source not in self._have_doubles and isinstance(message.t, list) and kind not in CONTROL:
            self._check_precision(message.source, track, t, payload)

        given = message.columns if isinstance(message.columns, dict) else {}
        columns = {name: _column(kind, name, one) for name, one in given.items() if one is not None}
        for name, column in columns.items():
            if column.shape[:1] != (len(track),) or column.ndim > wire.MAX_NESTING:
                raise Rejected("shape", f"{name:.40} has shape {column.shape}, and the message has {len(track)} rows")
            if track and not column.size:
                raise Rejected("shape", "a column's rows are empty")
        layout = [(name, column.dtype.str, column.shape[1:]) for name, column in columns.items()]
        return Checked(message, kind, _checked_meta(message.meta) if track else {}, layout, Values(track, t, columns))

    def _check_precision(self, source: str, track: list, t: list[float], payload: memoryview) -> None:
        """Some libraries write a double as float32 where nothing is lost, so a source's past counts too."""
        if not FINE_S * 2**23 < (largest := max(map(abs, t))) < 1e38:
            return
        times = np.array(t)
        if (times.astype(np.float32) != times).any():
            if len(self._have_doubles) < MAX_STREAMS:
                self._have_doubles.add(source)
        elif any(bytes(one)[0] == _FLOAT32 for one in msgspec.msgpack.decode(payload, type=_Times).t):
            step_s, ids = np.spacing(np.float32(largest)), np.unique(np.array(track, str), return_inverse=True)[1]
            order = np.lexsort((times, ids))
            gaps_s = np.diff(times[order])[np.diff(ids[order]) == 0]
            if step_s > COARSEST_S or (gaps_s < 2 * step_s).any():
                raise Rejected("dtype", f"t is float32, which at {largest:.0f} has steps of {step_s:g} s; send float64")


def _decode(payload: memoryview) -> Message:
    if len(payload) <= wire.MAX_LISTS_BYTES:
        return _small(payload)
    try:
        return _large(payload)
    except msgspec.ValidationError as error:
        raise Rejected("limit", f"over {wire.MAX_LISTS_BYTES} bytes, columns must be arrays: {error}") from None


def _column(kind: str, name: str, given: Array | list) -> np.ndarray:
    column = given.numpy() if isinstance(given, Array) else given
    if (kind, name) == (LINK, TO):
        return id_column(column)
    return column if isinstance(column, np.ndarray) else numbers(name, column)


def _checked_meta(raw: msgspec.Raw) -> dict[str, Any]:
    if len(raw) > wire.MAX_META_BYTES:
        raise Rejected("limit", f"meta is larger than {wire.MAX_META_BYTES} bytes")
    meta = _meta(raw) or {}
    if len(raw) > wire.MAX_NESTING and _is_nested(meta, wire.MAX_NESTING):
        raise Rejected("limit", f"meta is nested more than {wire.MAX_NESTING} deep")
    return meta


def _is_nested(value: Any, depth: int) -> bool:
    """Whether it has containers deeper than `depth`."""
    if not isinstance(value, dict | list | tuple):
        return False
    inner = [*value, *value.values()] if isinstance(value, dict) else value
    return depth == 0 or any(_is_nested(one, depth - 1) for one in inner if not isinstance(one, str | float))


def _listed(name: str, column: list | Array | None) -> list:
    if not isinstance(column, Array):
        return column or []
    array = column.numpy()
    if not array.dtype.str[1:].startswith(("i", "u", "f8")):
        raise Rejected("dtype", f"{name} cannot be {column.dtype}: t is float64, and track is text or whole numbers")
    if array.ndim != 1 or len(array) > wire.MAX_MESSAGE_ROWS:
        raise Rejected("shape", f"{name} has shape {array.shape}; expected up to {wire.MAX_MESSAGE_ROWS} values")
    return track_ids(array) if name == "track" else array.tolist()
