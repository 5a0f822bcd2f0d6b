"""Scattering centres of a body of revolution, and the range profiles that centres make.

Amplitudes are square roots of RCS, in metres. Ranges are from the body's centre, away from the radar.
"""

import numpy as np
import scipy.fft
from scipy.special import j1

from nctr.engine.kernel import kernel
from nctr.tools.simulators.midcourse import Shape

WAVELENGTH_M = 0.03
CELL_M = 0.15  # c / 2B at 1 GHz
CELLS = 256
_K = 2 * np.pi / WAVELENGTH_M

Centres = tuple[np.ndarray, np.ndarray]  # ranges in m and amplitudes in m, each (rows, centres)


def centres(shape: Shape, line_of_sight: np.ndarray) -> Centres:
    """What a radar sees from each direction (rows, 3). A shadowed centre has no amplitude."""
    aspect = np.arccos(np.clip(line_of_sight[:, 2:], -1, 1))
    parts = [_sphere(shape, aspect)] if shape.is_sphere else [
        _nose(shape, aspect), _rims(shape, aspect), _flashes(shape, aspect), _fittings(shape, line_of_sight)
    ]  # fmt: skip
    return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])


def _lit(margin: np.ndarray) -> np.ndarray:
    """1 in the light and 0 in shadow, with a boundary a few degrees wide; `margin` is in radians."""
    return np.clip(0.5 + margin / np.radians(6), 0, 1)


def _sphere(shape: Shape, aspect: np.ndarray) -> Centres:
    """The specular point, sigma = pi a^2, and the creeping wave, (1 + pi/2) a behind it."""
    a = shape.nose_radius_m
    rows = np.ones_like(aspect)
    return rows * [-a, np.pi / 2 * a], rows * np.sqrt(np.pi) * a * [1, (_K * a) ** -1.25]


def _normals(shape: Shape) -> np.ndarray:
    """The angle from the nose of each face's outward normal: the front, the sides, then the base."""
    dz, dr = np.diff(shape.outline_m, axis=0).T
    return np.concatenate([[0], np.arctan2(-dz, dr), [np.pi]])


def _nose(shape: Shape, aspect: np.ndarray) -> Centres:
    """The cap is specular for as long as part of it faces the radar."""
    a = shape.nose_radius_m
    return -shape.outline_m[0, 0] * np.cos(aspect) - a, np.sqrt(np.pi) * a * _lit(_normals(shape)[1] - aspect)


def _rims(shape: Shape, aspect: np.ndarray) -> Centres:
    """A circular edge diffracts at its two points in the plane of incidence, sigma ~ r lambda / sin(aspect).

    A point is seen while either face that meets there is.
    """
    normals = _normals(shape)
    z, radius = shape.outline_m.T
    strength = np.full(len(z), shape.edge_strength)
    strength[0] *= shape.nose_radius_m == 0
    joint_z, joint_strength = shape.joints.T
    face = normals[np.searchsorted(-z, -joint_z)]
    before, after = np.concatenate([normals[:-1], face]), np.concatenate([normals[1:], face])
    radius = np.concatenate([radius, np.interp(-joint_z, -z, radius)])
    z, strength = np.concatenate([z, joint_z]), np.concatenate([strength, joint_strength])
    # On the axis the whole ring is in phase, which bounds the caustic.
    level = strength * np.sqrt(radius / _K / np.maximum(np.sin(aspect), 1 / (2 * _K * radius)))
    ranges, amplitudes = [], []
    for side in (1, -1):
        facing = np.maximum(np.cos(side * aspect - before), np.cos(side * aspect - after))
        ranges.append(-z * np.cos(aspect) - side * radius * np.sin(aspect))
        amplitudes.append(level * _lit(facing))
    return np.hstack(ranges), np.hstack(amplitudes)


def _flashes(shape: Shape, aspect: np.ndarray) -> Centres:
    """Physical optics main lobes: 2 pi r L^2 / lambda for a side and 4 pi A^2 / lambda^2 for a flat end.

    Their side lobes are the rims' interference, which is already there.
    """
    normals = _normals(shape)[1:-1]
    z, radius = ((shape.outline_m[1:] + shape.outline_m[:-1]) / 2).T
    length = np.hypot(*np.diff(shape.outline_m, axis=0).T)
    lobe = np.clip(_K * length * np.sin(aspect - normals) / np.pi, -1, 1)
    sides = length * np.sqrt(_K * radius / np.sin(normals)) * np.sinc(lobe) * (np.cos(aspect - normals) > 0)
    end_z, end_radius = shape.outline_m[[0, -1]].T
    u = np.clip(2 * _K * end_radius * np.sin(aspect), 1e-9, 3.8317)  # the first zero of J1
    flat = np.array([shape.nose_radius_m == 0, True]) & (np.cos(aspect) * [1, -1] > 0)
    ends = np.sqrt(np.pi) * _K * end_radius**2 * 2 * j1(u) / u * flat
    side_ranges = -z * np.cos(aspect) - radius * np.sin(aspect)
    return np.hstack([side_ranges, -end_z * np.cos(aspect)]), np.hstack([sides, ends])


def _fittings(shape: Shape, line_of_sight: np.ndarray) -> Centres:
    """Point scatterers, hidden once they have turned well behind the body."""
    position, level = shape.fittings[:, :3], shape.fittings[:, 3]
    nearer = line_of_sight @ position.T
    return -nearer, level * _lit(nearer / np.linalg.norm(position, axis=1) + 0.6)


def profiles(ranges_m: np.ndarray, amplitudes: np.ndarray, resolution_m: float = CELL_M) -> np.ndarray:
    """Complex profiles (rows, CELLS) with range 0 in the middle cell; a point there peaks at its amplitude.

    The band is Hamming-weighted. A `resolution_m` above CELL_M narrows it and leaves the cells as they are.
    """
    steps = min(CELLS, round(CELLS * CELL_M / resolution_m))
    spectrum = np.empty((len(ranges_m), steps), np.complex64)
    _sum_echoes(np.ascontiguousarray(ranges_m, np.float64), amplitudes.astype(np.complex128), spectrum)
    taper = np.hamming(steps)
    spectrum *= taper / taper.sum()
    return scipy.fft.fftshift(scipy.fft.ifft(spectrum, CELLS, norm="forward"), axes=1)


@kernel
def _sum_echoes(ranges_m: np.ndarray, amplitudes: np.ndarray, spectrum: np.ndarray) -> None:
    """E(k) = sum a exp(-2jkr) over the centres, at each step of the band."""
    steps = spectrum.shape[1]
    step = np.pi / (CELLS * CELL_M)
    for row in range(len(spectrum)):
        echo = amplitudes[row] * np.exp(-2j * (_K - step * (steps - 1) / 2) * ranges_m[row])
        turn = np.exp(-2j * step * ranges_m[row])
        for index in range(steps):
            total = 0j
            for centre in range(len(echo)):
                total += echo[centre]
                echo[centre] *= turn[centre]
            spectrum[row, index] = total


def add_noise(clean: np.ndarray, snr_db: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add complex white noise. SNR is a row's mean signal power over its cells against the noise in one."""
    power = np.mean(np.abs(clean) ** 2, axis=1) / 10 ** (np.asarray(snr_db) / 10)
    noise = rng.standard_normal((len(clean), 2 * clean.shape[1]), np.float32).view(np.complex64)
    return clean + noise * np.sqrt(power / 2).astype(np.float32)[:, None]
