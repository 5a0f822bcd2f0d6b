"""The loaded models, their class trees, and which of them takes a block."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nctr.engine import external_evidence, mixing
from nctr.engine.block import CONTROL, Block
from nctr.engine.bundle import Bundle, Trust
from nctr.engine.errors import Fault, NctrError, Rejected, Uneven, suggest
from nctr.engine.masses import MassFunction
from nctr.engine.own_blocks import Finished
from nctr.engine.recognizers import IDENTITY, INTENT, Accepted
from nctr.engine.recognizers.boundary import Boundary, Staged
from nctr.engine.recognizers.installed import EVIDENCE, installed
from nctr.engine.tree import ClassTree, Table
from nctr.models_onnx import shipped_classes


class Loaded(NamedTuple):
    bundle: Bundle
    recognizer: Boundary
    masses: MassFunction
    trust: Trust


class Match(NamedTuple):
    """A block as one model has accepted it."""

    accepted: Accepted
    model: Loaded | None = None  # None where the rows are masses already
    trust: Trust = Trust()
    failed: np.ndarray | None = None  # a mask of the rows on which its `accept` failed, where another model's did not


class ModelRegistry:
    def __init__(
        self, models: Sequence[tuple[Bundle, Boundary]], classes: Iterable[Table], intentions: Iterable[Table] = ()
    ) -> None:
        """`classes` and `intentions` are what each tree has besides the bundles' own."""
        tables = {IDENTITY: list(classes), INTENT: list(intentions)}
        for bundle, recognizer in models:
            tables[recognizer.frame].append(bundle.manifest.tree)
        self.trees = {IDENTITY: ClassTree(*tables[IDENTITY] if any(tables[IDENTITY]) else [shipped_classes()])}
        if tables[INTENT]:
            self.trees[INTENT] = ClassTree(*tables[INTENT])
        self.models = [self._loaded(bundle, recognizer) for bundle, recognizer in models]
        self.kinds = tuple(
            dict.fromkeys([*installed().topics, *(recognizer.kind for _, recognizer in models), *CONTROL])
        )
        self._unmixed = {recognizer.kind for _, recognizer in models if not recognizer.mixing}

    def _loaded(self, bundle: Bundle, recognizer: Boundary) -> Loaded:
        tree, classes, calibration = self.trees[recognizer.frame], bundle.manifest.classes, bundle.manifest.calibration
        if strays := [name for name in classes if name not in tree.index]:
            raise NctrError(f"bundle {bundle.name}: class {strays[0]!r} is not in its tree")
        trust = Trust(calibration.reliability, calibration.correlation, recognizer.from_echoes, bundle.version)
        return Loaded(bundle, recognizer, MassFunction(tree, classes, calibration), trust)

    def succeeded_by(self, newer: "ModelRegistry") -> "ModelRegistry":
        """The newer models, on trees that keep every old class, holding what the old ones held for channels."""
        unchanged = {one.bundle.manifest_json(): one.recognizer for one in self.models}
        models = [(one.bundle, unchanged.get(one.bundle.manifest_json(), one.recognizer)) for one in newer.models]
        registry = self._with(models, {frame: tree.table() for frame, tree in newer.trees.items()})
        for (_, recognizer), old in zip(models, self.models):
            if recognizer is not old.recognizer:
                recognizer.inherit(old.recognizer)
        return registry

    def with_classes(self, tables: Mapping[str, Table]) -> "ModelRegistry":
        """The same models, on trees that have each frame's table too."""
        if strays := tables.keys() - {IDENTITY, INTENT}:
            raise NctrError(f"there is no frame {min(strays)!r:.40}")
        return self._with([(one.bundle, one.recognizer) for one in self.models], tables)

    def _with(self, models: Sequence[tuple[Bundle, Boundary]], tables: Mapping[str, Table]) -> "ModelRegistry":
        own = {frame: tree.table() for frame, tree in self.trees.items()}
        trees = [[some[frame] for some in (own, tables) if frame in some] for frame in (IDENTITY, INTENT)]
        return ModelRegistry(models, *trees)

    def match(self, block: Block, notice: Callable[[str], None], faults: list[Fault]) -> dict[str, Match]:
        """For each frame, the first model that accepts the block. `notice` is told why, in another frame, none did."""
        if isinstance(block, Finished):
            return self._match_finished(block)
        if block.mix:
            if block.kind in self._unmixed:
                raise Uneven
            block = mixing.for_models(block, installed().topic(block.kind))
        if block.kind == EVIDENCE.name:
            classes = block.read_meta(external_evidence.EvidenceMeta).classes
            return {IDENTITY: Match(external_evidence.accept(block, classes, self.trees[IDENTITY]))}
        matches: dict[str, Match] = {}
        staged: Staged = {}
        refusals: list[tuple[str, Rejected]] = []
        settled, known = set(), len(faults)
        for model in self.models:
            recognizer = model.recognizer
            if recognizer.kind == block.kind and recognizer.frame not in settled:
                try:
                    matches[recognizer.frame] = Match(recognizer.accept(block, staged, faults), model, model.trust)
                except Uneven:
                    raise
                except Rejected as error:
                    refusals.append((recognizer.frame, error))
                    if not isinstance(error, Fault):  # after a fault, as when only some rows fail, no other is tried
                        continue
                settled.add(recognizer.frame)
        unmet = [error for frame, error in refusals if frame not in matches]
        if matches:
            for refusal in unmet:
                if not isinstance(refusal, Fault):
                    notice(str(refusal))
            return _spared(matches, len(block)) if len(faults) > known else matches
        if unmet:
            raise Rejected(unmet[0].reason, "; ".join(dict.fromkeys(map(str, unmet))))
        if block.kind not in self.kinds:
            raise Rejected("kind", f"no kind {block.kind!r:.60}; {suggest(block.kind, self.kinds)}")
        loaded = ", ".join(f"{one.bundle.name} reads {one.recognizer.kind}" for one in self.models)
        raise Rejected("no_model", f"no loaded model reads {block.kind} rows ({loaded or 'none is loaded'})")

    def _match_finished(self, block: Finished) -> dict[str, Match]:
        """It may come from a recording, so it is checked as another system's evidence is."""
        provenance = block.provenance
        if provenance.frame not in self.trees:
            raise Rejected("no_model", f"no loaded model has the frame {provenance.frame!r:.40}")
        accepted = external_evidence.accept(block, provenance.classes, self.trees[provenance.frame])
        accepted.block.columns["look"] = block.columns["look"]
        return {provenance.frame: Match(accepted._replace(band=provenance.band), trust=provenance.trust)}


def _spared(matches: dict[str, Match], rows: int) -> dict[str, Match]:
    """A row on which one frame's `accept` failed is left to the others, and refused only if it failed in all."""
    failed = {frame: np.zeros(rows, bool) for frame in matches}
    for frame, match in matches.items():
        for mask, error in match.accepted.faults:
            failed[frame] |= mask & isinstance(error, Fault)
    in_all, spared = np.all(list(failed.values()), axis=0), {}
    for frame, match in matches.items():
        faults = [(mask & in_all if isinstance(error, Fault) else mask, error) for mask, error in match.accepted.faults]
        spared[frame] = match._replace(accepted=match.accepted._replace(faults=faults), failed=failed[frame])
    return spared
