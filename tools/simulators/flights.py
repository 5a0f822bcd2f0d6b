"""Labelled `kinematics/` tracks: simulated flights, as various sensors would report them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pymap3d
from numpy.random import Generator

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.recognizers.intent.features import EMITTERS, TYPES
from nctr.engine.recognizers.kinematics.fixes import ANY_SITE, KIND, LOCAL
from nctr.tools.simulators.flight_paths import STATE, STEP_S, fly
from nctr.tools.simulators.flight_profiles import PROFILES

INTENTIONS = tuple(PROFILES)
DURATION_S = 150.0
COLUMNS = (*STATE, "rcs_m2", *EMITTERS, *TYPES)  # the last two stand in for a fused identity
GROUPS = {"velocity": slice(3, 5), "climb": slice(5, 6), "rcs": slice(6, 7), "emitters": slice(7, 10)}
_TYPES = slice(10, 12)


class Reporting(NamedTuple):
    """How a sensor reports a flight. Errors are standard deviations, and shares are of rows."""

    period_s: float = 1.0
    position_m: float = 0.0  # heights err twice as much; speeds by a twentieth of this a second
    lag_s: float = 0.0  # a position is up to this much older than its row
    lost: float = 0.0
    wild: float = 0.0  # a position or height that is kilometres out
    misread: float = 0.0  # an emitter's state
    fluctuating: bool = False  # Swerling's first case
    missing: tuple[str, ...] = ()  # of GROUPS
    identity: float = 1.0  # how sure the aircraft's type is


def _any_sensor(rng: Generator) -> Reporting:
    """Radars, and ADS-B receivers with their stale positions; any group of fields may be missing."""
    radar, dirt = rng.random() < 0.6, rng.random() ** 2
    missing = tuple(group for group in GROUPS if rng.random() < 0.3) if rng.random() < 0.85 else tuple(GROUPS)
    return Reporting(
        period_s=rng.choice([1.0, 2.5, 4.0, 5.0, 6.0, 10.0, 12.0], p=[0.2, 0.1, 0.1, 0.25, 0.05, 0.25, 0.05]),
        position_m=dirt * (150 if radar else 20),
        lag_s=0.0 if radar else 8 * dirt,
        lost=0.4 * rng.random() ** 3,
        wild=0.08 * dirt * (rng.random() < 0.4),
        misread=0.15 * dirt,
        fluctuating=rng.random() < 0.7,
        missing=missing,
        identity=rng.uniform(0.3, 1.2) * (rng.random() < 0.4),
    )


SENSORS: dict[str, Callable[[Generator], Reporting]] = {
    "clean": lambda _: Reporting(),
    "noisy": lambda _: Reporting(position_m=100, lag_s=1, lost=0.2, wild=0.01, misread=0.1, fluctuating=True),
    "bare": lambda _: Reporting(missing=tuple(GROUPS), identity=0),
    "mixed": _any_sensor,
}


def flights(labels: Sequence[str], sensor: str, seed: int | Sequence[int], duration_s: float = DURATION_S) -> DataSet:
    """A track for each label, in metres from the site. A seed gives the same flights whatever the sensor."""
    flying, sensing = np.random.default_rng(seed).spawn(2)
    tracks = [_report(_flight(one, duration_s, flying), SENSORS[sensor](sensing), sensing) for one in labels]
    rows = [len(t) for t, _ in tracks]
    t, table = map(np.concatenate, zip(*tracks))
    columns = {name: x.astype(np.float32) for name, x in zip(COLUMNS[3:], table.T[3:]) if not np.isnan(x).all()}
    columns = local_positions(*table.T[:3]) | columns
    track = [name for number, count in enumerate(rows, 1) for name in [str(number)] * count]
    return DataSet(Block(KIND, "simulator", track, t, columns), np.repeat(labels, rows))


def flight_block(intention: str, track: str, source: str, duration_s: float, seed: int) -> Block:
    """One flight at a row a second, as a tracker with every optional field reports it."""
    block = flights([intention], "clean", seed, duration_s).block
    columns = {name: column for name, column in block.columns.items() if name not in TYPES}
    return Block(KIND, source, track, block.t, columns)


def evenly(each: int, names: Iterable[str] = INTENTIONS) -> list[str]:
    return list(names) * each


def local_positions(east_m: np.ndarray, north_m: np.ndarray, alt_m: np.ndarray) -> dict[str, np.ndarray]:
    """Places on a flat map with heights above the sea, as the site's east, north and up over the curved earth."""
    lat_deg, lon_deg, _ = pymap3d.enu2geodetic(east_m, north_m, 0 * alt_m, *ANY_SITE, 0.0)
    return dict(zip(LOCAL, pymap3d.geodetic2enu(lat_deg, lon_deg, alt_m, *ANY_SITE, 0.0)))


def _flight(intention: str, duration_s: float, rng: Generator) -> np.ndarray:
    """The truth (steps, COLUMNS). A large aircraft's RCS is about 20 m2, and any other's about 2."""
    profile = PROFILES[intention]
    states = fly(profile.route(rng), duration_s, rng)
    fighter = rng.random() < profile.fighter
    large = not fighter and rng.random() < 0.75
    rcs_m2 = 10 ** rng.normal(1.3 if large else 0.3, 0.5)
    fixed = [rcs_m2, *(rng.random(len(EMITTERS)) < profile.emitters), fighter, large]
    return np.hstack([states, np.broadcast_to(fixed, (len(states), len(fixed)))])


def _report(truth: np.ndarray, how: Reporting, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(0, len(truth) - 1, round(how.period_s / STEP_S))
    steps = steps[(rng.random(len(steps)) >= how.lost) | (steps == 0)]
    rows, count = truth[steps], len(steps)
    if how.lag_s:
        heading = np.radians(rows[:, 4])
        rows[:, :2] -= (how.lag_s * rng.random(count) * rows[:, 3] * [np.sin(heading), np.cos(heading)]).T
    rows[:, :6] += how.position_m * rng.normal(0, (1, 1, 2, 0.05, 0.02, 0.03), (count, 6))
    rows[:, :3] += (rng.random((count, 3)) < how.wild) * rng.normal(0, 3000, (count, 3))
    rows[:, 3], rows[:, 4] = np.abs(rows[:, 3]), rows[:, 4] % 360
    if how.fluctuating:
        rows[:, 6] *= rng.exponential(size=count)
    rows[:, GROUPS["emitters"]] = rows[:, GROUPS["emitters"]] != (rng.random((count, len(EMITTERS))) < how.misread)
    rows[:, _TYPES] *= min(how.identity, 1)
    for group in how.missing:
        rows[:, GROUPS[group]] = np.nan
    return steps * STEP_S, rows
