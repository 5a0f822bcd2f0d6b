"""The loaded models, their class trees, and which of them takes a block."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nctr.engine import reports
from nctr.engine.block import KINDS, Block
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError, Rejected, suggest
from nctr.engine.masses import MassFunction
from nctr.engine.recognizers import IDENTITY, INTENT, Accepted, Recognizer
from nctr.engine.tree import ClassTree, Table
from nctr.models_onnx import shipped_classes


class Trust(NamedTuple):
    """How far a channel's evidence is believed. The default is for another system's verdicts, which never
    add up, since that system has its own memory."""

    reliability: float = 1.0
    correlation: float = 1.0
    from_echoes: bool = False
    version: str = ""


class Loaded(NamedTuple):
    bundle: Bundle
    recognizer: Recognizer
    masses: MassFunction
    trust: Trust


class Fit(NamedTuple):
    model: Loaded | None  # None for `evidence/` rows
    accepted: Accepted


class Roster:
    def __init__(
        self, models: Sequence[tuple[Bundle, Recognizer]], classes: Iterable[Table], intentions: Iterable[Table] = ()
    ) -> None:
        """`classes` and `intentions` are what each tree has besides the bundles' own."""
        tables = {IDENTITY: list(classes), INTENT: list(intentions)}
        for bundle, recognizer in models:
            tables[recognizer.frame].append(bundle.manifest.tree)
        self.trees = {IDENTITY: ClassTree(*tables[IDENTITY] if any(tables[IDENTITY]) else [shipped_classes()])}
        if tables[INTENT]:
            self.trees[INTENT] = ClassTree(*tables[INTENT])
        self.models = [self._loaded(bundle, recognizer) for bundle, recognizer in models]
        self.kinds = tuple(dict.fromkeys([*KINDS, *(recognizer.kind for _, recognizer in models)]))

    def _loaded(self, bundle: Bundle, recognizer: Recognizer) -> Loaded:
        tree, classes, calibration = self.trees[recognizer.frame], bundle.manifest.classes, bundle.manifest.calibration
        if strays := [name for name in classes if name not in tree.index]:
            raise NctrError(f"bundle {bundle.name}: class {strays[0]!r} is not in its tree")
        trust = Trust(calibration.reliability, calibration.correlation, recognizer.from_echoes, bundle.version)
        return Loaded(bundle, recognizer, MassFunction(tree, classes, calibration), trust)

    def succeeded_by(self, newer: "Roster") -> "Roster":
        """The newer models, on trees that keep every old class, holding what the old ones held for channels."""
        unchanged = {one.bundle.manifest_json(): one.recognizer for one in self.models}
        models = [(one.bundle, unchanged.get(one.bundle.manifest_json(), one.recognizer)) for one in newer.models]
        classes, intentions = (
            [roster.trees[frame].table() for roster in (self, newer) if frame in roster.trees]
            for frame in (IDENTITY, INTENT)
        )
        roster = Roster(models, classes, intentions)
        for (_, recognizer), old in zip(models, self.models):
            if recognizer is not old.recognizer and type(recognizer) is type(old.recognizer):
                recognizer.inherit(old.recognizer)
        return roster

    def with_classes(self, tables: Mapping[str, Table]) -> "Roster":
        """The same models, on trees that have each frame's table too."""
        if strays := tables.keys() - {IDENTITY, INTENT}:
            raise NctrError(f"its state cannot be right: there is no frame {min(strays)!r:.40}")
        own = {frame: tree.table() for frame, tree in self.trees.items()}
        trees = [[some[frame] for some in (own, tables) if frame in some] for frame in (IDENTITY, INTENT)]
        return Roster([(one.bundle, one.recognizer) for one in self.models], *trees)

    def fit(self, block: Block) -> tuple[dict[str, Fit], list[Rejected]]:
        """For each frame, the first model that accepts the block. Also why, in the other frames, none did."""
        if block.kind == "evidence":
            return {IDENTITY: Fit(None, reports.accept(block, self.trees[IDENTITY]))}, []
        fits: dict[str, Fit] = {}
        refusals = []
        for model in self.models:
            if model.recognizer.kind == block.kind and model.recognizer.frame not in fits:
                try:
                    fits[model.recognizer.frame] = Fit(model, model.recognizer.accept(block))
                except Rejected as error:
                    refusals.append((model.recognizer.frame, error))
        unmet = [error for frame, error in refusals if frame not in fits]
        if fits:
            return fits, unmet
        if unmet:
            raise Rejected(unmet[0].reason, "; ".join(dict.fromkeys(map(str, unmet))))
        if block.kind not in self.kinds:
            raise Rejected("kind", f"no kind {block.kind!r:.60}; {suggest(block.kind, self.kinds)}")
        loaded = ", ".join(f"{one.bundle.name} reads {one.recognizer.kind}" for one in self.models)
        raise Rejected("no_model", f"no loaded model reads {block.kind} rows ({loaded or 'none is loaded'})")
