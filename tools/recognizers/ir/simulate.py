"""Radiant intensity of midcourse objects: I(t) = emissivity * band radiance(T) * projected area(t), in W/sr.

An object is a grey body at one temperature. Each band has a sensor of its own, in a position of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.engine.block import Block
from nctr.engine.recognizers.ir.radiance import Band, band_radiance
from nctr.tools.simulators import midcourse
from nctr.tools.simulators.midcourse import Motion, Shape

BANDS_UM = ((5.0, 7.0), (8.0, 12.0), (12.0, 14.0))
RATE_HZ = 100
CAP_RINGS = 24  # in a quarter circle of an outline
_ASPECTS = np.radians(np.linspace(0, 180, 91))

# Notional ranges of temperature in kelvin and of emissivity. A heavy body stays near its launch temperature, and a
# light one soon takes whatever sunlight or shadow gives it.
_SURFACES = {
    "warhead": ((285, 315), (0.7, 0.95)),
    "replica_decoy": ((240, 320), (0.4, 0.9)),
    "simple_decoy": ((200, 340), (0.2, 0.9)),
    "sphere_decoy": ((200, 340), (0.1, 0.9)),
    "bus": ((270, 330), (0.3, 0.8)),
    "fragment": ((220, 360), (0.1, 0.9)),
}


class Body(NamedTuple):
    shape: Shape
    motion: Motion
    temperature_k: float
    emissivity: float


def projected_area(shape: Shape, aspect: np.ndarray) -> np.ndarray:
    """The area in m^2 seen from `aspect` radians off the nose. Joints and fittings are too small to count.

    The surface is cut into rings. One of area S, whose normal meets the line of sight with a cosine of
    a + b cos(phi), shows S (a phi0 + b sin(phi0)) / pi, where phi0 = arccos(-a / b) is its horizon.
    """
    z, radius = shape.outline_m[0]
    around = np.linspace(0, np.pi, 2 * CAP_RINGS + 1)[: None if shape.is_sphere else CAP_RINGS + 1]
    outline = np.column_stack([z + shape.nose_radius_m * np.cos(around), shape.nose_radius_m * np.sin(around)])
    if not shape.is_sphere:
        outline = np.vstack([outline if shape.nose_radius_m else [z, 0], shape.outline_m, [shape.outline_m[-1, 0], 0]])
    (along, outward), radius = np.diff(outline, axis=0).T, (outline[1:, 1] + outline[:-1, 1]) / 2
    a, b = np.outer(np.cos(aspect), outward), np.outer(np.sin(aspect), -along)
    horizon = np.arccos(np.clip(-a / np.maximum(b, 1e-12), -1, 1))
    return (a * horizon + b * np.sin(horizon)) @ (2 * radius)


def intensities(body: Body, t: np.ndarray, views_deg: Sequence[float], bands_um: Sequence[Band]) -> np.ndarray:
    """Noise-free intensity (bands, times), each band seen from its own angle off the axis of the motion."""
    aspect = np.arccos(np.clip([body.motion.line_of_sight(t, view)[:, 2] for view in views_deg], -1, 1))
    radiance = [body.emissivity * band_radiance(band, body.temperature_k) for band in bands_um]
    return np.interp(aspect, _ASPECTS, projected_area(body.shape, _ASPECTS)) * np.array(radiance)[:, None]


def wide_body(label: str, rng: np.random.Generator) -> Body:
    """A new object, with the shape and motion that the HRRP simulator draws from the same generator."""
    shape, motion = midcourse.draw_shape(label, rng), midcourse.draw_motion(label, rng)
    return Body(shape, motion, *(rng.uniform(*limits) for limits in _SURFACES[label]))


def paper_body(label: str, rng: np.random.Generator) -> Body:
    """As in Wu et al.: one foil-covered object for each class; the warhead precesses and the others tumble."""
    shape = midcourse.draw_shape(label, np.random.default_rng(midcourse.CLASSES.index(label)))
    tumble = Motion(90, 5, 0, *rng.uniform(0, 2 * np.pi, 2))
    motion = replace(tumble, cone_deg=8, cone_hz=3.5, spin_hz=5) if label == "warhead" else tumble
    return Body(shape, motion, temperature_k=300, emissivity=0.036)


class Preset(NamedTuple):
    classes: tuple[str, ...]
    body: Callable[[str, np.random.Generator], Body]
    gain_error: float  # the deviation of the logarithm of each sensor's gain, as from an error in range
    run_s: int  # the length of a row
    duration_s: int  # of a track, unless another is asked for


PRESETS = {
    "wide": Preset(midcourse.CLASSES, wide_body, gain_error=0.1, run_s=1, duration_s=10),
    "paper": Preset(tuple(one for one in midcourse.CLASSES if one != "bus"), paper_body, 0.0, run_s=4, duration_s=4),
}


def sensed(body: Body, duration_s: float, snr_db: float, gain_error: float, rng: np.random.Generator) -> np.ndarray:
    """What the three sensors report (bands, samples). SNR is a band's mean square against its noise's variance."""
    t = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    x = intensities(body, t, rng.uniform(10, 170, len(BANDS_UM)).tolist(), BANDS_UM)
    x *= np.exp(gain_error * rng.standard_normal((len(x), 1)))
    deviation = np.sqrt(np.mean(x**2, axis=1, keepdims=True) / 10 ** (snr_db / 10))
    return (x + deviation * rng.standard_normal(x.shape)).astype(np.float32)


def as_data_set(x: np.ndarray, track: Sequence[str], label: Sequence[str], run_s: int = 1) -> DataSet:
    """Intensities (tracks, bands, samples) as rows that each hold a run. What fills no whole run is left out."""
    run = run_s * RATE_HZ
    runs = x.shape[2] // run
    number, band, place = np.indices((*x.shape[:2], runs)).reshape(3, -1)
    columns = {"x": x[..., : runs * run].reshape(-1, run), "band_um": np.array(BANDS_UM)[band]}
    block = Block("ir", "ir", np.array(track)[number], place * run_s, columns, {"rate_hz": RATE_HZ})
    return DataSet(block, np.array(label)[number], np.array([f"ir-{one + 1}" for one in range(len(BANDS_UM))])[band])


def tracks(
    preset: Preset, objects: int, snr_db: tuple[float, float], rng: np.random.Generator, duration_s: int | None = None
) -> DataSet:
    """`objects` tracks of each class, each at its own SNR within a range."""
    labels, duration_s = preset.classes * objects, duration_s or preset.duration_s
    x = [sensed(preset.body(label, rng), duration_s, rng.uniform(*snr_db), preset.gain_error, rng) for label in labels]
    return as_data_set(np.array(x), list(map(str, range(len(x)))), labels, min(preset.run_s, duration_s))


def track_blocks(
    label: str, track: str, duration_s: float, snr_db: float, rng: np.random.Generator,
    view: np.random.Generator | None = None,
) -> list[Block]:  # fmt: skip
    """One object of the wide setting, as a block for each band. `view`, if given, draws how it is seen."""
    x = sensed(wide_body(label, rng), duration_s, snr_db, PRESETS["wide"].gain_error, view or rng)
    return list(data_set_batch(as_data_set(x[None], [track], [label])).blocks)


def with_gaps(data: DataSet, share: float, rng: np.random.Generator) -> DataSet:
    """A share of the channels lose samples, as NaN: at random, in stretches, or all but every second to tenth."""
    block = data.block.take(slice(None))
    _, channel = np.unique(np.strings.add(block.track, data.sources if data.sources is not None else ""), False, True)
    x, channels = block.columns["x"], channel.max() + 1
    way = np.where(rng.random(channels) < share, rng.integers(3, size=channels), 3)[channel, None]
    sample, start = np.arange(x.shape[1]), rng.uniform(-1, 2, (len(x), 1)) * x.shape[1]
    losses = [
        rng.random(x.shape, np.float32) < rng.uniform(0.05, 0.6, channels)[channel, None],
        (sample > start) & (sample < start + 0.8 * x.shape[1]),
        sample % rng.choice([2, 2, 4, 5, 10], channels)[channel, None] > 0,
        False,
    ]
    block.columns["x"] = np.where(np.choose(way, losses), np.float32(np.nan), x)
    return data._replace(block=block)
