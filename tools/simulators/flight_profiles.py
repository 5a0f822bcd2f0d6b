"""Notional flight envelopes for each intention. They are round numbers that overlap, and nobody's tactics."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from nctr.tools.simulators.flight_paths import Leg, Route, turn_dps

KM = 1000.0
LONG_S = 1000.0


class Profile(NamedTuple):
    route: Callable[[Generator], Route]
    fighter: float  # the share of flights by fighters; the others are by large or light aircraft
    emitters: tuple[float, float, float]  # the share of flights with the air radar, ground radar and jammer on


def _side(rng: Generator) -> float:
    return 1.0 if rng.random() < 0.5 else -1.0


def _attack(rng: Generator) -> Route:
    """Fast and straight at the site, mostly descending and speeding up."""
    speed, height, aim = rng.uniform(220, 380), rng.uniform(1.5, 10) * KM, rng.normal(0, 3)
    climb = -rng.uniform(0.1, 0.8) * height / 150 if rng.random() < 0.75 else 0.0
    weave = rng.uniform(5, 20) if rng.random() < 0.3 else 0.0
    legs = [Leg(rng.uniform(8, 20), speed, climb, turn_dps(speed, 55), aim + side * weave) for side in (1, -1)]
    return Route(170 * speed + rng.uniform(0, 120) * KM, height, aim, legs, rng.uniform(1, 1.2), 500)


def _penetration(rng: Generator) -> Route:
    """Inbound on doglegs: under the radar and following the ground, or else high and supersonic."""
    low = rng.random() < 0.8
    speed = rng.uniform(200, 340) if low else rng.uniform(360, 650)
    height, hills = (50 + 1400 * rng.random() ** 2, rng.uniform(0, 8)) if low else (rng.uniform(10, 17) * KM, 0.0)
    courses, rate = rng.normal(0, 14, 3), turn_dps(speed, 50)
    legs = [
        Leg(rng.uniform(6, 14), speed, (-1) ** part * hills, rate, course) for course in courses for part in range(4)
    ]
    return Route(150 * speed + rng.uniform(0, 170) * KM, height, courses[0], legs)


def _racetrack(speed: float, straight_s: float, bank_deg: float, rng: Generator) -> list[Leg]:
    rate = turn_dps(speed, bank_deg)
    return [Leg(straight_s, speed), Leg(180 / rate, speed, 0, _side(rng) * rate)]


def _jamming(rng: Generator) -> Route:
    """A short racetrack across the way to the site, or an escort's straight run towards it."""
    speed, height, distance = rng.uniform(160, 260), rng.uniform(4.5, 10) * KM, rng.uniform(60, 250) * KM
    if rng.random() < 0.25:
        course = rng.normal(0, 12)
        return Route(distance, height, course, [Leg(LONG_S, speed, 0, 2, course)])
    legs = _racetrack(speed, rng.uniform(40, 120), rng.uniform(25, 45), rng)
    return Route(distance, height, _side(rng) * rng.normal(90, 25), legs)


def _surveillance(rng: Generator) -> Route:
    """A slow, wide orbit far away."""
    speed = rng.uniform(130, 215)
    legs = _racetrack(speed, rng.uniform(1, 240), rng.uniform(8, 20), rng)
    return Route(rng.uniform(100, 380) * KM, rng.uniform(6.5, 11) * KM, _side(rng) * rng.normal(90, 40), legs)


def _reconnaissance(rng: Generator) -> Route:
    """A steady pass that keeps the site abeam, very high or at medium height."""
    high = rng.random() < 0.5
    speed, height = (rng.uniform(160, 260), rng.uniform(11, 20)) if high else (rng.uniform(150, 290), rng.uniform(2, 9))
    course = _side(rng) * rng.normal(85, 12)
    leg = Leg(LONG_S, speed, 0, 1.5, course) if rng.random() < 0.6 else Leg(LONG_S, speed)
    return Route(rng.uniform(20, 170) * KM, height * KM, course, [leg])


def _feint(rng: Generator) -> Route:
    """Runs at the site that break away again."""
    speed = rng.uniform(200, 340)
    rate, legs = turn_dps(speed, rng.uniform(45, 70)), []
    for _ in range(2):
        legs.append(Leg(rng.uniform(20, 55), speed * 1.05, -rng.uniform(0, 15), rate, rng.normal(0, 6)))
        legs.append(Leg(rng.uniform(15, 40), speed * 0.95, rng.uniform(0, 20), rate, _side(rng) * rng.uniform(40, 120)))
    return Route(rng.uniform(60, 220) * KM, rng.uniform(2.5, 9.5) * KM, rng.normal(0, 30), legs, floor_m=1000)


def _retreat(rng: Generator) -> Route:
    """Fast and away from the site, often climbing."""
    speed, course = rng.uniform(230, 420), rng.normal(180, 18)
    leg = Leg(LONG_S, speed, rng.uniform(3, 30) if rng.random() < 0.6 else 0.0, turn_dps(speed, 55), course)
    start = course + rng.normal(0, 35)
    return Route(rng.uniform(10, 200) * KM, rng.uniform(0.2, 9.5) * KM, start, [leg], rng.uniform(0.95, 1.2))


def _civil(rng: Generator, height: float, legs: list[Leg], course: float, speed_change: float = 1.0) -> Route:
    """Anywhere, on any heading; but a third of flights pass over the site, as if it stood by an airway or airfield."""
    if rng.random() < 1 / 3:
        return Route(rng.random() ** 2 * 250 * KM, height, course + rng.normal(0, 6), legs, speed_change, 0)
    return Route(rng.random() ** 1.5 * 600 * KM, height, rng.uniform(0, 360), legs, speed_change, 0)


def _airliner_speed(height: float, rng: Generator) -> float:
    """An indicated speed, which is held to 250 knots low down, as a true one that is short of Mach 0.87."""
    indicated = rng.uniform(65, 135) if height < rng.uniform(1, 3) * KM else rng.uniform(110, 170)
    return min(indicated * np.exp(height / 19e3), rng.uniform(215, 257))


def _airway(speed: float, climb: float, rng: Generator) -> list[Leg]:
    """Straight legs with a turn at each waypoint, and a change of level now and then."""
    rate = _side(rng) * min(3.0, turn_dps(speed, rng.uniform(8, 27)))
    turn = Leg(rng.uniform(3, 50 if speed > 200 else 150) / abs(rate), speed, climb, rate)
    step = Leg(rng.uniform(20, 90), speed, 0.0 if climb else rng.normal(0, 5))
    return [Leg(rng.uniform(1, 2.5) * speed, speed, climb), turn, Leg(speed, speed, climb), step]


def _cruise(rng: Generator) -> Route:
    """Jets up high, and held lower on short hops; turboprops; and light aircraft and helicopters."""
    kind = rng.random()
    if kind < 0.55:
        height, speed = rng.triangular(7.5, 11.2, 14.5) * KM, rng.triangular(195, 232, 262)
    elif kind < 0.75:
        height = rng.uniform(3, 9.5) * KM
        speed = _airliner_speed(height, rng)
    elif kind < 0.87:
        height, speed = rng.uniform(3, 8.5) * KM, rng.uniform(100, 180)
    else:
        height, speed = rng.uniform(0.1, 3.5) * KM, rng.uniform(25, 100)
    return _civil(rng, height, _airway(speed, 0.0, rng), 90 - 90 * _side(rng))


def _climb(rng: Generator) -> Route:
    height = rng.uniform(0, 11) * KM
    speed, climb = _airliner_speed(height, rng), rng.uniform(0.25, 1) * (22 - 1.2e-3 * height)
    return _civil(rng, height, _airway(speed, climb, rng), 180, rng.uniform(1, 1 + 25 / speed))


def _approach(rng: Generator) -> Route:
    """From the top of descent to the runway, and the taxiways after it."""
    if rng.random() < 0.08:
        legs = [Leg(rng.uniform(5, 40), rng.uniform(0.5, 15), 0, rng.normal(0, 4)) for _ in range(4)]
        return _civil(rng, 1500 * rng.random() ** 3, legs, 0)
    height = rng.uniform(0.2, 12.5) * KM
    speed = _airliner_speed(height, rng)
    return _civil(rng, height, _airway(speed, -speed * rng.uniform(0.02, 0.085), rng), 0, rng.uniform(0.85, 1.02))


def _holding(rng: Generator) -> Route:
    height = rng.uniform(1, 7) * KM
    speed = rng.uniform(85, 130) * np.exp(height / 19e3)
    return _civil(rng, height, _racetrack(speed, rng.uniform(55, 95), rng.uniform(18, 27), rng), 0)


def _survey(rng: Generator) -> Route:
    """Parallel lines for mapping, or the circles and low passes of flight inspection."""
    height = (0.1 + 6 * rng.random() ** 2) * KM
    speed = rng.uniform(35, 125) * np.exp(height / 19e3)
    rate = turn_dps(speed, rng.uniform(15, 45))
    if rng.random() < 0.25:
        legs = [Leg(LONG_S, speed, 0, rate, _side(rng) * 90)]
        return Route(rng.uniform(3, 50) * KM, height, legs[0].course_deg, legs)
    legs = []
    for side in (1, -1):
        climb = rng.normal(0, 4) if rng.random() < 0.5 else 0.0
        legs += [Leg(rng.uniform(30, 250), speed, climb), Leg(180 / rate, speed * 0.9, -climb, side * rate)]
    return _civil(rng, height, legs, 0)


def _soaring(rng: Generator) -> Route:
    """Circling in a thermal, and gliding to the next."""
    legs = [Leg(rng.uniform(40, 250), rng.uniform(22, 32), rng.uniform(0.3, 4), _side(rng) * rng.uniform(10, 22))]
    legs += [Leg(rng.uniform(10, 60), rng.uniform(25, 60), rng.normal(-1, 1.5), rng.normal(0, 1.5)) for _ in range(4)]
    return _civil(rng, rng.uniform(0.3, 5) * KM, legs, 0)


TRANSITS = {
    "cruise": (_cruise, 0.42),
    "climb": (_climb, 0.14),
    "approach": (_approach, 0.18),
    "holding": (_holding, 0.06),
    "survey": (_survey, 0.12),
    "soaring": (_soaring, 0.08),
}


def _transit(rng: Generator) -> Route:
    routes, shares = zip(*TRANSITS.values())
    return routes[rng.choice(len(routes), p=shares)](rng)


# In the paper's order, the gravest first. An airliner's weather radar counts as an air radar.
PROFILES = {
    "attack": Profile(_attack, 0.9, (0.5, 0.85, 0.15)),
    "penetration": Profile(_penetration, 0.8, (0.1, 0.2, 0.1)),
    "jamming": Profile(_jamming, 0.5, (0.3, 0.2, 0.97)),
    "surveillance": Profile(_surveillance, 0.1, (0.95, 0.3, 0.02)),
    "reconnaissance": Profile(_reconnaissance, 0.5, (0.2, 0.9, 0.02)),
    "feint": Profile(_feint, 0.95, (0.8, 0.35, 0.2)),
    "retreat": Profile(_retreat, 0.85, (0.25, 0.05, 0.15)),
    "transit": Profile(_transit, 0.05, (0.1, 0.02, 0.0)),
}
