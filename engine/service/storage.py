"""What the service keeps on disk. Threads do the writing, so a slow or full disk stops nothing else."""

import contextlib
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.files import remove_partials, whole_file
from nctr.engine.recording import Record, Recorder, Setup, read_recording
from nctr.engine.state import State

FLUSH_S = 0.4
MAX_FLUSHES = 50_000  # of one file, whose index is held in memory until it is closed
MAX_QUEUED_BYTES = 2**27
RETRY_S = 5.0  # after a failure, before a new file is tried
CLOSE_S = 20.0  # the longest that a stop waits for the disk
SNAPSHOT_S = 1.0
SNAPSHOT_SHARE = 0.02  # of the loop's time: with many tracks, snapshots are further apart

OnError = Callable[[Exception], None]


class Recording:
    """NAME.mcap, then NAME.part000002.mcap and so on. A file that exists is passed over, never overwritten.

    Whenever `is_due`, call `begin` with the setup and the state, so that each file replays by itself.
    """

    def __init__(self, path: Path, file_bytes: float, on_error: OnError) -> None:
        self._path, self._file_bytes, self._on_error = path, file_bytes, on_error
        self._numbers = itertools.count(1)
        self._queue: queue.SimpleQueue[tuple[list[Record], int, bool] | None] = queue.SimpleQueue()
        # Each count is written by one thread alone.
        self._given_bytes = self._taken_bytes = self._dropped_rows = self._failed_rows = self._flushes = 0
        self._room, self._retry_at = 0.0, 0.0  # no room is a break in the sequence
        path.parent.mkdir(parents=True, exist_ok=True)
        self._first: BinaryIO | None = self._new_file()  # here, so that a bad path stops the service from starting
        self._thread = threading.Thread(target=self._write, name="recording", daemon=True)
        self._thread.start()

    @property
    def rows_lost(self) -> int:
        return self._dropped_rows + self._failed_rows

    def is_due(self) -> bool:
        return (self._room <= 0 or self._flushes > MAX_FLUSHES) and time.monotonic() >= self._retry_at

    def begin(self, setup: Setup, state: State) -> None:
        if self._given_bytes - self._taken_bytes > MAX_QUEUED_BYTES / 2:
            self._break(NctrError("the disk is too slow"))
        else:
            self._room, self._flushes = self._file_bytes, 0
            self._put([setup, state], MAX_QUEUED_BYTES // 16, new_file=True)

    def add(self, record: Setup | Batch) -> None:
        blocks = record.blocks if isinstance(record, Batch) else []
        size = sum(200 + 24 * len(one) + sum(column.nbytes for column in one.columns.values()) for one in blocks)
        if self._room > 0 and self._given_bytes - self._taken_bytes > MAX_QUEUED_BYTES:
            self._break(NctrError("the disk is too slow"))
        if self._room > 0:
            self._room -= size
            self._put([record], size + 1000, new_file=False)
        else:
            self._dropped_rows += sum(map(len, blocks))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(CLOSE_S)

    def _put(self, records: list[Record], size: int, new_file: bool) -> None:
        self._given_bytes += size
        self._queue.put((records, size, new_file))

    def _break(self, error: Exception) -> None:
        self._retry_at, self._room = time.monotonic() + RETRY_S, 0
        self._on_error(error)

    def _new_file(self) -> BinaryIO:
        while True:
            number = next(self._numbers)
            path = self._path.with_suffix(f".part{number:06}.mcap") if number > 1 else self._path
            with contextlib.suppress(FileExistsError):
                return path.open("xb")

    def _write(self) -> None:
        file, recorder, flush_at = None, None, None
        while True:
            try:
                item = self._queue.get(timeout=flush_at and max(0.0, flush_at - time.monotonic()))
            except queue.Empty:
                item = [], 0, False
            records, size, new_file = item or ([], 0, True)
            try:
                if new_file and file and recorder:
                    recorder.finish()
                    file.close()
                    file = recorder = flush_at = None
                if new_file and records:
                    file, self._first = self._first or self._new_file(), None
                    recorder = Recorder(file)
                while recorder and records:
                    recorder.write(records[0])
                    del records[0]
                    flush_at = flush_at or time.monotonic() + FLUSH_S
                if recorder and flush_at and (new_file or time.monotonic() >= flush_at):
                    recorder.flush()
                    flush_at, self._flushes = None, self._flushes + 1
            except (OSError, NctrError) as error:
                self._break(error)
                if file:
                    _abandon(file)
                file = recorder = flush_at = None
            if records and self._room > 0 and not recorder:  # the loop had not yet seen the break
                self._room = 0
            self._failed_rows += sum(len(record) for record in records if isinstance(record, Batch))
            self._taken_bytes += size
            if item is None:
                return


def _abandon(file: BinaryIO) -> None:
    """Close a file that cannot be written. An empty one is removed, or a full disk would gather thousands."""
    with contextlib.suppress(OSError):
        file.close()
    with contextlib.suppress(OSError):
        if not os.path.getsize(file.name):
            os.unlink(file.name)


class Snapshots:
    """The latest state, in a recording that holds nothing else."""

    def __init__(self, path: Path, on_error: OnError) -> None:
        self._path, self._on_error, self._due = path, on_error, 0.0
        self._thread: threading.Thread | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_partials(path)

    def resume(self, restore: Callable[[State], None]) -> float | None:
        """Returns the age in seconds of what was restored. A snapshot that cannot be used is set aside."""
        if not self._path.exists():
            return None
        try:
            states = [one for one in read_recording(self._path, lambda _: None) if isinstance(one, State)]
            if not states:
                raise NctrError("it is damaged")
            restore(states[0])
        except NctrError as error:
            aside = self._path.rename(self._path.with_suffix(f".unused-{time.time_ns()}.mcap"))
            self._on_error(NctrError(f"tracks start afresh, and the snapshot is now {aside}: {error}"))
            return None
        return max(0.0, time.time() - self._path.stat().st_mtime)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due and not (self._thread and self._thread.is_alive())

    def save(self, snapshot: Callable[[], State]) -> None:
        self.wait()
        started = time.thread_time()
        self._thread = threading.Thread(target=self._write, args=(snapshot(),), name="snapshot", daemon=True)
        self._thread.start()
        self._due = time.monotonic() + max(SNAPSHOT_S, (time.thread_time() - started) / SNAPSHOT_SHARE)

    def wait(self) -> None:
        if self._thread:
            self._thread.join(CLOSE_S)

    def _write(self, state: State) -> None:
        try:
            with whole_file(self._path) as file:
                recorder = Recorder(file)
                recorder.write(Setup(Config(), None))
                recorder.write(state)
                recorder.finish()
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self._on_error(error)
