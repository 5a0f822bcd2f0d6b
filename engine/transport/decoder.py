"""From sensors' messages to batches. Messages with one topic and layout are joined into as few blocks as can be."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zmq

from nctr.engine import mixing
from nctr.engine.block import CONTROL, LINK, Batch, Block, concatenate, numbers
from nctr.engine.errors import Rejected, described
from nctr.engine.kernel import kernel
from nctr.engine.recognizers.installed import installed
from nctr.engine.transport import messages, scanner, wire
from nctr.engine.transport.losses import NOTE, Losses
from nctr.engine.transport.messages import Checked, Header, Values
from nctr.engine.transport.receiver import MAX_MESSAGES, Receiver

SKIMMED_TO = 128  # messages of one topic that are decoded one by one in a read that must catch up

_VARYING: dict[int, Callable[[memoryview], Any]] = {
    role: msgspec.msgpack.Decoder(values).decode
    for role, values in ((scanner.SOURCE, list[str]), (scanner.META, list[dict[str, Any]]), (scanner.LIST, list[list]))
}


class Received(NamedTuple):
    batch: Batch
    bytes: int
    waits: list[bool]  # for each block: whether its sender would rather wait than lose rows
    shed: Counter[tuple[str, str]]  # rows that were skimmed off, by kind and source


class _Group:
    """The messages so far with one topic and layout of columns."""

    def __init__(self, kind: str, waits: bool) -> None:
        self.kind, self.waits, self.parts = kind, waits, list[Values]()
        self.messages, self.sources, self.metas = list[int](), list[str](), list[dict[str, Any]]()

    def add(self, values: Values, places: list[int], sources: list[str], metas: list[dict[str, Any]]) -> None:
        self.parts.append(values)
        self.messages += places
        self.sources += sources
        self.metas += metas

    def blocks(self, notes: np.ndarray) -> Iterator[tuple[Block, list[int]]]:
        """Each with the numbers of its messages."""
        block = Block(self.kind, "", *(self.parts[0] if len(self.parts) == 1 else concatenate(self.parts)))
        if len(self.messages) == 1:
            block.source, block.meta = self.sources[0], self.metas[0]
            yield block, self.messages
            return
        rows, sorts = notes["rows"][self.messages], mixing.sorts(installed().topic(self.kind), self.sources, self.metas)
        if sorts is None and (len(self.parts) == 1 or self.messages == sorted(self.messages)):
            yield mixing.mix(block, self.sources, self.metas, rows), self.messages
            return
        by_sort: dict[Any, list[int]] = {}
        for place in np.argsort(self.messages).tolist():
            by_sort.setdefault(sorts and sorts[place], []).append(place)
        starts = np.cumsum(rows) - rows
        for places in by_sort.values():
            own = rows[places]
            taken = block.take(np.repeat(starts[places] - (np.cumsum(own) - own), own) + np.arange(own.sum()))
            sources, metas = [self.sources[one] for one in places], [self.metas[one] for one in places]
            yield mixing.mix(taken, sources, metas, own), [self.messages[one] for one in places]


class Decoder:
    """Reads a socket. `report` is told the source, where that can be read, of each message that is rejected."""

    def __init__(self, socket: zmq.Socket, kinds: Iterable[str], report: Callable[[str, Rejected], None]) -> None:
        self.receiver, self.losses = Receiver(socket), Losses(MAX_MESSAGES)
        self.rejected: Counter[str] = Counter()  # messages, by reason
        self._checker = messages.Checker()
        self.allow(kinds)
        self._report, self._bytes = report, memoryview(self.receiver.buffer)  # type: ignore[arg-type]
        self._heads, self._notes = np.empty(MAX_MESSAGES, scanner.HEAD), np.empty(MAX_MESSAGES, NOTE)
        self._spans = np.empty((MAX_MESSAGES, scanner.MAX_SPANS), scanner.SPAN)
        self._groups: dict[tuple, _Group] = {}
        head, first = np.zeros(1, scanner.HEAD), np.zeros(1, np.intp)  # to compile what only like messages need
        scanner.gather(self.receiver.buffer, head, self._spans, first, 0)
        scanner.varying(self.receiver.buffer, np.zeros_like(self._spans[:1]), first, 0)
        _note(self._notes, head, first, first, 0)

    def allow(self, kinds: Iterable[str]) -> None:
        self._checker.kinds |= {wire.topic(kind): kind for kind in kinds}

    def read(self, skim: bool = False) -> Received:
        """What has arrived, up to a batch's size, in its order. `skim` sheds what would take longest to decode."""
        places = self.receiver.fill()
        heads, notes, singles = self._heads[: len(places)], self._notes[: len(places)], []
        for lead in scanner.sort_out(self.receiver.buffer, places, heads, self._spans).tolist():
            if heads.item(lead)[1] == 1:
                singles.append(lead)
            elif not self._add_alike(members := np.flatnonzero(heads["lead"] == lead), places):
                singles += members.tolist()
        shed: Counter[tuple[str, str]] = Counter()
        for number in self._skimmed(singles, places, shed) if skim and len(singles) > SKIMMED_TO else singles:
            self._add(number, places)
        groups, self._groups = self._groups, {}
        found = [(*one, group.waits) for group in groups.values() for one in self._blocks(group, notes)]
        self.losses.count(notes)
        order = None
        if len(found) > 1:
            found.sort(key=lambda one: one[1][0])
            blocks = np.full(len(notes), -1)
            for number, (_, own, _) in enumerate(found):
                blocks[own] = number
            order = np.repeat(blocks, notes["rows"] * (blocks >= 0))
        batch = Batch([block for block, _, _ in found], order)
        return Received(batch, places.item(-1)[2] if found else 0, [waits for _, _, waits in found], shed)

    def _blocks(self, group: _Group, notes: np.ndarray) -> list[tuple[Block, list[int]]]:
        try:
            return list(group.blocks(notes))
        except Exception as error:
            self._reject(group.sources[0], error, len(group.messages))
            notes["rows"][group.messages] = 0
            return []

    def _reject(self, source: str, error: Exception, count: int = 1) -> None:
        """The boundary around decoding: no error, foreseen or not, costs more than its own messages."""
        if not isinstance(error, Rejected):
            foreseen = isinstance(error, wire.DECODE_ERRORS)
            error = Rejected("malformed", str(error)) if foreseen else Rejected("unexpected", described(error))
        self.rejected[error.reason] += count
        self._report(source, error)

    def _skimmed(self, singles: list[int], places: np.ndarray, shed: Counter[tuple[str, str]]) -> list[int]:
        """Those that are kept. Of each topic, they are the latest, taken from each of its sources in turn."""
        kept, turns, by_kind = [], Counter[tuple[str, str]](), dict[str, list[tuple[int, int, messages.Outline]]]()
        for number in reversed(singles):
            topic, start, stop, _ = places.item(number)
            kind = self._checker.kinds.get(bytes(self._bytes[topic:start]))
            try:
                outline = messages.outline(self._bytes[start:stop])
            except Exception:
                kind = None
            if kind is None or kind in CONTROL or outline.wait:
                kept.append(number)
            else:
                turns[kind, outline.source] += 1
                by_kind.setdefault(kind, []).append((turns[kind, outline.source], -number, outline))
        for kind, found in by_kind.items():
            found.sort()
            kept += [-number for _, number, _ in found[:SKIMMED_TO]]
            for _, number, outline in found[SKIMMED_TO:]:
                shed[kind, outline.source] += outline.rows
                self._note(-number, outline, outline.rows)
        return sorted(kept)

    def _add(self, number: int, places: np.ndarray) -> None:
        """One message. If it is rejected, it is not also counted as lost where it can be told whose it was."""
        place = places.item(number)
        try:
            checked = self._checked(*place)
        except Exception as error:
            try:
                header = messages.header(self._bytes[place[1] : place[2]])
            except Exception:
                self._notes[number] = -1, 0, -1, -1
                self._reject("", error)
                return
            self._reject(header.source, error)
            self._note(number, header, 0)
            return
        if rows := len(checked.values.track):
            self._group(checked).add(checked.values, [number], [checked.message.source], [checked.meta])
        self._note(number, checked.message, rows)

    def _note(self, number: int, header: Header, rows: int) -> None:
        seq, rows_sent, sender = (-1 if one is None else one for one in (header.seq, header.rows_sent, header.sender))
        self._notes[number] = self.losses.senders[header.source, sender], rows, seq, rows_sent

    def _add_alike(self, members: np.ndarray, places: np.ndarray) -> bool:
        """Like messages, on the strength of the first. Returns False, with nothing done, unless that is good."""
        try:
            first = self._checked(*places.item(members[0]))
            values, sources, metas = self._gathered(first, members)
        except Exception:
            return False
        self._group(first).add(values, members.tolist(), sources or [first.message.source] * len(members), metas)
        senders = self._heads["sender"][members]
        if sources or senders.min() < senders.max():
            keys = list(zip(sources or itertools.repeat(first.message.source), senders.tolist()))
        else:
            keys = [(first.message.source, senders.item(0))]
        known = np.fromiter(map(self.losses.senders.__getitem__, keys), np.intp)
        _note(self._notes, self._heads, members, known, len(first.values.track))
        return True

    def _gathered(self, first: Checked, members: np.ndarray) -> tuple[Values, list[str], list[dict[str, Any]]]:
        """Their rows, their sources unless those are all the same, and their metas."""
        buffer, head, rows = self.receiver.buffer, self._heads[members[0]], len(first.values.track)
        if not rows or len(first.layout) != head["columns"] or first.kind == LINK:  # the second: a name comes twice
            raise Rejected("shape", "these are read one by one")
        ids, t, data = scanner.gather(buffer, self._heads, self._spans, members, rows)
        varying: dict[int, list] = {}
        columns, start, own = dict[str, np.ndarray](), 0, iter(first.values.columns.items())
        for place, role in enumerate(self._spans["role"][members[0], : head["spans"]].tolist()):
            if role in _VARYING:
                packed = scanner.varying(buffer, self._spans, members, place)
                varying[role] = _VARYING[role](packed.data) if len(packed) else []
            if role == scanner.DATA:
                name, like = next(own)
                column = data[start : (start := start + len(members) * like.nbytes)]
                column = column.copy() if columns else column  # a copy is aligned
                columns[name] = column.view(like.dtype).reshape(-1, *like.shape[1:])
            elif role == scanner.LIST:
                name, like = next(own)
                column = numbers(name, varying[role]) if varying[role] else np.repeat([like], len(members), axis=0)
                if column.shape[1:] != like.shape:
                    raise Rejected("shape", "these are read one by one")
                columns[name] = column.reshape(-1, *like.shape[1:])
        values = Values(ids[:-1].tobytes().decode().split("\0"), t, columns)
        return values, varying.get(scanner.SOURCE, []), varying.get(scanner.META) or [first.meta] * len(members)

    def _group(self, checked: Checked) -> _Group:
        key = checked.kind, bool(checked.message.wait), *checked.layout
        return self._groups.get(key) or self._groups.setdefault(key, _Group(checked.kind, bool(checked.message.wait)))

    def _checked(self, topic_start: int, start: int, stop: int, frames: int) -> Checked:
        if frames != 2:
            raise Rejected("frames", "a message has two frames: a topic and a map")
        return self._checker.check(bytes(self._bytes[topic_start:start]), self._bytes[start:stop])


@kernel
def _note(notes: np.ndarray, heads: np.ndarray, members: np.ndarray, senders: np.ndarray, rows: int) -> None:
    """`senders` has a number for each member, or one for all."""
    for place, member in enumerate(members):
        note, head = notes[member], heads[member]
        note.sender, note.rows, note.seq, note.rows_sent = senders[place % len(senders)], rows, head.seq, head.rows_sent
