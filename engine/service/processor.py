"""One engine with all that keeps it going live: its lane, reloads, silence, recording and snapshots."""

import dataclasses
import itertools
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from nctr.engine.block import Batch, Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.counts import MAX_LABELS
from nctr.engine.errors import Fault, described
from nctr.engine.limits import MAX_NAME
from nctr.engine.own_blocks import Departure, Finished
from nctr.engine.service.costs import Costs
from nctr.engine.service.lane import Lane
from nctr.engine.service.logs import BoundedLog, Log
from nctr.engine.service.metrics import Histogram, Tally, added, tally
from nctr.engine.service.recorder import Recording
from nctr.engine.service.sequencer import Sequencer
from nctr.engine.service.silence import Silence
from nctr.engine.service.snapshots import Snapshots
from nctr.engine.storage.recording import Setup
from nctr.engine.tracks.sharding import Share
from nctr.engine.tracks.state import ORPHANED
from nctr.engine.transport import wire

ENDS_A_BATCH = 8192
OUTCOMES = ("processed", "rejected", "shed", "late", "duplicate")


class Processor:
    """`publish` takes encoded results. `wake` is called from other threads when `turn` has work to do.

    It starts with `bundles`, where they are given, and reads the configuration's at a reload.
    """

    def __init__(
        self, stack: ExitStack, config: Config, record: Path | None, share: Share,
        log: Log, publish: Callable[[bytes], None], wake: Callable[[], None], bundles: list[Bundle] | None = None,
    ) -> None:  # fmt: skip
        self._config, self._log, self._warnings, self._publish = config, log, BoundedLog(log), publish
        self._share, self.costs = share, Costs()
        self.on_departure: Callable[[Batch, list[Block]], None] = lambda batch, arrivals: None
        self._run, self._batches, self._saved_at = uuid.uuid4().hex, 0, -1
        self._counts: Tally = added(
            tally("reloads", {"done": 0, "refused": 0}), tally("disk_errors", {"recording": 0, "snapshot": 0})
        )
        self._engine_s = Histogram("stage_seconds", "engine")
        self._silence = Silence(config.tracks)
        self._newer: Future[Engine] | None = None
        self._reload_asked = False
        self.engine = self._load(bundles)
        self._loader = stack.enter_context(ThreadPoolExecutor(1, "loader"))
        self._lane = Lane(self._note_fault, lambda source: self._warnings.warn("images shed", source, "overload"), wake)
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
        return self._sequencer.is_busy

    def process(self, batch: Batch, can_wait: bool = False) -> None:
        self._sequencer.process(batch, can_wait)

    def turn(self) -> None:
        """Apply the slow work that has finished."""
        self._sequencer.turn()

    def tick(self, now: float) -> None:
        """What goes by the wall clock. Call it several times a second."""
        if len(silent := self._silence.due(self.engine.table, now, ENDS_A_BATCH)):
            self._sequencer.process(Batch([self.engine.ends(silent)]), can_wait=False)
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
        self._sequencer.finish()
        if self._snapshots:
            self._snapshots.save(self.engine.snapshot)
            self._snapshots.wait()
        for batch in Batch([ends := self.engine.ends()]).cut(range(0, len(ends), ENDS_A_BATCH)):
            self._apply(batch)

    def answer(self, question: str | int) -> Any:
        """For an id, its track explained, if it is live.

        For a number, which is 0 at first: a page of live tracks as encoded results, and the next number or None.
        """
        engine = self.engine
        if isinstance(question, str):
            return engine.explain(question) if question in engine else None
        slots, most = engine.table.live(question), wire.rows_a_message(engine.tree.leaves, MAX_NAME // 4)
        return wire.encode_results(engine.tracks(slots[:most])), int(slots[most]) if len(slots) > most else None

    def guests(self) -> list[str]:
        """The ids whose rows must come to this shard because of a link, whatever their hash says."""
        table = self.engine.table
        live = table.ids(table.live())
        return [*table.ids(table.aliases()[0]), *itertools.compress(live, ~self._share.holds(live))]

    def tally(self) -> Tally:
        self._note_disk_errors()
        engine, unused = self.engine, dict.fromkeys(self.versions, 0)
        outcomes = {(kind, outcome): 0 for kind in engine.registry.kinds for outcome in OUTCOMES}
        offsets_s = {} if self._share.shard else engine.clock_offsets_s()  # every shard has the same
        return added(
            dict(self._counts),
            self._engine_s.tally(),
            tally("observations", outcomes | engine.counts.observations),
            tally("rows_rejected", engine.counts.rejections),
            tally("rows_dropped", engine.counts.dropped),
            tally("clock_offset_seconds", dict(itertools.islice(offsets_s.items(), MAX_LABELS))),
            tally("looks", unused | engine.counts.looks),
            tally("looks_unfamiliar", unused | engine.counts.unfamiliar),
            tally("lane_jobs", self._lane.counts),
            tally("tracks_dropped", {cause: engine.count(cause) for cause in ("expired", "evicted")}),
            tally("tracks_by_label", engine.labels()),
            tally("model_info", {(one.bundle.manifest.recognizer, one.bundle.version): 1 for one in engine.models}),
            {("tracks",): engine.count("live")},
            {("rows_not_recorded",): self._recording.rows_lost if self._recording else 0},
        )

    def _load(self, bundles: list[Bundle] | None = None) -> Engine:
        engine = Engine(bundles, self._config, defer_jobs=True, stopwatch=time.monotonic)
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
            self._silence.mark(now - age_s, restored := restored + tracks)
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
        self._engine_s.observe(took_s := time.monotonic() - started, rows)
        if results.applied:
            self.costs.learn(results.applied, took_s)
            if isinstance(batch.blocks[0], Finished):
                orphaned = int(np.count_nonzero(results.applied.rows["outcome"] == ORPHANED))
                self._lane.counts.update(done=-orphaned, orphaned=orphaned)
        self._batches += 1
        if self._recording:
            self._recording.add(dataclasses.replace(batch, alone=True) if results.faults else batch)
        for job in results.jobs:
            self._lane.submit(job)
        for fault in results.faults:
            self._note_fault(fault)
        if len(results):
            for encoded in wire.result_messages(results):
                self._publish(encoded)
            self._counts["results",] += len(results)
            self._counts["conflict",] += float(results.conflict.sum())
        if isinstance(batch.blocks[-1], Departure):
            self.on_departure(batch, results.departed)
        for notice in results.notices:
            self._log.warning("model not used", detail=notice)
        for one in results.rejected:
            details = {"kind": one.kind, "rows": one.rows, "detail": one.message}
            self._warnings.warn("rows rejected", one.source, one.reason, **details)
