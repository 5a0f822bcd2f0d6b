"""The rows that wait for each engine, and how long they take."""

from nctr.engine.config import Config
from nctr.engine.service.backlog import Backlog, Waiting
from nctr.engine.service.logs import BoundedLog, Log
from nctr.engine.service.metrics import Histogram, Tally, added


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
        rows = sum(map(len, waiting.batch.sent()))
        self._queue_s.observe(started - waiting.arrived, rows)
        self._latency_s.observe(now - waiting.arrived, rows)

    def tally(self) -> Tally:
        found: Tally = added(self._queue_s.tally(), self._latency_s.tally())
        for backlog in self.backlogs:
            for kind, rows in backlog.shed.items():
                found["observations", kind, "shed"] += rows
            found["queued_bytes",] += backlog.bytes
        return found
