"""A reduced-order chaff cloud, which stands in for the paper's CFD-DEM and generalised equivalent conductor.

A cartridge throws a packet across the line of sight, and the airflow peels fibres off it. A sample of free fibres
is followed under drag, gravity, wind and turbulence; each tumbles, and is turned broadside to the air that passes it.
They scatter as half-wave dipoles with random phases, and the near ones shield the far ones. All values are notional.
The axes are x along the line of sight, y along the horizontal polarisation, and z up.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import exp1

from nctr.engine.kernel import inlined, kernel
from nctr.engine.recognizers.chaff.surrogate import Domain, at_times
from nctr.tools.terminal import progress

WAVELENGTH_M = 0.03
DIPOLES = 1e6
FIBRES = 2000  # that are followed; the RCS then varies by about 2% from run to run
STEP_S = 0.02
GRAVITY_MPS2 = 9.81
EJECTION_MPS, PACKET_DRAG_M, PEEL_M = 30.0, 8.0, 6.0  # the packet slows, and sheds, by 1/e in these distances
FALL_MPS = 0.3  # broadside; end on, a fibre has half the drag
EDDY_S = 2.0  # how long a fibre stays in one gust
TURNING_HZ = 1.5
BROADSIDE = 1.641**2 / np.pi  # a resonant dipole's peak RCS in square wavelengths, from its gain

# The paper's grid: wind speed, wind angle and cartridge angle; and its times.
CASES = np.array(list(itertools.product(range(11), (0, 45, 90), range(46))), float)
TIMES_S = np.arange(1, 51) / 10


class Cloud(NamedTuple):
    rcs_m2: np.ndarray  # (times,): the mean about which the echo fluctuates
    centre_m: np.ndarray  # (times, 3), from the cartridge
    dipole: np.ndarray  # (times,): a free fibre's mean RCS in square wavelengths


class Curves(NamedTuple):
    """A solver's results, with a row for each case and time."""

    conditions: np.ndarray  # (rows, CONDITIONS)
    rcs_m2: np.ndarray
    origin: str

    def domain(self) -> Domain:
        return Domain(*np.column_stack([self.conditions.min(axis=0), self.conditions.max(axis=0)]).tolist())


def solved(seed: int, cases: np.ndarray = CASES) -> Curves:
    rng, curves = np.random.default_rng([seed, 1]), []
    with progress("clouds", len(cases)) as advance:
        for case in cases:
            curves.append(simulate(case, TIMES_S, rng).rcs_m2)
            advance(1)
    return Curves(at_times(cases, TIMES_S), np.concatenate(curves), "simulator")


def simulate(
    case: np.ndarray, time_s: np.ndarray, rng: np.random.Generator, dipoles: float = DIPOLES, fibres: int = FIBRES
) -> Cloud:
    """`case` is the wind's speed and its angle from the line of sight, and the cartridge's elevation."""
    wind_mps, (wind_rad, cartridge_rad) = float(case[0]), np.radians(case[1:])
    wind = wind_mps * np.array([np.cos(wind_rad), np.sin(wind_rad), 0])
    barrel = np.array([0, np.cos(cartridge_rad), np.sin(cartridge_rad)])
    steps = int(np.max(time_s) / STEP_S) + 2
    gust_mps, tumbling_hz = 0.25 + 0.12 * wind_mps, 0.1 + 0.03 * wind_mps
    sums = _follow(*_packet(barrel, wind, steps), barrel, wind, gust_mps, tumbling_hz, fibres, rng)
    free = np.maximum(sums[:, :1], 1)
    dipole, x, y, z, yy, zz, yz = (sums[:, 1:] / free).T
    area_m2 = 2 * np.pi * np.sqrt(np.maximum((yy - y * y) * (zz - z * z) - (yz - y * z) ** 2, 1e-8))
    rcs_m2 = shielded(dipoles * free[:, 0] / fibres * dipole * WAVELENGTH_M**2, area_m2)
    rcs_m2, dipole, *centre = (np.interp(time_s, STEP_S * np.arange(steps), one) for one in (rcs_m2, dipole, x, y, z))
    return Cloud(rcs_m2, np.column_stack(centre), dipole)


def shielded(sparse_m2: np.ndarray, area_m2: np.ndarray) -> np.ndarray:
    """The integral of 1 - exp(-depth) over a Gaussian cloud's outline, where `area_m2` is 2 pi sqrt(det covariance).

    With d = sparse / area it is area * (E1(d) + ln d + gamma), which tends to `sparse_m2` as the cloud thins.
    """
    depth = np.maximum(sparse_m2 / area_m2, 1e-9)
    return area_m2 * (exp1(depth) + np.log(depth) + np.euler_gamma)


@inlined
def dipole_rcs(x: float, y: float) -> float:
    """In square wavelengths, of a fibre whose unit axis has these parts: 0.857 F^4 cos^4(polarisation angle),
    with the pattern F = cos(pi/2 cos t) / sin t at the angle t from the line of sight."""
    return BROADSIDE * (np.cos(np.pi / 2 * x) * y / max(1 - x * x, 1e-12)) ** 4


@kernel
def _packet(barrel: np.ndarray, wind: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The packet's position and velocity (steps, 2, 3), and how far it has come through the air, in PEEL_M."""
    states, peeled = np.zeros((steps, 2, 3)), np.zeros(steps)
    states[0, 1] = EJECTION_MPS * barrel
    for step in range(1, steps):
        slip = states[step - 1, 1] - wind
        airspeed = np.sqrt(np.sum(slip**2))
        states[step, 1] = wind + slip / (1 + airspeed * STEP_S / PACKET_DRAG_M)
        states[step, 1, 2] -= GRAVITY_MPS2 * STEP_S
        states[step, 0] = states[step - 1, 0] + states[step, 1] * STEP_S
        peeled[step] = peeled[step - 1] + airspeed * STEP_S / PEEL_M
    return states, peeled


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _turn(axis: np.ndarray, slip: np.ndarray, tumble_rad: float, rng: np.random.Generator) -> None:
    """A random tumble, and a turn away from the direction of the slip."""
    away = TURNING_HZ * STEP_S * _dot(axis, slip) / (_dot(slip, slip) + 1e-12)
    for part in range(3):
        axis[part] += tumble_rad * rng.standard_normal() - away * slip[part]
    length = np.sqrt(_dot(axis, axis))
    for part in range(3):
        axis[part] /= length


@kernel
def _follow(
    packet: np.ndarray, peeled: np.ndarray, barrel: np.ndarray, wind: np.ndarray,
    gust_mps: float, tumbling_hz: float, fibres: int, rng: np.random.Generator,
) -> np.ndarray:  # fmt: skip
    """Sums over the free fibres at each step: of 1, their RCS, x, y, z, y^2, z^2 and y z.

    A fibre's slip through the air relaxes to its terminal value, with one time along its axis and one across.
    """
    sums, across_s = np.zeros((len(packet), 8)), FALL_MPS / GRAVITY_MPS2
    across, along, steady = np.exp(-STEP_S / across_s), np.exp(-STEP_S / across_s / 2), np.exp(-STEP_S / EDDY_S)
    kick_mps, tumble_rad = gust_mps * np.sqrt(1 - steady**2), np.sqrt(2 * tumbling_hz * STEP_S)
    for fibre in range(fibres):
        freed = np.searchsorted(peeled, -np.log((fibre + rng.random()) / fibres))
        if freed >= len(packet):
            continue
        place, slip, gust = packet[freed, 0].copy(), packet[freed, 1] - wind, gust_mps * rng.standard_normal(3)
        axis = barrel.copy()
        _turn(axis, slip, 0.7, rng)  # it is torn off askew
        for step in range(freed, len(packet)):
            _turn(axis, slip, tumble_rad, rng)
            lengthwise = (along - across) * _dot(slip, axis) - FALL_MPS * axis[2] * (2 * (1 - along) - (1 - across))
            for part in range(3):
                slip[part] = across * slip[part] + lengthwise * axis[part] - (part == 2) * FALL_MPS * (1 - across)
                gust[part] = steady * gust[part] + kick_mps * rng.standard_normal()
                place[part] += (wind[part] + gust[part] + slip[part]) * STEP_S
            x, y, z = place[0], place[1], place[2]
            for column, value in enumerate((1.0, dipole_rcs(axis[0], axis[1]), x, y, z, y * y, z * z, y * z)):
                sums[step, column] += value
    return sums
