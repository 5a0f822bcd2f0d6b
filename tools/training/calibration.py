"""Fit, on held-out tracks, how a model's scores become mass and how that mass adds up over time."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from nctr.engine.bundle import Calibration
from nctr.engine.config import Config
from nctr.engine.fusion.accumulate import DISCOUNT
from nctr.engine.fusion.store import Fusion
from nctr.engine.masses import MassFunction, Scores
from nctr.engine.tracks import clocks, state
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import UNKNOWN, ClassTree

OUTSIDE_SHARE = 0.25  # the weight of the examples of ignorance, which sets the prior for doubtful input
NOISE_MARGIN = 20  # a new look must differ this many times as much as a repeat with a little noise does
CORRELATIONS = (0.02, 0.05, 0.1, 0.15, 0.22, 0.3, 0.45, 0.7, 1.0)
RELIABILITIES = (0.8, 0.9, 0.95, 0.98, 0.99)
TEMPERINGS = (1.0, 1.2, 1.5, 2.0)
ASPECT_CHANGES_DEG = (5.0, 15.0, 45.0)


class HeldOut(NamedTuple):
    """Scores of rows that the model was not trained on, and what those rows were."""

    scores: Scores
    label: np.ndarray
    track: list[str]
    t: np.ndarray
    channel: np.ndarray | None = None  # a small number for each row, where a track has several channels

    def summary(self, classes: list[str]) -> dict[str, Any]:
        """For a bundle's `training`."""
        logits = np.where(np.array(classes) == UNKNOWN, -np.inf, self.scores.logits)
        accuracy = np.mean(np.array(classes)[logits.argmax(axis=1)] == self.label)
        return {
            "held_out": {
                "rows": len(self.label),
                "tracks": len(set(self.track)),
                "accuracy": round(float(accuracy), 4),
            }
        }


def calibrate(
    tree: ClassTree,
    classes: list[str],
    held_out: HeldOut,
    outside: Scores | None,
    repeated_look: np.ndarray | None = None,
) -> Calibration:
    """`outside` are scores of noise and strange objects; None if the `unknown` logit is already the log odds of one.
    `repeated_look` is each held-out row's look again with a little noise, which must not count as a new one."""
    calibration = Calibration(temperature=_temperature(classes, held_out))
    masses = MassFunction(tree, classes, calibration)
    probability, cues = masses.probabilities(held_out.scores)
    bias, weights = _novelty_gate(cues, masses.probabilities(outside)[1]) if outside else (0, [calibration.temperature])
    calibration = replace(
        calibration,
        novelty_bias=bias,
        novelty_weights=weights,
        separability=_separability(tree, probability, held_out),
    )
    return _over_time(tree, classes, calibration, held_out, repeated_look)


def _temperature(classes: list[str], held_out: HeldOut) -> float:
    known = [name for name in classes if name != UNKNOWN]
    logits = held_out.scores.logits[:, [classes.index(name) for name in known]].astype(float)
    rows, truth = np.arange(len(logits)), [known.index(name) for name in held_out.label.tolist()]
    doubt = 1 / (len(logits) + 2)  # so few rows, all of them right, do not prove certainty

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -((1 - doubt) * log_p[rows, truth].mean() + doubt * log_p.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))


def _novelty_gate(familiar: np.ndarray, outside: np.ndarray) -> tuple[float, list[float]]:
    """A logistic regression from the novelty cues to whether a row is of a known class."""
    cues = np.vstack([familiar, outside])
    known = np.arange(len(cues)) < len(familiar)
    weight = np.where(known, (1 - OUTSIDE_SHARE) / len(familiar), OUTSIDE_SHARE / len(outside)) * len(cues)
    mean, deviation = familiar.mean(axis=0), np.maximum(cues.std(axis=0), 1e-6)
    fitted = LogisticRegression(max_iter=1000).fit((cues - mean) / deviation, known, sample_weight=weight)
    weights = fitted.coef_[0] / deviation
    return float(fitted.intercept_[0] - weights @ mean), weights.tolist()


def _separability(tree: ClassTree, probability: np.ndarray, held_out: HeldOut) -> dict[str, float]:
    """For each parent, min(1, 2 kappa): kappa is how far above chance whole tracks pick the right child."""
    _, first, track = np.unique(held_out.track, return_index=True, return_inverse=True)
    votes = np.zeros((len(first), len(tree)))
    np.add.at(votes, track, np.log(tree.gather(probability) + 1e-3))
    lineages = [tree.lineage(name) for name in held_out.label[first].tolist()]
    found = {}
    for parent in tree.names[1:]:
        members = {child: [child in lineage for lineage in lineages] for child in tree.children(parent)}
        members = {child: among for child, among in members.items() if any(among)}
        if len(members) > 1:
            choice = votes[:, [tree.index[child] for child in members]].argmax(axis=1)
            right = np.mean([np.mean(choice[among] == number) for number, among in enumerate(members.values())])
            chance = 1 / len(members)
            luck = np.sqrt(right * (1 - right) / np.sum(list(members.values())))  # one standard error
            found[parent] = round(float(np.clip(2 * (right - luck - chance) / (1 - chance), 0, 1)), 3)
    return found


def _over_time(
    tree: ClassTree,
    classes: list[str],
    calibration: Calibration,
    held_out: HeldOut,
    repeated: np.ndarray | None,
) -> Calibration:
    """Choose what makes the fused probabilities of the held-out tracks likeliest, at every row."""
    look = held_out.scores.look
    order = np.lexsort((held_out.t, np.array(held_out.track)))
    track = np.array(held_out.track)[order]
    strangers = np.median(np.sum((look - np.random.default_rng(0).permutation(look)) ** 2, axis=1))
    least = max(1e-9, 0 if repeated is None else NOISE_MARGIN * np.quantile(np.sum((repeated - look) ** 2, 1), 0.9))
    changes = sorted({float(max(least, strangers * share)) for share in (0.125, 0.25, 0.5, 1)})
    fuse = _Tracks(tree, held_out, order)

    def loss(candidate: Calibration) -> float:
        return fuse.log_loss(MassFunction(tree, classes, candidate), candidate)

    best = replace(calibration, look_change=changes[-1], reliability=RELIABILITIES[-1])
    if (track[1:] == track[:-1]).any():  # without tracks nothing can be learnt of time
        turns = ASPECT_CHANGES_DEG if held_out.scores.aspect_deg is not None else [best.aspect_change_deg]
        candidates = (
            replace(best, look_change=change, aspect_change_deg=turn, correlation=correlation)
            for change, turn, correlation in itertools.product(changes, turns, CORRELATIONS)
        )
        best = min(candidates, key=loss)
    if held_out.channel is not None and np.ptp(held_out.channel):
        # One object's channels err together, and Dempster's rule takes them as independent: each must claim less.
        first, *rest = best.novelty_weights  # the first cue shrinks with the temperature
        candidates = (
            replace(best, temperature=best.temperature * by, novelty_weights=[first * by, *rest], correlation=alike)
            for by, alike in itertools.product(TEMPERINGS, CORRELATIONS)
        )
        best = min(candidates, key=loss)
    return min((replace(best, reliability=reliability) for reliability in RELIABILITIES), key=loss)


class _Tracks:
    """The held-out rows, admitted once and fused as the engine would for each candidate."""

    def __init__(self, tree: ClassTree, held_out: HeldOut, order: np.ndarray) -> None:
        config = Config()
        table = TrackTable(config)
        self._scores, self._rows = held_out.scores, np.zeros(len(order), state.ROW)
        self._rows["t"], self._rows["has_evidence"], self._rows["answered"] = held_out.t, True, True
        self._rows["track"], self._rows["key"] = table.track_numbers(held_out.track), clocks.keys("", held_out.track)
        self._rows["source"], self._rows["content"] = table.source_numbers([""]), np.arange(len(order))
        if held_out.channel is not None:
            self._rows["stream"] = held_out.channel
        self._events = table.admit(self._rows, order)
        self._fusion = Fusion(config, tree, table)
        self._right = tree.leaves_under(held_out.label)

    def log_loss(self, masses: MassFunction, calibration: Calibration) -> float:
        discount = (calibration.reliability, calibration.correlation, 0, False)
        results = self._fusion.apply(self._events, self._rows, np.array([discount], DISCOUNT), masses(self._scores))
        assert results.origin is not None
        observed = ~results.final
        right = self._right[results.origin.row[observed]]
        return -np.log(np.sum(results.probability[observed] * right, axis=1)).mean()
