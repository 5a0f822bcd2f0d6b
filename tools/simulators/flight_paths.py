"""A point that flies a list of legs in a steady wind, over flat ground with the site at the origin."""

from typing import NamedTuple

import numpy as np

from nctr.engine.kernel import kernel

STEP_S = 0.5
GRAVITY_MPS2 = 9.81
STATE = ("east_m", "north_m", "alt_m", "speed_mps", "heading_deg", "climb_mps")  # over the ground


class Leg(NamedTuple):
    duration_s: float
    speed_mps: float  # through the air
    climb_mps: float = 0.0
    turn_dps: float = 0.0  # a steady turn; or with a course, the fastest that it may turn towards that
    course_deg: float = np.nan  # to hold, clockwise from the way to the site


class Route(NamedTuple):
    """The legs repeat, and a flight joins them at a random place."""

    distance_m: float
    height_m: float
    course_deg: float  # at the start, clockwise from the way to the site
    legs: list[Leg]
    speed_change: float = 1.0  # what the legs' speeds have been multiplied by when the flight ends
    floor_m: float = 30.0


def fly(route: Route, duration_s: float, rng: np.random.Generator) -> np.ndarray:
    """The state (steps, STATE) at every STEP_S. The heading is not wrapped."""
    legs = np.array(route.legs, float)
    steps = int(duration_s / STEP_S) + 2
    ends = np.cumsum(legs[:, 0])
    commands = legs[np.searchsorted(ends, (rng.uniform(0, ends[-1]) + STEP_S * np.arange(steps)) % ends[-1])]
    commands[:, 1] *= np.linspace(1, route.speed_change, steps)
    strongest_mps = min(8 + 4e-3 * route.height_m, 55.0, commands[0, 1] / 2)
    wind = strongest_mps * rng.random() * np.exp(2j * np.pi * rng.random())
    start = route.distance_m * np.exp(2j * np.pi * rng.random())
    return _fly(commands, start, float(route.height_m), np.radians(route.course_deg), wind, float(route.floor_m))


@kernel
def _fly(commands: np.ndarray, place: complex, height: float, course: float, wind: complex, floor: float) -> np.ndarray:
    """A place is north + i east, so that its angle is a compass bearing."""
    states = np.empty((len(commands), len(STATE)))
    heading, speed, climb, rate = np.angle(-place) + course, commands[0, 1], commands[0, 2], 0.0
    for step in range(len(commands)):
        _, wanted_speed, wanted_climb, turn_dps, course_deg = commands[step]
        drift = 1 + wind / (speed * np.exp(1j * heading))  # ground velocity over air velocity
        track = heading + np.angle(drift)
        states[step] = place.imag, place.real, height, speed * abs(drift), np.degrees(track), climb
        wanted_rate = np.radians(turn_dps)
        if not np.isnan(course_deg):
            error = np.angle(-place * np.exp(1j * (np.radians(course_deg) - track)))
            wanted_rate = min(max(error / 4, -wanted_rate), wanted_rate)
        if height + 4 * wanted_climb < floor:
            wanted_climb = min((floor - height) / 4, 5.0)
        place += speed * abs(drift) * np.exp(1j * track) * STEP_S
        height += climb * STEP_S
        heading += rate * STEP_S
        rate += (wanted_rate - rate) * STEP_S / 1.5
        climb += (wanted_climb - climb) * STEP_S / 2.5
        speed += min(max((wanted_speed - speed) / 8, -3.0), 3.0) * STEP_S
    return states


def turn_dps(speed_mps: float, bank_deg: float) -> float:
    """The rate of a level turn, g tan(bank) / v."""
    return float(np.degrees(GRAVITY_MPS2 * np.tan(np.radians(bank_deg)) / speed_mps))
