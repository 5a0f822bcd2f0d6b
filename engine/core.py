"""The one core. The service, replay and programs that embed nctr all call `Engine.process`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nctr.engine import links, mixing, screening
from nctr.engine.block import LINK, TO, Batch, Block, track_ids
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.counts import Counts
from nctr.engine.errors import Fault, Rejected, Uneven
from nctr.engine.fusion.accumulate import DISCOUNT
from nctr.engine.holdings import Holdings
from nctr.engine.limits import LOOK
from nctr.engine.masses import Evidence
from nctr.engine.observing import Observer
from nctr.engine.own_blocks import Arrival, Ends
from nctr.engine.recognizers import IDENTITY, INTENT, Identity
from nctr.engine.recognizers.boundary import Boundary
from nctr.engine.registry import Loaded, ModelRegistry
from nctr.engine.results import Applied, Results
from nctr.engine.screening import Admitted
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_bundles, shipped_classes


class Engine:
    """Observations in, results out. It reads no clock, and one thread may use it at a time.

    `models` are bundles or their folders; left out, they are the configuration's or else the shipped ones.
    With `explain_finals`, a track's final row also says what each channel contributed.
    With `defer_jobs`, slow work is not done in line: each of the results' `jobs` gives a block to process later.
    A `stopwatch` gives seconds, by which each block's cost is measured. It bears on no result.
    """

    def __init__(
        self,
        models: Iterable[Bundle | str | Path] | Bundle | str | Path | None = None,
        config: Config | dict[str, Any] | str | Path | None = None,
        *,
        explain_finals: bool = False,
        defer_jobs: bool = False,
        stopwatch: Callable[[], float] = float,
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
        self._explain_finals, self._defer_jobs, self._stopwatch = explain_finals, defer_jobs, stopwatch
        self._prefixes, self._faults = config.id_prefixes(), list[Fault]()
        self._held = Holdings(config, self.registry.trees, self._end_channels)
        # Once glibc has freed an array this large, it keeps a batch's memory for the next and does not page it in anew.
        np.empty(2**23, np.uint8)

    @property
    def tree(self) -> ClassTree:
        return self.registry.trees[IDENTITY]

    @property
    def models(self) -> list[Loaded]:
        return self.registry.models

    @property
    def table(self) -> TrackTable:
        return self._held.table

    def process(self, block: Block | Batch) -> Results:
        """Apply rows in their order. Rows that are not used are listed in the results' `rejected`."""
        batch = block if isinstance(block, Batch) else Batch([block])
        if self._prefixes:
            batch = Batch([links.prefixed(one, self._prefixes) for one in batch.blocks], batch.order)
        if any(one.kind == LINK for one in batch.blocks):
            self._learn_classes([one for one in batch.blocks if isinstance(one, Arrival)])
            results = Results.concatenate(list(self._in_pieces(batch)) or [self._observe(Batch([]))])
        else:
            results = self._observe(batch)
        results.rejected, results.notices = self.counts.news()
        results.faults, self._faults = self._faults, []
        return results

    def flush(self) -> Results:
        """End every track, as at the end of input, and return the final rows."""
        return self.process(self.ends())

    def ends(self, slots: np.ndarray | None = None) -> Ends:
        """A block that ends every track, or those in these slots of the table."""
        return Ends(sorted(self.table.ids(self.table.live() if slots is None else slots)))

    def tracks(self, slots: np.ndarray | None = None) -> Results:
        """The present state of every live track, or of those in these slots of the table."""
        return self._held.current(self.table.live() if slots is None else slots, explain=False)

    def explain(self, track: str | int) -> dict[str, Any]:
        """A live track's state, with each channel's mass, age and model under `channels`."""
        (name,) = track_ids([track])
        if (slot := self.table.slot_of(name)) is None:
            raise KeyError(f"no live track {name!r}")
        return next(iter(self._held.current(np.array([slot]), explain=True)))

    def __contains__(self, track: str) -> bool:
        return self.table.slot_of(track) is not None

    def count(self, name: str) -> int:
        """Tracks that are `live` or have `expired` or been `evicted`, or the `rows` admitted so far."""
        return self.table.count(name)

    def labels(self) -> Counter[str]:
        """How many live tracks have each label."""
        return self._held.fusions[IDENTITY].labels()

    def clock_offsets_s(self) -> dict[str, float]:
        """How far each running source's clock is ahead of that of the first one to be heard."""
        return self.table.clock_offsets_s()

    def warm_up(self) -> None:
        """Compile every kernel, so that no real row waits for that. A model that fails on its own example raises.

        It is done in engines of their own, so this one's results never depend on it.
        """
        spare = Engine([], {"classes": {"any": []}}, explain_finals=True)
        spare.process(Block("evidence", "", "", 0, {"mass": [[0.5]]}, {"classes": ["any"]}))
        spare.process(Block(LINK, "", "", 0, {TO: "new"}, {"how": links.ALIAS}))
        spare.table.silent(np.array([9.0]), np.array([np.inf]))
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
        self._held.retree(self.registry.trees)

    def snapshot(self) -> Snapshot:
        """A copy of every live track and its evidence. Recognizers' part-filled windows are left out."""
        return self._held.snapshot()

    def restore(self, state: Snapshot) -> None:
        """Go on from a snapshot, in place of the present tracks. Its classes join the tree.

        One that cannot be right raises `NctrError`, and changes nothing.
        """
        registry = self._registry_for(state)
        if self.count("live"):
            self.flush()  # so that recognizers let go of the present channels
        self.registry, self._held = registry, Holdings(self.config, registry.trees, self._end_channels)
        self._held.restore(state)

    def _registry_for(self, state: Snapshot) -> ModelRegistry:
        return self.registry.with_classes({name: frame.tree for name, frame in state.check().frames.items()})

    def _learn_classes(self, arrivals: list[Arrival]) -> None:
        """Another shard may have reloaded before this one."""
        for state in (arrival.state for arrival in arrivals):
            trees = self.registry.trees
            if any(name not in trees or one.classes != trees[name].names for name, one in state.frames.items()):
                self.registry = self._registry_for(state)
                self._held.retree(self.registry.trees)

    def _observe(self, batch: Batch) -> Results:
        """A batch with no links."""
        table, known = self.table, len(self._faults)
        match = partial(self.registry.match, notice=self.counts.notice, faults=self._faults)
        try:
            admitted = screening.admit(batch, batch.sequence(), table, match, self.counts, self.registry.kinds)
        except Uneven:
            del self._faults[known:]
            return self._observe(mixing.unmixed(batch))
        observer, cost_s = Observer(table, admitted.rows, self._faults, self._defer_jobs), [0.0] * len(batch.blocks)
        results = self._fuse(IDENTITY, cost_s, admitted, observer, None)
        has_intent = any(INTENT in part.matches for part, _ in admitted.parts)
        if has_intent or INTENT in self._held.fusions:
            identity = Identity(self.tree, results.probability_by_observation()) if has_intent else None
            results.intention = self._fuse(INTENT, cost_s, admitted, observer, identity)
            results.intent = results.intention.label
        tracks = table.ids(admitted.rows["track"]) if table.has_aliases else None
        self._held.release(admitted.rows["track"], admitted.events)
        observer.count_lost(self.counts)
        results.applied = Applied(batch, admitted.rows, admitted.events["row"].copy(), admitted.bands, tracks, cost_s)
        results.jobs = observer.jobs
        return results

    def _fuse(
        self, frame: str, cost_s: list[float], admitted: Admitted, observer: Observer, identity: Identity | None
    ) -> Results:
        """Run one frame's models on the admitted rows, and fuse what they say."""
        tree, rows = self.registry.trees[frame], admitted.rows
        fusion, discounts = self._held.fusion(frame), np.zeros(len(cost_s), DISCOUNT)
        evidence = Evidence(np.empty((len(rows), len(tree))), np.empty((len(rows), LOOK), np.float32))
        rows["has_evidence"] = False
        for part, chosen in admitted.parts:
            if frame not in part.matches:
                continue
            trust, started = part.matches[frame].trust, self._stopwatch()
            model = fusion.versions[trust.version]
            discounts[part.number] = trust.reliability, trust.correlation, model, trust.from_echoes
            for some, found in observer.evidence(part, chosen, frame, tree, identity):
                evidence.mass[some], evidence.look[some] = found
                rows["has_evidence"][some] = rows["answered"][some] = True
                if trust.version:
                    self.counts.looks[trust.version] += len(found.mass)
                    self.counts.unfamiliar[trust.version] += int(np.count_nonzero(found.mass[:, 0] > 0.5))
            cost_s[part.number] += self._stopwatch() - started
        return fusion.apply(admitted.events, rows, discounts, evidence, self._explain_finals and frame == IDENTITY)

    def _in_pieces(self, batch: Batch) -> Iterator[Results]:
        for piece in links.pieces(batch):
            if isinstance(piece, Batch):
                yield self._observe(piece)
            elif isinstance(piece, Arrival):
                yield self._held.arrive(piece, self._explain_finals)
            else:
                yield from self._link(piece)

    def _link(self, block: Block) -> Iterator[Results]:
        try:
            how = links.how(block)
            if how == links.ALIAS and not self.table.make_room_for_aliases():
                raise Rejected("limit", "there are as many aliases as tracks.max_tracks")
        except Rejected as error:
            self.counts.reject(block, LINK, error)
            return
        for too_long, fault in screening.long_ids([max(pair, key=len) for pair in zip(block.track, block.columns[TO])]):
            self.counts.reject(block, LINK, fault, np.flatnonzero(too_long))
            block = block.take(np.flatnonzero(~too_long))
        self.counts.observations[LINK, "processed"] += len(block)
        for run in links.runs(block, self.table.is_alias):
            yield self._held.link(block.take(run), how, self._explain_finals)

    def _end_channels(self, by_kind: dict[str, np.ndarray]) -> None:
        for model in self.models:
            if model.recognizer.kind in by_kind:
                model.recognizer.end(by_kind[model.recognizer.kind], self._faults)
