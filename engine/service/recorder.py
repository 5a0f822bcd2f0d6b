"""The service's recording. A thread does the writing, so a slow or full disk stops nothing else."""

import contextlib
import itertools
import math
import os
import queue
import threading
import time
from collections import deque
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nctr.engine.block import Batch
from nctr.engine.errors import NctrError
from nctr.engine.storage.recording import Record, Recorder, Setup
from nctr.engine.storage.snapshot import Snapshot

FLUSH_S = 0.4
MAX_FLUSHES = 50_000  # of one file, whose index is held in memory until it is closed
MAX_QUEUED_BYTES = 2**27
RETRY_S = 5.0  # after a failure, before a new file is tried
CLOSE_S = 20.0  # the longest that a stop waits for the disk


class _Queued(NamedTuple):
    part: int  # a higher number than the last starts a new file
    records: list[Record]
    bytes: int


class Recording:
    """NAME.mcap, then NAME.part000002.mcap and so on. A file that exists is passed over, never overwritten.

    Whenever `is_due`, call `begin` with the setup and the state, so that each file replays by itself.
    Only the loop's thread calls these. What goes wrong is left in `errors` for it to take.
    """

    def __init__(self, path: Path, file_bytes: float) -> None:
        self.errors: deque[Exception] = deque()
        self._file_bytes, self._writer = file_bytes, _Writer(path, self.errors)
        self._part = self._given_bytes = self._dropped_rows = 0
        self._room, self._too_slow_at = 0.0, -math.inf  # no room is a break in the sequence

    @property
    def rows_lost(self) -> int:
        return self._dropped_rows + self._writer.failed_rows

    def is_due(self) -> bool:
        if self._is_open() and self._writer.full_part != self._part:
            return False
        return time.monotonic() >= max(self._too_slow_at, self._writer.failed_at) + RETRY_S

    def begin(self, setup: Setup, state: Snapshot) -> None:
        if self._keeps_up(MAX_QUEUED_BYTES / 2):
            self._room, self._part = self._file_bytes, self._part + 1
            self._put([setup, state], MAX_QUEUED_BYTES // 16)

    def add(self, record: Setup | Batch) -> None:
        blocks = record.blocks if isinstance(record, Batch) else []
        if self._is_open() and self._keeps_up(MAX_QUEUED_BYTES):
            size = sum(200 + 24 * len(one) + sum(column.nbytes for column in one.columns.values()) for one in blocks)
            self._room -= size
            self._put([record], size + 1000)
        else:
            self._dropped_rows += sum(map(len, blocks))

    def close(self) -> None:
        self._writer.queue.put(None)
        self._writer.join(CLOSE_S)

    def _is_open(self) -> bool:
        return self._room > 0 and self._writer.failed_part != self._part

    def _keeps_up(self, most_bytes: float) -> bool:
        """Whether no more than this is waiting for the disk. If more is, the sequence breaks here."""
        if self._given_bytes - self._writer.taken_bytes <= most_bytes:
            return True
        self._room, self._too_slow_at = 0, time.monotonic()
        self.errors.append(NctrError("the disk is too slow"))
        return False

    def _put(self, records: list[Record], size: int) -> None:
        self._given_bytes += size
        self._writer.queue.put(_Queued(self._part, records, size))


class _Writer(threading.Thread):
    """This thread alone writes its attributes. A failure costs the rest of its part, and never the thread."""

    def __init__(self, path: Path, errors: deque[Exception]) -> None:
        super().__init__(name="recording", daemon=True)
        self.queue: queue.SimpleQueue[_Queued | None] = queue.SimpleQueue()
        self.taken_bytes = self.failed_rows = self.failed_part = self.full_part = 0
        self.failed_at = -math.inf
        self._path, self._errors, self._numbers = path, errors, itertools.count(1)
        self._part = self._flushes = 0
        self._recorder: Recorder | None = None
        self._flush_at: float | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file: BinaryIO | None = self._new_file()  # here, so that a bad path stops the service from starting
        self.start()

    def run(self) -> None:
        while queued := self._next():
            try:
                self._write(queued.part, queued.records)
            except Exception as error:
                self._fail(error)
            self.failed_rows += sum(len(record) for record in queued.records if isinstance(record, Batch))
            self.taken_bytes += queued.bytes
        self._finish()

    def _next(self) -> _Queued | None:
        """Nothing to write, if a flush falls due first. None is the end."""
        try:
            return self.queue.get(timeout=self._flush_at and max(0.0, self._flush_at - time.monotonic()))
        except queue.Empty:
            return _Queued(self._part, [], 0)

    def _write(self, part: int, records: list[Record]) -> None:
        """Each record is taken out of the list once it is written."""
        if starts := part != self._part:
            self._finish()
            self._part, self._flushes = part, 0
            self._file = self._file or self._new_file()
            self._recorder = Recorder(self._file)
        while self._recorder and records:
            self._recorder.write(records[0])
            del records[0]
            self._flush_at = self._flush_at or time.monotonic() + FLUSH_S
        if self._recorder and self._flush_at and (starts or time.monotonic() >= self._flush_at):
            self._recorder.flush()
            self._flush_at, self._flushes = None, self._flushes + 1
            if self._flushes > MAX_FLUSHES:
                self.full_part = part

    def _finish(self) -> None:
        if self._recorder and self._file:
            recorder, self._recorder = self._recorder, None
            try:
                recorder.finish()
                self._file.close()
            except Exception as error:
                self._errors.append(error)
            self._abandon()

    def _fail(self, error: Exception) -> None:
        self.failed_at, self.failed_part = time.monotonic(), self._part
        self._errors.append(error)
        if not isinstance(error, OSError):  # the disk is sound, so the records before this one can be kept
            self._finish()
        self._abandon()

    def _abandon(self) -> None:
        """Let go of the file. An empty one is removed, or a full disk would gather thousands."""
        file, self._file, self._recorder, self._flush_at = self._file, None, None, None
        if file:
            with contextlib.suppress(OSError):
                file.close()
            with contextlib.suppress(OSError):
                if not os.path.getsize(file.name):
                    os.unlink(file.name)

    def _new_file(self) -> BinaryIO:
        while True:
            number = next(self._numbers)
            path = self._path.with_suffix(f".part{number:06}.mcap") if number > 1 else self._path
            with contextlib.suppress(FileExistsError):
                return path.open("xb")
