"""Rows that wait for the engine, and which of them are shed when it cannot keep up.

A burst may queue for `max_wait_s`. Once something would wait longer, or the queue is full, the load is not a
burst, and rows that are a tenth as old are shed until a second has passed with nothing that old. Those go first
whose kind and source ask for most of the engine's time, so a flood costs its sender. Work is handed out in
slices, so that a large message holds up neither the reading of others nor this judgement.
"""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nctr.engine.block import CONTROL, Batch
from nctr.engine.config import ServiceConfig
from nctr.engine.counts import Dropped
from nctr.engine.service.costs import BLOCK_S, Costs
from nctr.engine.service.demand import Demand

CALM_S = 1.0
SLICE_S, SLICE_ROWS = 0.025, 8192
LIGHT = 0.25  # rows with a smaller share of the demand are not shed, until they are twice `max_wait_s` old
KEPT_BYTES = 2**23  # of light rows, and as much of ends and links, beyond the limit on bytes


class Waiting(NamedTuple):
    batch: Batch
    arrived: float
    bytes: int
    backpressured: bool  # its sender waits when it is asked to, so it is not shed for its age
    cost_s: float = 0.0
    is_begun: bool = False  # it is what is left of a batch


class Backlog:
    def __init__(self, settings: ServiceConfig, on_shed: Callable[[str], None]) -> None:
        self.shed: Counter[str] = Counter()  # rows, by kind
        self.dropped, self.costs = Dropped(), Costs()
        self.bytes = self.backpressured_bytes = 0
        self._max_wait_s, self._max_bytes = settings.max_wait_s, settings.max_queue_mb * 2**20
        self._on_shed, self._demand = on_shed, Demand(self.costs)
        self._queues: dict[bool, deque[Waiting]] = {False: deque(), True: deque()}  # by `backpressured`
        self._kept: deque[Waiting] = deque()  # out of batches that were shed for want of room
        self._kept_bytes, self._live_s, self._overloaded_until = 0, 0.0, -1.0

    def __bool__(self) -> bool:
        return bool(self._queues[False] or self._queues[True] or self._kept)

    def put(self, batch: Batch, arrived: float, size: int, backpressured: bool) -> None:
        self._count(waiting := Waiting(batch, arrived, size, backpressured, self._cost_s(batch)), 1)
        self._queues[backpressured].append(waiting)
        is_loaded = self._live_s > self._max_wait_s / 10 or self.bytes > self._max_bytes / 10
        if (is_loaded or self.is_overloaded(arrived)) and not backpressured:  # an idle engine keeps no accounts
            self._demand.add(batch, arrived)
        while self.bytes > self._max_bytes and sum(map(len, self._queues.values())) > 1:
            self.overload(arrived)
            oldest = self._take(self.backpressured_bytes > self.bytes / 2)
            if self._kept_bytes > 2 * KEPT_BYTES:
                self.lose(oldest.batch)
            elif len(
                kept := self._thinned(
                    oldest.batch, LIGHT * (self._kept_bytes < KEPT_BYTES and not oldest.backpressured)
                )
            ):
                self._kept.append(self._rest(oldest, kept))
                self._kept_bytes += self._kept[-1].bytes

    def pop(self, now: float, live: bool = True, backpressured: bool = True) -> Waiting | None:
        """The next rows of either sort. Backpressured ones keep their turn only while that leaves live ones fresh."""
        if self._kept and (backpressured if self._kept[0].backpressured else live):
            self._kept_bytes -= self._kept[0].bytes
            return self._kept.popleft()
        queue, patient = self._queues[False] if live else (), self._queues[True] if backpressured else ()
        while queue:
            age_s = now - queue[0].arrived
            if patient and patient[0].arrived <= queue[0].arrived and age_s < self._max_wait_s / 20:
                break
            waiting = self._take(backpressured=False)
            if (level := self._level(waiting, now)) < 1:
                self.overload(now)
                waiting = self._rest(waiting, self._thinned(waiting.batch, level))
            if waiting.batch.blocks:
                return self._sliced(waiting)
        return self._sliced(self._take(backpressured=True)) if patient else None

    def overload(self, now: float) -> None:
        self._overloaded_until = now + CALM_S

    def is_overloaded(self, now: float) -> bool:
        return now < self._overloaded_until

    def lose(self, batch: Batch) -> None:
        for block in batch.sent():
            for source, rows in block.rows_by_source().items():
                self.count_shed(block.kind, source, rows)

    def count_shed(self, kind: str, source: str, rows: int) -> None:
        self.shed[kind] += rows
        self.dropped.add(source, "shed", rows)
        self._on_shed(source)

    def _level(self, waiting: Waiting, now: float) -> float:
        """Its rows are shed unless their share of the demand is below this. At 1, none is."""
        live, age_s, fresh_s = self._queues[False], now - waiting.arrived, self._max_wait_s / 10
        if not self.is_overloaded(now):
            if waiting.is_begun:  # a large message is finished, unless that holds up another
                age_s = now - live[0].arrived if live else 0.0
            longest_s = max(map(self.costs.row_s, waiting.batch.blocks)) if waiting.cost_s > SLICE_S and live else 0
            return 1.0 if age_s + longest_s <= self._max_wait_s else LIGHT
        if age_s > 2 * self._max_wait_s:
            return 0.0
        if self._live_s < fresh_s:  # little else waits, so the engine would only stand idle
            fresh_s = self._max_wait_s / 2
        return 1.0 if age_s <= fresh_s else max(LIGHT, 0.9 - (age_s / fresh_s - 1) / 3)

    def _thinned(self, batch: Batch, level: float) -> Batch:
        """Ends and links are always kept, or a reused id would inherit a stranger's past."""
        kept = [(share < level) | (one.kind in CONTROL) for one, share in zip(batch.blocks, self._demand.shares(batch))]
        for block, mask in zip(batch.blocks, kept):
            for source, rows in block.rows_by_source(~mask).items() if not mask.all() else ():
                self.count_shed(block.kind, source, rows)
        return batch.where(kept)

    def _sliced(self, waiting: Waiting) -> Waiting:
        """Its first slice. The rest goes back to the head of its queue."""
        batch = waiting.batch
        if waiting.cost_s <= 1.5 * SLICE_S and len(batch) <= SLICE_ROWS:  # a small rest is not worth a cut
            return waiting
        order = batch.block_numbers()[:SLICE_ROWS]
        rows_s = np.array(list(map(self.costs.row_s, batch.blocks)))[order]
        rows_s[np.unique(order, return_index=True)[1]] += BLOCK_S
        if (stop := max(1, int(rows_s.cumsum().searchsorted(SLICE_S)))) >= len(batch):
            return waiting
        first, rest = (self._rest(waiting, one) for one in batch.cut([0, stop]))
        self._count(rest := rest._replace(bytes=waiting.bytes, is_begun=True), 1)  # both are views of all of it
        self._queues[rest.backpressured].appendleft(rest)
        return first

    def _rest(self, waiting: Waiting, batch: Batch) -> Waiting:
        return waiting._replace(batch=batch, bytes=sum(one.nbytes for one in batch.blocks), cost_s=self._cost_s(batch))

    def _cost_s(self, batch: Batch) -> float:
        return sum(map(self.costs.block_s, batch.blocks))

    def _take(self, backpressured: bool) -> Waiting:
        self._count(waiting := self._queues[backpressured].popleft(), -1)
        return waiting

    def _count(self, waiting: Waiting, sign: int) -> None:
        self.bytes += sign * waiting.bytes
        if waiting.backpressured:
            self.backpressured_bytes += sign * waiting.bytes
        else:
            self._live_s += sign * waiting.cost_s
