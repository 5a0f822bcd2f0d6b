"""Slow work on a thread of its own, so that it delays no other recognizer."""

from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from nctr.engine.block import Block
from nctr.engine.errors import Fault
from nctr.engine.results import Deferred

MAX_JOBS = 256  # beyond this many waiting, the oldest is shed
BUSY_JOBS = 16  # and beyond this many, senders that can wait do so


class _Queued(NamedTuple):
    job: Deferred
    future: Future[Block]


class Lane:
    def __init__(self, on_failure: Callable[[Fault], None], on_done: Callable[[], None]) -> None:
        self.counts = Counter(done=0, shed=0, failed=0)
        self._on_failure, self._on_done = on_failure, on_done
        self._thread = ThreadPoolExecutor(1, "lane")
        self._jobs: deque[_Queued] = deque()

    def __len__(self) -> int:
        return len(self._jobs)

    def submit(self, job: Deferred) -> None:
        self._jobs.append(_Queued(job, self._thread.submit(job.run)))
        self._jobs[-1].future.add_done_callback(lambda _: self._on_done())
        if len(self._jobs) > MAX_JOBS and (oldest := next((j for j in self._jobs if j.future.cancel()), None)):
            self._jobs.remove(oldest)
            self.counts["shed"] += 1

    def finished(self) -> list[Block]:
        """The blocks of the work that is done, in the order in which it was given."""
        done = []
        while self._jobs and self._jobs[0].future.done():
            done.append(self._jobs.popleft())
        return self._blocks(done)

    def tracks(self) -> set[str]:
        return {job.track for job, _ in self._jobs}

    def finish(self, is_due: Callable[[Deferred], bool]) -> list[Block]:
        """Do now the work whose track is about to end."""
        due = [one for one in self._jobs if is_due(one.job)]
        for one in due:
            self._jobs.remove(one)
        return self._blocks(due)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _blocks(self, jobs: list[_Queued]) -> list[Block]:
        blocks = []
        for job, future in jobs:
            try:
                blocks.append(job.run() if future.cancel() else future.result())
                self.counts["done"] += 1
            except Fault as fault:
                self.counts["failed"] += 1
                self._on_failure(fault)
        return blocks
