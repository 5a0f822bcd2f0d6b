"""The state folder, from which a restart resumes. Each engine keeps one file there, `tracks-N-of-M.mcap`.

A track is as the newest file that could hold it says. That rule alone carries tracks over a change in the number
of shards, wherever a crash may interrupt it.
"""

import contextlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.service.recorder import CLOSE_S
from nctr.engine.storage.atomic import remove_partials, whole_file
from nctr.engine.storage.recording import Recorder, Setup, encode, read_recording
from nctr.engine.storage.regrouping import merge, only
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import WHOLE, Share

SNAPSHOT_S = 1.0
SNAPSHOT_SHARE = 0.02  # of the loop's time: with many tracks, snapshots are further apart


class Saved(NamedTuple):
    written: float  # by the wall clock
    share: Share
    path: Path

    def read(self) -> Snapshot:
        records = read_recording(self.path, lambda _: None)
        if (snapshot := next((one for one in records if isinstance(one, Snapshot)), None)) is None:
            raise NctrError(f"{self.path} is damaged")
        return snapshot


def saved_files(folder: Path) -> list[Saved]:
    """The newest first."""
    files = []
    for path in folder.glob("tracks-*.mcap"):
        if named := re.fullmatch(r"tracks-([1-9]\d{0,2})-of-([1-9]\d{0,2})", path.stem):
            with contextlib.suppress(FileNotFoundError):  # another shard has just removed it
                files.append(Saved(path.stat().st_mtime, Share(int(named[1]) - 1, int(named[2])), path))
    return sorted(files, reverse=True)


class Snapshots:
    """Only the loop's thread calls this, and another writes. What goes wrong is left in `errors` for the loop."""

    def __init__(self, folder: Path, share: Share = WHOLE) -> None:
        self.errors: deque[Exception] = deque()
        self._path, self._share = folder / f"tracks-{share.shard + 1}-of-{share.shards}.mcap", share
        self._thread: threading.Thread | None = None
        self._due = 0.0
        self.bytes = 0  # of the latest snapshot, even if it could not be written
        folder.mkdir(parents=True, exist_ok=True)
        remove_partials(self._path)

    def resume(self, restore: Callable[[Snapshot], None]) -> list[tuple[float, int]]:
        """Restore this engine's tracks. A snapshot that cannot be used is set aside.

        Returns the age in seconds of each file that was used, and how many tracks it gave, from the oldest.
        """
        parts: dict[Saved, Snapshot] = {}
        for saved in saved_files(self._path.parent):
            try:
                snapshot = saved.read()
            except FileNotFoundError:  # another shard has set it aside
                continue
            except NctrError as error:
                self._set_aside(saved, error)
                continue
            parts[saved] = only(snapshot, partial(self._takes, saved, parts))
            if saved.share == self._share:
                break
        oldest_first = dict(reversed(parts.items()))
        try:
            if parts:
                restore(merge(list(oldest_first.values())))
        except NctrError as error:  # their classes do not fit the models' tree
            for saved in parts:
                self._set_aside(saved, error)
            return []
        return [(max(0.0, time.time() - saved.written), len(part.ids)) for saved, part in oldest_first.items()]

    def _takes(self, saved: Saved, newer: dict[Saved, Snapshot], ids: Sequence[str]) -> np.ndarray:
        """An id that was an alias may have begun a track away from its hash. It stays there until the shards change."""
        is_own = saved.share == self._share if saved.share.shards == self._share.shards else self._share.holds(ids)
        superseded = [one.share.holds(ids) for one in newer if one.share.shards != saved.share.shards]
        taken = {track for part in newer.values() for track in part.ids}
        return is_own & ~np.any([np.array([one in taken for one in ids], bool), *superseded], axis=0)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due and not (self._thread and self._thread.is_alive())

    def save(self, snapshot: Callable[[], Snapshot]) -> None:
        self.wait()
        started = time.thread_time()
        self._thread = threading.Thread(target=self._write, args=(snapshot(),), name="snapshot", daemon=True)
        self._thread.start()
        self._due = time.monotonic() + max(SNAPSHOT_S, (time.thread_time() - started) / SNAPSHOT_SHARE)

    def wait(self) -> None:
        if self._thread:
            self._thread.join(CLOSE_S)

    def _set_aside(self, saved: Saved, error: NctrError) -> None:
        with contextlib.suppress(FileNotFoundError):
            aside = saved.path.rename(saved.path.with_suffix(f".unused-{time.time_ns()}.mcap"))
            self.errors.append(NctrError(f"a snapshot's tracks start afresh, and it is now {aside}: {error}"))

    def _write(self, snapshot: Snapshot) -> None:
        try:
            state = encode(snapshot)
            self.bytes = len(state.data)
            with whole_file(self._path) as file:
                recorder = Recorder(file)
                recorder.write(Setup(Config(), None))
                recorder.write(state)
                recorder.finish()
                file.flush()
                self._date_as_newest(file.fileno())
                os.fsync(file.fileno())
            self._remove_superseded()
        except Exception as error:
            self.errors.append(error)

    def _date_as_newest(self, descriptor: int) -> None:
        """It must be newer than the files from another number of shards, even if the clock has stepped back."""
        others = (one.written for one in saved_files(self._path.parent) if one.share.shards != self._share.shards)
        if (later := next(others, 0) + 1) > time.time():
            os.utime(descriptor, (later, later))

    def _remove_superseded(self) -> None:
        """The files from another number of shards go, once each of the present shards has written a newer one."""
        newer = 0
        for saved in saved_files(self._path.parent):
            if newer == self._share.shards:
                saved.path.unlink(missing_ok=True)
            newer += saved.share.shards == self._share.shards
