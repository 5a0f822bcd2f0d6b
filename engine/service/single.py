"""The service's engine in the service's own process, and what that has in common with shards."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from nctr.engine.block import CLOCK, Batch
from nctr.engine.config import Config
from nctr.engine.service.backlog import Backlog, Waiting
from nctr.engine.service.logs import BoundedLog, Log
from nctr.engine.service.metrics import Histogram, Tally, added
from nctr.engine.service.processor import Processor
from nctr.engine.sharding import WHOLE

WORK_S = 0.01  # the longest that processing may keep the loop from reading


class Queues:
    """A backlog for each engine, and how long rows take."""

    def __init__(self, config: Config, engines: int, log: Log) -> None:
        warnings = BoundedLog(log)
        self.backlogs = [
            Backlog(config.service, lambda source: warnings.warn("rows shed", source, "overload"), 1 / engines)
            for _ in range(engines)
        ]
        self._queue_s, self._latency_s = Histogram("stage_seconds", "queue"), Histogram("latency_seconds")

    def done(self, waiting: Waiting, started: float, now: float) -> None:
        rows = sum(len(block) for block in waiting.batch.blocks if block.kind != CLOCK)
        self._queue_s.observe(started - waiting.arrived, rows)
        self._latency_s.observe(now - waiting.arrived, rows)

    def tally(self) -> Tally:
        found: Tally = added(self._queue_s.tally(), self._latency_s.tally())
        for backlog in self.backlogs:
            for kind, rows in backlog.shed.items():
                found["observations", kind, "shed"] += rows
            found["queued_bytes",] += backlog.bytes
        return found


class Engines(Protocol):
    """What the loop needs of whatever holds the tracks. Only the loop's thread calls these."""

    queues: Queues

    @property
    def kinds(self) -> Sequence[str]: ...
    @property
    def versions(self) -> list[str]: ...
    @property
    def quiet_s(self) -> float:
        """The longest that any engine has not been heard from."""

    def put(self, batch: Batch, arrived: float, size: int, patient: bool) -> None: ...
    def work(self) -> bool:
        """Returns whether more could be done at once."""

    def tick(self, now: float) -> None: ...
    def reload(self) -> None: ...
    def ask(self, track: str | None) -> Future[list[Any]]:
        """The engines' `Processor.answer`."""

    def tally(self) -> Tally: ...
    def finish(self) -> None:
        """Apply all that is queued, and end every track."""


class Single:
    quiet_s = 0.0

    def __init__(
        self, stack: ExitStack, config: Config, record: Path | None,
        log: Log, publish: Callable[[bytes], None], wake: Callable[[], None],
    ) -> None:  # fmt: skip
        self.queues = Queues(config, 1, log)
        self._backlog = self.queues.backlogs[0]
        self._processor = Processor(stack, config, record, WHOLE, log, publish, wake)

    @property
    def kinds(self) -> Sequence[str]:
        return self._processor.engine.roster.kinds

    @property
    def versions(self) -> list[str]:
        return self._processor.versions

    def put(self, batch: Batch, arrived: float, size: int, patient: bool) -> None:
        self._backlog.put(batch, arrived, size, patient)

    def work(self) -> bool:
        start = now = time.monotonic()
        self._processor.turn()
        while waiting := self._backlog.pop(now, live_only=self._processor.is_busy):
            self._processor.process(waiting.batch)
            self.queues.done(waiting, now, now := time.monotonic())
            if now - start >= WORK_S:
                return True
        return False

    def tick(self, now: float) -> None:
        self._processor.tick(now)

    def reload(self) -> None:
        self._processor.reload()

    def ask(self, track: str | None) -> Future[list[Any]]:
        answer: Future[list[Any]] = Future()
        answer.set_result([self._processor.answer(track)])
        return answer

    def tally(self) -> Tally:
        return self._processor.tally()

    def finish(self) -> None:
        while self.work() or self._backlog:
            time.sleep(0.001 * self._processor.is_busy)
        self._processor.finish()
