"""Find the messages that are laid out alike, so that only the first of each sort is decoded and checked.

Two messages are alike if they are the same byte for byte, topic included, but for the values of `seq`, `rows_sent`,
`sender`, `source`, `track`, `t`, a small `meta`, and each column's `data` or plain list. Those values are found here,
in their usual MessagePack spellings. A message that has any other spelling is like no other, and is decoded by itself.
"""

import numpy as np

from nctr.engine.kernel import inlined, kernel, record
from nctr.engine.limits import MAX_NAME
from nctr.engine.transport.wire import MAX_NESTING

MAX_SPANS = 28  # of a message: its seven values and its columns
SMALL_META_BYTES, SMALL_LIST_BYTES = 2**12, 2**16
MAX_SORTS = 64  # that a message is compared with

# `lead` is the first message that this one is like, or itself; a lead's `members` counts itself.
# `seq`, `rows_sent` and `sender` are -1 where absent.
# `spans` is how many values were found, and -1 if it is like no other.
HEAD = record(lead="i4", members="i4", spans="i4", columns="i4", seq="i8", rows_sent="i8", sender="i8")
SPAN = record(role="i8", start="i8", stop="i8")
SEQ, ROWS_SENT, SENDER, TRACK, TIME, SOURCE, META, DATA, _COLUMNS, LIST = range(10)
_NAMES = "seq", "rows_sent", "sender", "track", "t", "source", "meta", "data", "columns"
_KEYS = np.array(_NAMES, "S10").view(np.uint8).reshape(len(_NAMES), 10)

_WHOLE, _FLOAT, _TEXT, _BYTES, _ARRAY, _MAP, _OTHER, _BAD = range(8)


def _formats() -> np.ndarray:
    """For each first byte: the item's sort, how many bytes its number takes, and the number if that is none."""
    formats = np.tile([_BAD, 0, 0], (256, 1))
    for sort, first, count in ((_WHOLE, 0, 128), (_MAP, 0x80, 16), (_ARRAY, 0x90, 16), (_TEXT, 0xA0, 32)):
        formats[first : first + count] = [(sort, 0, number) for number in range(count)]
    formats[[0xC0, 0xC2, 0xC3, *range(0xE0, 256)]] = _OTHER, 0, 0
    sized = (
        (_BYTES, 0xC4, (1, 2, 4)), (_OTHER, 0xCA, (4,)), (_FLOAT, 0xCB, (8,)), (_WHOLE, 0xCC, (1, 2, 4, 8)),
        (_OTHER, 0xD0, (1, 2, 4, 8)), (_TEXT, 0xD9, (1, 2, 4)), (_ARRAY, 0xDC, (2, 4)), (_MAP, 0xDE, (2, 4)),
    )  # fmt: skip
    for sort, first, widths in sized:
        formats[first : first + len(widths)] = [(sort, width, 0) for width in widths]
    return formats


_FORMATS = _formats()


@inlined
def _item(buffer: np.ndarray, at: int, stop: int) -> tuple[int, int, int]:
    """The sort and number of the item at `at`, and where the next starts. The number is a value or a length."""
    if at >= stop:
        return _BAD, 0, stop
    first = buffer[np.uint64(at)]
    sort, width, number = _FORMATS[first, 0], _FORMATS[first, 1], _FORMATS[first, 2]
    if at + width >= stop:
        return _BAD, 0, stop
    for byte in range(at + 1, at + 1 + width):
        number = number << 8 | buffer[np.uint64(byte)]
    at += 1 + width + (number if sort in (_TEXT, _BYTES) else 0)
    return (_BAD, 0, stop) if at > stop or (sort == _WHOLE and number < 0) else (sort, number, at)


@inlined
def _whole(buffer: np.ndarray, at: int, stop: int) -> tuple[int, int, int]:
    """As `_item`, with a double that is a whole number taken as one."""
    sort, number, at = _item(buffer, at, stop)
    if sort == _FLOAT:
        value = np.int64(number).view(np.float64)
        if 0 <= value < 2.0**53 and value == np.floor(value):
            return _WHOLE, int(value), at
    return sort, number, at


@inlined
def _measure(buffer: np.ndarray, at: int, stop: int) -> tuple[int, int]:
    """Where the value at `at` ends, which is beyond `stop` if it does not; and how many containers it has."""
    pending, containers = 1, 0
    while pending:
        sort, number, at = _item(buffer, at, stop)
        if sort == _BAD:
            return stop + 1, containers
        pending += (number if sort == _ARRAY else 2 * number if sort == _MAP else 0) - 1
        containers += sort in (_ARRAY, _MAP)
    return at, containers


@inlined
def _skip(buffer: np.ndarray, at: int, stop: int) -> int:
    return _measure(buffer, at, stop)[0]


@inlined
def _key(buffer: np.ndarray, at: int, stop: int) -> tuple[int, int]:
    """Which of the keys stands at `at`, or -1, and where its value starts; beyond `stop` if it is no text."""
    sort, length, at = _item(buffer, at, stop)
    if sort != _TEXT:
        return -1, stop + 1
    for role in range(len(_KEYS)):
        if length < _KEYS.shape[1] and _KEYS[role, length] == 0 and length and _KEYS[role, length - 1]:
            same = True
            for byte in range(length):
                same &= buffer[np.uint64(at - length + byte)] == _KEYS[role, byte]
            if same:
                return role, at
    return -1, at


@inlined
def _entries(buffer: np.ndarray, at: int, stop: int, count: int, role: int) -> int:
    """Where `count` track ids or times end; beyond `stop` unless all are spelled as `gather` reads them."""
    for _ in range(count):
        sort, number, at = _whole(buffer, at, stop) if role == TRACK else _item(buffer, at, stop)
        usual = sort == _WHOLE or (sort == _FLOAT and role == TIME) or (sort == _TEXT and role == TRACK)
        for byte in range(at - number, at if sort == _TEXT else at - number):
            usual &= buffer[np.uint64(byte)] > 0
        if not usual:
            return stop + 1
    return at


@inlined
def _mark(head: np.recarray, spans: np.ndarray, role: int, start: int, stop: int) -> None:
    span = spans[head.spans]
    span.role, span.start, span.stop = role, start, stop
    head.spans += 1


@inlined
def _scan_columns(buffer: np.ndarray, at: int, stop: int, head: np.recarray, spans: np.ndarray) -> int:
    sort, columns, at = _item(buffer, at, stop)
    if sort != _MAP or columns > MAX_SPANS - DATA:
        return stop + 1
    head.columns = columns
    for _ in range(columns):
        start = _key(buffer, at, stop)[1]
        sort, keys, at = _item(buffer, start, stop)
        if sort == _ARRAY:
            at = _skip(buffer, start, stop)
            if at - start > SMALL_LIST_BYTES:
                return stop + 1
            _mark(head, spans, LIST, start, at)
            continue
        if sort != _MAP or keys != 3:
            return stop + 1
        found = False
        for _ in range(keys):
            role, at = _key(buffer, at, stop)
            if role != DATA:
                at = _skip(buffer, at, stop)
                continue
            sort, length, at = _item(buffer, at, stop)
            if sort != _BYTES or found:
                return stop + 1
            _mark(head, spans, DATA, at - length, at)
            found = True
        if not found:
            return stop + 1
    return at


@inlined
def _scan(buffer: np.ndarray, at: int, stop: int, head: np.recarray, spans: np.ndarray) -> bool:
    """Mark a payload's values. Returns whether all of it was spelled in the usual way."""
    sort, keys, at = _item(buffer, at, stop)
    if sort != _MAP:
        return False
    seen = 0
    for _ in range(keys):
        role, at = _key(buffer, at, stop)
        if role < 0 or role == DATA:
            at = _skip(buffer, at, stop)
        elif seen >> role & 1:
            return False
        elif role == _COLUMNS:
            at = _scan_columns(buffer, at, stop, head, spans)
        elif role in (SOURCE, META):
            sort, number, _ = _item(buffer, at, stop)
            after, containers = _measure(buffer, at, stop)
            is_small = sort == _MAP and after - at <= SMALL_META_BYTES and containers <= MAX_NESTING
            if is_small if role == META else sort == _TEXT and number <= MAX_NAME:
                _mark(head, spans, role, at, after)
            at = after
        else:
            sort, number, after = _whole(buffer, at, stop)
            if sort != (_WHOLE if role < TRACK else _ARRAY):
                return False
            if role >= TRACK:
                at, after = after, _entries(buffer, after, stop, number, role)
            elif role == SEQ:
                head.seq = number
            elif role == ROWS_SENT:
                head.rows_sent = number
            else:
                head.sender = number
            _mark(head, spans, role, at, after)
            at = after
        if at > stop:
            return False
        seen |= 1 << role if role >= 0 else 0
    return at == stop


@inlined
def _same(buffer: np.ndarray, one: int, one_stop: int, other: int, other_stop: int) -> bool:
    if one_stop - one != other_stop - other:
        return False
    difference = 0
    for byte in range(one_stop - one):
        difference |= buffer[np.uint64(one + byte)] ^ buffer[np.uint64(other + byte)]
    return difference == 0


@inlined
def _alike(buffer: np.ndarray, places: np.ndarray, heads: np.ndarray, spans: np.ndarray, a: int, b: int) -> bool:
    at_a, at_b = places[a].topic, places[b].topic
    if heads[a].spans != heads[b].spans or places[a].start - at_a != places[b].start - at_b:
        return False
    for span in range(heads[a].spans):
        if not _same(buffer, at_a, spans[a, span].start, at_b, spans[b, span].start):
            return False
        at_a, at_b = spans[a, span].stop, spans[b, span].stop
    return _same(buffer, at_a, places[a].stop, at_b, places[b].stop)


@kernel
def sort_out(buffer: np.ndarray, places: np.ndarray, heads: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Fill in each message's head and spans. Returns the leads' numbers."""
    leads, sorts = np.empty(len(places), np.int32), np.empty(MAX_SORTS, np.int32)
    lead_count = sort_count = 0
    for number in range(len(places)):
        head, place = heads[number], places[number]
        head.lead, head.members, head.spans, head.columns, head.seq, head.rows_sent = number, 0, 0, 0, -1, -1
        head.sender = -1
        if place.frames != 2 or not _scan(buffer, place.start, place.stop, head, spans[number]):
            head.spans = -1
        else:
            for sort in range(sort_count):
                if _alike(buffer, places, heads, spans, number, sorts[sort]):
                    head.lead = sorts[sort]
                    break
            if head.lead == number and sort_count < MAX_SORTS:
                sorts[sort_count] = number
                sort_count += 1
        heads[head.lead].members += 1
        if head.lead == number:
            leads[lead_count] = number
            lead_count += 1
    return leads[:lead_count]


@inlined
def _copy(source: np.ndarray, start: int, stop: int, out: np.ndarray, at: int) -> int:
    for byte in range(stop - start):
        out[np.uint64(at + byte)] = source[np.uint64(start + byte)]
    return at + stop - start


@kernel
def gather(
    buffer: np.ndarray, heads: np.ndarray, spans: np.ndarray, members: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values of like messages with `rows` rows each: their ids as text with a zero byte after each,
    their times (NaN where there are none), and their data, column after column."""
    id_bytes = data_bytes = 0
    for member in members:
        for span in spans[member, : heads[member].spans]:
            id_bytes += 3 * (span.stop - span.start) + rows if span.role == TRACK else 0
            data_bytes += span.stop - span.start if span.role == DATA else 0
    ids, data = np.empty(id_bytes, np.uint8), np.empty(data_bytes, np.uint8)
    t = np.full(len(members) * rows, np.nan)
    bits = t.view(np.int64)
    id_bytes = data_bytes = row = 0
    for place in range(heads[members[0]].spans):
        for member in members:
            role, at, stop = spans[member, place].role, spans[member, place].start, spans[member, place].stop
            if role == DATA:
                data_bytes = _copy(buffer, at, stop, data, data_bytes)
            while role in (TRACK, TIME) and at < stop:
                sort, number, at = _whole(buffer, at, stop) if role == TRACK else _item(buffer, at, stop)
                if role == TIME:
                    if sort == _FLOAT:
                        bits[row] = number
                    else:
                        t[row] = number
                    row += 1
                    continue
                if sort == _TEXT:
                    id_bytes = _copy(buffer, at - number, at, ids, id_bytes)
                else:
                    digits, rest = 1, number // 10
                    while rest:
                        digits, rest = digits + 1, rest // 10
                    for digit in range(digits):
                        ids[id_bytes + digits - 1 - digit], number = 48 + number % 10, number // 10
                    id_bytes += digits
                ids[id_bytes] = 0
                id_bytes += 1
    return ids[:id_bytes], t, data


@kernel
def varying(buffer: np.ndarray, spans: np.ndarray, members: np.ndarray, place: int) -> np.ndarray:
    """Like messages' values at one place in their spans as a MessagePack array, or no bytes if all are the same."""
    first, size, differs = spans[members[0], place], 5, False
    for member in members:
        span = spans[member, place]
        size += span.stop - span.start
        differs = differs or not _same(buffer, first.start, first.stop, span.start, span.stop)
    found = np.empty(size * differs, np.uint8)
    if differs:
        found[0], size = 0xDD, 5
        for byte in range(4):
            found[4 - byte] = len(members) >> 8 * byte & 255
        for member in members:
            size = _copy(buffer, spans[member, place].start, spans[member, place].stop, found, size)
    return found
