"""What a window of intensity says of an object: how bright it is, and how fast, how deeply and in what shape it varies.

Every measure but the level is relative to the window's root mean square. Noise is estimated from the samples
themselves and taken out of each power, so that a feature means the same at any rate and with any gaps.
"""

from functools import lru_cache

import numpy as np
import scipy.fft

from nctr.engine.kernel import inlined, kernel
from nctr.engine.recognizers.ir.radiance import Band, band_radiance
from nctr.engine.recognizers.ir.windows import MAX_BRIDGE

REFERENCE_K = 300.0  # the level is the area of a black body this warm, so that bands can be compared
SMOOTHING = (5, 21)  # ticks
OCTAVES = 7  # of the spectrum, each cut in two
DEPTH = 0.01  # modulation below this share of the intensity counts for little
MIN_NOISE = 2e-5  # of the mean square, so that cleaner data than any in training is not strange
PADDING = 2  # of the transform, to place the peak

_SHAPE = ("deviation", "lowest", "highest", "skew", "kurtosis")
NAMES = (
    "level", "noise", "peak_frequency", "peak_depth", "peak_clarity", "half_peak_depth", "double_peak_depth",
    *(f"{name}_{ticks}" for ticks in SMOOTHING for name in _SHAPE),
    *(f"power_{number}" for number in range(2 * OCTAVES - 2)),
    "mean", "coverage", "wavenumber",
)  # fmt: skip
_SHAPES_AT, _POWERS_AT, _MEAN, _COVERAGE = map(NAMES.index, ("deviation_5", "power_0", "mean", "coverage"))


def describe(windows: np.ndarray, band_um: Band | None) -> tuple[np.ndarray, np.ndarray]:
    """The features (windows, NAMES) of windows with NaN for missing ticks, and the curves that they were taken from.

    A curve is (x - mean) / rms, interpolated over short gaps and zero in long ones.
    """
    features, curves = np.empty((len(windows), len(NAMES)), np.float32), np.empty_like(windows)
    moments, size = np.empty((len(windows), 2)), PADDING * windows.shape[1]
    _in_time(windows, curves, moments, features)
    _in_frequency(scipy.fft.rfft(curves, size), spectrum_edges(size // 2 + 1), moments, features)
    log_radiance, features[:, -1] = band_terms(band_um)
    features[:, 0] -= log_radiance
    return features, curves


@lru_cache(maxsize=256)
def band_terms(band_um: Band | None) -> tuple[float, float]:
    """ln of the reference radiance, and 10 um over the band's centre: ln intensity falls with it by c2 / T."""
    return (np.log(band_radiance(band_um, REFERENCE_K)), 20 / sum(band_um)) if band_um else (0.0, 0.0)


@lru_cache(maxsize=8)
def spectrum_edges(lines: int) -> np.ndarray:
    """Where the half octaves begin, up to half the highest frequency. The first takes all that is lower."""
    edges = np.round(lines / 2 * 2.0 ** (np.arange(2 - 2 * OCTAVES, 1) / 2)).astype(np.int64)
    return np.append(1, np.maximum(edges[1:], 1))


@inlined
def _depth(power: float) -> float:
    """An amplitude on a scale that is linear below DEPTH and logarithmic above."""
    return np.log(1 + np.sqrt(max(power, 0.0)) / DEPTH)


@inlined
def _level(window: np.ndarray) -> tuple[int, float, float]:
    """The number of samples, their mean and their mean square."""
    count, total, squares = 0, 0.0, 0.0
    for tick in range(len(window)):
        present = not np.isnan(window[tick])
        value = np.float64(window[tick]) if present else 0.0
        count, total, squares = count + present, total + value, squares + value * value
    return count, total / count, max(squares / count, 1e-80)


@inlined
def _bridge(window: np.ndarray, mean: float, gain: float, curve: np.ndarray, covered: np.ndarray) -> tuple[int, float]:
    """Fill `curve`, and `covered` with its values outside long gaps. Returns their number and the noise's variance.

    The noise is how far each sample lies from the line through its neighbours (Gasser, Sroka and Jennen-Steinmetz).
    """
    count, triples, scatter, previous, before = 0, 0, 0.0, -MAX_BRIDGE - 1, MAX_BRIDGE + 1
    last = earlier = 0.0
    for tick in range(len(window)):
        if np.isnan(window[tick]):
            curve[tick] = 0
            continue
        value, apart = (window[tick] - mean) * gain, tick - previous
        if apart == before == 1:
            triples, scatter = triples + 1, scatter + (earlier + value - 2 * last) ** 2 * (1 / 6)
        elif apart <= MAX_BRIDGE:
            for between in range(1, apart):
                curve[previous + between] = covered[count] = last + (value - last) * between / apart
                count += 1
            if before <= MAX_BRIDGE:
                share = before / (before + apart)
                miss = earlier * (1 - share) + value * share - last
                triples, scatter = triples + 1, scatter + miss**2 / (1 + share**2 + (1 - share) ** 2)
        curve[tick] = covered[count] = value
        count, previous, before, earlier, last = count + 1, tick, apart, last, value
    return count, scatter / max(triples, 1)


@inlined
def _shape(sums: np.ndarray, ticks: int, noise: float, smooth: np.ndarray, features: np.ndarray) -> None:
    """The moments and extremes of a moving mean, from running sums. `noise` is that mean's own variance."""
    count = len(sums) - ticks
    second = third = fourth = lowest = highest = 0.0
    for place in range(count):
        value = smooth[place] = (sums[place + ticks] - sums[place]) * (1 / ticks)
        second, third, fourth = second + value**2, third + value**3, fourth + value**4
    for place in range(count):
        lowest, highest = min(lowest, smooth[place]), max(highest, smooth[place])
    second = second / count + 1e-12
    signal = max(second - noise, 0.0)
    share = signal / second  # where noise rules, the shape is that of noise, and is left out
    features[0] = _depth(signal)
    features[1], features[2] = lowest * share, highest * share
    features[3] = np.arcsinh(third / count / second**1.5) * share
    features[4] = np.log(fourth / count / second**2 / 3 + 1e-3) * share


@kernel
def _in_time(windows: np.ndarray, curves: np.ndarray, moments: np.ndarray, features: np.ndarray) -> None:
    """`moments` gets each curve's covered ticks, and the variance that noise gives the mean of its samples."""
    covered, sums = np.empty(windows.shape[1]), np.zeros(windows.shape[1] + 1)
    for row in range(len(windows)):
        samples, mean, square = _level(windows[row])
        count, noise = _bridge(windows[row], mean, square**-0.5, curves[row], covered)
        noise, features[row, _MEAN] = noise + MIN_NOISE, mean * square**-0.5
        moments[row, 0], moments[row, 1] = count, noise / samples
        features[row, 0] = np.log(mean**2 + square / samples) / 2  # a mean that is lost in noise has no logarithm
        features[row, 1], features[row, _COVERAGE] = _depth(noise * count / samples), count / windows.shape[1]
        for place in range(count):
            sums[place + 1] = sums[place] + covered[place]
        for number in range(len(SMOOTHING)):
            ticks = min(SMOOTHING[number], count // 2)
            left = noise / max(1.0, ticks * samples / count)
            _shape(sums[: count + 1], ticks, left, covered, features[row, _SHAPES_AT + number * len(_SHAPE) :])


@kernel
def _in_frequency(spectra: np.ndarray, edges: np.ndarray, moments: np.ndarray, features: np.ndarray) -> None:
    power = np.empty(spectra.shape[1])
    for row in range(len(spectra)):
        count, floor = moments[row, 0], 2 * moments[row, 1]
        for line in range(len(power)):  # a sinusoid's line then has its variance, and noise has `floor`
            power[line] = (spectra[row, line].real ** 2 + spectra[row, line].imag ** 2) * (2 / count**2)
        peak = 1 + np.argmax(power[1 : edges[-1]])
        clarity = max(0.0, 1 - 6 * floor / (power[peak] + 1e-12))  # the highest of the noise's lines is about 6
        features[row, 2] = np.log(peak / np.sqrt(edges[-1])) * clarity
        features[row, 3], features[row, 4] = _depth(power[peak] - 3 * floor), clarity
        features[row, 5] = _depth(power[(peak + 1) // 2] - 2 * floor) * clarity
        features[row, 6] = _depth(power[2 * peak] - 2 * floor) * clarity
        width = 2 * (len(power) - 1) / count  # of a line
        for number in range(len(edges) - 1):
            lines, total = edges[number + 1] - edges[number], 0.0
            for line in range(edges[number], edges[number + 1]):
                total += power[line]
            chance = floor * (lines / width + np.sqrt(lines / width))  # what noise gives, and one deviation more
            features[row, _POWERS_AT + number] = _depth(total / width - chance)
