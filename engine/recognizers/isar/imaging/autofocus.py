"""Autofocus: the phase of each burst that makes the image sharpest.

A first estimate comes from the phase steps between bursts, and minimum-entropy rounds refine it. With
G (cells, bursts) and I = FFT(G p), a round sets p to the phase of sum over cells of conj(G) IFFT(ln|I|^2 I).
"""

import numpy as np
from scipy import fft

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.fitting import robust_fit
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, power
from nctr.engine.recognizers.isar.imaging.quality import entropy


def strongest_cells(profiles: Complex, count: int) -> Complex:
    """The histories (cells, bursts) of the range cells that hold the most energy."""
    energy = power(profiles[:: 1 + len(profiles) // 64]).sum(axis=0)
    return profiles.T[np.argsort(energy)[-count:]].copy()


def first_estimate(cells: Complex) -> Complex:
    """Phase corrections (bursts,) from the steps between bursts: as measured, or smoothed if that is sharper.

    Measured steps serve any radar. Smoothing serves a coherent one, where a symmetric target's glint
    would otherwise leave a double image.
    """
    step, adjacent = _phase_steps(cells)
    measured = np.cumprod(step.conj())
    step = step * adjacent
    tone = fft.fft(step, 4 * len(step))
    peak = int(np.argmax(np.abs(tone)))
    if abs(tone[peak]) <= 0.4 * adjacent.sum():
        return measured
    smooth = _smoothed(step, float(np.angle(tone[peak])), 2 * np.pi * peak / len(tone))
    return min(measured, smooth, key=lambda correction: entropy(power(fft.fft(cells * correction))))


def minimise_entropy(cells: Complex, correction: Complex, rounds: int, floor: float = 1.0) -> Complex:
    """Refine phase corrections (bursts,).

    Pixels under `floor` times the mean power have little say. Near 0 that is the entropy itself; near 1
    it converges several times faster and noise matters less.
    """
    scale = np.float32(len(cells) / (floor * power(cells).sum() + 1e-30))
    for _ in range(rounds):
        image = fft.fft(cells * correction, overwrite_x=True)
        image *= np.log(1 + scale * power(image))
        correction = _towards(cells, fft.ifft(image, overwrite_x=True), correction)
    return correction


def autofocus(profiles: Complex, rounds: int, cells: int = 32) -> Complex:
    """Phase corrections (bursts,) for range-aligned profiles (bursts, cells)."""
    strongest = strongest_cells(profiles, cells)
    return minimise_entropy(strongest, first_estimate(strongest), rounds)


def image_power(profiles: Complex, correction: Complex) -> Floats:
    """The range-Doppler image (Doppler, range) of corrected profiles."""
    return power(fft.fft(profiles * correction[:, None], axis=0, overwrite_x=True))


@kernel
def _unit(z: complex | np.complex64) -> complex:
    size = np.sqrt(np.float64(z.real) ** 2 + np.float64(z.imag) ** 2)
    return complex(z.real / size, z.imag / size) if size > 0 else 1 + 0j


@kernel
def _phase_steps(cells: Complex) -> tuple[Complex, np.ndarray]:
    """Each burst's phase step from the last one present, and whether that one is its neighbour.

    G[r, m] conj G[r, m - 1] is near c[r] step[m]. Fitting each cell's own Doppler c[r] keeps a target that
    fills the Doppler band from cancelling itself, and carries the estimate across a gap.
    """
    count, bursts = cells.shape
    products = np.zeros((count, bursts), np.complex64)
    for cell in range(count):
        history, product = cells[cell], products[cell, 1:]
        for m in range(bursts - 1):
            product[m] = history[m + 1] * np.conj(history[m])
    doppler, step = np.ones(count, np.complex64), np.zeros(bursts, np.complex64)
    for turn in range(3):
        for cell in range(count if turn else 0):
            total = np.complex64(0)
            for m in range(bursts):
                total += products[cell, m] * np.conj(step[m])
            doppler[cell] = _unit(total) * np.sqrt(abs(total))
        step[:] = 0
        for cell in range(count):
            weight = np.conj(doppler[cell])
            for m in range(bursts):
                step[m] += products[cell, m] * weight
        adjacent = step != 0
        for m in range(bursts):
            step[m] = _unit(step[m])
    last = -1
    for m in range(bursts):
        if cells[0, m] != 0 or cells[count - 1, m] != 0:
            if 0 <= last < m - 1:
                over_gap = 0j
                for cell in range(count):
                    turned = abs(doppler[cell]) * _unit(doppler[cell]) ** (m - last)
                    over_gap += cells[cell, m] * np.conj(cells[cell, last] * turned)
                step[m] = _unit(over_gap)
            last = m
    return step, adjacent


@kernel
def _smoothed(step: Complex, phase: float, slope: float) -> Complex:
    """Corrections from a parabola through the phase steps, which lie near phase + slope m."""
    bursts = len(step)
    basis, error, weight = np.empty((bursts, 3)), np.empty(bursts), np.empty(bursts)
    for m in range(bursts):
        t = m / bursts - 0.5
        basis[m, 0], basis[m, 1], basis[m, 2] = 1, t, t * t
        off = np.arctan2(step[m].imag, step[m].real) - phase - slope * m
        error[m], weight[m] = off - 2 * np.pi * np.rint(off / (2 * np.pi)), step[m] != 0
    a, b, c = robust_fit(basis, error, weight)
    out, total = np.empty(bursts, np.complex64), 0.0
    for m in range(bursts):
        total += phase + slope * m + a + b * basis[m, 1] + c * basis[m, 2]
        out[m] = complex(np.cos(total), -np.sin(total))
    return out


@kernel
def _towards(cells: Complex, wanted: Complex, correction: Complex) -> Complex:
    """The phases that bring `cells` nearest to `wanted`. A round stops short, so go half as far again."""
    out = np.zeros_like(correction)
    for cell in range(len(cells)):
        for m in range(len(out)):
            out[m] += np.conj(cells[cell, m]) * wanted[cell, m]
    for m in range(len(out)):
        out[m] = _unit(1.5 * _unit(out[m]) - 0.5 * correction[m])
    return out
