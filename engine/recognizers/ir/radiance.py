"""Planck's law over a band."""

import numpy as np
from scipy.constants import Boltzmann, Planck, speed_of_light

Band = tuple[float, float]  # its shortest and longest wavelength in micrometres

_FIRST = 2 * Planck * speed_of_light**2 * 1e24  # W um^4 / (m^2 sr)
_SECOND = Planck * speed_of_light / Boltzmann * 1e6  # um K
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


def band_radiance(band_um: Band, temperature_k: float) -> float:
    """A black body's radiance in W/(m^2 sr): the integral of c1 / (w^5 (exp(c2 / (w T)) - 1)) over the band."""
    low, high = np.log(band_um)
    wavelength_um = np.exp((low + high + (high - low) * _NODES) / 2)
    exponent = np.minimum(_SECOND / (wavelength_um * temperature_k), 600)
    return float(_WEIGHTS @ (_FIRST / wavelength_um**4 / np.expm1(exponent)) * (high - low) / 2)
