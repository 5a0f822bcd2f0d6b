"""Calibration for any HRRP model, trained here or elsewhere."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Calibration
from nctr.engine.masses import Scores
from nctr.engine.recognizers.hrrp.profiles import amplitude, prepare
from nctr.engine.recognizers.hrrp.recognizer import Accepts, Preprocessing, model_inputs
from nctr.engine.tree import UNKNOWN, ClassTree
from nctr.tools.recognizers.hrrp import simulate as simulator
from nctr.tools.training.calibration import HeldOut, calibrate

REPEAT_NOISE = 0.01  # of the peak: a profile sent again with this much noise is the same look


def calibrated(
    tree: ClassTree,
    classes: list[str],
    trials: Sequence[tuple[Callable[[dict[str, np.ndarray]], np.ndarray], Block, np.ndarray]],
    accepts: Accepts,
    preprocessing: Preprocessing,
    outsiders: Callable[[int, np.random.Generator], np.ndarray],
    rng: np.random.Generator,
) -> tuple[Calibration, dict[str, Any]]:
    """Calibrate on trials: a model, accepted rows that it has not seen, and their labels. Also scores them."""

    def scores(model: Callable[[dict[str, np.ndarray]], np.ndarray], block: Block) -> Scores:
        inputs, prepared = model_inputs(block, accepts, preprocessing)
        return Scores(model(inputs), prepared.look, prepared.cues, block.columns.get("aspect_deg"))

    known, outside, repeated, track, labels, times = [], [], [], [], [], []
    for number, (model, block, label) in enumerate(trials):
        if (label == UNKNOWN).any():
            outside.append(scores(model, block.take(np.flatnonzero(label == UNKNOWN))))
        if not len(block := block.take(np.flatnonzero(label != UNKNOWN))):
            continue
        known.append(scores(model, block))
        track += [f"{number}/{one}" for one in block.track]
        labels.append(label[label != UNKNOWN])
        times.append(block.t)
        strangers = block.take(rng.integers(len(block), size=2000 // len(trials)))
        strangers.columns["x"] = outsiders(len(strangers), rng)
        if block.meta["scale"] == "db":
            strangers.columns["x"] = 20 * np.log10(strangers.columns["x"] + 1e-6)
        outside.append(scores(model, strangers))
        x = amplitude(block.columns["x"], block.meta["scale"])
        x += REPEAT_NOISE * x.max(axis=1, keepdims=True) * rng.standard_normal(x.shape, np.float32)
        repeated.append(prepare(np.abs(x), accepts.cells).look)
    held_out = HeldOut(Scores.concatenate(known), np.concatenate(labels), track, np.concatenate(times))
    calibration = calibrate(tree, classes, held_out, Scores.concatenate(outside), np.vstack(repeated))
    return calibration, held_out.summary(classes)


def reference_inputs(accepts: Accepts, preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    """Made-up rows, so that a bundle holds none of its owner's data."""
    x = simulator.outsiders(3, accepts.cells, np.random.default_rng(0))
    block = Block("hrrp", "", "", 0, {"x": x, "aspect_deg": [0, 100, 200]}, {"scale": "linear", "stretch": 1})
    return model_inputs(block, accepts, preprocessing)[0]
