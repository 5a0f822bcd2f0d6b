"""One engine with all that keeps it going live: its lane, reloads, silence, recording and snapshots."""

import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nctr.engine.block import Batch, Block
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.errors import Fault, described
from nctr.engine.service.lane import BUSY_JOBS, Lane
from nctr.engine.service.logs import BoundedLog, Log
from nctr.engine.service.metrics import Histogram, Tally, added, tally
from nctr.engine.service.recorder import Recording
from nctr.engine.service.sequencer import Sequencer
from nctr.engine.service.snapshots import Snapshots
from nctr.engine.storage.recording import Setup
from nctr.engine.tracks.sharding import Share
from nctr.engine.transport import wire

ENDS_A_BATCH = 8192
OUTCOMES = ("processed", "rejected", "shed", "late", "duplicate")


class Processor:
    """`publish` takes encoded results. `wake` is called from other threads when `turn` has work to do."""

    def __init__(
        self, stack: ExitStack, config: Config, record: Path | None, share: Share,
        log: Log, publish: Callable[[bytes], None], wake: Callable[[], None],
    ) -> None:  # fmt: skip
        self._config, self._log, self._warnings, self._publish = config, log, BoundedLog(log), publish
        self._run, self._batches, self._saved_at = uuid.uuid4().hex, 0, -1
        self._counts: Tally = added(
            tally("reloads", {"done": 0, "refused": 0}), tally("disk_errors", {"recording": 0, "snapshot": 0})
        )
        self._engine_s = Histogram("stage_seconds", "engine")
        self._marks: deque[tuple[float, int]] = deque()  # the wall clock, and the rows admitted by then
        self._newer: Future[Engine] | None = None
        self._reload_asked = False
        self.engine = self._load()
        self._loader = stack.enter_context(ThreadPoolExecutor(1, "loader"))
        self._lane = Lane(self._note_fault, wake)
        stack.callback(self._lane.close)
        self._sequencer = Sequencer(self.engine, self._lane, self._apply)
        self._snapshots = Snapshots(Path(config.service.state), share) if config.service.state else None
        self._recording = Recording(record, config.service, share, self._snapshot_bytes, log) if record else None
        stack.callback(self._note_disk_errors)
        if self._snapshots:
            self._resume(self._snapshots)
        if self._recording:
            stack.callback(self._recording.close)
            self._recording.begin(self._setup(), self.engine.snapshot())

    @property
    def versions(self) -> list[str]:
        return [model.bundle.version for model in self.engine.models]

    @property
    def is_busy(self) -> bool:
        """Whether so much slow work is waiting that rows which can wait should."""
        return len(self._lane) > BUSY_JOBS

    def process(self, batch: Batch) -> None:
        self._sequencer.process(batch)

    def turn(self) -> None:
        """Apply the slow work that has finished."""
        self._sequencer.turn()

    def tick(self, now: float) -> None:
        """What goes by the wall clock. Call it several times a second."""
        self._end_silent(now)
        self._note_disk_errors()
        self._advance_reload()
        if self._snapshots and self._saved_at != self._batches and self._snapshots.is_due():
            self._saved_at = self._batches
            self._snapshots.save(self.engine.snapshot)

    def reload(self) -> None:
        """Read the bundles again. They are checked and warmed beside the loop, and swapped in between batches."""
        self._reload_asked = True

    def finish(self) -> None:
        """Keep the tracks for the next start, and then end them."""
        self._sequencer.finish(lambda job: True)
        if self._snapshots:
            self._snapshots.save(self.engine.snapshot)
            self._snapshots.wait()
        self._end(self.engine.ends())

    def answer(self, track: str | None) -> Any:
        """One track explained, if it is live. For None, every live track as encoded results."""
        if track is None:
            return wire.encode_results(self.engine.tracks())
        return self.engine.explain(track) if track in self.engine else None

    def tally(self) -> Tally:
        self._note_disk_errors()
        engine, unused = self.engine, dict.fromkeys(self.versions, 0)
        outcomes = {(kind, outcome): 0 for kind in engine.registry.kinds for outcome in OUTCOMES}
        return added(
            dict(self._counts),
            self._engine_s.tally(),
            tally("observations", outcomes | engine.counts.observations),
            tally("rows_rejected", engine.counts.rejections),
            tally("looks", unused | engine.counts.looks),
            tally("looks_unfamiliar", unused | engine.counts.unfamiliar),
            tally("lane_jobs", self._lane.counts),
            tally("tracks_dropped", {cause: engine.count(cause) for cause in ("expired", "evicted")}),
            tally("tracks_by_label", engine.labels()),
            tally("model_info", {(one.bundle.manifest.recognizer, one.bundle.version): 1 for one in engine.models}),
            {("tracks",): engine.count("live")},
            {("rows_not_recorded",): self._recording.rows_lost if self._recording else 0},
        )

    def _load(self) -> Engine:
        engine = Engine(config=self._config, defer_jobs=True)
        engine.warm_up()
        return engine

    def _note_fault(self, fault: Fault) -> None:
        self._counts["recognizer_faults", fault.model, fault.cause] += len(fault.rows) or 1
        self._warnings.warn("recognizer failed", fault.model, fault.cause, detail=str(fault), exc_info=fault.error)

    def _setup(self) -> Setup:
        return Setup.of(self.engine, self._run, self._batches)

    def _snapshot_bytes(self) -> int:
        return self._snapshots.bytes if self._snapshots else 0

    def _resume(self, snapshots: Snapshots) -> None:
        """Restored tracks count as one row each, and have been silent for as long as their file is old."""
        now, restored = time.monotonic(), 0
        for age_s, tracks in (parts := snapshots.resume(self.engine.restore)):
            self._marks.append((now - age_s, restored := restored + tracks))
        if restored:
            self._log.info("resumed", tracks=restored, age_s=round(parts[-1][0], 3))
        self._note_disk_errors()

    def _note_disk_errors(self) -> None:
        for what, writer in (("recording", self._recording), ("snapshot", self._snapshots)):
            while writer and writer.errors:
                self._counts["disk_errors", what] += 1
                self._warnings.warn(f"{what} failed", "", "disk", detail=described(writer.errors.popleft()))

    def _advance_reload(self) -> None:
        if self._newer is None and self._reload_asked:
            self._reload_asked, self._newer = False, self._loader.submit(self._load)
        if self._newer is not None and self._newer.done():
            loading, self._newer = self._newer, None
            try:
                self.engine.reload(loading.result())
            except Exception as error:  # whatever is wrong with the new bundles, the old ones go on
                self._counts["reloads", "refused"] += 1
                self._log.error("reload refused", detail=described(error))
            else:
                self._counts["reloads", "done"] += 1
                if self._recording:
                    self._recording.add(self._setup())
                self._log.info("reloaded", models=self.versions)

    def _apply(self, batch: Batch) -> None:
        if not (rows := len(batch)):
            return
        if self._recording and self._recording.is_due():
            self._recording.begin(self._setup(), self.engine.snapshot())
        started = time.monotonic()
        results = self.engine.process(batch)
        self._engine_s.observe(time.monotonic() - started, rows)
        self._batches += 1
        if self._recording:
            self._recording.add(Batch(batch.blocks, batch.order, alone=True) if results.faults else batch)
        for job in results.jobs:
            self._lane.submit(job)
        for fault in results.faults:
            self._note_fault(fault)
        if len(results):
            self._publish(wire.encode_results(results))
            self._counts["results",] += len(results)
            self._counts["conflict",] += float(results.conflict.sum())
        for notice in results.notices:
            self._log.warning("model not used", detail=notice)
        for one in results.rejected:
            details = {"kind": one.kind, "rows": one.rows, "detail": one.message}
            self._warnings.warn("rows rejected", one.source, one.reason, **details)

    def _end_silent(self, now: float) -> None:
        """End the tracks that have been silent for the time to live by the wall clock."""
        admitted, silent_since = self.engine.count("rows"), None
        if not self._marks or self._marks[-1][1] != admitted:
            self._marks.append((now, admitted))
        while self._marks and now - self._marks[0][0] >= self._config.tracks.time_to_live_s:
            silent_since = self._marks.popleft()[1]
        if silent_since is not None:
            self._end(self.engine.ends(silent_since))

    def _end(self, ends: Block) -> None:
        ending = set(ends.track)
        self._sequencer.finish(lambda job: job.track in ending)
        for batch in Batch([ends]).cut(range(0, len(ends), ENDS_A_BATCH)):
            self._apply(batch)
