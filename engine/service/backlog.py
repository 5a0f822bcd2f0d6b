"""Rows that wait for an engine, and which of them are shed when it cannot keep up.

A burst may queue for `max_wait_s`. Once something has waited longer, or the queue is full, the load is not a
burst, and whatever is a tenth as old is shed until a second has passed with nothing that old. The blocks of a
source that has had less than half as much work done as the best served one are spared, so a flood costs its
sender first.
"""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from nctr.engine.block import END, Batch
from nctr.engine.config import ServiceConfig

CALM_S = 1.0
MAX_END_ROWS = 2**16  # kept beyond the limit on bytes
SPARED_FOR = 3  # times the age at which the others are shed
HALVING_S = 0.25  # of the count of each source's rows


class Waiting(NamedTuple):
    batch: Batch
    arrived: float
    bytes: int


class Backlog:
    def __init__(self, settings: ServiceConfig, on_shed: Callable[[str], None], share: float = 1.0) -> None:
        self.shed: Counter[str] = Counter()  # rows, by kind
        self.bytes = self.backpressured_bytes = 0
        self._max_wait_s, self._max_bytes = settings.max_wait_s, share * settings.max_queue_mb * 2**20
        self._on_shed = on_shed
        self._live: deque[Waiting] = deque()
        self._backpressured: deque[Waiting] = deque()  # from senders that wait when asked to; age does not shed these
        self._ends: deque[Waiting] = deque()  # out of batches that were shed for want of room
        self._end_rows = 0
        self._served: dict[str, float] = {}
        self._overloaded_until = self._halve_at = -1.0

    def __bool__(self) -> bool:
        return bool(self._live or self._backpressured or self._ends)

    def put(self, batch: Batch, arrived: float, size: int, backpressured: bool) -> None:
        (self._backpressured if backpressured else self._live).append(Waiting(batch, arrived, size))
        self.bytes += size
        self.backpressured_bytes += size * backpressured
        while self.bytes > self._max_bytes and len(self._live) + len(self._backpressured) > 1:
            self._overloaded_until = arrived + CALM_S
            oldest = self._take(self.backpressured_bytes > self.bytes / 2)
            ends = self._thinned(oldest.batch, spare=False)
            if self._end_rows + len(ends) > MAX_END_ROWS:
                self.lose(ends)
            elif len(ends):
                self._ends.append(oldest._replace(batch=ends))
                self._end_rows += len(ends)

    def pop(self, now: float, live_only: bool = False) -> Waiting | None:
        """The next rows to apply. Backpressured ones keep their turn only while that leaves the live ones fresh."""
        if self._ends:
            self._end_rows -= len(self._ends[0].batch)
            return self._ends.popleft()
        live, backpressured, fresh_s = self._live, () if live_only else self._backpressured, self._max_wait_s / 10
        while live:
            age_s = now - live[0].arrived
            if backpressured and backpressured[0].arrived <= live[0].arrived and age_s < fresh_s / 2:
                break
            waiting = self._take(backpressured=False)
            if age_s > (fresh_s if now < self._overloaded_until else self._max_wait_s):
                self._overloaded_until = now + CALM_S
                waiting = waiting._replace(batch=self._thinned(waiting.batch, age_s < SPARED_FOR * fresh_s))
            if waiting.batch.blocks:
                self._serve(waiting.batch, now)
                return waiting
        return self._take(backpressured=True) if backpressured else None

    def lose(self, batch: Batch) -> None:
        for block in batch.sent():
            self.shed[block.kind] += len(block)
            self._on_shed(block.source)

    def _take(self, backpressured: bool) -> Waiting:
        waiting = (self._backpressured if backpressured else self._live).popleft()
        self.bytes -= waiting.bytes
        self.backpressured_bytes -= waiting.bytes * backpressured
        return waiting

    def _thinned(self, batch: Batch, spare: bool) -> Batch:
        """Ends are always kept, or a reused id would inherit a stranger's past."""
        little = max(self._served.values(), default=0) / 2 if spare else 0
        kept = [
            block.kind == END or (block.is_sent and self._served.get(block.source, 0) < little)
            for block in batch.blocks
        ]
        self.lose(Batch([block for block, keep in zip(batch.blocks, kept) if not keep]))
        return batch.only(kept)

    def _serve(self, batch: Batch, now: float) -> None:
        if now >= self._halve_at:
            self._halve_at = now + HALVING_S
            self._served = {source: rows / 2 for source, rows in self._served.items() if rows >= 1}
        for block in batch.sent():
            self._served[block.source] = self._served.get(block.source, 0) + len(block)
