"""Train, calibrate and bundle an ISAR network."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError
from nctr.engine.model import Model
from nctr.engine.recognizers.isar.recognizer import Accepts, Preprocessing, model_inputs, scores
from nctr.engine.tree import UNKNOWN, ClassTree, Table
from nctr.models_onnx import shipped_classes
from nctr.tools.recognizers.isar import augmentation, networks
from nctr.tools.recognizers.isar.examples import Examples
from nctr.tools.recognizers.isar.simulate.images import varied_pictures
from nctr.tools.training.bundling import class_numbers, labels_of, tree_for
from nctr.tools.training.calibration import HeldOut, calibrate
from nctr.tools.training.export import export
from nctr.tools.training.loop import Checkpoint, Inputs, Plan, fit, validation_loss
from nctr.tools.training.run import Run

_LEARNING_RATES = {"compact": 4e-3, "cnn4": 2e-3, "vgg16": 1e-4, "vgg19": 1e-4, "resnet50": 1e-3}
_LARGE_FRAMES = 4000  # a few minutes on one core, and far from what these networks can reach
_CHECKED_ROWS = 1000  # of validation, in each round of training


@dataclass(frozen=True)
class Recipe:
    arch: str = "compact"
    frames: int | None = None  # images to show the network; by default 22 passes over the data
    augment: bool = True
    pretrained: bool = False
    pixels: int = 64  # of the input of a network from timm
    bursts: int = 512  # in a dwell, when the bundle runs
    seed: int = 0


def train(
    examples: Examples, out: Path, recipe: Recipe, *, resume: bool = False, parents: Table | None = None
) -> Bundle:
    """Write a bundle to `out`."""
    large = recipe.arch in networks.FROM_TIMM
    training, label = examples.training.block.columns, labels_of(examples.training)
    tree = _tree(label, parents)
    classes = [name for name in (*tree.names[1:], UNKNOWN) if name in label]
    known = np.flatnonzero(
        np.isin(labels_of(examples.validation), tree.names[1:]) & np.isin(labels_of(examples.validation), classes)
    )
    if not len(known):
        raise NctrError("no row is left to validate on")
    held = examples.validation.take(known[:: 1 + len(known) // 300] if large else known)
    run = Run(out, resume, one_thread=not large)

    targets, batch = class_numbers(label, classes), 16 if large else 64
    augment = augmentation.DEFAULT if recipe.arch == "compact" else augmentation.PAPER

    def draw(rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        rows = rng.integers(len(label), size=batch)
        chips = training["x"][rows], training["depth_m"][rows]
        return model_inputs(*(augment(*chips, rng) if recipe.augment else chips)), targets[rows]

    frames = recipe.frames or (_LARGE_FRAMES if large else max(22 * len(label), 30_000))
    checked = held.take(np.arange(0, len(held.block), 1 + len(held.block) // _CHECKED_ROWS))
    key = f"{recipe} {classes} {hashlib.sha256(training['x'].tobytes()).hexdigest()}"
    network, budget = fit(
        partial(networks.build, recipe.arch, len(classes), recipe.pretrained, recipe.pixels),
        draw,
        Plan(max(1, frames // batch), _LEARNING_RATES[recipe.arch], 0.05, recipe.seed, bfloat16=True),
        validate=None
        if large
        else validation_loss(model_inputs(*_chips(checked)), class_numbers(labels_of(checked), classes)),
        checkpoint=Checkpoint(run.checkpoints / "network.pt", key),
        description=recipe.arch,
    )

    # Simulated chips are also the bundle's reference rows, so that it holds none of its owner's data.
    outsiders = _chips(
        varied_pictures(max(len(held.block) // 8, 8), "validation", recipe.seed + 1, shares={UNKNOWN: 1})
    )
    onnx = export(network, model_inputs(*outsiders))
    model = Model(onnx)
    held_out = HeldOut(scores(model, *_chips(held)), labels_of(held), held.block.track, held.block.t)
    return run.finish(
        onnx,
        model_inputs(*(column[:1] for column in outsiders)),
        recognizer="isar",
        classes=classes,
        tree=tree,
        accepts=Accepts(recipe.bursts),
        preprocessing=Preprocessing(),
        calibration=calibrate(tree, classes, held_out, scores(model, *outsiders)),
        training={
            "data": examples.origin,
            "rows": len(label),
            "arch": recipe.arch,
            "augmented": recipe.augment,
            "pretrained": recipe.pretrained,
            "seed": recipe.seed,
            **budget,
            **held_out.summary(classes),
        },
    )


def _tree(label: np.ndarray, parents: Table | None) -> ClassTree:
    """Beside shipped aircraft, a label that nothing places is one more kind of `aircraft`."""
    names, shipped = set(label.tolist()), ClassTree(shipped_classes())
    if not any("aircraft" in shipped.lineage(name) for name in names & set(shipped.names)):
        return tree_for(names, parents)
    placed = ClassTree(shipped_classes(), parents or {})
    return tree_for(names, ClassTree(placed.table(), {"aircraft": sorted(names - set(placed.names))}).table())


def _chips(data: DataSet) -> tuple[np.ndarray, np.ndarray]:
    return data.block.columns["x"], data.block.columns["depth_m"]
