"""The echoes of an aircraft that flies and turns: point scatterers, and jet engine modulation (JEM).

    s(f, t) = sum over scatterers of a exp(-j 4 pi f (R(t) + r(t)) / c)

R is the distance to the middle of the aircraft, and r the scatterer's distance beyond it. In a
stepped-frequency burst every frequency has its own t.
"""

from dataclasses import dataclass

import numpy as np
from scipy.constants import speed_of_light

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats, centred_axis, rotate
from nctr.engine.recognizers.isar.imaging.waveforms import Radar
from nctr.tools.simulators.aircraft import Airframe, towards_radar


@dataclass(frozen=True)
class Sounding:
    """How the radar samples a dwell. The defaults are the paper's."""

    f0_hz: float = 3e9
    bandwidth_hz: float = 384e6
    steps: int = 128
    bursts: int = 512
    burst_rate_hz: float = 20e3 / 128
    stepped: bool = True  # bursts of pulses back to back; otherwise one dechirped pulse a row

    @property
    def dwell_s(self) -> float:
        return self.bursts / self.burst_rate_hz

    @property
    def burst_s(self) -> float:
        return self.stepped / self.burst_rate_hz

    @property
    def radar(self) -> Radar:
        prf_hz = self.burst_rate_hz * (self.steps if self.stepped else 1)
        return Radar("stepped" if self.stepped else "dechirped", self.f0_hz, self.bandwidth_hz, prf_hz)


@dataclass(frozen=True)
class Flight:
    """The aircraft's motion about the middle of the dwell. The defaults are the paper's."""

    aspect_deg: float
    turn_rad_s: float
    turn_rad_s2: float = 0.0
    elevation_deg: float = 0.0
    range_m: float = 7500.0
    speed_mps: float = -200.0  # of the range, so negative when closing
    acceleration_mps2: float = -10.0


@dataclass(frozen=True)
class Rotor:
    """The first stage of an engine."""

    rpm: float
    blades: int
    pitch_deg: float
    root_m: float
    tip_m: float


# The paper's table 4 gives blade lengths; the hub radii are ours.
AIRLINER_ROTOR = Rotor(6000, 30, 26.73, 0.3, 0.3 + 1.75)
FIGHTER_ROTOR = Rotor(12000, 32, 50, 0.19, 0.19 + 0.258)


def blade_echo(rotor: Rotor, angle: Floats, wavelength_m: float, off_plane: float) -> Complex:
    """One blade's echo at each `angle` of its turn, seen `off_plane` radians out of the rotor's plane.

    Martin and Mulgrew's model: with u = (4 pi / wavelength) cos(off_plane) sin(angle),
    (alpha + beta cos(angle)) exp(-j u (root + tip) / 2) sinc(u (tip - root) / 2).
    """
    pitch = np.radians(rotor.pitch_deg)
    leading, trailing = np.sin(abs(off_plane) + pitch), np.sin(abs(off_plane) - pitch)
    gain = leading + trailing + np.sign(off_plane) * (leading - trailing) * np.cos(angle)
    u = 4 * np.pi / wavelength_m * np.cos(off_plane) * np.sin(angle)
    line = np.exp(-0.5j * u * (rotor.root_m + rotor.tip_m)) * np.sinc(u * (rotor.tip_m - rotor.root_m) / (2 * np.pi))
    return (gain * line).astype(np.complex64)


def rotor_echo(rotor: Rotor, wavelength_m: float, off_plane: float, blade_gains: Floats) -> Complex:
    """One revolution of the whole rotor, finely sampled. Unequal blades add lines at the shaft rate."""
    between = 128
    angle = np.linspace(0, 2 * np.pi, between * rotor.blades, endpoint=False)
    blade = blade_echo(rotor, angle, wavelength_m, off_plane).reshape(rotor.blades, between)
    weights = np.fft.ifft(blade_gains)[:, None] * rotor.blades
    return np.fft.ifft(np.fft.fft(blade, axis=0) * weights, axis=0).ravel().astype(np.complex64)


def body_echoes(airframe: Airframe, sounding: Sounding, flight: Flight, amplitude: Complex) -> Complex:
    """The airframe's echoes (bursts, steps) about its own middle; `amplitude` is each scatterer's."""
    first, step = _phases(airframe.position_m, sounding, flight)
    echoes = np.empty((sounding.bursts, sounding.steps), np.complex64)
    _accumulate(_phasors(first) * amplitude.astype(np.complex64), _phasors(step), echoes)
    return echoes


def engine_echoes(
    airframe: Airframe, sounding: Sounding, flight: Flight, rotor: Rotor, rng: np.random.Generator
) -> Complex:
    """The engines' echoes (bursts, steps), each at its own place, with a mean power of 1 in all."""
    off_plane = float(np.arcsin(towards_radar(flight.aspect_deg, flight.elevation_deg)[0]))
    gains = 1 + 0.1 * rng.standard_normal(rotor.blades)
    revolution = rotor_echo(rotor, speed_of_light / sounding.f0_hz, off_plane, gains)
    revolution /= np.sqrt(np.mean(np.abs(revolution) ** 2) * len(airframe.engines_m)) + 1e-12
    time_s, within_s = (
        np.arange(sounding.bursts) / sounding.burst_rate_hz,
        sounding.burst_s * centred_axis(sounding.steps),
    )
    echoes = np.zeros((sounding.bursts, sounding.steps), np.complex64)
    firsts, steps = _phases(airframe.engines_m, sounding, flight)
    for first, step in zip(firsts.T, steps.T):
        # No two engines run at quite one speed, and each wanders.
        rate_hz = rotor.rpm / 60 * (1 + 0.005 * rng.standard_normal())
        turns = rate_hz * time_s * (1 + 3e-4 * rng.standard_normal() * time_s) + rng.random()
        at_burst, in_burst = ((part % 1 * len(revolution)).astype(np.intp) for part in (turns, rate_hz * within_s))
        modulation = np.tile(revolution, 2).take(at_burst[:, None] + in_burst)
        echoes += rotate(modulation, first % 1, step, axis=np.arange(sounding.steps, dtype=float))
    return echoes


def translate(echoes: Complex, sounding: Sounding, flight: Flight) -> Complex:
    """`echoes` with the aircraft's flight along the line of sight, pulse by pulse."""
    time_s = sounding.dwell_s * centred_axis(sounding.bursts)
    range_m = flight.range_m + time_s * (flight.speed_mps + flight.acceleration_mps2 * time_s / 2)
    moved_m = (flight.speed_mps + flight.acceleration_mps2 * time_s) * sounding.burst_s
    carrier, band = -2 * sounding.f0_hz / speed_of_light, -2 * sounding.bandwidth_hz / speed_of_light
    linear = (band * range_m + carrier * moved_m) % sounding.steps
    return rotate(echoes, carrier * range_m % 1, linear, band * moved_m)


def _phases(position_m: Floats, sounding: Sounding, flight: Flight) -> tuple[Floats, Floats]:
    """Each point's phase in turns (bursts, points) at a burst's first step, and its change a step."""
    middle_s = sounding.dwell_s * centred_axis(sounding.bursts)
    ends = centred_axis(sounding.steps)[[0, -1]]
    turns = []
    for u in ends:
        time_s = middle_s + u * sounding.burst_s
        aspect_deg = flight.aspect_deg + np.degrees(time_s * (flight.turn_rad_s + flight.turn_rad_s2 * time_s / 2))
        wavenumber = 2 * (sounding.f0_hz + u * sounding.bandwidth_hz) / speed_of_light
        turns.append(wavenumber * towards_radar(aspect_deg, flight.elevation_deg).T @ position_m.T)
    return turns[0], (turns[1] - turns[0]) / (sounding.steps - 1)


def _phasors(turns: Floats) -> Complex:
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]


@kernel
def _accumulate(start: Complex, advance: Complex, out: Complex) -> None:
    """out[burst, step] = sum over points of start advance^step, both (bursts, points)."""
    points = start.shape[1]
    padded = -(-points // 32) * 32  # whole vectors, with no scalar tail
    x, y = np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    c, s = np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    for burst in range(len(out)):
        for k in range(points):
            x[k], y[k] = start[burst, k].real, start[burst, k].imag
            c[k], s[k] = advance[burst, k].real, advance[burst, k].imag
        for step in range(out.shape[1]):
            real = imag = np.float32(0)
            for k in range(padded):
                a, b = x[k], y[k]
                real += a
                imag += b
                x[k], y[k] = a * c[k] - b * s[k], a * s[k] + b * c[k]
            out[burst, step] = complex(real, imag)
