"""What a long rotation does to an image, and no shift or phase of whole bursts can undo.

Turning through an angle a(t), a scatterer at cross-range x and range y moves by x a(t) - y a(t)^2 / 2.
The keystone transform removes the first term's walk through range cells. The second term is a chirp that
grows with range; two looks at the target measure it.
"""

import numpy as np
from scipy import fft

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.alignment import lags
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, centred_axis, taper

_TAPS = 8
_PHASES = 128
_MAX_DRIFT = 12  # between the looks at the target's ends, in half Doppler cells


def _sinc_table() -> Floats:
    distance = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    return (np.sinc(distance) * np.cos(np.pi * distance / (_TAPS + 1)) ** 1.5).astype(np.float32)


_SINC = _sinc_table()


def keystone(spectra: Complex, relative_band: float) -> Complex:
    """Resample each frequency's history at t f0 / f. `relative_band` is bandwidth / f0.

    The target must lie about zero Doppler.
    """
    bursts, frequencies = spectra.shape
    stretch = 1 / (1 + relative_band * centred_axis(frequencies))
    histories = np.zeros((frequencies, bursts + 2 * _TAPS), np.complex64)
    histories[:, _TAPS:-_TAPS] = spectra.T
    out = np.zeros_like(spectra)
    _resample(histories.view(np.float32), stretch, _SINC, out.view(np.float32))
    return out


@kernel
def _resample(histories: Floats, stretch: Floats, table: Floats, out: Floats) -> None:
    bursts = len(out)
    for k in range(len(histories)):
        history = histories[k]
        for burst in range(bursts):
            at = (burst - bursts // 2) * stretch[k] + bursts // 2
            if -1 < at < bursts:
                fine = np.uint64((at + _TAPS // 2 + 1) * _PHASES + 0.5)
                first, phase = fine // np.uint64(_PHASES) * np.uint64(2), fine % np.uint64(_PHASES)
                real = imag = np.float32(0)
                for tap in range(_TAPS):
                    real += table[phase, tap] * history[first + np.uint64(2 * tap)]
                    imag += table[phase, tap] * history[first + np.uint64(2 * tap + 1)]
                out[burst, 2 * k], out[burst, 2 * k + 1] = real, imag


def range_drift(profiles: Complex) -> Floats:
    """The walk (bursts,) in cells that is left in `profiles`: a parabola through the means of its thirds."""
    third, cells = len(profiles) // 3, profiles.shape[1]
    means = fft.rfft(np.abs(profiles[: 3 * third]).reshape(3, third, cells).sum(axis=1))
    early, late = lags(means[::2] * means[1].conj(), cells)
    time = 3 * centred_axis(len(profiles))
    return time * (late - early + (late + early) * time) / 2


def chirp(cells: Complex, position: Floats) -> tuple[float, float]:
    """The quadratic phase c = offset + slope position, as in exp(j 2 pi c t^2) with t from -1/2 to 1/2.

    Map drift: between an image of the first half of `cells` (cells, bursts) and one of the second, a chirp
    moves a scatterer c / 2 Doppler cells. Each cell's `position` runs from -1 to 1 along the target.
    """
    half = cells.shape[1] // 2
    looks = cells[:, : 2 * half].reshape(len(cells), 2, half) * taper(half, 0.3)
    return _best_line(np.abs(fft.fft(looks, 2 * half)), position)


@kernel
def _best_line(looks: Floats, position: Floats) -> tuple[float, float]:
    """The line of Doppler shifts over range along which the two looks (cells, 2, Doppler) agree most."""
    cells, _, size = looks.shape
    reach = 2 * _MAX_DRIFT
    agreement = np.empty((cells, 2 * reach + 2), np.float32)
    wrapped = np.empty(size + 2 * reach + 2, np.float32)
    source = (np.arange(len(wrapped)) - reach) % size
    for cell in range(cells):
        early = looks[cell, 0]
        for k in range(len(wrapped)):
            wrapped[k] = looks[cell, 1, source[k]]
        for lag in range(2 * reach + 2):
            late = wrapped[lag : lag + size]
            total = np.float32(0)
            for k in range(size):
                total += early[k] * late[k]
            agreement[cell, lag] = total
    best, offset, slope = -1.0, 0.0, 0.0
    for j in range(-_MAX_DRIFT, _MAX_DRIFT + 1):
        scores = np.zeros(_MAX_DRIFT + 1, np.float32)
        for cell in range(cells):
            first = min(max(int(reach - _MAX_DRIFT // 2 + j * position[cell] + 0.5), 0), 2 * reach - _MAX_DRIFT)
            for i in range(len(scores)):
                scores[i] += agreement[cell, first + i]
        if scores.max() > best:
            best, offset, slope = scores.max(), int(np.argmax(scores)) - _MAX_DRIFT // 2, j
    best, middle, lean = -1.0, offset, slope
    for i in range(-3, 4):  # then in quarters, on a parabola through the nearest three shifts
        for j in range(-4, 5):
            score = 0.0
            for cell in range(cells):
                at = min(max(reach + middle + i / 4 + (lean + j / 4) * position[cell], 1.0), 2.0 * reach)
                near = int(at + 0.5)
                before, here, after = agreement[cell, near - 1], agreement[cell, near], agreement[cell, near + 1]
                by = at - near
                score += here + 0.5 * by * (after - before + by * (before - 2 * here + after))
            if score > best:
                best, offset, slope = score, middle + i / 4, lean + j / 4
    return offset, slope
