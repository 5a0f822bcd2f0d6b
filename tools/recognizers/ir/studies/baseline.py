"""The infrared features of one window in plain NumPy: the benchmark's baseline, and the tests' oracle."""

import numpy as np

from nctr.engine.recognizers.ir.features import DEPTH, MIN_NOISE, PADDING, SMOOTHING, band_terms, spectrum_edges
from nctr.engine.recognizers.ir.radiance import Band


def numpy_features(window: np.ndarray, band_um: Band | None) -> np.ndarray:
    """As `ir_features.describe`, for a window with no gaps."""
    x, count = window.astype(float), len(window)
    mean, square = x.mean(), x @ x / count
    curve = (x - mean) / np.sqrt(square)
    noise = np.mean(np.diff(curve, 2) ** 2) / 6 + MIN_NOISE

    shapes, sums = [], np.append(0, np.cumsum(curve))
    for ticks in SMOOTHING:
        smooth = (sums[ticks:] - sums[:-ticks]) / ticks
        squares = smooth * smooth
        second, third, fourth = np.array([squares.sum(), squares @ smooth, squares @ squares]) / len(smooth)
        signal = max(second - noise / ticks, 0)
        form = min(smooth.min(), 0), max(smooth.max(), 0), np.arcsinh(third / second**1.5)
        shapes += [_depth(signal), *np.array([*form, np.log(fourth / second**2 / 3 + 1e-3)]) * signal / second]

    power, floor = 2 * np.abs(np.fft.rfft(curve, PADDING * count) / count) ** 2, 2 * noise / count
    edges = spectrum_edges(len(power))
    peak = 1 + np.argmax(power[1 : edges[-1]])
    clarity = max(0, 1 - 6 * floor / power[peak])
    lines = np.diff(edges) / PADDING
    powers = np.diff(np.cumsum(power)[edges - 1]) / PADDING - floor * (lines + np.sqrt(lines))
    log_radiance, wavenumber = band_terms(band_um)
    return np.hstack(
        [
            np.log(mean**2 + square / count) / 2 - log_radiance, _depth(noise),
            np.log(peak / np.sqrt(edges[-1])) * clarity, _depth(power[peak] - 3 * floor), clarity,
            _depth(power[[(peak + 1) // 2, 2 * peak]] - 2 * floor) * clarity,
            shapes, _depth(powers), mean / np.sqrt(square), 1, wavenumber,
        ]
    )  # fmt: skip


def _depth(power: np.ndarray | float) -> np.ndarray:
    return np.log1p(np.sqrt(np.maximum(power, 0)) / DEPTH)
