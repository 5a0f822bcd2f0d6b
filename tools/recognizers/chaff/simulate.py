"""Tracks with an RCS, of chaff clouds and of the slow, fluctuating objects that could be taken for them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.recognizers.kinematics.fixes import KIND, WIND
from nctr.tools.recognizers.chaff import cloud as chaff_cloud
from nctr.tools.simulators.flights import local_positions

CHAFF = "chaff"
Span = tuple[float, float]
# From ages and the wind (east, north), a cloud's mean RCS and its centre (ages, 3) east, north and up.
Bloom = Callable[[np.ndarray, np.ndarray, Generator], tuple[np.ndarray, np.ndarray]]


class Other(NamedTuple):
    speed_mps: Span
    climb_mps: Span
    rcs_dbsm: Span
    windborne: bool  # its speed is through the air, and not over the ground


OTHERS = {
    "balloon": Other((0, 0), (-1, 5), (-10, 10), True),
    "parachute": Other((0, 8), (-7, -1), (-5, 5), True),
    "birds": Other((5, 18), (-1, 1), (-25, 0), True),
    "drone": Other((0, 20), (-2, 2), (-20, 0), False),
    "helicopter": Other((0, 15), (-1.5, 1.5), (3, 18), False),
    "vehicle": Other((0, 20), (0, 0), (5, 30), False),
    "glider": Other((20, 45), (-2, 3), (-3, 7), True),
    "aircraft": Other((50, 280), (-10, 10), (0, 20), True),
}


class Watch(NamedTuple):
    """How objects are seen. The defaults are those of the tests in docs/chaff.md."""

    cloud_s: float = 6.0  # how long a cloud is followed
    other_s: float = 30.0
    first_age_s: Span = (0.1, 0.5)  # a tracker takes a few plots to confirm a track
    periods_s: Sequence[float] = (0.1,)
    looks: Sequence[float] = (1,)  # independent echoes that are averaged into one RCS
    wind_mps: float = 10.0  # the strongest
    wind_given: float = 0.0  # the share of tracks that come with it
    midway: float = 0.0  # the share of clouds that take over an aircraft's track, or a weak and slow object's


def modelled_bloom(age_s: np.ndarray, wind: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The cloud model, off the surrogate's grid and with a third to three times its number of dipoles."""
    case = np.array([np.hypot(*wind), rng.uniform(0, 90), rng.uniform(0, 45)])
    cloud = chaff_cloud.simulate(case, age_s, rng, chaff_cloud.DIPOLES * 3 ** rng.uniform(-1, 1), fibres=300)
    turn = np.exp(1j * (np.arctan2(wind[1], wind[0]) - np.radians(case[1])))
    level = (cloud.centre_m[:, 0] + 1j * cloud.centre_m[:, 1]) * turn
    return cloud.rcs_m2, np.column_stack([level.real, level.imag, cloud.centre_m[:, 2]])


def tracks(labels: Sequence[str], watch: Watch, seed: int | Sequence[int], bloom: Bloom = modelled_bloom) -> DataSet:
    """A track for each label: `chaff` or one of OTHERS. A cloud's track has t = 0 at its first sight."""
    rng, parts, names, track = np.random.default_rng(seed), [], [], []
    for number, label in enumerate(labels, 1):
        towards, period_s = rng.uniform(0, 2 * np.pi), rng.choice(watch.periods_s)
        wind = watch.wind_mps * rng.random() * np.array([np.sin(towards), np.cos(towards)])
        t = np.arange(0, watch.cloud_s if label == CHAFF else watch.other_s, period_s)
        if label == CHAFF:
            t, rcs_m2, place = _cloud(t, period_s, wind, watch, bloom, rng)
        else:
            rcs_m2, place = _other(OTHERS[label], t, wind, watch, rng)
        start = [*rng.uniform(-60e3, 60e3, 2), rng.uniform(300, 8000)]
        place = start + place + rng.normal(0, rng.uniform(0, 25), place.shape)
        rcs_m2 = rcs_m2 * 10 ** rng.normal(0, rng.uniform(0, 0.1), len(t))
        east, north = wind + rng.normal(0, 1, 2) if rng.random() < watch.wind_given else (np.nan, np.nan)
        told = np.broadcast_to([np.hypot(east, north), np.degrees(np.arctan2(-east, -north))], (len(t), 2))
        parts.append(np.column_stack([t, place, rcs_m2, told]))
        names.append(np.where(t < 0, "launcher", label))
        track += [str(number)] * len(t)
    table = np.concatenate(parts).T
    columns = local_positions(*table[1:4]) | {"rcs_m2": table[4]}
    if watch.wind_given:
        columns |= dict(zip(WIND, table[5:]))
    return DataSet(Block(KIND, "simulator", track, table[0], columns), np.concatenate(names))


def cloud_block(track: str, source: str, duration_s: float, seed: int) -> Block:
    """One cloud from just after its release, at ten rows a second of 16 echoes each."""
    block = tracks([CHAFF], Watch(cloud_s=duration_s, first_age_s=(0.1, 0.1), looks=(16,)), seed).block
    return Block(KIND, source, track, block.t, block.columns)


def _cloud(
    t: np.ndarray, period_s: float, wind: np.ndarray, watch: Watch, bloom: Bloom, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    midway = rng.random() < watch.midway
    rcs_m2, place = bloom(t + (period_s if midway else rng.uniform(*watch.first_age_s)), wind, rng)
    rcs_m2 = rcs_m2 * _speckle(rng.choice(watch.looks), len(t), rng)
    if not midway:
        return t, rcs_m2, place
    before = -np.arange(rng.integers(5, 80), 0, -1) * period_s
    launcher = OTHERS["aircraft"] if rng.random() < 0.5 else OTHERS["drone"]
    earlier_m2, earlier = _other(launcher, before, wind, watch, rng)
    return np.append(before, t), np.append(earlier_m2, rcs_m2), np.vstack([earlier, place])


def _other(kind: Other, t: np.ndarray, wind: np.ndarray, watch: Watch, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A mean that wanders by up to 3 dB as the aspect changes, under one of four kinds of fluctuation: none,
    Swerling's second and fourth cases, or Rayleigh fading that lasts up to 2 s."""
    course, speed = rng.uniform(0, 2 * np.pi), rng.uniform(*kind.speed_mps)
    velocity = [
        *(speed * np.array([np.sin(course), np.cos(course)]) + kind.windborne * wind),
        rng.uniform(*kind.climb_mps),
    ]
    level_db = rng.uniform(*kind.rcs_dbsm) + rng.uniform(0, 3) * _wander(t, rng.uniform(2, 15), rng)
    case, looks = rng.choice(4, p=[0.15, 0.45, 0.2, 0.2]), rng.choice(watch.looks)
    if case == 3:
        lasts_s = rng.uniform(0.1, 2)
        fluctuation = (_wander(t, lasts_s, rng) ** 2 + _wander(t, lasts_s, rng) ** 2) / 2
    else:
        fluctuation = _speckle((1e4, looks, 2 * looks)[case], len(t), rng)
    return 10 ** (level_db / 10) * fluctuation, np.outer(t, velocity)


def _speckle(looks: float, count: int, rng: Generator) -> np.ndarray:
    return rng.gamma(looks, 1 / looks, count)


def _wander(t: np.ndarray, lasts_s: float, rng: Generator) -> np.ndarray:
    """A Gauss-Markov process of unit variance at even times."""
    kept = np.exp(-(t[1] - t[0]) / lasts_s)
    steps = rng.normal(0, np.sqrt(1 - kept**2), len(t))
    steps[0] = rng.normal()
    return lfilter([1], [1, -kept], steps)
