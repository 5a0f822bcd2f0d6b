"""Slow work on a thread of its own, so that it delays no other recognizer."""

from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from nctr.engine.block import Block
from nctr.engine.errors import Fault
from nctr.engine.results import Deferred

MAX_JOBS, MAX_BYTES = 256, 2**28  # beyond either, the oldest job of the source that has most is shed
BUSY_SHARE = 1 / 16  # and beyond this share of either, senders that can wait do so


class Lane:
    def __init__(
        self, on_failure: Callable[[Fault], None], on_shed: Callable[[str], None], on_done: Callable[[], None]
    ) -> None:
        self.counts = Counter(done=0, shed=0, failed=0, orphaned=0)
        self._on_failure, self._on_shed, self._on_done = on_failure, on_shed, on_done
        self._thread = ThreadPoolExecutor(1, "lane")
        self._jobs: deque[_Queued] = deque()

    def __len__(self) -> int:
        return len(self._jobs)

    def is_busy(self, sources: set[str]) -> bool:
        """With the work of these sources."""
        return sum(size for source, size in self._load().items() if source in sources) > BUSY_SHARE * MAX_BYTES

    def submit(self, job: Deferred) -> None:
        queued = _Queued(job)
        queued.future = self._thread.submit(queued.run)
        queued.future.add_done_callback(lambda _: self._on_done())
        self._jobs.append(queued)
        while (load := self._load()).total() > MAX_BYTES and len(self._jobs) > 1:
            source = max(load, key=load.__getitem__)
            own = [one for one in self._jobs if one.job.source == source]
            self._shed(next((one for one in own if not (one.future.running() or one.future.done())), own[0]))

    def finished(self) -> list[Block]:
        """The blocks of the work that is done, in the order in which it was given."""
        blocks = []
        while self._jobs and self._jobs[0].future.done():
            try:
                blocks.append(self._jobs.popleft().future.result())
                self.counts["done"] += 1
            except Fault as fault:
                self.counts["failed"] += 1
                self._on_failure(fault)
        return blocks

    def jobs(self) -> list[Deferred]:
        return [one.job for one in self._jobs]

    def shed(self, tracks: set[str]) -> None:
        for one in [one for one in self._jobs if one.job.track in tracks]:
            self._shed(one)

    def wait(self) -> None:
        """Until the oldest job is done."""
        if self._jobs:
            self._jobs[0].future.exception()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _load(self) -> Counter[str]:
        """Bytes, by source. No job counts for less than its share of the limit on jobs."""
        load: Counter[str] = Counter()
        for one in self._jobs:
            load[one.job.source] += max(one.job.bytes, MAX_BYTES // MAX_JOBS)
        return load

    def _shed(self, queued: "_Queued") -> None:
        self._jobs.remove(queued)
        queued.future.cancel()
        queued.job = queued.job._replace(run=lambda: Block("", "", []))  # the executor holds on to what it was given
        self.counts["shed"] += 1
        self._on_shed(queued.job.source)


class _Queued:
    future: Future[Block]

    def __init__(self, job: Deferred) -> None:
        self.job = job

    def run(self) -> Block:
        return self.job.run()
