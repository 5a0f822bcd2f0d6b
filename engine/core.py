"""The one core. The service, replay and programs that embed nctr all call `Engine.process`."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nctr.engine import screening
from nctr.engine.block import Batch, Block, track_ids
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config, SourceConfig
from nctr.engine.counts import Counts
from nctr.engine.errors import Fault
from nctr.engine.fusion.accumulate import DISCOUNT
from nctr.engine.fusion.store import Fusion
from nctr.engine.limits import LOOK
from nctr.engine.masses import Evidence
from nctr.engine.observing import Observer
from nctr.engine.own_blocks import Ends
from nctr.engine.recognizers import IDENTITY, INTENT, Identity
from nctr.engine.recognizers.boundary import Boundary
from nctr.engine.registry import Loaded, ModelRegistry
from nctr.engine.results import Results
from nctr.engine.screening import Admitted
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_bundles, shipped_classes

_UNLISTED = SourceConfig()


class Engine:
    """Observations in, results out. It reads no clock, and one thread may use it at a time.

    `models` are bundles or their folders; left out, they are the configuration's or else the shipped ones.
    With `explain_finals`, a track's final row also says what each channel contributed.
    With `defer_jobs`, slow work is not done in line: each of the results' `jobs` gives a block to process later.
    """

    def __init__(
        self,
        models: Iterable[Bundle | str | Path] | Bundle | str | Path | None = None,
        config: Config | dict[str, Any] | str | Path | None = None,
        *,
        explain_finals: bool = False,
        defer_jobs: bool = False,
    ) -> None:
        if not isinstance(config, Config):
            config = Config.read(config) if isinstance(config, str | Path) else Config.parse(config or {})
        if isinstance(models, Bundle | str | Path):
            models = [models]
        models = config.models if models is None else models
        given = shipped_bundles() if models is None else models
        bundles = [one if isinstance(one, Bundle) else Bundle.read(one) for one in given]
        classes = [config.classes, shipped_classes() if models is None else {}]
        self.config, self.counts = config, Counts()
        self.registry = ModelRegistry([(bundle, Boundary(bundle, config)) for bundle in bundles], classes)
        self._explain_finals, self._defer_jobs = explain_finals, defer_jobs
        self._table = TrackTable(config.tracks)
        self._fusions = {IDENTITY: Fusion(config, self.tree, self._table)}  # intention's is made on first use
        # Once glibc has freed an array this large, it keeps a batch's memory for the next and does not page it in anew.
        np.empty(2**23, np.uint8)

    @property
    def tree(self) -> ClassTree:
        return self.registry.trees[IDENTITY]

    @property
    def models(self) -> list[Loaded]:
        return self.registry.models

    def process(self, block: Block | Batch) -> Results:
        """Apply rows in their order. Bad rows are left out, and listed in the results' `rejected`."""
        batch = block if isinstance(block, Batch) else Batch([block])
        faults: list[Fault] = []
        match = partial(self.registry.match, notice=self.counts.notice, faults=faults)
        admitted = screening.admit(batch, batch.sequence(), self._table, match, self.counts, self.registry.kinds)
        observer = Observer(admitted.rows, faults, self._defer_jobs)
        results = self._fuse(IDENTITY, len(batch.blocks), admitted, observer, None)
        has_intent = any(INTENT in part.matches for part, _ in admitted.parts)
        if has_intent or INTENT in self._fusions:
            identity = Identity(self.tree, results.probability_by_observation()) if has_intent else None
            results.intention = self._fuse(INTENT, len(batch.blocks), admitted, observer, identity)
            results.intent = results.intention.label
        self._end_channels(self._table.release(admitted.rows, admitted.events), faults)
        observer.count_lost(self.counts)
        results.rejected, results.notices = self.counts.news()
        results.faults, results.jobs, results.streams = faults, observer.jobs, admitted.streams
        return results

    def flush(self) -> Results:
        """End every track, as at the end of input, and return the final rows."""
        return self.process(self.ends())

    def ends(self, not_fed_since: float = np.inf) -> Ends:
        """A block that ends the tracks that have had no row since `count("rows")` had that value."""
        return Ends(self._table.not_fed_since(not_fed_since))

    def tracks(self) -> Results:
        """The present state of every live track."""
        return self._current(self._table.live(), explain=False)

    def explain(self, track: str | int) -> dict[str, Any]:
        """A live track's state, with each channel's mass, age and model under `channels`."""
        (name,) = track_ids([track])
        if name not in self:
            raise KeyError(f"no live track {name!r}")
        return next(iter(self._current(np.array([self._table.slots[name]]), explain=True)))

    def __contains__(self, track: str) -> bool:
        return track in self._table.slots

    def count(self, name: str) -> int:
        """Tracks that are `live` or have `expired` or been `evicted`, or the `rows` admitted so far."""
        return self._table.count(name)

    def labels(self) -> Counter[str]:
        """How many live tracks have each label."""
        return self._fusions[IDENTITY].labels()

    def warm_up(self) -> None:
        """Compile every kernel, so that no real row waits for that. A model that fails on its own example raises.

        It is done in engines of their own, so this one's results never depend on it.
        """
        spare = Engine([], {"classes": {"any": []}}, explain_finals=True)
        spare.process(Block("evidence", "", "", 0, {"mass": [[0.5]]}, {"classes": ["any"]}))
        spare.flush()
        for model in self.models:
            spare = Engine(model.bundle, self.config)
            if faults := spare.process(spare.models[0].recognizer.example()).faults + spare.flush().faults:
                raise faults[0]

    def reload(self, newer: "Engine") -> None:
        """Take another engine's models between two batches. Tracks keep their evidence, and no class is lost.

        Building and warming `newer` is the slow part, and can be done on another thread.
        """
        self.registry = self.registry.succeeded_by(newer.registry)
        for frame, fusion in self._fusions.items():
            fusion.retree(self.registry.trees[frame])

    def snapshot(self) -> Snapshot:
        """A copy of every live track and its evidence. Recognizers' part-filled windows are left out."""
        snapshot, slots, held = self._table.save()
        for name, fusion in self._fusions.items():
            if len((frame := fusion.save(slots, held)).evidence["channel"]) or name == IDENTITY:
                snapshot.frames[name] = frame
        return snapshot

    def restore(self, state: Snapshot) -> None:
        """Go on from a snapshot, in place of the present tracks. Its classes join the tree.

        One that cannot be right raises `NctrError`, and changes nothing.
        """
        registry = self.registry.with_classes({name: frame.tree for name, frame in state.check().frames.items()})
        if self.count("live"):
            self.flush()  # so that recognizers let go of the present channels
        self.registry, self._table = registry, TrackTable(self.config.tracks)
        self._table.load(state)
        self._fusions = {
            name: Fusion(self.config, registry.trees[name], self._table) for name in {IDENTITY, *state.frames}
        }
        for name, frame in state.frames.items():
            self._fusions[name].load(frame)

    def _current(self, slots: np.ndarray, explain: bool) -> Results:
        results = self._fusions[IDENTITY].current(slots, explain)
        if INTENT in self._fusions:
            results.intent = self._fusions[INTENT].current(slots, explain=False).label
        return results

    def _fuse(
        self, frame: str, blocks: int, admitted: Admitted, observer: Observer, identity: Identity | None
    ) -> Results:
        """Run one frame's models on the admitted rows, and fuse what they say."""
        tree, rows = self.registry.trees[frame], admitted.rows
        if frame not in self._fusions:
            self._fusions[frame] = Fusion(self.config, tree, self._table)
        fusion, discounts = self._fusions[frame], np.zeros(blocks, DISCOUNT)
        evidence = Evidence(np.empty((len(rows), len(tree))), np.empty((len(rows), LOOK), np.float32))
        rows["has_evidence"] = False
        for part, chosen in admitted.parts:
            if frame not in part.matches:
                continue
            trust, source = part.matches[frame].trust, self.config.sources.get(part.stream.source, _UNLISTED)
            discounts[part.number] = (
                source.reliability * trust.reliability,
                trust.correlation,
                source.half_life_s or self.config.fusion.half_life_s,
                fusion.versions[trust.version],
                trust.from_echoes,
            )
            for some, found in observer.evidence(part, chosen, frame, tree, identity):
                evidence.mass[some], evidence.look[some] = found
                rows["has_evidence"][some] = rows["answered"][some] = True
                if trust.version:
                    self.counts.looks[trust.version] += len(found.mass)
                    self.counts.unfamiliar[trust.version] += int(np.count_nonzero(found.mass[:, 0] > 0.5))
        return fusion.apply(admitted.events, rows, discounts, evidence, self._explain_finals and frame == IDENTITY)

    def _end_channels(self, by_kind: dict[str, np.ndarray], faults: list[Fault]) -> None:
        for model in self.models if by_kind else ():
            if model.recognizer.kind in by_kind:
                model.recognizer.end(by_kind[model.recognizer.kind], faults)
