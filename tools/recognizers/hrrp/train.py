"""Train, calibrate and bundle an HRRP network."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.recognizers.hrrp.profiles import prepare
from nctr.engine.recognizers.hrrp.recognizer import Preprocessing, model_inputs
from nctr.engine.tree import UNKNOWN, Table
from nctr.tools.recognizers.hrrp.calibration import calibrated, reference_inputs
from nctr.tools.recognizers.hrrp.examples import Examples
from nctr.tools.recognizers.hrrp.networks import NETWORKS, Standardise
from nctr.tools.training.bundling import class_numbers, labels_of, tree_for
from nctr.tools.training.export import export
from nctr.tools.training.loop import Checkpoint, Inputs, Plan, fit, predict, validation_loss
from nctr.tools.training.run import Run
from nctr.tools.training.splits import folds_by_track

FEW_ROWS = 8000  # up to here every track takes a turn at being held out, and the final network sees them all
FOLDS = 4
HELD_OUT_ROWS = 12_000  # about the most that are worth setting aside
OUTSIDE_ROWS = 16  # one training row in this many is an example of ignorance


def train(
    examples: Examples,
    out: Path,
    arch: str = "compact",
    *,
    frames: int | None = None,
    seed: int = 0,
    resume: bool = False,
    parents: Table | None = None,
) -> Bundle:
    """Write a bundle to `out`. Each network is shown `frames` profiles; the default suits the data's size."""
    label, block = labels_of(examples.data), examples.data.block
    tree = tree_for(label, parents)
    classes = [*(name for name in tree.names[1:] if name in label), UNKNOWN]
    run = Run(out, resume)
    trainer = _Trainer(examples, arch, classes, frames, seed, run.checkpoints)

    few = len(label) <= FEW_ROWS
    folds = FOLDS if few else max(6, len(label) // HELD_OUT_ROWS)
    rng = np.random.default_rng([seed, 2])
    fold = folds_by_track(block.track, label, folds, rng, block.columns.get("aspect_deg"))
    trials = []
    for number in np.unique(fold)[: folds if few else 1]:
        rows = np.flatnonzero(fold == number)
        held_out = examples.plain(rows, rng)
        name = f"fold {number + 1} of {folds}" if few else "network"
        network, budget = trainer.fit(name, np.flatnonzero(fold != number), None if few else (held_out, rows))
        trials.append((partial(predict, network), held_out, label[rows]))
    calibration, scores = calibrated(tree, classes, trials, examples.accepts, Preprocessing(), examples.outsiders, rng)
    if few:
        network, budget = trainer.fit("final network", np.arange(len(label)), None)

    checks = model_inputs(trials[0][1].take(slice(64)), examples.accepts, Preprocessing())[0]
    return run.finish(
        export(network, checks),
        reference_inputs(examples.accepts, Preprocessing()),
        recognizer="hrrp",
        classes=classes,
        tree=tree,
        accepts=examples.accepts,
        preprocessing=Preprocessing(),
        calibration=calibration,
        training={
            "data": examples.origin,
            "rows": len(label),
            "arch": arch,
            "seed": seed,
            **budget,
            **scores,
        },
    )


class _Trainer:
    def __init__(
        self,
        examples: Examples,
        arch: str,
        classes: list[str],
        frames: int | None,
        seed: int,
        checkpoints: Path,
    ) -> None:
        self._examples, self._checkpoints, self._unknown = examples, checkpoints, classes.index(UNKNOWN)
        self._targets = class_numbers(labels_of(examples.data), classes)
        rows, cells = len(self._targets), examples.accepts.cells
        frames = frames or int(np.clip(60 * rows, 40_000, 2_000_000))
        self._batch = int(np.clip(2 ** round(np.log2(frames / 4000)), 64, 256))
        self._plan = Plan(
            steps=max(1, frames // self._batch),
            learning_rate=5e-3 if arch == "compact" else 2e-3,
            weight_decay=0.05 if examples.overfits else 0.01,
            seed=seed,
            bfloat16=frames > 100_000,
        )
        self._loss = partial(nn.functional.cross_entropy, label_smoothing=0.05 if examples.overfits else 0.0)

        rng = np.random.default_rng([seed, 3])
        sample = examples.varied(rng.integers(rows, size=2000), rng)
        self._aspects = sample.get("aspect")
        self._outsiders = prepare(examples.outsiders(min(frames // OUTSIDE_ROWS + 1, 2**24 // cells), rng), cells).x
        options: dict[str, Any] = {} if examples.overfits else {"dropout": 0.0}  # fresh noise needs none
        if examples.accepts.aspect:
            options["aspect"] = True
        standardise = Standardise(float(sample["x"].mean()), float(sample["x"].std()))
        self._build = partial(NETWORKS[arch], cells, len(classes), standardise, **options)
        self._key = f"{arch} {classes} {hashlib.sha256(sample['x'].tobytes() + self._targets.tobytes()).hexdigest()}"

    def fit(
        self, name: str, rows: np.ndarray, validation: tuple[Block, np.ndarray] | None
    ) -> tuple[nn.Module, dict[str, Any]]:
        validate = None
        if validation:
            inputs = model_inputs(validation[0], self._examples.accepts, Preprocessing())[0]
            thinned = slice(None, None, 1 + len(validation[1]) // 3000)
            validate = validation_loss(
                {k: v[thinned] for k, v in inputs.items()}, self._targets[validation[1]][thinned]
            )
        checkpoint = Checkpoint(self._checkpoints / f"{name}.pt", self._key)
        draw = partial(self._draw, rows)
        return fit(
            self._build,
            draw,
            self._plan,
            validate=validate,
            loss=self._loss,
            checkpoint=checkpoint,
            description=name,
        )

    def _draw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        outside = self._batch // OUTSIDE_ROWS
        chosen = rng.choice(rows, self._batch - outside)
        inputs = dict(self._examples.varied(chosen, rng))
        inputs["x"] = np.vstack([inputs["x"], rng.choice(self._outsiders, outside)])
        if self._aspects is not None:
            inputs["aspect"] = np.vstack([inputs["aspect"], rng.choice(self._aspects, outside)])
        return inputs, np.append(self._targets[chosen], np.full(outside, self._unknown))
