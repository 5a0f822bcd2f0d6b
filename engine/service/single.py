"""The service's engine in the service's own process."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nctr.engine.config import Config
from nctr.engine.service.logs import Log
from nctr.engine.service.metrics import Tally
from nctr.engine.service.processor import Processor
from nctr.engine.service.queues import Queues
from nctr.engine.tracks.sharding import WHOLE

WORK_S = 0.01  # the longest that processing may keep the loop from reading


class Single:
    count, quiet_s = 1, 0.0

    def __init__(
        self, stack: ExitStack, config: Config, record: Path | None,
        log: Log, publish: Callable[[bytes], None], wake: Callable[[], None],
    ) -> None:  # fmt: skip
        self.queues = Queues(config, log)
        self._backlog = self.queues.backlog
        self._processor = Processor(stack, config, record, WHOLE, log, publish, wake)
        self._processor.costs = self._backlog.costs

    @property
    def kinds(self) -> Sequence[str]:
        return self._processor.engine.registry.kinds

    @property
    def versions(self) -> list[str]:
        return self._processor.versions

    def work(self) -> bool:
        start = now = time.monotonic()
        self._processor.turn()
        while waiting := self._backlog.pop(now, backpressured=not self._processor.is_busy):
            self._processor.process(waiting.batch, waiting.backpressured)
            self.queues.done(waiting, now, now := time.monotonic())
            if now - start >= WORK_S:
                return True
        return False

    def tick(self, now: float) -> None:
        self._processor.tick(now)

    def reload(self) -> None:
        self._processor.reload()

    def ask(self, question: str | int, engine: int = 0) -> Future[Any]:
        answer: Future[Any] = Future()
        answer.set_result(self._processor.answer(question))
        return answer

    def tally(self) -> Tally:
        return self._processor.tally()

    def finish(self) -> None:
        while self.work() or self._backlog:
            time.sleep(0.001 * self._processor.is_busy)
        self._processor.finish()
