"""From a model's scores to masses on the class tree."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nctr.engine.bundle import Calibration
from nctr.engine.fusion.dempster import mass_below
from nctr.engine.kernel import kernel
from nctr.engine.limits import LOOK
from nctr.engine.tree import ClassTree

OWN_CUES = 2  # of novelty, that come from the logits and stand before a recognizer's


class Scores(NamedTuple):
    """What a model made of some rows."""

    logits: np.ndarray  # (rows, the bundle's classes), float32
    look: np.ndarray  # (rows, up to CONTENT): near each other for two rows that show the same thing
    cues: np.ndarray  # (rows, any), float32: measures of the input that may tell noise from a target
    aspect_deg: np.ndarray | None = None  # (rows,)

    @classmethod
    def concatenate(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls._make(None if field[0] is None else np.concatenate(field) for field in zip(*parts))


class Evidence(NamedTuple):
    mass: np.ndarray  # (rows, nodes)
    look: np.ndarray  # (rows, LOOK), float32: a squared distance of 1 makes a wholly new look


class MassFunction:
    """Calibrated class probabilities, less what is unfamiliar and what cannot be told from a sibling."""

    def __init__(self, tree: ClassTree, classes: list[str], calibration: Calibration) -> None:
        self._tree, self._calibration = tree, calibration
        self._node = np.array([tree.index[name] for name in classes])
        self._passed = np.array([calibration.separability.get(name, 1.0) for name in tree.names])
        self._weights = np.array(calibration.novelty_weights)

    def probabilities(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Each node's own probability (rows, nodes) given a familiar input, and the novelty cues.

        The cues are the known classes' log-sum-exp less the `unknown` logit, ln of the best probability,
        and then the recognizer's own.
        """
        probability = np.zeros((len(scores.logits), len(self._tree)))
        cues = np.empty((len(scores.logits), OWN_CUES + scores.cues.shape[1]))
        cues[:, OWN_CUES:] = scores.cues
        _softmax(np.ascontiguousarray(scores.logits), self._node, self._calibration.temperature, probability, cues)
        return probability, cues

    def __call__(self, scores: Scores) -> Evidence:
        calibration = self._calibration
        mass, cues = self.probabilities(scores)
        _allocate(self._tree.nodes, self._passed, cues, self._weights, calibration.novelty_bias, mass)
        look = np.zeros((len(mass), LOOK), np.float32)
        np.multiply(scores.look, calibration.look_change**-0.5, out=look[:, : scores.look.shape[1]])
        if scores.aspect_deg is not None:
            aspect, radius = np.radians(scores.aspect_deg), 1 / np.radians(calibration.aspect_change_deg)
            look[:, -2], look[:, -1] = radius * np.cos(aspect), radius * np.sin(aspect)
        return Evidence(mass, look)


@kernel
def _softmax(
    logits: np.ndarray, node: np.ndarray, temperature: float, probability: np.ndarray, cues: np.ndarray
) -> None:
    for row in range(len(logits)):
        best, unknown, total = -np.inf, 0.0, 0.0
        for column in range(len(node)):
            if node[column]:
                best = max(best, logits[row, column])
            else:
                unknown = logits[row, column]
        for column in range(len(node)):
            if node[column]:
                probability[row, node[column]] = np.exp((logits[row, column] - best) / temperature)
                total += probability[row, node[column]]
        for column in range(probability.shape[1]):
            probability[row, column] /= total
        cues[row, 1] = -np.log(total)
        cues[row, 0] = (best - unknown) / temperature - cues[row, 1]


@kernel
def _allocate(
    nodes: np.ndarray,
    passed: np.ndarray,
    cues: np.ndarray,
    weights: np.ndarray,
    bias: float,
    mass: np.ndarray,
) -> None:
    """Pour each row's probability down the tree. A node keeps 1 - passed of what is bound for its children."""
    below, reaching = np.empty(len(nodes)), np.empty(len(nodes))
    for row in range(len(mass)):
        odds = bias
        for cue in range(min(len(weights), cues.shape[1])):
            odds += weights[cue] * cues[row, cue]
        mass_below(nodes, mass[row], below)
        if not abs(odds + below[0]) < np.inf:  # a model that fails on a row knows nothing of it
            mass[row] = 0
            mass[row, 0] = 1
            continue
        reaching[0] = 1 / (1 + np.exp(-odds))
        mass[row, 0] = 1 - reaching[0]
        for node in range(1, len(nodes)):
            arriving = reaching[nodes[node].parent]
            mass[row, node] = arriving * (mass[row, node] + (1 - passed[node]) * below[node])
            reaching[node] = arriving * passed[node]
