"""Range profile preprocessing. The engine and training both call `prepare`."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nctr.engine.kernel import kernel

Floats = NDArray[np.float32]

LAGS = 32  # of the autocorrelation that stands for a profile's content


class Prepared(NamedTuple):
    x: Floats  # (rows, cells): the square root of the centred amplitude, scaled to unit RMS
    look: Floats  # (rows, LAGS): the autocorrelation, which no shift or gain changes
    cues: Floats  # (rows, 2): ln of the contrast (std / mean) and of the peak's height in stds


def amplitude(x: np.ndarray, scale: str) -> Floats:
    """Profiles (rows, cells), real, complex or in dB, as a fresh array of linear amplitudes."""
    if scale == "db":
        x = np.exp((x - x.max(axis=1, keepdims=True)) * np.float32(np.log(10) / 20))
    return np.ascontiguousarray(np.abs(x), dtype=np.float32)


def prepare(amplitudes: Floats, cells: int, stretch: float | np.ndarray = 1.0) -> Prepared:
    """Resample to cells `stretch` times as wide, centre the target in `cells` of them, and normalise."""
    rows = len(amplitudes)
    if isinstance(stretch, np.ndarray):  # rows that come to the same number of cells are resampled alike
        prepared = Prepared(*(np.empty((rows, width), np.float32) for width in (cells, LAGS, 2)))
        widths = np.rint(amplitudes.shape[1] / stretch)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            for whole, part in zip(prepared, prepare(amplitudes[alike], cells, float(stretch[alike[0]]))):
                whole[alike] = part
        return prepared
    if (width := max(1, round(amplitudes.shape[1] / stretch))) != amplitudes.shape[1]:
        resampled = np.empty((rows, width), np.float32)
        _resample(amplitudes, resampled)
        amplitudes = resampled
    prepared = Prepared(*(np.empty((rows, width), np.float32) for width in (cells, LAGS, 2)))
    _normalise(amplitudes, *_circle(amplitudes.shape[1]), *prepared)
    return prepared


@lru_cache(maxsize=16)
def _circle(cells: int) -> tuple[Floats, Floats]:
    turn = np.arange(cells) * (2 * np.pi / cells)
    return np.cos(turn).astype(np.float32), np.sin(turn).astype(np.float32)


@kernel
def _resample(x: Floats, out: Floats) -> None:
    """Interpolate to narrower cells. Add up power into wider ones, so that no scatterer is skipped."""
    cells = x.shape[1]
    step = cells / out.shape[1]
    for row in range(len(x)):
        for cell in range(out.shape[1]):
            start = cell * step
            if step <= 1:
                left = int(start)
                part = start - left
                out[row, cell] = (1 - part) * x[row, left] + part * x[row, (left + 1) % cells]
            else:
                power = 0.0
                for source in range(int(start), min(cells, int(np.ceil(start + step)))):
                    share = min(start + step, source + 1) - max(start, source)
                    power += share * np.float64(x[row, source]) ** 2
                out[row, cell] = np.sqrt(power / step)


@kernel
def _normalise(x: Floats, cos: Floats, sin: Floats, out: Floats, look: Floats, cues: Floats) -> None:
    cells, width = x.shape[1], out.shape[1]
    twice = np.empty(2 * cells + LAGS, np.float32)  # the row repeated, so that no index wraps
    second, zero = twice[cells:], np.float32(0)
    # Floats that are not negative order as their bits do, and an integer maximum vectorises.
    bits = x.view(np.int32)
    peak_bits = np.zeros(1, np.int32)
    peak = peak_bits.view(np.float32)
    for row in range(len(x)):
        highest = np.int32(0)
        for cell in range(cells):
            highest = max(highest, bits[row, cell])
        peak_bits[0] = highest
        gain = np.float32(1 / max(peak[0], 1e-37))
        mean = zero
        for cell in range(cells):
            twice[cell] = x[row, cell] * gain
            mean += twice[cell]
        mean /= np.float32(cells)

        # The centre is a circular mean, since a range window wraps and even noise then cancels.
        variance = along = across = zero
        for cell in range(cells):
            excess = twice[cell] - mean
            twice[cell] = excess
            variance += excess * excess
            weight = max(excess, zero) * excess
            along += weight * weight * cos[cell]
            across += weight * weight * sin[cell]
        centre = int(np.rint(np.arctan2(across, along) * cells / (2 * np.pi)))
        for cell in range(cells):
            second[cell] = twice[cell]
        for cell in range(cells, cells + LAGS):
            second[np.uint64(cell)] = twice[np.uint64(cell)]

        variance += np.float32(1e-12)
        for lag in range(0, LAGS, 4):  # four at a time share their loads
            first_sum = second_sum = third_sum = fourth_sum = zero
            for cell in range(cells):
                first_sum += twice[cell] * twice[np.uint64(cell + lag + 1)]
                second_sum += twice[cell] * twice[np.uint64(cell + lag + 2)]
                third_sum += twice[cell] * twice[np.uint64(cell + lag + 3)]
                fourth_sum += twice[cell] * twice[np.uint64(cell + lag + 4)]
            look[row, lag], look[row, lag + 1] = first_sum / variance, second_sum / variance
            look[row, lag + 2], look[row, lag + 3] = third_sum / variance, fourth_sum / variance
        variance /= np.float32(cells)
        cues[row, 0] = 0.5 * np.log(variance / (mean * mean + 1e-6) + 1e-6)
        cues[row, 1] = 0.5 * np.log((1 - mean) ** 2 / variance * (mean > 0) + 1)

        gain = np.float32(1 / np.sqrt(variance + mean * mean))
        kept = min(cells, width)
        first = (centre - kept // 2) % cells
        margin = width // 2 - kept // 2
        if kept < width:  # a short window is padded with the level at its ends
            ends = max(1, cells // 8)
            floor = (twice[first : first + ends].mean() + twice[first + cells - ends : first + cells].mean()) / 2
            out[row] = np.sqrt(max(floor + mean, 0) * gain)
        for cell in range(kept):
            level = max(twice[np.uint64(first + cell)] + mean, zero)
            out[row, np.uint64(margin + cell)] = np.sqrt(level * gain)
