"""The rows that wait for the engines, and how long they take."""

from nctr.engine.config import Config
from nctr.engine.service.backlog import Backlog, Waiting
from nctr.engine.service.logs import BoundedLog, Log
from nctr.engine.service.metrics import Histogram, Tally, added, tally


class Queues:
    def __init__(self, config: Config, log: Log) -> None:
        warnings = BoundedLog(log)
        self.backlog = Backlog(config.service, lambda source: warnings.warn("rows shed", source, "overload"))
        self._queue_s, self._latency_s = Histogram("stage_seconds", "queue"), Histogram("latency_seconds")

    def done(self, waiting: Waiting, started: float, now: float) -> None:
        rows = sum(map(len, waiting.batch.sent()))
        self._queue_s.observe(started - waiting.arrived, rows)
        self._latency_s.observe(now - waiting.arrived, rows)

    def tally(self) -> Tally:
        return added(
            self._queue_s.tally(),
            self._latency_s.tally(),
            tally("observations", {(kind, "shed"): rows for kind, rows in self.backlog.shed.items()}),
            tally("rows_dropped", self.backlog.dropped),
            {("queued_bytes",): self.backlog.bytes},
        )
