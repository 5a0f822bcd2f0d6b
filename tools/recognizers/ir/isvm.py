"""The incremental SVM of Wu et al., "Infrared multi-sensor fusion recognition method based on ISVM-DS".

Of all the windows seen, only support vectors and each class's SVDD shell are kept. New windows join them if they
violate the KKT conditions, y f(x) < 1 in any machine that concerns their class, and the SVM is solved again.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC, OneClassSVM

SHELL_SHARE = 0.05  # SVDD's nu: about this share of a class lies on or outside its sphere
SHELL_GAMMA = 0.5
WIDE = 200  # features, beyond which BLAS makes the kernel matrix much faster than libsvm would


class Vectors(NamedTuple):
    """Labelled windows' features."""

    x: np.ndarray  # (vectors, features), float32
    label: np.ndarray  # a class's number
    weight: np.ndarray  # how many windows each stands for
    track: np.ndarray  # a random number that the windows of one track share
    channel: np.ndarray  # a number for its source and band
    t: np.ndarray

    @property
    def size(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray | slice) -> "Vectors":
        return Vectors._make(field[rows] for field in self)

    def narrowed(self, features: int) -> "Vectors":
        return self._replace(x=np.ascontiguousarray(self.x[:, :features]))

    @classmethod
    def concatenate(cls, parts: Iterable["Vectors"]) -> "Vectors":
        return cls._make(map(np.concatenate, zip(*parts)))


class Setting(NamedTuple):
    """What validation chooses."""

    mean: np.ndarray
    scale: np.ndarray  # gives standardised features a mean square norm of 1
    relevance: np.ndarray  # how well each then parts the classes; its mean square is 1
    kernel: Literal["linear", "rbf"]
    gamma: float
    c: float

    def factors(self, for_shells: bool) -> np.ndarray:
        """A feature that parts no classes may yet show a stranger, so the SVDDs weigh none down."""
        return self.scale * (np.maximum(self.relevance, 1) if for_shells else self.relevance)

    def scaled(self, x: np.ndarray, for_shells: bool = False) -> np.ndarray:
        return (x - self.mean) * self.factors(for_shells)


class Machine(NamedTuple):
    """One SVM for each pair of classes: f[i, j] = s[i, j] - s[j, i] + bias[i, j] is positive for i against j,
    where s[i, j] is the sum over class i's support vectors v of alpha[v, j] k(v, x)."""

    rows: np.ndarray  # of the support vectors among those that it was fitted on
    x: np.ndarray  # scaled
    label: np.ndarray
    alpha: np.ndarray  # (support vectors, classes)
    bias: np.ndarray  # (classes, classes)


class Shells(NamedTuple):
    """An SVDD for each class: x lies within its sphere where the sum of weight[v] k(v, x) is at least 1."""

    rows: np.ndarray
    x: np.ndarray  # scaled
    weight: np.ndarray  # (shell vectors, classes), zero but for a vector's own class


def solver(setting: Setting, vectors: Vectors, seen: np.ndarray) -> SVC:
    """scikit-learn's fitted SVM. `seen` counts each class's windows so far, and a rare class is weighed up."""
    x, weight = setting.scaled(vectors.x), vectors.weight * (seen.mean() / seen)[vectors.label]
    svc = SVC(C=setting.c, kernel=setting.kernel, gamma=setting.gamma, decision_function_shape="ovo", cache_size=400)
    if x.shape[1] > WIDE:
        x = pairwise_kernels(x, metric=setting.kernel, filter_params=True, gamma=setting.gamma)
        svc.kernel = "precomputed"
    return svc.fit(x, vectors.label, sample_weight=weight)


def fit_machine(setting: Setting, vectors: Vectors, seen: np.ndarray) -> Machine:
    """A class that has no vectors has f = 0 against every other."""
    svc, classes = solver(setting, vectors, seen), len(seen)
    rows, present = svc.support_, svc.classes_
    label, alpha, bias = vectors.label[rows], np.zeros((len(rows), classes)), np.zeros((classes, classes))
    for own in present:
        alpha[np.ix_(label == own, present[present != own])] = np.abs(svc.dual_coef_.T[label == own])
    first, second = np.triu_indices(len(present), 1)
    bias[present[first], present[second]] = svc.intercept_ * (-1 if len(present) == 2 else 1)  # scikit-learn's flip
    return Machine(rows, setting.scaled(vectors.x[rows]), label, alpha, bias - bias.T)


def fit_shells(setting: Setting, vectors: Vectors, classes: int) -> Shells:
    """With a Gaussian kernel, SVDD is the one-class SVM."""
    x, rows, weights = setting.scaled(vectors.x, for_shells=True), [], []
    for label in np.unique(vectors.label):
        members = np.flatnonzero(vectors.label == label)
        svdd = OneClassSVM(gamma=SHELL_GAMMA, nu=SHELL_SHARE).fit(x[members], sample_weight=vectors.weight[members])
        rows.append(members[svdd.support_])
        weights.append(np.outer(svdd.dual_coef_[0] / svdd.offset_[0], np.arange(classes) == label))
    shell = np.concatenate(rows)
    return Shells(shell, x[shell], np.vstack(weights))


def violates_kkt(margins: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Which windows are inside the margin of a machine that concerns their class. `margins` is f for each."""
    against = margins[np.arange(len(label)), label]
    return ((against < 1) & (np.arange(margins.shape[1]) != label[:, None])).any(axis=1)


def absorb(
    setting: Setting, kept: Vectors, new: Vectors, violators: np.ndarray, seen: np.ndarray
) -> tuple[Vectors, Machine]:
    """One step of learning: the next kept set, and the machine that it holds up."""
    both = Vectors.concatenate([kept, new])
    keep = np.zeros(both.size, bool)
    keep[fit_shells(setting, both, len(seen)).rows] = True
    candidates = np.flatnonzero(keep | np.append(np.ones(kept.size, bool), violators))
    machine = fit_machine(setting, both.take(candidates), seen)
    keep[candidates[machine.rows]] = True
    return both.take(keep), machine


def condensed(setting: Setting, kept: Vectors, limit: int) -> Vectors:
    """At most `limit` vectors, or one for each class, by merging the closest pairs of a class into weighted means.

    Where classes overlap, most windows are support vectors for good. Inside the margin the loss is linear in f,
    so two close vectors pull on the boundary much as their mean does with the weight of both.
    """
    while kept.size > max(limit, len(np.unique(kept.label))):
        x, weight = setting.scaled(kept.x), kept.weight.copy()
        partner, cost = np.arange(kept.size), np.full(kept.size, np.inf)
        for label in np.flatnonzero(np.bincount(kept.label) > 1):
            members = np.flatnonzero(kept.label == label)
            distance, nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(x[members]).kneighbors()
            partner[members] = members[nearest[:, 0]]
            cost[members] = distance[:, 0] ** 2 / (1 / weight[members] + 1 / weight[partner[members]])  # Ward's
        merged, free = kept.x.copy(), np.isfinite(cost)
        for one in np.argsort(cost, kind="stable")[: min(kept.size - limit, max(1, kept.size // 4))]:
            if free[one] and free[other := partner[one]]:
                merged[one] = np.average(merged[[one, other]], axis=0, weights=weight[[one, other]])
                weight[one], weight[other] = weight[one] + weight[other], 0
                free[one] = free[other] = False
        kept = kept._replace(x=merged, weight=weight).take(weight > 0)
    return kept
