"""The SVMs, their posteriors and the SVDDs as an ONNX graph. Training runs it too, so it is their only definition."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy.optimize import minimize
from scipy.special import expit

from nctr.engine.model import Model
from nctr.engine.recognizers.ir.features import NAMES
from nctr.tools.recognizers.ir.isvm import SHELL_GAMMA, Machine, Setting, Shells, Vectors

OPSET, IR_VERSION = 17, 9
PRIOR = 8.0  # how firmly each sigmoid is held to the one that all pairs and conditions share
CONDITIONS = [NAMES.index("noise"), NAMES.index("coverage")]
# The `unknown` logit is a straight line in novelty, through these values at two quantiles of held-out windows.
QUANTILES, LOG_ODDS = (0.5, 0.99), (-7.0, -2.0)


class Sigmoids(NamedTuple):
    """Platt's: class i beats class j with the log odds z[i, j] = g (slope[i, j] f[i, j] + offset[i, j]).

    The same margin means less in a noisy or half-empty window, so g = exp(gain . (x - mean)) over the CONDITIONS.
    """

    slope: np.ndarray
    offset: np.ndarray
    gain: np.ndarray
    loss: float  # mean cross entropy of the pairs, on the windows that they were fitted on


def fit_sigmoids(setting: Setting, margins: np.ndarray, held_out: Vectors) -> Sigmoids:
    """From the margins (windows, classes, classes) of held-out windows. Classes count as equally likely."""
    label, classes, shared = held_out.label, margins.shape[1], 1 + len(CONDITIONS)
    counts, conditions = np.bincount(label, minlength=classes), (held_out.x - setting.mean)[:, CONDITIONS]
    f, own = margins[np.arange(len(label)), label].astype(float), np.eye(classes)[label]
    weight = (1 - own) * (2 * counts / (counts[label, None] + counts))
    target = ((counts + 1) / (counts + 2))[label, None]  # so few windows, all of them right, do not prove certainty

    def unpacked(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        steeper, shifted = parameters[shared:].reshape(2, classes, classes)
        return np.exp(parameters[0] + steeper + steeper.T), shifted - shifted.T, parameters[1:shared]

    def penalised(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offset, gain = unpacked(parameters)
        g = np.exp(conditions @ gain)[:, None]
        z = g * (slope[label] * f + offset[label])
        pull = weight * (expit(z) - target)
        by_slope, by_offset, by_gain = (
            own.T @ (pull * g * f) * slope,
            own.T @ (pull * g),
            (pull * z).sum(1) @ conditions,
        )
        gradient = np.hstack([by_slope.sum(), by_gain, (by_slope + by_slope.T).flat, (by_offset - by_offset.T).flat])
        gradient[1:] += 2 * PRIOR * parameters[1:]
        return np.sum(weight * (np.logaddexp(0, z) - target * z)) + PRIOR * parameters[1:] @ parameters[1:], gradient

    start = np.zeros(shared + 2 * classes**2)
    best = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(start))
    return Sigmoids(*unpacked(best.x), best.fun / weight.sum())


def margins(setting: Setting, machine: Machine, x: np.ndarray) -> np.ndarray:
    """f (windows, classes, classes)."""
    graph = _Graph(setting)
    return Model(graph.model(graph.margins(machine)))({"x": x})


def novelty(setting: Setting, shells: Shells, x: np.ndarray) -> np.ndarray:
    """How far (windows, 1) each lies outside the nearest class's sphere."""
    graph = _Graph(setting)
    return Model(graph.model(graph.novelty(shells)))({"x": x})


def classifier(
    setting: Setting, machine: Machine, shells: Shells, sigmoids: Sigmoids, held_out_novelty: np.ndarray,
    memory: Mapping[str, np.ndarray] | None = None,
) -> bytes:  # fmt: skip
    """A model from features to each class's log posterior and the log odds of `unknown`. It also holds `memory`.

    Pairs are coupled by Price's rule: p[i] = 1 / (1 + the sum over j of exp(-z[i, j])).
    """
    graph = _Graph(setting)
    against = graph("Sub", graph("Mul", graph.margins(machine), -sigmoids.slope), sigmoids.offset)
    conditions = graph("Gather", graph.centred, CONDITIONS, axis=1)
    gain = graph("Exp", graph("ReduceSum", graph("Mul", conditions, sigmoids.gain), [1]))
    against = graph("Mul", against, graph("Unsqueeze", gain, [2]))
    known = graph("Neg", graph("ReduceLogSumExp", against, axes=[2], keepdims=0))
    usual, rare = np.quantile(held_out_novelty, QUANTILES)
    steepness = (LOG_ODDS[1] - LOG_ODDS[0]) / max(rare - usual, 1e-3)
    unknown = graph("Add", graph("Mul", graph.novelty(shells), steepness), LOG_ODDS[0] - steepness * usual)
    return graph.model(graph("Concat", known, graph("Clip", unknown, LOG_ODDS[0], -2 * LOG_ODDS[0]), axis=1), memory)


class _Graph:
    """Call it to add a node. Text names another node's output, and anything else is a constant."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self.centred = self("Sub", "x", setting.mean)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(np.asarray(one)) for one in inputs]
        self._nodes.append(helper.make_node(operator, names, [f"n{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def _constant(self, value: np.ndarray) -> str:
        value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def _extended(self, z: str) -> str:
        norm = self("ReduceSumSquare", z, axes=[1])
        return self("Concat", z, norm, self("Add", self("Mul", norm, 0.0), 1.0), axis=1)

    def _gaussian_sums(self, extended: str, vectors: np.ndarray, gamma: float, weights: np.ndarray) -> str:
        """The exponent -gamma |z - v|^2 is one product, of the extended (z, |z|^2, 1) and gamma (2 v, -1, -|v|^2)."""
        factors = gamma * np.vstack([2 * vectors.T, -np.ones(len(vectors)), -np.sum(vectors**2, axis=1)])
        return self("MatMul", self("Exp", self("MatMul", extended, factors)), weights)

    def margins(self, machine: Machine) -> str:
        z = self("Mul", self.centred, self._setting.factors(for_shells=False))
        extended, classes, sums = self._extended(z), len(machine.bias), []
        for label in range(classes):
            vectors, alpha = machine.x[machine.label == label], machine.alpha[machine.label == label]
            if self._setting.kernel == "linear" or not len(vectors):
                sums.append(self("MatMul", z, vectors.T @ alpha))
            else:
                sums.append(self._gaussian_sums(extended, vectors, self._setting.gamma, alpha))
        own = self("Reshape", self("Concat", *sums, axis=1), [0, classes, classes])
        return self("Add", self("Sub", own, self("Transpose", own, perm=[0, 2, 1])), machine.bias)

    def novelty(self, shells: Shells) -> str:
        z = self("Mul", self.centred, self._setting.factors(for_shells=True))
        sums = self._gaussian_sums(self._extended(z), shells.x, SHELL_GAMMA, shells.weight)
        nearest = self("ReduceMax", sums, axes=[1])
        # Not Log, whose last digit depends on a row's place in the batch.
        return self("Neg", self("ReduceLogSum", self("Add", nearest, 1e-30), axes=[1]))

    def model(self, output: str, memory: Mapping[str, np.ndarray] | None = None) -> bytes:
        """`memory` becomes constants that no node reads, so ONNX Runtime drops them as it loads the model."""
        given = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", len(self._setting.mean)])
        nodes = [*self._nodes, helper.make_node("Identity", [output], ["scores"])]
        constants = self._constants + [numpy_helper.from_array(array, name) for name, array in (memory or {}).items()]
        scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)
        graph = helper.make_graph(nodes, "isvm", [given], [scores], constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
