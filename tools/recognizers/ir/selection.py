"""Choose the features, the kernel and C by cross-validation over whole tracks."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from nctr.engine.errors import NctrError
from nctr.engine.recognizers.ir.features import NAMES, describe
from nctr.engine.recognizers.ir.patterns import PATTERNS, TAPS, responses
from nctr.engine.recognizers.ir.recognizer import Preprocessing
from nctr.engine.recognizers.ir.windows import Grid
from nctr.engine.transport.wire import Array
from nctr.tools.recognizers.ir.graph import fit_sigmoids, margins
from nctr.tools.recognizers.ir.isvm import Setting, Vectors, fit_machine
from nctr.tools.training.splits import folds_by_track

SAMPLE = 2400  # windows on which the choice is made
GAMMAS, CS = (0.1, 0.3, 1.0, 3.0), (1.0, 10.0, 100.0)
DILATIONS = 15
MAX_LEVELS = 8  # thresholds for each pattern and dilation, which makes about 10,000 features
PATTERN_BUDGET = 4_000_000  # features times windows, beyond which there are fewer levels
PLAIN_SHARE = 0.25  # of the squared norm, that the plain features have beside the patterns
LUCK = 0.4  # over the root of the windows: what the best of the many plain candidates gains in loss by chance
FEW = 300  # windows, up to which there are more folds and the forest has smaller leaves


def choose(vectors: Vectors, rng: np.random.Generator) -> Setting:
    """The candidate whose posteriors are likeliest on unseen tracks. It may read only the first, plain features."""
    turn, counts = np.empty(vectors.size), np.bincount(vectors.label)
    for label, count in enumerate(counts):  # a rare class keeps all its windows
        turn[vectors.label == label] = rng.permutation(count)
    sample = vectors.take(turn < max(SAMPLE // len(counts), 10))
    folds = folds_by_track(sample.track.tolist(), sample.label, 3 if sample.size > FEW else 6, rng)
    tried = [one for width in sorted({len(NAMES), sample.x.shape[1]}) for one in _tried(sample.narrowed(width), folds)]
    return min(tried, key=lambda one: one[0])[1]


def _tried(vectors: Vectors, folds: np.ndarray) -> Iterator[tuple[float, Setting]]:
    """Each kernel and C, with its loss. A feature that never varies is left out."""
    mean, deviation = vectors.x.mean(axis=0, dtype=float), vectors.x.std(axis=0, dtype=float)
    varies, plain = deviation > 1e-5, len(mean) == len(NAMES)
    if not varies.any():
        raise NctrError("all the windows are alike, so no class can be told from another")
    mean, scale = np.array([mean, varies / np.maximum(deviation, 1e-5) / np.sqrt(varies.sum())], np.float32)
    relevance = _relevance(vectors, varies)
    # Relevance is learnt from labels, so a fold is scored with the relevance that the other folds give.
    by_fold = {fold: _relevance(vectors.take(folds != fold), varies) for fold in np.unique(folds)}
    candidates = [Setting(mean, scale, relevance, "linear", 1.0, c) for c in CS[:2]]
    candidates += [Setting(mean, scale, relevance, "rbf", gamma, c) for gamma in GAMMAS if plain for c in CS]
    for setting in candidates:
        yield _loss(setting, vectors, folds, by_fold) + plain * LUCK / np.sqrt(vectors.size), setting


def _relevance(vectors: Vectors, varies: np.ndarray) -> np.ndarray:
    """A Gaussian kernel cannot learn to overlook a useless feature, so a forest weighs the plain ones for it."""
    weight = np.ones(len(varies))
    if len(weight) > len(NAMES):
        weight[: len(NAMES)] = PLAIN_SHARE / (1 - PLAIN_SHARE) * (len(weight) / len(NAMES) - 1)
    else:
        leaf = 5 if vectors.size > FEW else 2
        forest = ExtraTreesClassifier(40, min_samples_leaf=leaf, max_features=0.5, random_state=0)
        weight = forest.fit(vectors.x, vectors.label).feature_importances_ + 1e-3
    return np.sqrt(weight / weight[varies].mean()).astype(np.float32)


def _loss(setting: Setting, vectors: Vectors, folds: np.ndarray, relevances: dict[int, np.ndarray]) -> float:
    seen = np.bincount(vectors.label)
    found = np.empty((vectors.size, len(seen), len(seen)), np.float32)
    for fold, relevance in relevances.items():
        own = setting._replace(relevance=relevance)
        found[folds == fold] = margins(
            own, fit_machine(own, vectors.take(folds != fold), seen), vectors.x[folds == fold]
        )
    return fit_sigmoids(setting, found, vectors).loss


def with_patterns(grid: Grid, windows: np.ndarray, rng: np.random.Generator) -> Preprocessing:
    """Each pattern's thresholds are quantiles of its response to one training window."""
    dilations = np.unique(np.geomspace(1, max(1, (grid.window - 1) / (TAPS - 1)), DILATIONS).astype(int))
    levels = int(np.clip(PATTERN_BUDGET // (len(windows) * len(dilations) * len(PATTERNS)), 1, MAX_LEVELS))
    thresholds = np.empty((len(dilations), len(PATTERNS), levels), np.float32)
    for scale, dilation in enumerate(dilations.tolist()):
        curves = describe(rng.choice(windows, len(PATTERNS)), None)[1]
        places = (np.arange(levels) + rng.random((len(PATTERNS), 1))) / levels * grid.window
        thresholds[scale] = np.take_along_axis(np.sort(responses(curves, dilation, PATTERNS)), places.astype(int), 1)
    return Preprocessing(grid, dilations.tolist(), Array.of(thresholds))
