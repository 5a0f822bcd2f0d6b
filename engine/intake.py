"""From sensors' messages to batches. Messages that are laid out alike are joined into one block."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine import wire
from nctr.engine.block import END, MAX_NAME, Batch, Block, numbers
from nctr.engine.errors import Rejected
from nctr.engine.tracks import MAX_STREAMS
from nctr.engine.wire import Array

OTHER = "other"  # the source that losses are counted under once too many have been seen

_Rows = Meta(max_length=wire.MAX_MESSAGE_ROWS)
_Count = Annotated[int, Meta(ge=0)]
_NO_META = msgspec.Raw(b"\xc0")


class _Header(msgspec.Struct, gc=False):
    source: Annotated[str, Meta(max_length=MAX_NAME)]
    seq: _Count | None = None
    rows_sent: _Count | None = None


class _Message(_Header, gc=False, kw_only=True):
    v: int
    track: Annotated[list[str | int], _Rows] | Array = []
    t: Annotated[list[float], _Rows] | Array = []
    columns: Annotated[dict[str, Array | list], Meta(max_length=wire.MAX_COLUMNS)] = {}
    meta: msgspec.Raw = _NO_META


_decode = msgspec.msgpack.Decoder(_Message).decode


class _Group:
    """The rows so far of the messages with one topic, source, meta and layout of columns."""

    __slots__ = ("chunks", "kind", "layout", "meta", "number", "row_bytes", "source", "t", "track")

    def __init__(self, kind: str, message: _Message, layout: list[tuple[str, str, tuple[int, ...]]]) -> None:
        if len(message.meta) > wire.MAX_META_BYTES:
            raise Rejected("limit", f"meta is larger than {wire.MAX_META_BYTES} bytes")
        self.kind, self.source, self.layout, self.number = kind, message.source, layout, -1
        self.meta = msgspec.msgpack.decode(message.meta, type=dict[str, Any] | None)
        self.row_bytes = [math.prod(shape) * wire.parse_dtype(dtype).itemsize for _, dtype, shape in layout]
        if 0 in self.row_bytes:
            raise Rejected("shape", "a column's rows are empty")
        self.track: list[str | int] = []
        self.t: list[float] = []
        self.chunks: list[bytes] = []  # each message's columns in turn

    def block(self) -> Block:
        columns = {
            name: np.frombuffer(b"".join(self.chunks[place :: len(self.layout)]), dtype).reshape(-1, *shape)
            for place, (name, dtype, shape) in enumerate(self.layout)
        }
        return Block(self.kind, self.source, self.track, self.t, columns, self.meta)


class Intake:
    """`add` each message as it arrives, then `take` them as one batch in the order of arrival."""

    def __init__(self, kinds: Iterable[str], report: Callable[[str, Rejected], None]) -> None:
        self.kinds = {wire.topic(kind): kind for kind in kinds}
        self.rejected: Counter[str] = Counter()  # messages, by reason
        self.lost: Counter[str] = Counter()  # messages, by source
        self.rows_lost: Counter[str] = Counter()
        self.rows = self.bytes = 0  # waiting to be taken
        self._report = report
        self._last: dict[str, list[Any]] = {}  # each source's seq and rows_sent
        self._groups: dict[tuple, _Group] = {}
        self._filled: list[_Group] = []
        self._numbers: list[int] = []  # each message's group
        self._sizes: list[int] = []  # and rows

    def add(self, topic: bytes, payload: bytes | memoryview) -> None:
        message = None
        try:
            message = _decode(payload)
            self._count(message, self._join(topic, message))
            self.bytes += len(payload)
        except (Rejected, *wire.DECODE_ERRORS) as error:
            self.refuse(error if isinstance(error, Rejected) else Rejected("malformed", str(error)), payload)

    def refuse(self, error: Rejected, payload: bytes | memoryview = b"") -> None:
        """Count a message as rejected, and not also as lost where it can be told whose it was."""
        self.rejected[error.reason] += 1
        try:
            header = msgspec.msgpack.decode(payload, type=_Header)
        except wire.DECODE_ERRORS:
            self._report("", error)
        else:
            self._count(header, None)
            self._report(header.source, error)

    def take(self) -> Batch:
        order = np.repeat(self._numbers, self._sizes) if len(self._filled) > 1 else None
        batch = Batch([group.block() for group in self._filled], order)
        self._groups, self._filled, self._numbers, self._sizes = {}, [], [], []
        self.rows = self.bytes = 0
        return batch

    def _join(self, topic: bytes, message: Any) -> int:
        """Add the message's rows to their group, or nothing if it is malformed. Returns their number."""
        if message.v != wire.VERSION:
            raise Rejected("version", f"wire version {message.v} is not {wire.VERSION}")
        if topic not in self.kinds:
            raise Rejected("topic", f"topic {topic[:40]!r} is not one of {b' '.join(self.kinds).decode()}")
        track, t, columns = message.track, message.t, message.columns
        if type(track) is Array:
            track = _listed("track", track, ("i", "u"))
        if type(t) is Array:
            t = _listed("t", t, ("i", "u", "f8"))
        rows = len(track)
        if len(t) != rows:
            if t or self.kinds[topic] != END:
                raise Rejected("shape", f"track has {rows} entries and t has {len(t)}")
            t = [math.nan] * rows

        layout, chunks = [], []
        for name, column in columns.items():
            if type(column) is not Array:
                column = Array.of(numbers(name, column))
            if column.shape[:1] != (rows,):
                raise Rejected("shape", f"{name:.40} has shape {column.shape}, and the message has {rows} rows")
            layout.append((name, column.dtype, column.shape[1:]))
            chunks.append(column.data)
        if not rows:
            return 0
        key = (topic, message.source, bytes(message.meta), *layout)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _Group(self.kinds[topic], message, layout)
        for data, row_bytes in zip(chunks, group.row_bytes):
            if len(data) != rows * row_bytes:
                raise Rejected("shape", f"a column has {len(data)} bytes, and its shape needs {rows * row_bytes}")

        if group.number < 0:
            group.number = len(self._filled)
            self._filled.append(group)
        group.track += track
        group.t += t
        group.chunks += chunks
        self._numbers.append(group.number)
        self._sizes.append(rows)
        self.rows += rows
        return rows

    def _count(self, header: _Header, rows: int | None) -> None:
        """A gap in a source's `seq` is a loss, and a step back is a restart."""
        seq, last = header.seq, self._last.get(header.source)
        if seq is None:
            return
        if last is None:
            if len(self._last) >= MAX_STREAMS:
                del self._last[next(iter(self._last))]
            self._last[header.source] = [seq, header.rows_sent]
            return
        if seq > last[0] + 1:
            source = header.source if header.source in self.lost or len(self.lost) < MAX_STREAMS else OTHER
            self.lost[source] += seq - last[0] - 1
            if header.rows_sent is not None and last[1] is not None:
                self.rows_lost[source] += max(0, header.rows_sent - last[1] - (rows or 0))
        last[0], last[1] = seq, header.rows_sent


def _listed(name: str, column: Array, dtypes: tuple[str, ...]) -> list:
    array = column.numpy()
    if not array.dtype.str[1:].startswith(dtypes):
        raise Rejected("dtype", f"{name} cannot be {column.dtype}: t is float64, and track is text or integers")
    if array.ndim != 1 or len(array) > wire.MAX_MESSAGE_ROWS:
        raise Rejected("shape", f"{name} has shape {array.shape}; expected up to {wire.MAX_MESSAGE_ROWS} values")
    return array.tolist()
