"""Train, calibrate and bundle an intention network, with the paper's cost-sensitive strategy (CAIR).

Its two halves, as reconstructed here, are a loss and a choice of checkpoint:
    C-CE  = -ln p(truth) - COST_WEIGHT * sum over answers j of W(truth, j) ln(1 - p(j)), with W scaled to a mean of 1
    C-ACC = 1 - mean cost / largest cost, on validation windows
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.intent import recognizer as intent
from nctr.engine.recognizers.kinematics.fixes import Site
from nctr.engine.tree import UNKNOWN, Table
from nctr.tools.recognizers.intent.costs import Costs
from nctr.tools.recognizers.intent.networks import Network
from nctr.tools.recognizers.intent.windows import (
    BEARING_PLACES,
    Examples,
    frame_period_s,
    outsiders,
    simulated,
    windows_of,
)
from nctr.tools.simulators import flights
from nctr.tools.training.bundling import class_numbers, tree_for
from nctr.tools.training.calibration import HeldOut, calibrate
from nctr.tools.training.export import export
from nctr.tools.training.loop import Checkpoint, Inputs, Loss, Plan, fit, predict
from nctr.tools.training.run import Run
from nctr.tools.training.splits import folds_by_track

COST_WEIGHT = 20.0
TRANSIT_SHARE = 0.9  # of the simulated flights that a bundle learns from: most of what flies means no harm
MAX_WINDOWS = 300_000  # that are kept in memory
WINDOWS_A_FLIGHT = 4
FOLDS = 5
OUTSIDE_ROWS = 32  # one training row in this many is an example of ignorance
WITH_BEARINGS = 0.3  # the share of training rows that keep them, since they tell a few tracks apart too easily
CHOICE_ROWS = 6000


class Lessons(NamedTuple):
    training: Examples
    validation: Examples  # from other tracks
    frame_s: float
    origin: str


def simulated_lessons(count: int, seed: int, transit_share: float = TRANSIT_SHARE) -> Lessons:
    """`count` flights to train on, and an eighth as many to validate on."""

    def labels(flown: int) -> list[str]:
        others = flights.evenly(max(2, round(flown * (1 - transit_share) / 7)), flights.INTENTIONS[:-1])
        return others + ["transit"] * max(2, flown - len(others))

    training = simulated(labels(count), "mixed", [seed, 1], WINDOWS_A_FLIGHT)
    validation = simulated(labels(min(count // 8, 3000)), "mixed", [seed, 2])
    return Lessons(training, validation, intent.Preprocessing().frame_s, "simulator")


def measured_lessons(data: DataSet, origin: str, site: Site | None, seed: int, warn: Callable[[str], None]) -> Lessons:
    """A fifth of the tracks are held out. The others are also shown without their optional fields."""
    if data.block.kind != intent.IntentRecognizer.kind:
        raise NctrError(f"{origin} holds {data.block.kind} rows, and intention is learnt from kinematics")
    frame_s = frame_period_s(data.block)
    whole = windows_of(data, frame_s, site, most=MAX_WINDOWS * 0.8, warn=warn)
    whole = whole.take(np.flatnonzero(whole.label != UNKNOWN))
    tree_for(whole.label)
    held = folds_by_track(whole.track.tolist(), whole.label, FOLDS, np.random.default_rng([seed, 2])) == 0
    for name in np.setdiff1d(whole.label, whole.label[held]):  # a class with too few tracks for one in each fold
        held |= whole.track == whole.track[whole.label == name][0]
    if lacking := np.setdiff1d(whole.label, whole.label[~held]).tolist():
        raise NctrError(f"class {lacking[0]!r} has too few tracks to train on some and validate on another")
    bare = windows_of(data, frame_s, site, most=len(held) / 4, optional=False)
    bare = bare.take(~np.isin(bare.track, whole.track[held]) & np.isin(bare.label, whole.label))
    return Lessons(Examples.concatenate([whole.take(~held), bare]), whole.take(held), frame_s, origin)


def cost_sensitive_loss(weights: np.ndarray) -> Loss:
    """C-CE. Classes beyond those of `weights` (truth, answer) are trained by plain cross-entropy.

    With p(j) in place of -ln(1 - p(j)), the boundary between two classes would move by only the root of their costs'
    ratio, and a confident error would have no gradient.
    """
    known = len(weights)
    scaled = weights / (weights.sum() / (known * (known - 1)) or 1)
    table = torch.tensor(np.pad(scaled, ((0, 1), (0, 0))), dtype=torch.float32)
    without = -1e4 * torch.eye(known)  # a row for each answer, which it leaves out

    def loss(logits: Tensor, truth: Tensor) -> Tensor:
        log_rest = (logits[:, None, :known] + without).logsumexp(dim=2) - logits[:, :known].logsumexp(1, keepdim=True)
        return nn.functional.cross_entropy(logits, truth) - COST_WEIGHT * (table[truth] * log_rest).sum(dim=1).mean()

    return loss


def fit_network(
    lessons: Lessons,
    costs: Costs,
    arch: str,
    windows: int,
    seed: int,
    checkpoint: Path | None = None,
    watch: Callable[[nn.Module, dict[str, Any]], None] = lambda network, score: None,
) -> tuple[nn.Module, dict[str, Any]]:
    """Show a network `windows` windows. Its outputs are `costs.names` and then `unknown`.

    The checkpoint is chosen by C-ACC if there are training costs, and else by accuracy. `watch` sees each one.
    """
    x, targets = lessons.training.x, class_numbers(lessons.training.label, costs.names)
    batch = int(np.clip(2 ** round(np.log2(windows / 4000)), 32, 256))
    strange = outsiders(x, min(len(x), 20_000), np.random.default_rng([seed, 3]))
    checked = lessons.validation.take(
        np.arange(0, len(lessons.validation.x), 1 + len(lessons.validation.x) // CHOICE_ROWS)
    )
    truth = class_numbers(checked.label, costs.names)

    def draw(rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        rows, outside = rng.integers(len(x), size=batch), batch // OUTSIDE_ROWS
        drawn, answers = x[rows], targets[rows]
        drawn[:outside], answers[:outside] = rng.choice(strange, outside), len(costs.names)
        drawn[..., BEARING_PLACES] *= rng.random((batch, 1, 1)) < WITH_BEARINGS
        return {"x": drawn}, answers

    def validate(network: nn.Module) -> float:
        logits = torch.from_numpy(predict(network, {"x": checked.x})[:, :-1])
        score = costs.score(truth, logits.argmax(dim=1).numpy())
        watch(network, score)
        tie_break = 1e-6 * nn.functional.cross_entropy(logits, torch.from_numpy(truth)).item()
        return (score["cost"] / costs.scoring.max() if costs.training.any() else 1 - score["accuracy"]) + tie_break

    plan = Plan(max(1, windows // batch), 5e-3 if arch != "gru-fcn" else 3e-3, seed=seed, bfloat16=windows > 100_000)
    digest = hashlib.sha256(x[:, -1].tobytes() + targets.tobytes() + costs.training.tobytes()).hexdigest()
    return fit(
        lambda: Network(arch, len(costs.names) + 1, x[:, -1]),
        draw,
        plan,
        validate=validate,
        loss=cost_sensitive_loss(costs.training),
        checkpoint=Checkpoint(checkpoint, f"{arch} {digest}") if checkpoint else None,
        description=arch,
    )


def train(
    lessons: Lessons,
    costs: Costs,
    out: Path,
    arch: str = "compact",
    *,
    windows: int | None = None,
    seed: int = 0,
    resume: bool = False,
    parents: Table | None = None,
) -> Bundle:
    """Write a bundle to `out`. The default number of `windows` to show suits the data's size."""
    tree = tree_for(np.unique(lessons.training.label), parents)
    costs = costs.over([name for name in tree.names[1:] if name in lessons.training.label])
    classes, validation = [*costs.names, UNKNOWN], lessons.validation
    run = Run(out, resume)
    windows = windows or int(np.clip(30 * len(lessons.training.x), 60_000, 4e6 if arch == "compact" else 1e6))
    network, budget = fit_network(lessons, costs, arch, windows, seed, run.checkpoints / "network.pt")

    logits = predict(network, {"x": validation.x})
    held_out = HeldOut(
        intent.scores(logits, validation.frames), validation.label, validation.track.tolist(), validation.t
    )
    strange = predict(network, {"x": outsiders(validation.x, 2000, np.random.default_rng([seed, 4]))})
    summary = held_out.summary(classes)
    summary["held_out"] |= costs.score(class_numbers(validation.label, costs.names), logits[:, :-1].argmax(axis=1))
    return run.finish(
        export(network, {"x": validation.x[:64]}),
        intent.reference_window(),
        recognizer="intent",
        classes=classes,
        tree=tree,
        accepts=intent.Accepts(),
        preprocessing=intent.Preprocessing(lessons.frame_s),
        calibration=calibrate(tree, classes, held_out, intent.scores(strange, np.ones(len(strange)))),
        training={
            "data": lessons.origin,
            "rows": len(lessons.training.x),
            "arch": arch,
            "seed": seed,
            "costs": costs.as_csv().splitlines(),
            **budget,
            **summary,
        },
    )
