"""Array types of the imaging code, and the one multiplication that applies every correction."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nctr.engine.kernel import kernel

Complex = NDArray[np.complex64]
Floats = NDArray[np.floating]


def centred_axis(count: int) -> Floats:
    """Positions from -1/2 to 1/2 in steps of 1 / count, with 0 at index count // 2."""
    return (np.arange(count) - count // 2) / count


def power(x: Complex) -> Floats:
    return np.square(np.abs(x))


def rotate(
    x: Complex,
    constant: Floats | float = 0.0,
    linear: Floats | float = 0.0,
    square: Floats | float = 0.0,
    axis: Floats | None = None,
) -> Complex:
    """x[row, k] exp(j 2 pi (constant + linear u[k] + square u[k]^2)), with coefficients for each row.

    `axis` is u, by default `centred_axis`. On spectra, `linear` moves each profile that many cells nearer.
    """
    turns = np.empty((len(x), 3), np.float32)
    turns[:, 0], turns[:, 1], turns[:, 2] = constant, linear, square
    u = centred_axis(x.shape[1]) if axis is None else axis
    x = np.ascontiguousarray(x, np.complex64) if x.flags.writeable else x.astype(np.complex64, "C")
    out = np.empty(x.shape, np.complex64)
    _rotate(x.view(np.float32), turns, u.astype(np.float32), out.view(np.float32))
    return out


@kernel
def _rotate(x: Floats, turns: Floats, u: Floats, out: Floats) -> None:
    # Taylor series of the half angle, then doubled: good to 1e-5, and unlike sin and cos it vectorises.
    f = np.float32
    for row in range(len(x)):
        a, b, c = turns[row, 0], turns[row, 1], turns[row, 2]
        for k in range(len(u)):
            turn = a + u[k] * (b + c * u[k])
            h = f(np.pi) * (turn - np.rint(turn))
            q = h * h
            sin = h * (f(1) + q * (f(-1 / 6) + q * (f(1 / 120) + q * (f(-1 / 5040) + q * f(1 / 362880)))))
            cos = f(1) + q * (f(-0.5) + q * (f(1 / 24) + q * (f(-1 / 720) + q * (f(1 / 40320) - q * f(1 / 3628800)))))
            real, imag = cos * cos - sin * sin, f(2) * sin * cos
            out[row, 2 * k] = x[row, 2 * k] * real - x[row, 2 * k + 1] * imag
            out[row, 2 * k + 1] = x[row, 2 * k] * imag + x[row, 2 * k + 1] * real


@lru_cache(maxsize=64)
def taper(count: int, depth: float) -> Floats:
    """A raised cosine: depth 0.5 is Hann's, and less keeps more resolution and more sidelobe."""
    return (1 - depth + depth * np.cos(2 * np.pi * centred_axis(count))).astype(np.float32)
