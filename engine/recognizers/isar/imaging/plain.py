"""The plain image: the whole record after only a shift and a phase for each burst, with no taper.

Alignment finds the walk to a fraction of a cell, but which fraction is best depends on where the brightest
scatterers fall between cells. So the walk's three coefficients are searched for the least entropy.
"""

import itertools

import numpy as np
from scipy import fft, optimize

from nctr.engine.recognizers.isar.imaging.alignment import walks
from nctr.engine.recognizers.isar.imaging.autofocus import autofocus, image_power, minimise_entropy, strongest_cells
from nctr.engine.recognizers.isar.imaging.focus import normalised
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, centred_axis, rotate
from nctr.engine.recognizers.isar.imaging.quality import entropy

_CELLS = 96  # that autofocus looks at
_FLOOR = 0.02
# Starting points in cells: the offset, and the walk over the whole record that alignment may have misjudged.
_OFFSETS = (0, 1 / 3, 2 / 3)
_DRIFTS = (-2, -1, 0, 1, 2)


def plain_image(spectra: Complex) -> Complex:
    """The complex image (Doppler, range), in the input's units, with zero range and Doppler at index 0."""
    scaled = normalised(spectra)
    time = centred_axis(len(spectra))
    shapes = np.array([np.ones_like(time), time, 4 * time**2 - 1 / 3])

    def score(walk: Floats, correction: Complex | None, rounds: int) -> tuple[float, Floats, Complex]:
        profiles = fft.ifft(rotate(scaled, linear=walk), overwrite_x=True)
        cells = strongest_cells(profiles, _CELLS)
        if correction is None:
            correction = _best_doppler_offset(cells, autofocus(profiles, rounds, _CELLS))
        correction = minimise_entropy(cells, correction, rounds, _FLOOR)
        return entropy(image_power(profiles, correction)), walk, correction

    def refine(walk: Floats, correction: Complex) -> tuple[float, Floats, Complex]:
        for reach in (0.3, 0.15):
            options = {"initial_simplex": reach * np.eye(4, 3), "maxfev": 40}
            found = optimize.minimize(
                lambda by, *at: score(at[0] + by @ shapes, at[1], 0)[0],
                np.zeros(3),
                (walk, correction),
                "Nelder-Mead",
                options=options,
            )
            best = _, walk, correction = score(walk + found.x @ shapes, correction, 30)
        return best

    starts = [score(0 * time, np.ones(len(time), np.complex64), 8)]
    for walk, offset, drift in itertools.product(walks(scaled, degree=2), _OFFSETS, _DRIFTS):
        starts.append(score(walk + offset + drift * time, None, 8))
    starts.sort(key=lambda start: start[0])
    _, walk, correction = min((refine(*start[1:]) for start in starts[:3]), key=lambda end: end[0])
    return fft.fft(fft.ifft(rotate(spectra, linear=walk)) * correction[:, None], axis=0)


def _best_doppler_offset(cells: Complex, correction: Complex) -> Complex:
    """`correction`, with the image moved by the fraction of a Doppler cell that makes it sharpest."""
    moved = rotate(np.tile(correction, (4, 1)), linear=np.arange(4) / 4)
    return min(moved, key=lambda trial: entropy(image_power(cells.T, trial)))
