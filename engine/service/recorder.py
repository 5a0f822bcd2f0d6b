"""The service's recording. A thread does the writing, so a slow or full disk stops nothing else."""

import math
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from nctr.engine.block import Batch
from nctr.engine.config import ServiceConfig
from nctr.engine.errors import NctrError
from nctr.engine.service.disk_space import DiskSpace
from nctr.engine.service.logs import Log
from nctr.engine.service.part_writer import PartWriter, Queued
from nctr.engine.storage.recording import Record, Setup, sent_rows
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import Share

MAX_QUEUED_BYTES = 2**27
RETRY_S = 5.0  # after a failure, before a new file is tried
CLOSE_S = 20.0  # the longest that a stop waits for the disk


class Recording:
    """NAME.mcap, then NAME.part000002.mcap and so on. A file that exists is passed over, never overwritten.

    Whenever `is_due`, call `begin` with the setup and the state, so that each file replays by itself.
    Only the loop's thread calls these. What goes wrong is left in `errors` for it to take.
    `snapshot_bytes` gives the size of the engine's latest snapshot, for which room is left on the disk.
    """

    def __init__(
        self, path: Path, settings: ServiceConfig, share: Share, snapshot_bytes: Callable[[], int], log: Log
    ) -> None:
        self.errors: deque[Exception] = deque()
        path.parent.mkdir(parents=True, exist_ok=True)
        space = DiskSpace(path, settings, share.shards, snapshot_bytes, log)
        self._file_bytes, self._writer = space.part_bytes, PartWriter(path, space, self.errors, log)
        self._share, self._log = share, log
        self._part = self._given_bytes = self._rows = self._dropped_rows = self._given_stamp_ns = 0
        self._room, self._too_slow_at = 0.0, -math.inf  # no room is a break in the sequence

    @property
    def rows_lost(self) -> int:
        """Of those that sensors sent."""
        return self._dropped_rows + self._writer.failed_rows

    def is_due(self) -> bool:
        if self._is_open() and self._writer.full_part != self._part:
            return False
        return time.monotonic() >= max(self._too_slow_at, self._writer.failed_at) + RETRY_S

    def begin(self, setup: Setup, state: Snapshot) -> None:
        if self._keeps_up(MAX_QUEUED_BYTES / 2):
            self._room, self._part = self._file_bytes, self._part + 1
            self._put([self._placed(setup), state], 0, MAX_QUEUED_BYTES // 16)

    def add(self, record: Setup | Batch) -> None:
        blocks, rows = (record.blocks, sent_rows(record)) if isinstance(record, Batch) else ([], 0)
        self._rows += rows
        if self._is_open() and self._keeps_up(MAX_QUEUED_BYTES):
            size = sum(block.nbytes for block in blocks)
            self._room -= size
            self._put([record if isinstance(record, Batch) else self._placed(record)], rows, size + 1000)
        else:
            self._dropped_rows += rows

    def close(self) -> None:
        self._writer.queue.put(None)
        self._writer.join(CLOSE_S)
        if lost := self._rows - self._writer.kept_rows:  # no one can read the metric any more
            self._log.warning("recording incomplete", rows_not_recorded=lost)

    def _placed(self, setup: Setup) -> Setup:
        return setup._replace(rows=self._rows, share=self._share)

    def _is_open(self) -> bool:
        return self._room > 0 and self._writer.failed_part != self._part

    def _keeps_up(self, most_bytes: float) -> bool:
        """Whether no more than this is waiting for the disk. If more is, the sequence breaks here."""
        if self._given_bytes - self._writer.taken_bytes <= most_bytes:
            return True
        self._room, self._too_slow_at = 0, time.monotonic()
        self.errors.append(NctrError("the disk is too slow"))
        return False

    def _put(self, records: list[Record], rows: int, size: int) -> None:
        """Shards' records are merged by their stamps, so a shard's are the service's, and never the disk's time."""
        self._given_bytes += size
        stamp_ns = time.time_ns()
        if isinstance(batch := records[0], Batch):
            self._given_stamp_ns = batch.stamp_ns or self._given_stamp_ns
            stamp_ns = batch.stamp_ns or (self._given_stamp_ns and self._given_stamp_ns + 1) or stamp_ns
        self._writer.queue.put(Queued(self._part, records, stamp_ns, rows, size))
