"""How much of its disk a recording may take, and which of its old parts go."""

import contextlib
import heapq
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nctr.engine.config import ServiceConfig
from nctr.engine.service.logs import Log
from nctr.engine.storage.parts import existing_parts, recording_name

MB = 2**20
RESERVE_BYTES, RESERVE_SHARE = 256 * MB, 0.1  # the smaller stays free, unless the reserve is set
FLUSH_BYTES, FLUSH_SHARE = MB, 0.01  # the smaller may wait for a flush, where no other shard sees it
SNAPSHOTS = 3  # a snapshot is written beside the last one, and both may have grown to twice their size
PARTS_KEPT = 4  # at least, of each engine, so that one deletion takes only some of its history


class _Part(NamedTuple):
    written: float
    bytes: int
    path: Path


class DiskSpace:
    """One engine's view. The `shards` may share a disk, and their snapshots are taken to be of a size."""

    def __init__(
        self, first: Path, settings: ServiceConfig, shards: int, snapshot_bytes: Callable[[], int], log: Log
    ) -> None:
        self._first, self._shards, self._snapshot_bytes, self._log = first, shards, snapshot_bytes, log
        self._reserve_mb, self._keep_mb = settings.recording_reserve_mb, settings.recording_keep_mb
        self.part_bytes = MB * min(settings.recording_mb, (self._keep_mb or float("inf")) / PARTS_KEPT / shards)
        self.flush_bytes = min(FLUSH_BYTES, FLUSH_SHARE * shutil.disk_usage(first.parent).total / shards)
        self.state_bytes = 0  # of the state in the latest part, which tells a snapshot's size before there is one

    def measure(self) -> tuple[float, float]:
        """The bytes that are free, and those that must stay so."""
        disk = shutil.disk_usage(self._first.parent)
        base = min(RESERVE_BYTES, RESERVE_SHARE * disk.total) if self._reserve_mb is None else self._reserve_mb * MB
        snapshots = SNAPSHOTS * self._shards * max(self._snapshot_bytes(), self.state_bytes)
        return disk.free, base + snapshots + (self._shards - 1) * self.flush_bytes

    def room(self, wanted_bytes: int, is_writing: bool) -> float:
        """The bytes that this engine may write. Old parts make way, if that is allowed and gives what is wanted."""
        free, reserve = self.measure()
        if self._keep_mb and (short := reserve + self._shards * wanted_bytes - free) > 0:
            old, _ = self._parts(is_writing)
            if sum(part.bytes for part in old) >= short:
                self._delete(old, short)
                free, reserve = self.measure()
        return (free - reserve) / self._shards

    def trim(self) -> None:
        """Keep the recording within its limit until each engine has filled its present part."""
        if self._keep_mb:
            old, total = self._parts(is_writing=True)
            self._delete(old, total + self._shards * self.part_bytes - self._keep_mb * MB)

    def _parts(self, is_writing: bool) -> tuple[list[_Part], int]:
        """The parts that may go, from the oldest, and the size of all. Another engine may be writing its last."""
        name = recording_name(self._first) if self._shards > 1 else self._first.stem
        old, total = [], 0
        for stem, numbered in existing_parts(self._first.parent, name).items():
            parts = []
            for _, path in numbered:
                with contextlib.suppress(FileNotFoundError):  # another shard has just deleted it
                    if path.is_file():
                        parts.append(_Part((found := path.stat()).st_mtime, found.st_size, path))
            total += sum(part.bytes for part in parts)
            old.append(parts if stem == self._first.stem and not is_writing else parts[:-1])
        return list(heapq.merge(*old)), total

    def _delete(self, parts: list[_Part], excess_bytes: float) -> None:
        for part in parts:
            if excess_bytes <= 0:
                return
            excess_bytes -= part.bytes
            try:
                part.path.unlink()
            except FileNotFoundError:
                continue
            except OSError as error:  # the rows that are coming matter more than the limit
                self._log.warning("old part not deleted", path=str(part.path), detail=error.strerror)
            else:
                self._log.info("old part deleted", path=str(part.path))
