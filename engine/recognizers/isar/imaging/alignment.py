"""Range alignment: how far the target lies in each burst, to a fraction of a cell.

Profiles are compared by the circular correlation of their envelopes, so a target may cross the range
window any number of times.
"""

import numpy as np
from scipy import fft

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.fitting import robust_fit
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, centred_axis, rotate, taper

_GROUPS = 32


def walks(spectra: Complex, degree: int = 3) -> list[Floats]:
    """Accounts of the walk (bursts,) in cells: a polynomial, and burst by burst too if that fits badly."""
    series, cells = _envelopes(spectra), spectra.shape[1]
    smooth = _smooth_walk(series, cells, degree)
    return [smooth] if _roughness(series, smooth, cells) < 0.6 else [smooth, _burstwise_walk(series, cells)]


def _envelopes(spectra: Complex) -> Complex:
    """The Fourier series (bursts, harmonics) of each profile's magnitude, without its mean."""
    # The taper widens each peak until one sample a cell is enough for its magnitude.
    series = fft.rfft(np.abs(fft.ifft(spectra * taper(spectra.shape[1], 0.5), overwrite_x=True)))
    series[:, 0] = 0
    return series


def lags(cross: Complex, cells: int) -> Floats:
    """Where each correlation peaks, in cells from -cells/2 to cells/2, from its series (rows, harmonics)."""
    curves = fft.irfft(cross, 2 * cells)
    return _peaks(curves, curves.argmax(axis=1)) / 2


def _smooth_walk(series: Complex, cells: int, degree: int) -> Floats:
    """The polynomial range walk (bursts,) in cells, 0 at the middle burst.

    Neighbouring bursts give speed and acceleration. Their small error adds up over the dwell, so mean
    profiles further and further apart then correct it.
    """
    bursts = len(series)
    time = centred_axis(bursts)
    walk = _walk_from_steps(series, cells)
    groups = min(_GROUPS, bursts // 2)
    starts = np.arange(groups) * bursts // groups
    present = (series[:, 1] != 0).astype(np.float64)
    counts = np.add.reduceat(present, starts)
    basis = np.vander(np.add.reduceat(time * present, starts) / np.maximum(counts, 1), degree + 1)[:, :-1]
    for spacings in ((1, 3), (2, 5, 11)):
        means = _sums(_shifted(series, walk, cells), starts)
        early = np.concatenate([np.arange(groups - apart) for apart in spacings])
        late = np.concatenate([np.arange(apart, groups) for apart in spacings])
        drift = lags(means[late] * means[early].conj(), cells)
        fitted = robust_fit(basis[late] - basis[early], drift, np.sqrt(counts[late] * counts[early]))
        walk = walk + np.polyval([*fitted, 0], time)
    return walk


def _roughness(series: Complex, walk: Floats, cells: int) -> float:
    """The typical jump in cells between neighbouring profiles that `walk` does not explain."""
    present = np.flatnonzero(series[:, 1])
    if len(present) < 2:
        return 0.0
    stride = 1 + len(present) // 48
    early, late = present[:-1:stride], present[1::stride]
    cross = _shifted(series[late] * series[early].conj(), walk[late] - walk[early], cells)
    return float(np.sort(np.abs(lags(cross, cells)))[3 * len(cross) // 4])


def _burstwise_walk(series: Complex, cells: int) -> Floats:
    """Each burst's own offset (bursts,) against a running mean: for a range gate that jumps about."""
    walk = np.zeros(len(series))
    reference = np.zeros_like(series[:1])
    for burst in np.flatnonzero(series[:, 1]):
        row = series[burst : burst + 1]
        walk[burst] = lags(row * reference.conj(), cells)[0]
        reference = np.float32(0.95) * reference + _shifted(row, walk[burst : burst + 1], cells)
    return walk


def _shifted(series: Complex, nearer_cells: Floats, cells: int) -> Complex:
    return rotate(series, linear=nearer_cells % cells, axis=np.arange(series.shape[1]) / cells)


def _walk_from_steps(series: Complex, cells: int) -> Floats:
    bursts = len(series)
    groups = min(_GROUPS // 2, bursts - 1)
    starts = np.arange(groups) * (bursts - 1) // groups
    cross = _sums(series[1:] * series[:-1].conj(), starts)
    usual = lags(cross.sum(axis=0, keepdims=True), cells)
    steps = (lags(cross, cells) - usual + cells / 2) % cells - cells / 2
    time = centred_axis(bursts)
    basis = np.column_stack([np.ones(len(starts)), time[starts] + 0.5 / len(starts)])
    speed, acceleration = robust_fit(basis, steps, (cross[:, 1] != 0).astype(np.float64))
    return bursts * time * (usual + speed + acceleration * time / 2)


@kernel
def _sums(rows: Complex, starts: np.ndarray) -> Complex:
    """np.add.reduceat, which is slow along the first axis."""
    out = np.zeros((len(starts), rows.shape[1]), rows.dtype)
    parts, totals, group = rows.view(np.float32), out.view(np.float32), -1
    for row in range(len(rows)):
        group += group + 1 < len(starts) and row == starts[group + 1]
        for column in range(parts.shape[1]):
            totals[group, column] += parts[row, column]
    return out


@kernel
def _peaks(curves: Floats, tops: np.ndarray) -> Floats:
    """The top of a parabola through each row's highest sample and its circular neighbours."""
    count = curves.shape[1]
    out = np.zeros(len(curves))
    for row in range(len(curves)):
        top = tops[row]
        before, peak, after = curves[row, top - 1], curves[row, top], curves[row, (top + 1) % count]
        bend = before - 2 * peak + after
        if bend < 0:
            out[row] = (top + 0.5 * (before - after) / bend + count / 2) % count - count / 2
    return out
