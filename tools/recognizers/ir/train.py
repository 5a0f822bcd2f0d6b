"""Train an infrared bundle, or teach an existing one from new tracks alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError
from nctr.engine.model import Model
from nctr.engine.recognizers import declared
from nctr.engine.recognizers.ir.features import NAMES
from nctr.engine.recognizers.ir.recognizer import Accepts, Features, Preprocessing, scores
from nctr.engine.tree import UNKNOWN, ClassTree, Table
from nctr.models_onnx import shipped_classes
from nctr.tools.recognizers.ir import graph, isvm
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir.examples import bands_of, examples_of, grid_for, streams_of
from nctr.tools.recognizers.ir.isvm import Setting, Vectors
from nctr.tools.recognizers.ir.selection import SAMPLE, choose, with_patterns
from nctr.tools.terminal import note
from nctr.tools.training.bundling import make_bundle, tree_for
from nctr.tools.training.calibration import HeldOut, calibrate
from nctr.tools.training.splits import folds_by_track

STEP = 3000  # new windows in one step of learning, which keeps each SVM problem small
KEPT_SHARE = 0.5  # of the windows seen: the most that a bundle holds, once that is more than MIN_KEPT
MIN_KEPT, MAX_KEPT = 400, 3600
# The check set is whole tracks, held out to calibrate on: this share of each class, within the limits that follow.
CHECK_SHARE, MIN_CHECK_TRACKS, MIN_CHECK_WINDOWS, MAX_CHECK = 1 / 8, 8, 40, 2400
FOLDS = 5
SCALING = ("mean", "scale", "relevance")

SHIPPED_OBJECTS, SHIPPED_SNR_DB, SHIPPED_DURATION_S, SHIPPED_GAPS = 1200, (0.0, 40.0), 7, 0.3


@dataclass(frozen=True)
class Memory:
    """All that an update needs. It is stored in model.onnx, so the checksum and recordings cover it."""

    classes: list[str]
    setting: Setting
    chosen_after: int  # windows had been seen when the setting was chosen
    seen: np.ndarray  # windows of each class
    kept: Vectors
    check: Vectors

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"kept": self.kept._asdict(), "check": self.check._asdict()}
        arrays = {f"{part}.{name}": array for part, fields in parts.items() for name, array in fields.items()}
        return (
            arrays
            | {"seen": self.seen, "chosen_after": np.array(self.chosen_after)}
            | {name: getattr(self.setting, name) for name in SCALING}
        )

    @classmethod
    def of(cls, bundle: Bundle) -> "Memory":
        manifest = bundle.manifest
        if manifest.recognizer != "ir":
            raise NctrError(f"bundle {bundle.name} is for {manifest.recognizer}, and only ir bundles can be updated")
        arrays = {
            one.name: onnx.numpy_helper.to_array(one) for one in onnx.load_from_string(bundle.onnx).graph.initializer
        }
        try:
            kept, check = (
                Vectors(*(arrays[f"{part}.{name}"] for name in Vectors._fields)) for part in ("kept", "check")
            )
            setting = Setting(**{name: arrays[name] for name in SCALING} | manifest.training["svm"])
            return cls(manifest.classes[:-1], setting, int(arrays["chosen_after"]), arrays["seen"], kept, check)
        except (KeyError, TypeError):
            raise NctrError(f"bundle {bundle.name} holds no kept set, so it cannot be updated") from None


def simulated(objects: int, seed: int) -> DataSet:
    """What the shipped model is trained on."""
    rng = np.random.default_rng([seed, 1])
    tracks = infrared.tracks(infrared.PRESETS["wide"], objects, SHIPPED_SNR_DB, rng, SHIPPED_DURATION_S)
    return infrared.with_gaps(tracks, SHIPPED_GAPS, rng)


def train(
    data: DataSet, name: str, origin: str, *,
    window: int | None = None, seed: int = 0, parents: Table | None = None, warn: Callable[[str], None] = note,
) -> Bundle:  # fmt: skip
    rng, streams = np.random.default_rng([seed, 2]), streams_of(data, warn)
    tree = tree_for(np.concatenate([np.unique(stream.label) for stream in streams]), parents)
    grid, accepts = grid_for(streams, window), Accepts(bands_of(streams))
    examples = examples_of(streams, grid, accepts, rng)
    classes = [one for one in tree.names if one in examples.label]
    _require_two(examples.label, classes)
    preprocessing = with_patterns(grid, examples.windows, rng)
    new = examples.vectors(Features(preprocessing), classes, rng)
    nothing = new.take(slice(0))
    memory = _learn(
        Memory(classes, choose(new, rng), new.size, np.zeros(len(classes), int), nothing, nothing), new, rng
    )
    return _bundle(name, memory, tree, accepts, preprocessing, {"data": origin, "seed": seed}, rng)


def update(
    old: Bundle, data: DataSet, name: str, origin: str, *,
    seed: int = 0, parents: Table | None = None, warn: Callable[[str], None] = note,
) -> Bundle:  # fmt: skip
    """The old bundle's window stays, and its classes and bands are added to.

    A kernel and C that were chosen on few windows are chosen again each time that the windows have doubled.
    """
    memory, streams, history = Memory.of(old), streams_of(data, warn), old.manifest.training
    rng = np.random.default_rng([seed, 2, memory.seen.sum()])
    preprocessing, accepts = declared(old, "preprocessing", Preprocessing), declared(old, "accepts", Accepts)
    if accepts.bands_um:
        accepts = Accepts(sorted({*accepts.bands_um, *bands_of(streams)}))
    examples = examples_of(streams, preprocessing.grid, accepts, rng)
    added = sorted(set(examples.label.tolist()) - set(memory.classes))
    _require_two(examples.label, added)
    memory = replace(memory, classes=memory.classes + added, seen=np.pad(memory.seen, (0, len(added))))
    known = ClassTree(old.manifest.tree, parents or {})
    as_shipped = set(known.names) <= set(ClassTree(shipped_classes()).names)
    tree = tree_for(memory.classes, ClassTree(known.table(), shipped_classes() if as_shipped else {}).table())
    new = examples.vectors(Features(preprocessing), memory.classes, rng)
    if 2 * memory.chosen_after <= (total := int(memory.seen.sum()) + new.size) and memory.chosen_after < SAMPLE:
        setting = choose(Vectors.concatenate([memory.kept, memory.check, new]), rng)
        memory = replace(memory, setting=setting, chosen_after=total)
    memory = _learn(memory, new, rng)
    training = {"data": history.get("data"), "updates": [*history.get("updates", []), origin], "seed": seed}
    return _bundle(name, memory, tree, accepts, preprocessing, training, rng)


def _require_two(label: np.ndarray, classes: list[str]) -> None:
    if lone := [name for name in classes if np.sum(label == name) < 2]:
        raise NctrError(f"class {lone[0]!r} gives one window, and needs at least two")


def _learn(memory: Memory, new: Vectors, rng: np.random.Generator) -> Memory:
    """Some new tracks take places in the check set. The others, and those that they displace, go to the ISVM."""
    seen = memory.seen + np.bincount(new.label, minlength=len(memory.classes))
    setting = memory.setting
    kept, check, new = (one.narrowed(len(setting.mean)) for one in (memory.kept, memory.check, new))
    pool = Vectors.concatenate([check, new])
    is_check = _check_set(pool, seen)
    check, rest = pool.take(is_check), pool.take(rng.permutation(np.flatnonzero(~is_check)))
    limit = int(np.clip(KEPT_SHARE * seen.sum() - check.size, MIN_KEPT, MAX_KEPT))
    machine = isvm.fit_machine(setting, kept, seen) if len(np.unique(kept.label)) > 1 else None
    for start in range(0, rest.size, STEP):
        step = rest.take(slice(start, start + STEP))
        if len(np.union1d(kept.label, step.label)) < 2:  # no boundary is known yet, so nothing can be spared
            kept = Vectors.concatenate([kept, step])
        else:
            violators = np.ones(step.size, bool)
            if machine:
                violators = isvm.violates_kkt(graph.margins(setting, machine, step.x), step.label)
            kept, machine = isvm.absorb(setting, kept, step, violators, seen)
        kept = isvm.condensed(setting, kept, limit)
    return replace(memory, seen=seen, kept=kept, check=check)


def _check_set(pool: Vectors, seen: np.ndarray) -> np.ndarray:
    """Each class's tracks with the lowest random numbers: a fair sample of all that it has ever had."""
    chosen = []
    for label, windows in enumerate(seen):
        tracks, counts = np.unique(pool.track[pool.label == label], return_counts=True)
        wanted = max(MIN_CHECK_WINDOWS, min(CHECK_SHARE * windows, MAX_CHECK / len(seen)))
        before = np.cumsum(counts) - counts
        chosen.append(tracks[(before < wanted) | ((np.arange(len(tracks)) < MIN_CHECK_TRACKS) & (before < MAX_CHECK))])
    return np.isin(pool.track, np.concatenate(chosen))


def _bundle(
    name: str, memory: Memory, tree: ClassTree, accepts: Accepts, preprocessing: Preprocessing,
    training: dict[str, Any], rng: np.random.Generator,
) -> Bundle:  # fmt: skip
    """Calibrate on the check set, as scored by machines that have not seen it, and then fit on everything."""
    setting, seen, kept, check = memory.setting, memory.seen, memory.kept, memory.check
    track, label = check.track.astype(str).tolist(), np.array(memory.classes)[check.label]
    enough = (2 * np.bincount(check.label) < seen).all() and len(np.unique(kept.label)) == len(seen)
    folds = np.zeros(check.size, int) if enough else folds_by_track(track, label, FOLDS, rng)

    def fitted(checked: Vectors) -> tuple[isvm.Machine, isvm.Shells]:
        vectors = Vectors.concatenate([kept, checked])
        return isvm.fit_machine(setting, vectors, seen), isvm.fit_shells(setting, vectors, len(seen))

    trials = [(np.flatnonzero(folds == fold), *fitted(check.take(folds != fold))) for fold in np.unique(folds)]
    order = np.argsort(np.concatenate([trial[0] for trial in trials]))
    margins = np.vstack([graph.margins(setting, machine, check.x[rows]) for rows, machine, _ in trials])[order]
    novelty = np.vstack([graph.novelty(setting, shells, check.x[rows]) for rows, _, shells in trials])
    sigmoids = graph.fit_sigmoids(setting, margins, check)
    logits = [
        Model(graph.classifier(setting, machine, shells, sigmoids, novelty))({"x": check.x[rows]})
        for rows, machine, shells in trials
    ]
    held_out = HeldOut(scores(np.vstack(logits)[order], check.x), label, track, check.t, check.channel)
    classes = [*memory.classes, UNKNOWN]
    made_up = setting.mean + rng.normal(0, 0.02, (3, len(setting.mean))).astype(np.float32)
    preprocessing = preprocessing if len(setting.mean) > len(NAMES) else Preprocessing(preprocessing.grid)
    svm = {"kernel": setting.kernel, "gamma": setting.gamma, "c": setting.c}
    return make_bundle(
        name,
        graph.classifier(setting, *fitted(check), sigmoids, novelty, memory.arrays()),
        {"x": made_up},
        recognizer="ir",
        classes=classes,
        tree=tree,
        accepts=accepts,
        preprocessing=preprocessing,
        calibration=calibrate(tree, classes, held_out, None),
        training=training
        | {"svm": svm, "windows": int(seen.sum()), "kept": kept.size + check.size, **held_out.summary(classes)},
    )
