"""Random dwells, in which the radar, the flight and the airframe all vary. The default model learns from these."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.constants import speed_of_light

from nctr.engine.recognizers.isar.imaging.phasors import Complex
from nctr.engine.tree import UNKNOWN
from nctr.tools.recognizers.isar.simulate.echoes import Flight, Rotor, Sounding, body_echoes, engine_echoes, translate
from nctr.tools.simulators.aircraft import NAMES, Airframe, draw_airframe, vary

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")

# Mirroring an image turns aspect a into -a or 180 - a, so the blocks are those of the aspect folded to 0-90.
_BLOCK_DEG = 5
_HELD_OUT = {"validation": (5, 11), "test": (2, 8, 14)}
_BLOCKS = {**_HELD_OUT, "train": tuple(sorted(set(range(90 // _BLOCK_DEG)).difference(*_HELD_OUT.values())))}
# Which scatterers stay when a part of the aircraft is lost: those on this side of its middle.
LOSSES = {"front": (-1, 0, 0), "rear": (1, 0, 0), "left": (0, -1, 0), "right": (0, 1, 0)}
# Beyond what imaging is built for. Each can leave a usable image in which an airliner looks small or shapeless.
HAZARDS = ("faint echoes", "loud engines", "narrow band", "folded in range", "fast turn")


@dataclass(frozen=True)
class Conditions:
    """What degrades a dwell."""

    snr_db: float = np.inf  # of one sample, before any integration
    lost: str | None = None
    rotor: Rotor | None = None
    jem_db: float = -10.0  # the engines' power against the airframe's
    speckle: bool = False  # scatterers have random phases, and the skin between them a faint echo
    phase_noise_rad: float = 0.0  # from burst to burst
    missing: float = 0.0  # the share of bursts that never arrive


@dataclass(frozen=True)
class Encounter:
    airframe: Airframe
    sounding: Sounding
    flight: Flight
    conditions: Conditions = Conditions()

    def echoes(self, rng: np.random.Generator) -> Complex:
        """The received echoes (bursts, steps), with a mean power near 1 and zeros for missing bursts."""
        airframe, sounding, flight, conditions = self.airframe, self.sounding, self.flight, self.conditions
        position_m = airframe.position_m
        amplitude = airframe.seen_from(flight.aspect_deg, flight.elevation_deg)[1].astype(np.complex64)
        if conditions.speckle:
            ends = (rng.integers(len(position_m), size=32) + np.array([[0], [12]])) % len(position_m)
            share = rng.random((32, 1))
            position_m = np.concatenate([position_m, share * position_m[ends[0]] + (1 - share) * position_m[ends[1]]])
            amplitude = np.concatenate([amplitude, rng.uniform(0, 0.6) * amplitude[ends[0]]])
            amplitude *= np.exp(2j * np.pi * rng.random(len(amplitude)))
        if conditions.lost:
            kept = position_m @ LOSSES[conditions.lost] >= 0
            position_m, amplitude = position_m[kept], amplitude[kept]
        amplitude /= np.linalg.norm(amplitude) + 1e-30
        echoes = body_echoes(replace(airframe, position_m=position_m), sounding, flight, amplitude)
        if conditions.rotor and len(airframe.engines_m):
            strength = np.float32(10 ** (conditions.jem_db / 20))
            echoes += strength * engine_echoes(airframe, sounding, flight, conditions.rotor, rng)
        echoes = translate(echoes, sounding, flight)
        if np.isfinite(conditions.snr_db):
            noise = rng.standard_normal((sounding.bursts, 2 * sounding.steps), np.float32).view(np.complex64)
            echoes += np.float32(np.sqrt(0.5 * 10 ** (-conditions.snr_db / 10))) * noise
        arrived = rng.random(sounding.bursts) >= conditions.missing
        wobble = np.exp(1j * conditions.phase_noise_rad * rng.standard_normal(sounding.bursts))
        return echoes * (arrived * wobble).astype(np.complex64)[:, None]


def draw_encounter(label: str, part: Part, rng: np.random.Generator, shape: Airframe | None = None) -> Encounter:
    """A new airframe whose right answer is `label`, seen from an aspect in `part`. `shape` is a user's aircraft."""
    smeared = label == UNKNOWN and rng.random() < 0.4
    if shape is not None:
        airframe = vary(shape, rng)
    elif label == UNKNOWN:
        airframe = draw_airframe(rng.choice(NAMES), rng) if smeared else _not_an_aircraft(rng)
    else:
        airframe = draw_airframe(label, rng)
    if label == "fighter" and rng.random() < 0.25:  # a light jet, a scale model or a misstated bandwidth
        scale = rng.uniform(0.45, 0.9)
        airframe = replace(airframe, position_m=scale * airframe.position_m, engines_m=scale * airframe.engines_m)
    sounding, flight = _draw_geometry(airframe, part, rng)
    if smeared:  # the turn reverses within the dwell
        rate = flight.turn_rad_s
        flight = replace(flight, turn_rad_s=rng.uniform(0, 0.2) * rate, turn_rad_s2=2 * rate / sounding.dwell_s)
    return Encounter(airframe, sounding, flight, _draw_conditions(rng))


def with_hazard(encounter: Encounter, hazard: str, rng: np.random.Generator) -> Encounter:
    """`encounter` under one of HAZARDS."""
    sounding, flight, conditions = encounter.sounding, encounter.flight, encounter.conditions
    match hazard:
        case "faint echoes":
            conditions = replace(conditions, snr_db=rng.uniform(-8, 0))
        case "loud engines":
            conditions = replace(conditions, rotor=_draw_rotor(rng), jem_db=rng.uniform(-6, 6))
        case "narrow band":
            sounding = replace(sounding, bandwidth_hz=_log_uniform(100e6, 250e6, rng))
        case "folded in range":
            depth_m = np.ptp(encounter.airframe.seen_from(flight.aspect_deg)[0])
            cells = depth_m * 2 * sounding.bandwidth_hz / speed_of_light
            sounding = replace(sounding, steps=max(16, round(cells * rng.uniform(0.4, 0.9))))
        case "fast turn":  # which may fold the image in Doppler
            flight = replace(flight, turn_rad_s=flight.turn_rad_s * rng.uniform(2.5, 6))
    return Encounter(encounter.airframe, sounding, flight, conditions)


def nearby_aspect_deg(aspect_deg: float, rng: np.random.Generator) -> float:
    """Another aspect in the same block."""
    return _BLOCK_DEG * (aspect_deg // _BLOCK_DEG + rng.random())


def _not_an_aircraft(rng: np.random.Generator) -> Airframe:
    """A cloud, a slab or a ring of scatterers, round or long."""
    count = round(_log_uniform(8, 200, rng))
    cloud = rng.standard_normal((count, 3))
    shapes = cloud / 2.5, rng.uniform(-1, 1, (count, 3)), cloud / np.hypot(*cloud[:, :2].T)[:, None] * [1, 1, 0]
    half_m = rng.uniform(4, 25) * np.array([1, rng.uniform(0.08, 1), 0.1])
    return vary(Airframe(shapes[rng.integers(3)] * half_m, np.ones(count), np.empty((0, 3))), rng)


def _draw_aspect_deg(part: Part, rng: np.random.Generator) -> float:
    folded = _BLOCK_DEG * (rng.choice(_BLOCKS[part]) + rng.random())
    return float((rng.choice([-1, 1]) * folded + rng.choice([0, 180])) % 360)


def _draw_rotor(rng: np.random.Generator) -> Rotor:
    tip_m = rng.uniform(0.3, 1.3)
    rpm = rng.uniform(300, 450) / (2 * np.pi * tip_m) * 60  # from the speed of the blades' tips
    return Rotor(rpm, int(rng.integers(18, 40)), rng.uniform(25, 55), 0.35 * tip_m, tip_m)


def _draw_conditions(rng: np.random.Generator) -> Conditions:
    rotor = _draw_rotor(rng)
    return Conditions(
        snr_db=rng.uniform(0, 30),
        lost=rng.choice(list(LOSSES)) if rng.random() < 0.12 else None,
        rotor=rotor if rng.random() < 0.4 else None,
        jem_db=rng.uniform(-22, -6),
        speckle=rng.random() < 0.7,
        phase_noise_rad=rng.choice([0, 0.1, 3]),
        missing=rng.uniform(0, 0.15) if rng.random() < 0.15 else 0,
    )


def _draw_geometry(airframe: Airframe, part: Part, rng: np.random.Generator) -> tuple[Sounding, Flight]:
    """A radar whose range and Doppler windows hold the aircraft, and a flight past it.

    The whole dwell resolves cross-range from three times finer than range to four times coarser, about
    the spread of the paper's grid.
    """
    size_m = 2.1 * np.hypot(*airframe.position_m[:, :2].T).max()
    f0_hz, bandwidth_hz = _log_uniform(2.8e9, 12e9, rng), _log_uniform(250e6, 650e6, rng)
    cell_m = speed_of_light / (2 * bandwidth_hz)
    across_m = cell_m * _log_uniform(1 / 3, 4, rng)
    steps = _enough(size_m / cell_m * rng.uniform(1, 1.8))
    bursts = _enough(size_m / across_m * rng.uniform(1.1, 2.5))
    across_m = max(across_m, size_m / bursts)
    dwell_s = rng.uniform(1, 3.5)
    sounding = Sounding(f0_hz, bandwidth_hz, steps, bursts, bursts / dwell_s, stepped=rng.random() < 0.6)
    turn_rad_s = rng.choice([-1, 1]) * speed_of_light / (2 * f0_hz * across_m * dwell_s)
    return sounding, _draw_flight(_draw_aspect_deg(part, rng), turn_rad_s, sounding, rng)


def _draw_flight(aspect_deg: float, turn_rad_s: float, sounding: Sounding, rng: np.random.Generator) -> Flight:
    # An uneven turn defocuses the image in a way that nothing here corrects.
    uneven = 0.06 * rng.standard_normal() * turn_rad_s / sounding.dwell_s
    # A radar's burst is short enough for a target to stay within a few cells.
    fastest_mps = min(300, 5 * speed_of_light / (2 * sounding.bandwidth_hz) * sounding.burst_rate_hz)
    speed_mps = -np.cos(np.radians(aspect_deg)) * fastest_mps * rng.uniform(0.4, 1)
    return Flight(
        aspect_deg, turn_rad_s, uneven, rng.uniform(-15, 10), rng.uniform(5e3, 6e4), speed_mps, rng.uniform(-12, 12)
    )


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _enough(cells: float) -> int:
    return int(np.clip(32 * np.ceil(cells / 32), 64, 512))
