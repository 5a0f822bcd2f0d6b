"""Convolution features, for series whose classes differ in shape. The scheme is that of Dempster et al.'s MiniRocket.

A pattern has nine taps, three of weight 2 and six of weight -1, spaced by a dilation. A feature is the share of a
curve at which the pattern's response exceeds a threshold.
"""

import itertools

import numpy as np

from nctr.engine.kernel import inlined, kernel

TAPS = 9
PATTERNS = np.array(list(itertools.combinations(range(TAPS), 3)))  # the taps of weight 2


def pattern_features(curves: np.ndarray, dilations: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Features (curves, thresholds.size) for thresholds (dilations, PATTERNS, any)."""
    features = np.empty((len(curves), *thresholds.shape), np.float32)
    _shares(curves, dilations, thresholds, PATTERNS, features)
    return features.reshape(len(curves), -1)


@inlined
def _spread(curve: np.ndarray, dilation: int, taps: np.ndarray) -> None:
    """What each tap sees of the standardised curve, with zeros beyond its ends. The last row is their sum."""
    squares = 1e-20
    for value in curve:
        squares += value * value
    gain = np.sqrt(len(curve) / squares)
    taps[:] = 0
    for tap in range(TAPS):
        shift = (tap - TAPS // 2) * dilation
        for place in range(max(0, -shift), min(len(curve), len(curve) - shift)):
            taps[tap, place] = curve[place + shift] * gain
            taps[TAPS, place] += taps[tap, place]


@inlined
def _respond(taps: np.ndarray, pattern: np.ndarray, response: np.ndarray) -> None:
    first, second, third, total = taps[pattern[0]], taps[pattern[1]], taps[pattern[2]], taps[TAPS]
    for place in range(len(response)):
        response[place] = np.float32(3) * (first[place] + second[place] + third[place]) - total[place]


@kernel
def responses(curves: np.ndarray, dilation: int, patterns: np.ndarray) -> np.ndarray:
    """Each pattern's response (patterns, ticks) to the curve with its own number, from which thresholds are drawn."""
    found, taps = np.empty_like(curves), np.empty((TAPS + 1, curves.shape[1]), np.float32)
    for number in range(len(patterns)):
        _spread(curves[number], dilation, taps)
        _respond(taps, patterns[number], found[number])
    return found


@kernel
def _shares(
    curves: np.ndarray, dilations: np.ndarray, thresholds: np.ndarray, patterns: np.ndarray, features: np.ndarray
) -> None:
    ticks = curves.shape[1]
    taps, response = np.empty((TAPS + 1, ticks), np.float32), np.empty(ticks, np.float32)
    for row in range(len(curves)):
        for scale in range(len(dilations)):
            _spread(curves[row], dilations[scale], taps)
            for number in range(len(patterns)):
                _respond(taps, patterns[number], response)
                # Every other pattern leaves out the ends, where taps hang over.
                margin = (scale + number) % 2 * min(TAPS // 2 * dilations[scale], (ticks - 1) // 2)
                seen = response[margin : ticks - margin]
                for level in range(thresholds.shape[2]):
                    above, threshold = np.float32(0), thresholds[scale, number, level]
                    for place in range(len(seen)):
                        above += np.float32(seen[place] > threshold)
                    features[row, scale, number, level] = above / len(seen)
