"""From sensors' messages to batches. Messages with one topic, source and layout are joined into one block."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import zmq
from msgspec import Meta

from nctr.engine.block import END, Batch, Block, concatenate, numbers
from nctr.engine.errors import Rejected, described
from nctr.engine.kernel import kernel
from nctr.engine.limits import MAX_NAME
from nctr.engine.transport import scanner, wire
from nctr.engine.transport.losses import NOTE, Losses
from nctr.engine.transport.receiver import MAX_MESSAGES, Receiver
from nctr.engine.transport.wire import Array

_Rows = Meta(max_length=wire.MAX_MESSAGE_ROWS)
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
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
    wait: bool = False


class _LargeMessage(_Message, gc=False, kw_only=True):
    """Lists can take seventy times their size once decoded, so these have arrays alone."""

    columns: Annotated[dict[str, Array], Meta(max_length=wire.MAX_COLUMNS)] = {}  # type: ignore[assignment]


_decode_small, _decode_large = (msgspec.msgpack.Decoder(one).decode for one in (_Message, _LargeMessage))


def _decode(payload: memoryview) -> _Message:
    if len(payload) <= wire.MAX_LISTS_BYTES:
        return _decode_small(payload)
    try:
        return _decode_large(payload)
    except msgspec.ValidationError as error:
        raise Rejected("limit", f"over {wire.MAX_LISTS_BYTES} bytes, columns must be arrays: {error}") from None


class Arrival(NamedTuple):
    batch: Batch
    bytes: int
    waits: list[bool]  # for each block: whether its sender would rather wait than lose rows


class _Values(NamedTuple):
    track: Sequence[str | int]
    t: Sequence[float] | np.ndarray
    columns: dict[str, np.ndarray]


class _Group:
    """The rows so far of the messages with one topic, source, meta and layout of columns."""

    def __init__(self, kind: str, message: _Message, layout: list[tuple[str, str, tuple[int, ...]]]) -> None:
        if len(message.meta) > wire.MAX_META_BYTES:
            raise Rejected("limit", f"meta is larger than {wire.MAX_META_BYTES} bytes")
        self.kind, self.source, self.waits, self.layout, self.number = kind, message.source, message.wait, layout, -1
        self.meta = msgspec.msgpack.decode(message.meta, type=dict[str, Any] | None)
        if _is_nested(self.meta, wire.MAX_NESTING):
            raise Rejected("limit", f"meta is nested more than {wire.MAX_NESTING} deep")
        self.row_bytes = [math.prod(shape) * wire.parse_dtype(dtype).itemsize for _, dtype, shape in layout]
        if 0 in self.row_bytes:
            raise Rejected("shape", "a column's rows are empty")
        self.parts: list[_Values] = []
        self.messages: list[int] = []  # the numbers of those that the parts came from

    def columns(self, data: Sequence[Any]) -> dict[str, np.ndarray]:
        """From the bytes of each."""
        layouts = zip(data, self.layout)
        return {name: np.frombuffer(one, dtype).reshape(-1, *shape) for one, (name, dtype, shape) in layouts}

    def block(self, notes: np.ndarray) -> Block:
        track, t, columns = self.parts[0] if len(self.parts) == 1 else concatenate(self.parts)
        block = Block(self.kind, self.source, track, t, columns, self.meta)
        if len(self.parts) == 1 or self.messages == sorted(self.messages):
            return block
        return block.take(np.argsort(np.repeat(self.messages, notes["rows"][self.messages]), kind="stable"))


class Decoder:
    """Reads a socket. `report` is told the source, where that can be read, of each message that is rejected."""

    def __init__(self, socket: zmq.Socket, kinds: Iterable[str], report: Callable[[str, Rejected], None]) -> None:
        self.receiver, self.losses = Receiver(socket), Losses(MAX_MESSAGES)
        self.rejected: Counter[str] = Counter()  # messages, by reason
        self._kinds: dict[bytes, str] = {}
        self.allow(kinds)
        self._report, self._bytes = report, memoryview(self.receiver.buffer)  # type: ignore[arg-type]
        self._heads, self._notes = np.empty(MAX_MESSAGES, scanner.HEAD), np.empty(MAX_MESSAGES, NOTE)
        self._spans = np.empty((MAX_MESSAGES, scanner.MAX_SPANS), scanner.SPAN)
        self._groups: dict[tuple, _Group] = {}
        self._filled: list[_Group] = []
        head, first = np.zeros(1, scanner.HEAD), np.zeros(1, np.intp)  # to compile what only like messages need
        scanner.gather(self.receiver.buffer, head, self._spans, first, 0)
        _note(self._notes, head, first, 0, 0, 0)

    def allow(self, kinds: Iterable[str]) -> None:
        self._kinds |= {wire.topic(kind): kind for kind in kinds}

    def read(self) -> Arrival:
        """What has arrived, up to a batch's size, in its order."""
        places = self.receiver.fill()
        heads, notes = self._heads[: len(places)], self._notes[: len(places)]
        for lead in scanner.sort_out(self.receiver.buffer, places, heads, self._spans).tolist():
            if heads.item(lead)[1] == 1:
                self._add(lead, places)
            elif not self._add_alike(members := np.flatnonzero(heads["lead"] == lead), places):
                for member in members.tolist():
                    self._add(member, places)
        filled, self._filled, self._groups = self._filled, [], {}
        blocks = [self._block(group, notes) for group in filled]
        self.losses.count(notes)
        batch = Batch(blocks, np.repeat(notes["group"], notes["rows"]) if len(filled) > 1 else None)
        waits = [group.waits for group, block in zip(filled, blocks) if len(block)]
        if len(waits) < len(blocks):
            batch = batch.only([len(block) > 0 for block in blocks])
        return Arrival(batch, places.item(-1)[2] if waits else 0, waits)

    def _block(self, group: _Group, notes: np.ndarray) -> Block:
        """A block with no rows, if the group's messages turn out not to make one."""
        try:
            return group.block(notes)
        except Exception as error:
            self._reject(group.source, error, len(group.messages))
            notes["rows"][group.messages] = 0
            return Block(group.kind, group.source, [])

    def _reject(self, source: str, error: Exception, messages: int = 1) -> None:
        """The boundary around decoding: no error, foreseen or not, costs more than its own messages."""
        if not isinstance(error, Rejected):
            foreseen = isinstance(error, wire.DECODE_ERRORS)
            error = Rejected("malformed", str(error)) if foreseen else Rejected("unexpected", described(error))
        self.rejected[error.reason] += messages
        self._report(source, error)

    def _add(self, number: int, places: np.ndarray) -> None:
        """One message. If it is rejected, it is not also counted as lost where it can be told whose it was."""
        place = places.item(number)
        header: _Header | None
        try:
            header, group, values = self._checked(*place)
        except Exception as error:
            try:
                header, group = msgspec.msgpack.decode(self._bytes[place[1] : place[2]], type=_Header), None
            except Exception:
                self._notes[number] = -1, -1, 0, -1, -1
                self._reject("", error)
                return
            self._reject(header.source, error)
        rows = (self._join(group, [number], values), len(values.track)) if group else (-1, 0)
        seq, rows_sent = header.seq, header.rows_sent
        counts = -1 if seq is None else seq, -1 if rows_sent is None else rows_sent
        self._notes[number] = self.losses.sources[header.source], *rows, *counts

    def _add_alike(self, members: np.ndarray, places: np.ndarray) -> bool:
        """Like messages, on the strength of the first. Returns False, with nothing done, unless that is good."""
        try:
            message, group, first = self._checked(*places.item(members[0]))
        except Exception:
            return False
        heads, rows = self._heads, len(first.track)
        if group is None or len(first.columns) != heads[members[0]]["columns"]:  # a column is named twice
            return False
        ids, t, data = scanner.gather(self.receiver.buffer, heads, self._spans, members, rows)
        columns, start = list[np.ndarray](), 0
        for row_bytes in group.row_bytes:
            column = data[start : (start := start + len(t) * row_bytes)]
            columns.append(column.copy() if columns else column)  # a copy is aligned
        values = _Values(ids[:-1].tobytes().decode().split("\0"), t, group.columns(columns))
        source, number = self.losses.sources[message.source], self._join(group, members.tolist(), values)
        _note(self._notes, heads, members, source, number, rows)
        return True

    def _join(self, group: _Group, messages: list[int], values: _Values) -> int:
        if group.number < 0:
            group.number = len(self._filled)
            self._filled.append(group)
        group.parts.append(values)
        group.messages += messages
        return group.number

    def _checked(self, topic_start: int, start: int, stop: int, frames: int) -> tuple[_Message, _Group | None, _Values]:
        """A message, the group that its rows belong to if it has any, and those rows."""
        if frames != 2:
            raise Rejected("frames", "a message has two frames: a topic and a map")
        topic, message = bytes(self._bytes[topic_start:start]), _decode(self._bytes[start:stop])
        if message.v != wire.VERSION:
            raise Rejected("version", f"wire version {message.v} is not {wire.VERSION}")
        if topic not in self._kinds:
            raise Rejected("topic", f"topic {topic[:40]!r} is not one of {b' '.join(self._kinds).decode()}")
        track = _listed("track", message.track, ("i", "u")) if isinstance(message.track, Array) else message.track
        t = _listed("t", message.t, ("i", "u", "f8")) if isinstance(message.t, Array) else message.t
        rows = len(track)
        if len(t) != rows:
            if t or self._kinds[topic] != END:
                raise Rejected("shape", f"track has {rows} entries and t has {len(t)}")
            t = [math.nan] * rows

        layout, chunks = [], []
        for name, column in message.columns.items():
            if not isinstance(column, Array):
                column = Array.of(numbers(name, column))
            if column.shape[:1] != (rows,) or len(column.shape) > wire.MAX_NESTING:
                raise Rejected("shape", f"{name:.40} has shape {column.shape}, and the message has {rows} rows")
            layout.append((name, column.dtype, column.shape[1:]))
            chunks.append(column.data)
        if not rows:
            return message, None, _Values(track, t, {})
        key = (topic, message.source, message.wait, bytes(message.meta), *layout)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _Group(self._kinds[topic], message, layout)
        for data, row_bytes in zip(chunks, group.row_bytes):
            if len(data) != rows * row_bytes:
                raise Rejected("shape", f"a column has {len(data)} bytes, and its shape needs {rows * row_bytes}")
        return message, group, _Values(track, t, group.columns(chunks))


@kernel
def _note(notes: np.ndarray, heads: np.ndarray, members: np.ndarray, source: int, group: int, rows: int) -> None:
    for member in members:
        note, head = notes[member], heads[member]
        note.source, note.group, note.rows, note.seq, note.rows_sent = source, group, rows, head.seq, head.rows_sent


def _is_nested(value: Any, depth: int) -> bool:
    """Whether it has containers deeper than `depth`."""
    if not isinstance(value, dict | list | tuple):
        return False
    inner = [*value, *value.values()] if isinstance(value, dict) else value
    return depth == 0 or any(_is_nested(one, depth - 1) for one in inner if not isinstance(one, str | float))


def _listed(name: str, column: Array, dtypes: tuple[str, ...]) -> list:
    array = column.numpy()
    if not array.dtype.str[1:].startswith(dtypes):
        raise Rejected("dtype", f"{name} cannot be {column.dtype}: t is float64, and track is text or integers")
    if array.ndim != 1 or len(array) > wire.MAX_MESSAGE_ROWS:
        raise Rejected("shape", f"{name} has shape {array.shape}; expected up to {wire.MAX_MESSAGE_ROWS} values")
    return array.tolist()
