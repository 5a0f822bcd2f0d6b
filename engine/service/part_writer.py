"""The thread that writes a recording's files. Each row that it is given is in a file that replays, or is counted."""

import contextlib
import itertools
import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nctr.engine.service.disk_space import MB, DiskSpace
from nctr.engine.service.logs import Log
from nctr.engine.storage.parts import existing_parts, part_path
from nctr.engine.storage.recording import Encoded, Record, Recorder, encode

FLUSH_S = 0.4
MAX_FLUSHES = 50_000  # of one file, whose index is held in memory until it is closed
RECORD_BYTES, INDEX_BYTES = 50, 200  # that MCAP adds for a record, and at the end of the file for a flush


class Queued(NamedTuple):
    part: int  # a higher number than the last starts a new file
    records: list[Record]
    stamp_ns: int = 0
    rows: int = 0
    bytes: int = 0


class _NoRoom(Exception):
    """A record would take some of the disk's reserve."""


class _File:
    """One part. Only what has been flushed is kept, so a failure leaves no doubt about which rows are in it."""

    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self.number = file, number
        self._recorder: Recorder | None = None
        self.flushes = self._flushed_bytes = self.waiting_bytes = 0
        self.flush_at: float | None = None
        self.has_batches = self.was_given_batches = False

    def write(self, record: Encoded) -> None:
        self._recorder = self._recorder or Recorder(self._file)
        self._recorder.write(record)
        self.was_given_batches |= record.topic == "rows"
        self.waiting_bytes += len(record.data) + RECORD_BYTES
        self.flush_at = self.flush_at or time.monotonic() + FLUSH_S

    def is_due(self, flush_bytes: float) -> bool:
        return self.waiting_bytes >= flush_bytes or time.monotonic() >= (self.flush_at or math.inf)

    def flush(self) -> None:
        if self._recorder and self.flush_at:
            self._recorder.flush()
            self._flushed_bytes, self.has_batches = self._file.tell(), self.was_given_batches
            self.flushes, self.waiting_bytes, self.flush_at = self.flushes + 1, 0, None

    def finish(self) -> None:
        if self._recorder:
            self._recorder.finish()
        self._file.close()

    def abandon(self) -> None:
        """Cut it back to its last flush. One with no batch is removed, or a bad disk would gather thousands."""
        with contextlib.suppress(OSError):
            self._file.close()
        with contextlib.suppress(OSError):
            if self.has_batches:
                os.truncate(self._file.name, self._flushed_bytes)
            else:
                os.unlink(self._file.name)


class PartWriter(threading.Thread):
    """This thread alone writes its attributes. A failure costs the rest of its part, and never the thread."""

    def __init__(self, first: Path, space: DiskSpace, errors: deque[Exception], log: Log) -> None:
        super().__init__(name="recording", daemon=True)
        self.queue: queue.SimpleQueue[Queued | None] = queue.SimpleQueue()
        self.taken_bytes = self.kept_rows = self.failed_rows = self.failed_part = self.full_part = 0
        self.failed_at = -math.inf
        self._first, self._space, self._errors, self._log = first, space, errors, log
        self._part = self._last_number = self._waiting_rows = 0
        self._room, self._is_paused = 0.0, False
        self._file: _File | None = None
        self._new_file().abandon()  # so that a bad path stops the service from starting
        self.start()

    def run(self) -> None:
        while queued := self._next():
            if starts := queued.part != self._part:
                self._finish()
                self._part = queued.part
            if self._attempt(partial(self._write, queued, starts)):
                self._waiting_rows += queued.rows
                self._attempt(partial(self._flush_if_due, starts))
            else:
                self.failed_rows += queued.rows
            self.taken_bytes += queued.bytes
        self._finish()

    def _next(self) -> Queued | None:
        """Nothing to write, if a flush falls due first. None is the end."""
        flush_at = self._file.flush_at if self._file else None
        try:
            return self.queue.get(timeout=flush_at and max(0.0, flush_at - time.monotonic()))
        except queue.Empty:
            return Queued(self._part, [])

    def _attempt(self, step: Callable[[], None]) -> bool:
        """Whether it was done. If it fails, the part ends, and nothing more of that part is tried."""
        if self._part == self.failed_part:
            return False
        try:
            step()
        except Exception as error:
            self.failed_at, self.failed_part = time.monotonic(), self._part
            if not isinstance(error, _NoRoom):
                self._errors.append(error)
            if self._file and self._file.was_given_batches and not isinstance(error, OSError):
                self._finish()  # the disk is sound, so the records before this one can be kept
            self._abandon()
            return False
        return True

    def _write(self, queued: Queued, starts: bool) -> None:
        records = [encode(record, queued.stamp_ns) for record in queued.records]
        if starts:
            self._space.state_bytes = len(records[-1].data)
        if records:
            self._require_room(sum(len(record.data) + RECORD_BYTES for record in records))
        file = self._file = self._file or self._new_file()
        for record in records:
            file.write(record)

    def _require_room(self, size: int) -> None:
        """The disk is asked once for each flush, and again before the answer is no."""
        file = self._file
        wanted = size + (file.waiting_bytes + INDEX_BYTES * file.flushes if file else 0)
        if not (file and file.waiting_bytes) or wanted > self._room:
            self._room = self._space.room(wanted, is_writing=bool(file))
        if wanted <= self._room:
            return
        if not self._is_paused:
            self._is_paused = True
            free_mb, reserve_mb = (round(one / MB, 1) for one in self._space.measure())
            detail = "the disk is nearly full, so rows are left out until there is room"
            self._log.warning("recording paused", free_mb=free_mb, reserve_mb=reserve_mb, detail=detail)
        raise _NoRoom

    def _flush_if_due(self, starts: bool) -> None:
        file = self._file
        if file and (starts or file.is_due(self._space.flush_bytes)):
            self._flush(file)
            if file.flushes > MAX_FLUSHES:
                self.full_part = self._part
            if self._is_paused and file.has_batches:
                self._is_paused = False
                self._log.info("recording resumed")
        if starts:
            self._space.trim()

    def _flush(self, file: _File) -> None:
        file.flush()
        self.kept_rows, self._waiting_rows = self.kept_rows + self._waiting_rows, 0
        if file.has_batches:
            self._last_number = file.number

    def _finish(self) -> None:
        if self._file:
            try:
                self._flush(self._file)
                self._file.finish()
                self._file = None
            except Exception as error:
                self._errors.append(error)
                self._abandon()

    def _abandon(self) -> None:
        if self._file:
            self._file.abandon()
        self._file, self.failed_rows, self._waiting_rows = None, self.failed_rows + self._waiting_rows, 0

    def _new_file(self) -> _File:
        """Its number is above all that there are and have been, so that names keep the order when parts are deleted."""
        parts = existing_parts(self._first.parent, self._first.stem).get(self._first.stem, [])
        numbers = itertools.count(1 + max([self._last_number, *(number for number, _ in parts)]))
        while True:
            with contextlib.suppress(FileExistsError):
                return _File(part_path(self._first, number := next(numbers)).open("xb"), number)
