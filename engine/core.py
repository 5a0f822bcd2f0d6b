"""The one core. The service, replay and programs that embed nctr all call `Engine.process`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nctr.engine import admission, reports
from nctr.engine.admission import NONE
from nctr.engine.block import CLOCK, END, LANE, Batch, Block, Stream, track_ids
from nctr.engine.bundle import Bundle
from nctr.engine.channels import WEIGHING
from nctr.engine.config import Config, SourceConfig
from nctr.engine.errors import Rejected
from nctr.engine.fusion import Fusion
from nctr.engine.limits import LOOK, MAX_CHANNELS, MAX_NAME
from nctr.engine.masses import Evidence, Scores
from nctr.engine.recognizers import IDENTITY, INTENT, Accepted, Observed, load_recognizer
from nctr.engine.results import Rejection, Results
from nctr.engine.roster import Fit, Loaded, Roster, Trust
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks import TrackTable
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_bundles, shipped_classes

_OUTCOMES = {admission.PROCESSED: "processed", admission.LATE: "late", admission.DUPLICATE: "duplicate"}
_UNLISTED = SourceConfig()
_MAX_NOTICES = 100


class _Part(NamedTuple):
    """A block that is to be applied."""

    block: Block
    number: int  # among the batch's blocks
    span: slice  # of the batch's rows
    stream: Stream
    fits: dict[str, Fit]  # by frame


class Engine:
    """Observations in, results out. It reads no clock, and one thread may use it at a time.

    `models` are bundles or their folders; left out, they are the configuration's or else the shipped ones.
    With `explain_finals`, a track's final row also says what each channel contributed.
    """

    def __init__(
        self,
        models: Iterable[Bundle | str | Path] | Bundle | str | Path | None = None,
        config: Config | dict[str, Any] | str | Path | None = None,
        *,
        explain_finals: bool = False,
    ) -> None:
        if not isinstance(config, Config):
            config = Config.read(config) if isinstance(config, str | Path) else Config.parse(config or {})
        if isinstance(models, Bundle | str | Path):
            models = [models]
        models = config.models if models is None else models
        given = shipped_bundles() if models is None else models
        bundles = [one if isinstance(one, Bundle) else Bundle.read(one) for one in given]
        classes = [config.classes, shipped_classes() if models is None else {}]
        self.config = config
        self.roster = Roster([(bundle, load_recognizer(bundle, config)) for bundle in bundles], classes)
        # Takes a track, a source, a time and slow work for them, which gives a block for `process`.
        # With None it is done in line.
        self.lane: Callable[[str, str, float, Callable[[], Block]], None] | None = None
        self._explain_finals = explain_finals
        self._clear()
        # Once glibc has freed an array this large, it keeps a batch's memory for the next and does not page it in anew.
        np.empty(2**23, np.uint8)

    def _clear(self) -> None:
        self.observations: Counter[tuple[str, str]] = Counter()  # rows, by kind and outcome
        self.rejections: Counter[tuple[str, str]] = Counter()  # the rejected ones, by kind and reason
        self.looks: Counter[str] = Counter()  # that each model has judged
        self.unfamiliar: Counter[str] = Counter()  # those of them that were mostly ignorance
        self.table = TrackTable(self.config.tracks)
        self.fusions = {IDENTITY: Fusion(self.config, self.tree, self.table)}  # intention's is made on first use
        self._noticed: set[str] = set()
        self._rejected: list[Rejection] = []
        self._notices: list[str] = []

    @property
    def tree(self) -> ClassTree:
        return self.roster.trees[IDENTITY]

    @property
    def models(self) -> list[Loaded]:
        return self.roster.models

    def warm_up(self) -> None:
        """Compile every kernel, so that the first real row does not wait. Call it before that row."""
        spare = copy.copy(self)
        spare._clear()
        spare.roster, spare.lane, spare._explain_finals = copy.copy(self.roster), None, True
        spare.process(Block("evidence", "", "", 0, {"mass": [[0.5]]}, {"classes": self.tree.leaves[:1]}))
        spare.flush()
        for model in self.models:
            spare.roster.models = [model]
            spare.process(model.recognizer.example())
            spare.flush()

    def reload(self, newer: "Engine") -> None:
        """Take another engine's models between two batches. Tracks keep their evidence, and no class is lost.

        Building and warming `newer` is the slow part, and can be done on another thread.
        """
        self.roster = self.roster.succeeded_by(newer.roster)
        for frame, fusion in self.fusions.items():
            fusion.retree(self.roster.trees[frame])

    def snapshot(self) -> Snapshot:
        """A copy of every live track and its evidence. Recognizers' part-filled windows are left out."""
        snapshot, slots, held = self.table.save()
        for name, fusion in self.fusions.items():
            if len((frame := fusion.save(slots, held)).evidence["channel"]) or name == IDENTITY:
                snapshot.frames[name] = frame
        return snapshot

    def restore(self, state: Snapshot) -> None:
        """Go on from a snapshot, in place of the present tracks. Its classes join the tree.

        One that cannot be right raises `NctrError`, and changes nothing.
        """
        self.roster = self.roster.with_classes({name: frame.tree for name, frame in state.check().frames.items()})
        self._clear()
        self.table.load(state)
        for name, frame in state.frames.items():
            self.fusions[name] = Fusion(self.config, self.roster.trees[name], self.table)
            self.fusions[name].load(frame)

    def process(self, block: Block | Batch) -> Results:
        """Apply rows in their order. Bad rows are left out, and listed in the results' `rejected`."""
        batch = block if isinstance(block, Batch) else Batch([block])
        rows = np.zeros(len(batch), admission.ROW)
        parts, start = [], 0
        for number, one in enumerate(batch.blocks):
            span = slice(start, start := start + len(one))
            try:
                parts.append(self._accept(one, number, span, rows[span]))
            except Rejected as error:
                rows["track"][span] = NONE
                self._reject(one, rows[span], True, error)

        events = self.table.admit(rows, batch.sequence())
        admitted = [(part, chosen) for part in parts if (chosen := self._count(part, rows[part.span])) is not None]
        results = self._fuse(IDENTITY, len(batch.blocks), admitted, rows, events, None)
        if INTENT in self.fusions or any(INTENT in part.fits for part in parts):
            results.intention = self._fuse(INTENT, len(batch.blocks), admitted, rows, events, results)
            results.intent = results.intention.label
        self.table.release(rows, events)
        results.rejected, results.notices, self._rejected, self._notices = self._rejected, self._notices, [], []
        return results

    def flush(self) -> Results:
        """End every track, as at the end of input, and return the final rows."""
        return self.process(self.ends())

    def ends(self, not_fed_since: float = np.inf) -> Block:
        """A block that ends the tracks that have had no row since `table.count("rows")` had that value."""
        return Block(END, "", self.table.not_fed_since(not_fed_since))

    def tracks(self) -> Results:
        """The present state of every live track."""
        return self._current(np.flatnonzero(self.table.tracks["live"]), explain=False)

    def explain(self, track: str | int) -> dict[str, Any]:
        """A live track's state, with each channel's mass, age and model under `channels`."""
        (name,) = track_ids([track])
        if name not in self.table.slots:
            raise KeyError(f"no live track {name!r}")
        return next(iter(self._current(np.array([self.table.slots[name]]), explain=True)))

    def _current(self, slots: np.ndarray, explain: bool) -> Results:
        results = self.fusions[IDENTITY].current(slots, explain)
        if INTENT in self.fusions:
            results.intent = self.fusions[INTENT].current(slots, explain=False).label
        return results

    def _accept(self, block: Block, number: int, span: slice, rows: np.ndarray) -> _Part:
        """Find the block's models, and describe its rows to the track table."""
        if len(block.source) > MAX_NAME:
            raise Rejected("limit", f"a source's name is longer than {MAX_NAME} characters")
        rows["part"], rows["t"] = number, block.t
        if block.kind == END:
            rows["action"] = admission.CLOSE
            self.table.address(rows, block.track, None)
            return _Part(block, number, span, Stream(block.source, END), {})
        if block.kind == CLOCK:
            rows["track"], rows["action"] = NONE, admission.SKIP
            if self.table.knows(block.source):
                rows["action"][np.isfinite(block.t)] = admission.TICK
                rows["source"] = self.table.source_number(block.source)
            return _Part(block, number, span, Stream(block.source, CLOCK), {})
        if block.kind == LANE:
            rows["action"] = admission.FINISH
            stream = Stream(block.source, block.meta["kind"], block.meta["band"])
            self.table.address(rows, block.track, stream)
            return _Part(block, number, span, stream, {IDENTITY: Fit(None, Accepted(block))})

        fits, unmet = self.roster.fit(block)
        for notice in map(str, unmet):
            if notice not in self._noticed and len(self._noticed) < _MAX_NOTICES:
                self._noticed.add(notice)
                self._notices.append(notice)
        stream = Stream(block.source, block.kind, next(iter(fits.values())).accepted.band)
        self.table.address(rows, block.track, stream)
        if not np.isfinite(block.t).all():
            self._reject(block, rows, ~np.isfinite(block.t), Rejected("not_finite", "t is missing or not finite"))
        if max(map(len, block.track), default=0) > MAX_NAME:
            too_long = np.array([len(track) > MAX_NAME for track in block.track])
            self._reject(block, rows, too_long, Rejected("limit", f"a track id is longer than {MAX_NAME} characters"))
        for _, accepted in fits.values():
            for mask, error in accepted.faults:
                self._reject(block, rows, mask, error)
            if accepted.range_m is not None:
                rows["range_m"] = accepted.range_m
        if INTENT in fits:  # it is fed the fused identity at each row, so each row needs a result
            rows["speaks"] = True
        return _Part(block, number, span, stream, fits)

    def _reject(self, block: Block, rows: np.ndarray, mask: np.ndarray | bool, error: Rejected) -> None:
        """Count and skip the masked rows, each under the first cause found."""
        mask = mask & (rows["action"] != admission.SKIP)
        if count := int(np.count_nonzero(mask)):
            rows["action"][mask] = admission.SKIP
            kind = block.kind if block.kind in self.roster.kinds else "other"
            self.observations[kind, "rejected"] += count
            self.rejections[kind, error.reason] += count
            self._rejected.append(Rejection(block.source[:MAX_NAME], kind, error.reason, str(error), count))

    def _count(self, part: _Part, rows: np.ndarray) -> slice | np.ndarray | None:
        """Count what became of the part's rows. Returns the admitted ones among the batch's, if there are any."""
        block = part.block
        outcomes = np.bincount(rows["outcome"], minlength=admission.SKIPPED + 1).tolist()
        if block.kind not in (LANE, CLOCK) and (block.source or block.kind != END):  # not the engine's own blocks
            for outcome, name in _OUTCOMES.items():
                self.observations[block.kind, name] += outcomes[outcome]
        if outcomes[admission.CROWDED]:
            error = Rejected("limit", f"a track has more than {MAX_CHANNELS} channels")
            self._reject(block, rows, rows["outcome"] == admission.CROWDED, error)
        if not outcomes[admission.PROCESSED]:
            return None
        if outcomes[admission.PROCESSED] == len(block):
            return part.span
        return part.span.start + np.flatnonzero(rows["outcome"] == admission.PROCESSED)

    def _fuse(
        self, frame: str, blocks: int, admitted: list[tuple[_Part, Any]], rows: np.ndarray, events: np.ndarray,
        identity: Results | None,
    ) -> Results:  # fmt: skip
        """Run one frame's models on the admitted rows, and fuse what they say."""
        tree = self.roster.trees[frame]
        if frame not in self.fusions:
            self.fusions[frame] = Fusion(self.config, tree, self.table)
        fusion, weighings = self.fusions[frame], np.zeros(blocks, WEIGHING)
        evidence = Evidence(np.empty((len(rows), len(tree))), np.empty((len(rows), LOOK), np.float32))
        rows["informs"] = False
        for part, chosen in admitted:
            if frame not in part.fits:
                continue
            model, block = part.fits[frame].model, part.fits[frame].accepted.block
            if not isinstance(chosen, slice):
                block = block.take(chosen - part.span.start)
            if model is None:
                trust, found = Trust(*block.meta.get("trust", ())), reports.evidence(block, tree)
            elif observed := self._observe(model, part.stream, block, rows, chosen, identity):
                trust, found = model.trust, model.masses(observed.scores)
                chosen = chosen if observed.rows is None else np.arange(len(rows))[chosen][observed.rows]
            else:
                continue
            source = self.config.sources.get(part.stream.source, _UNLISTED)
            weighings[part.number] = (
                source.reliability * trust.reliability,
                trust.correlation,
                source.half_life_s or self.config.fusion.half_life_s,
                fusion.versions[trust.version],
                trust.from_echoes,
            )
            evidence.mass[chosen], evidence.look[chosen] = found
            if trust.version:
                self.looks[trust.version] += len(found.mass)
                self.unfamiliar[trust.version] += int(np.count_nonzero(found.mass[:, 0] > 0.5))
            rows["informs"][chosen] = rows["speaks"][chosen] = True
        return fusion.apply(events, rows, weighings, evidence, self._explain_finals and frame == IDENTITY)

    def _observe(
        self, model: Loaded, stream: Stream, block: Block, rows: np.ndarray, chosen: Any, identity: Results | None
    ) -> Observed | None:
        """The model's scores for the chosen rows. Slow work goes to the lane where there is one."""
        if model.recognizer.slow:
            block.columns["range_rate_mps"] = rows["range_rate_mps"][chosen].copy()
        if identity is not None and identity.origin is not None:
            result_of = np.empty(len(rows) + 1, int)  # the last place takes the final rows
            result_of[identity.origin.row] = np.arange(len(identity))
            block.columns["identity"] = identity.probability[result_of[:-1][chosen]]
            block.meta["tree"] = self.tree
        found = model.recognizer.observe(block, rows["channel"][chosen].copy(), rows["cold"][chosen].copy())
        if isinstance(found, Observed):
            return found
        if self.lane is None and found:
            scores = [job.run() for job in found]
            due = np.repeat([job.row for job in found], [len(one.logits) for one in scores])
            return Observed(Scores.joined(scores), due) if len(due) else None
        for job in found:
            assert self.lane is not None
            track, t = block.track[job.row], block.t[job.row]
            self.lane(track, stream.source, t, partial(_finish, job.run, track, t, stream, model, self.tree.names))
        return None


def _finish(run: Callable[[], Scores], track: str, t: float, stream: Stream, model: Loaded, names: list[str]) -> Block:
    """Do slow work. The block says all that is needed to apply it, whatever models are loaded by then."""
    meta = {"kind": stream.kind, "band": stream.band, "classes": names, "trust": list(model.trust)}
    evidence = model.masses(run())
    return Block(LANE, stream.source, [track] * len(evidence.mass), t, evidence._asdict(), meta)
