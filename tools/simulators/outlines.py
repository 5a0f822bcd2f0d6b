"""Three-view outlines of aircraft: four named types, and generic airframes that are none of them.

Length, span, tailplane span, fuselage width and sweep are the makers' published figures. Stations and
chords are estimates to a few decimetres. A station is measured from the nose, aft, in metres.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Surface:
    """A trapezoidal wing, tailplane, canard or fin. `sweep_deg` is the leading edge's."""

    station_m: float
    root_chord_m: float
    tip_chord_m: float
    sweep_deg: float
    length_m: float  # root to tip
    offset_m: float = 0.0  # of the root, from the centre line
    height_m: float = 0.0  # of the root
    dihedral_deg: float = 0.0  # 90 for a fin


@dataclass(frozen=True)
class Nacelle:
    """An engine and its duct, from the inlet to the nozzle."""

    station_m: float
    length_m: float
    width_m: float
    offset_m: float = 0.0
    height_m: float = 0.0


@dataclass(frozen=True)
class Outline:
    """The port half of an aircraft; whatever is off the centre line is mirrored."""

    length_m: float
    body: tuple[tuple[float, float], ...]  # (station, half width) of the fuselage
    surfaces: tuple[Surface, ...]
    nacelles: tuple[Nacelle, ...]


def _tube(length_m: float, width_m: float) -> tuple[tuple[float, float], ...]:
    half = width_m / 2
    nose = min(1.4 * width_m, 0.3 * length_m)
    return (0, 0), (0.35 * nose, 0.62 * half), (nose, half), (0.73 * length_m, half), (length_m, 0.15 * half)


TYPES = {
    # 19.43 m long, 13.05 m span, 8.61 m tailplane; box inlets beside the cockpit, nozzles close together.
    "f15e": Outline(
        19.43,
        ((0, 0), (2.2, 0.55), (5.6, 0.65), (5.7, 1.7), (8.8, 1.95), (17.2, 1.9), (18.2, 0.2)),
        (
            Surface(9.0, 5.9, 1.7, 45, 4.6, 1.93, 0.4),
            Surface(15.6, 2.9, 1.0, 50, 2.35, 1.95),
            Surface(15.2, 2.9, 0.8, 37, 3.1, 1.75, 0.4, 90),
        ),
        (Nacelle(5.7, 2.5, 0.9, 1.2, -0.2), Nacelle(16.6, 1.6, 1.15, 0.68)),
    ),
    # 17.32 m long, 11.36 m span, 7.78 m tailplane; long root extensions, inlets beneath them.
    "mig29": Outline(
        17.32,
        ((0, 0), (1.0, 0.05), (3.0, 0.5), (4.2, 0.6), (6.3, 1.35), (9.0, 1.9), (15.4, 1.85), (16.2, 0.2)),
        (
            Surface(9.0, 4.1, 1.27, 42, 3.78, 1.9, 0.2, -3),
            Surface(14.0, 2.6, 0.9, 50, 2.04, 1.85, 0, -3),
            Surface(12.3, 3.2, 0.9, 48, 2.6, 1.7, 0.3, 84),
        ),
        (Nacelle(7.2, 2.2, 0.7, 0.8, -0.8), Nacelle(14.6, 1.6, 1.0, 0.87, -0.2)),
    ),
    # 737-800: 39.47 m long, 34.32 m span, 14.35 m tailplane; two engines ahead of the wing.
    "b737": Outline(
        39.47,
        _tube(38.1, 3.76),
        (
            Surface(14.9, 7.0, 1.25, 28, 15.35, 1.88, -1.0, 6),
            Surface(33.9, 3.7, 1.1, 35, 6.4, 0.8, 1.0, 7),
            Surface(30.8, 6.0, 1.8, 40, 7.2, 0, 1.9, 90),
        ),
        (Nacelle(13.2, 4.4, 2.1, 4.83, -1.8),),
    ),
    # 47.9 m long, 37.55 m span, 13.4 m tailplane on top of the fin; three engines at the tail.
    "tu154": Outline(
        47.9,
        _tube(43.0, 3.8),
        (
            Surface(19.3, 9.3, 2.1, 38, 16.9, 1.9, -1.0, -1),
            Surface(41.0, 4.4, 1.5, 39, 6.7, 0, 7.6),
            Surface(35.6, 7.0, 4.6, 45, 5.6, 0, 2.0, 90),
        ),
        (Nacelle(33.6, 6.0, 1.8, 3.15, 0.5), Nacelle(32.6, 10.4, 1.5, 0, 2.6)),
    ),
}


def other_fighter(rng: np.random.Generator) -> Outline:
    """One or two engines and fins; a tailplane, or a delta wing with or without a canard."""
    u = rng.uniform
    length = u(13.5, 23.5)
    twin = rng.random() < 0.55
    half = length * (u(0.07, 0.11) if twin else u(0.045, 0.07))
    reach = length * u(0.27, 0.37) - half
    tip = length * u(0.04, 0.11)
    if rng.random() < 0.35:
        sweep, trailing = u(48, 60), length * u(0.84, 0.92)
        root = reach * np.tan(np.radians(sweep)) + tip
        surfaces = [Surface(trailing - root, root, tip, sweep, reach, half)]
        if rng.random() < 0.6:
            surfaces.append(Surface(length * u(0.2, 0.34), 0.1 * length, 0.5, 50, 0.08 * length, 0.6 * half))
    else:
        root = length * u(0.2, 0.33)
        tail = length * u(0.12, 0.17)
        surfaces = [
            Surface(length * u(0.7, 0.8) - root, root, tip, u(25, 50), reach, half, 0.2),
            Surface(0.97 * length - tail, tail, 0.35 * tail, u(35, 55), length * u(0.1, 0.14), half),
        ]
    fin_offset = half * u(0.6, 1) if twin and rng.random() < 0.7 else 0
    surfaces.append(Surface(length * u(0.68, 0.79), 0.17 * length, 0.9, u(35, 55), u(2.4, 3.4), fin_offset, 0.4, 90))
    inlet = length * u(0.26, 0.44)
    shoulder = min(inlet + length * u(0.01, 0.2), 0.6 * length)
    body = (
        (0, 0),
        (0.14 * length, 0.55),
        (inlet, 0.7),
        (shoulder, half),
        (0.88 * length, half),
        (0.96 * length, 0.3),
    )
    nacelles = (
        Nacelle(inlet, 2.2, 0.8, half * u(0.5, 0.8) if twin or rng.random() < 0.6 else 0, -0.5),
        Nacelle(0.87 * length, 1.6, 1.1, u(0.55, 1.2) if twin else 0),
    )
    return Outline(length, body, tuple(surfaces), nacelles)


def _transport(rng: np.random.Generator, length: float, width: float, span: float, sweep: float) -> Outline:
    """A tube with engines on the wing or at the tail; a short one may have a single engine in its nose."""
    u = rng.uniform
    rear = sweep > 15 and length < 50 and rng.random() < 0.4
    root = span * (u(0.17, 0.23) if sweep > 15 else u(0.09, 0.15))
    station = length * (u(0.39, 0.47) if rear else u(0.3, 0.39))
    wing = Surface(station, root, root * u(0.18, 0.3 if sweep > 15 else 0.7), sweep, (span - width) / 2, width / 2)
    fin = Surface(0.78 * length, 0.15 * length, 0.06 * length, u(30, 48), length * u(0.12, 0.18), 0, width / 2, 90)
    tail = Surface(0.86 * length, 0.095 * length, 0.035 * length, sweep + 6, span * u(0.14, 0.2))
    if rear or (sweep <= 15 and rng.random() < 0.4):
        tail = replace(tail, station_m=0.89 * length, height_m=fin.height_m + fin.length_m)
    size = length * u(0.04, 0.055)
    if rear:
        nacelles = [Nacelle(length * u(0.68, 0.76), 2.8 * size, size, width / 2 + 0.7 * size, 0.5)]
    elif length < 13 and rng.random() < 0.7:
        nacelles = [Nacelle(0, 1.2, 0.8 * width)]
    else:
        shares = (u(0.26, 0.36), u(0.55, 0.68)) if rng.random() < (0.4 if span > 40 else 0.05) else (u(0.27, 0.36),)
        offsets = [share * span / 2 for share in shares]
        slope = np.tan(np.radians(sweep))
        nacelles = [Nacelle(station + (y - width / 2) * slope - 1.7 * size, 2.2 * size, size, y, -1) for y in offsets]
    return Outline(length, _tube(0.97 * length, width), (wing, tail, fin), tuple(nacelles))


def other_airliner(rng: np.random.Generator) -> Outline:
    """A swept-wing jet transport, from a regional jet to a wide-body."""
    length = float(np.exp(rng.uniform(np.log(27), np.log(72))))
    width = length * rng.uniform(0.075, 0.11)
    return _transport(rng, length, width, length * rng.uniform(0.72, 1.0), rng.uniform(24, 38))


def other_aircraft(rng: np.random.Generator) -> Outline:
    """Neither a fighter nor a jet airliner: a light aircraft, a turboprop, a drone or a business jet."""
    if rng.random() < 0.3:
        length = rng.uniform(12, 24)
        return _transport(rng, length, 0.11 * length, length * rng.uniform(0.88, 1.1), rng.uniform(16, 33))
    length = float(np.exp(rng.uniform(np.log(7), np.log(32))))
    width = length * rng.uniform(0.09, 0.14)
    return _transport(rng, length, width, length * rng.uniform(1.0, 1.7), rng.uniform(0, 8))


# Keyed by the node of the class tree that is the right answer for such an airframe.
GENERIC: dict[str, Callable[[np.random.Generator], Outline]] = {
    "fighter": other_fighter,
    "airliner": other_airliner,
    "aircraft": other_aircraft,
}
