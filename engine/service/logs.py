"""JSON logs on standard error."""

import sys
import threading
import time

import structlog

Log = structlog.typing.FilteringBoundLogger

QUIET_S = 10.0  # between two lines about one source and cause
MAX_LINES = 50  # about all sources and causes in that time


def json_logger() -> Log:
    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    return structlog.wrap_logger(structlog.WriteLogger(sys.stderr), processors)


class BoundedLog:
    """Warnings at a bounded rate, however fast bad input comes. Any thread may give one."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._said: set[tuple[str, str, str]] = set()
        self._until, self._lock = 0.0, threading.Lock()

    def warn(self, event: str, source: str, reason: str, **details: object) -> None:
        with self._lock:
            if (now := time.monotonic()) >= self._until:
                self._said, self._until = set(), now + QUIET_S
            if len(self._said) >= MAX_LINES or (event, source, reason) in self._said:
                return
            self._said.add((event, source, reason))
        self._log.warning(event, source=source, reason=reason, **details)
