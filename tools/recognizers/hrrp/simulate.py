"""Labelled range profiles: tracks of simulated objects, and inputs that are no known object at all."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter1d

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.tree import UNKNOWN
from nctr.tools.recognizers.hrrp.scattering import CELL_M, CELLS, Centres, add_noise, centres, profiles
from nctr.tools.simulators import aircraft, midcourse

SHIPPED_CLASSES = (*midcourse.CLASSES, *aircraft.NAMES)
RATE_HZ = 10.0
GATE_JITTER_M = 1.5  # the tracker centres each profile to within this


def track_profiles(
    label: str, t: np.ndarray, rng: np.random.Generator, view: np.random.Generator | None = None
) -> np.ndarray:
    """Noise-free complex profiles (rows, CELLS) of one object of a class, at times t.

    `rng` draws the object, and `view`, where it is given, how the radar sees it.
    """
    view = view or rng
    if label in midcourse.CLASSES:
        shape, motion = midcourse.draw_shape(label, rng), midcourse.draw_motion(label, rng)
        ranges_m, amplitudes = centres(shape, motion.line_of_sight(t, view.uniform(10, 170)))
    elif label == UNKNOWN:
        ranges_m, amplitudes = _stranger_centres(t, rng, view)
    else:
        ranges_m, amplitudes = _aircraft_centres(aircraft.draw_airframe(label, rng), t, view)
    return _in_gate(ranges_m, amplitudes, view)


def _in_gate(ranges_m: np.ndarray, amplitudes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    ranges_m = ranges_m + rng.uniform(-GATE_JITTER_M, GATE_JITTER_M, (len(ranges_m), 1))
    return profiles(ranges_m, amplitudes * (np.abs(ranges_m) < CELLS * CELL_M / 2))


def _stranger_centres(t: np.ndarray, rng: np.random.Generator, view: np.random.Generator) -> Centres:
    """An object of no known class: as small as the midcourse ones, but with far more scatterers."""
    count, size_m = rng.integers(25, 100), rng.uniform(1.2, 7)
    around, radius_m = rng.uniform(0, 2 * np.pi, count), size_m / 2 * np.sqrt(rng.random(count))
    amplitudes = np.exp(rng.uniform(0, 0.9) * rng.standard_normal(count))
    turned = view.uniform(0, 2 * np.pi) + view.uniform(-0.3, 0.3) * (t - t[0])
    return radius_m * np.cos(around + turned[:, None]), np.tile(amplitudes, (len(t), 1))


def _aircraft_centres(airframe: aircraft.Airframe, t: np.ndarray, rng: np.random.Generator) -> Centres:
    elevation_deg = rng.uniform(-15, 5)
    aspects_deg = rng.uniform(0, 360) + rng.uniform(-3, 3) * (t - t[0])
    ranges_m, amplitudes = zip(*(airframe.seen_from(aspect, elevation_deg) for aspect in aspects_deg))
    return np.array(ranges_m), np.array(amplitudes)


def clean_tracks(classes: Sequence[str], objects: int, frames: int, rng: np.random.Generator) -> DataSet:
    """`objects` tracks of each class, with no noise."""
    t = np.arange(frames) / RATE_HZ
    labels = np.tile(classes, objects)
    x = np.empty((len(labels), frames, CELLS), np.complex64)
    for number, label in enumerate(labels):
        x[number] = track_profiles(label, t, rng)
    track = np.repeat(np.arange(len(labels)), frames)
    block = Block("hrrp", "radar", track, np.tile(t, len(labels)), {"x": x.reshape(-1, CELLS)}, {"cell_m": CELL_M})
    return DataSet(block, np.repeat(labels, frames))


def noisy(clean: DataSet, snr_db: tuple[float | np.ndarray, float], rng: np.random.Generator) -> DataSet:
    """The tracks as amplitudes, each at its own SNR within a range, whose lower end may differ by row."""
    block = clean.block
    _, track = np.unique(block.track, return_inverse=True)
    lowest, highest = snr_db
    x = np.abs(add_noise(block.columns["x"], lowest + (highest - lowest) * rng.random(track.max() + 1)[track], rng))
    return DataSet(Block("hrrp", block.source, block.track, block.t, {"x": x}, block.meta), clean.label)


def aspect_sweep(step_deg: float, rng: np.random.Generator) -> DataSet:
    """The paper's kind of data: one object for each of its five classes, turned from 0 to 180 degrees."""
    aspect = np.radians(np.arange(0, 180 + step_deg / 2, step_deg))
    line_of_sight = np.column_stack([np.sin(aspect), 0 * aspect, np.cos(aspect)])
    classes = [label for label in midcourse.CLASSES if label != "fragment"]
    x = np.vstack([_in_gate(*centres(midcourse.draw_shape(label, rng), line_of_sight), rng) for label in classes])
    block = Block("hrrp", "radar", np.arange(len(x)), 0, {"x": x}, {"cell_m": CELL_M})
    return DataSet(block, np.repeat(classes, len(aspect)))


def through_other_radar(clean: np.ndarray, band: float, oversampling: float, tapered: bool) -> tuple[np.ndarray, float]:
    """Profiles as a radar with a share `band` of the bandwidth has them, and its cell size in metres."""
    steps = round(CELLS * band)
    cells = round(steps * oversampling)
    spectrum = (scipy.fft.fft(clean) / np.hamming(CELLS).astype(np.float32))[:, :steps]
    if tapered:
        spectrum *= np.hamming(steps).astype(np.float32)
    return scipy.fft.ifft(spectrum, cells), CELL_M * CELLS / cells


def outsiders(rows: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """Amplitudes (rows, cells) that are examples of ignorance: noise, flat or smooth rows, and strange objects."""
    return np.vstack([_outsiders(min(100, rows - done), cells, rng) for done in range(0, rows, 100)])


def _outsiders(rows: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    shape, cell = (rows, cells), np.arange(cells) / cells

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (rows, 1))

    noise = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    smoothed = np.abs(gaussian_filter1d(noise, rng.uniform(0.3, 4), mode="wrap"))
    offset = np.abs(cell - each(0.3, 0.7))
    # Longer than any midcourse object at 256 cells of 0.15 m: from a dense cloud to a few points.
    strange = noise * np.exp(each(0, 1) * rng.standard_normal(shape)) * (offset < each(0.07, 0.5))
    strange *= rng.random(shape) < each(0.15, 1)
    strange = gaussian_filter1d(strange, rng.uniform(0.4, 1.2), mode="wrap")
    shapes = [
        np.ones(shape),
        cell * each(-1, 1) + 1,
        np.sin(2 * np.pi * (cell * each(0.5, 20) + each(0, 1))) + each(1, 3),
        np.exp(-((offset / each(0.06, 0.4)) ** 2)),
        offset < each(0.07, 0.45),
    ]
    drawn = np.choose(rng.integers(len(shapes), size=(rows, 1)), shapes)
    drawn = np.abs(drawn + noise.real * 10 ** each(-4, -0.5) * (each(0, 1) > 0.2))
    strange[:, cells // 2] += 1e-3  # so that none is empty
    strange = np.abs(add_noise(strange, rng.uniform(0, 35, rows), rng))
    families = [
        np.abs(noise),
        np.abs(noise.real) ** each(0.5, 2),
        rng.random(shape),
        smoothed,
        drawn,
        strange,
    ]
    family = rng.choice(len(families), (rows, 1), p=[0.3, 0.1, 0.05, 0.1, 0.15, 0.3])
    return np.choose(family, families).astype(np.float32)
