"""Aircraft as point scatterers, and what a radar sees of them from one direction.

Axes: x towards the nose, y to port, z up, in metres from the middle of the airframe. Aspect is 0 from
ahead and 90 from port; elevation is positive from above.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nctr.engine.errors import NctrError, suggest
from nctr.tools.simulators.outlines import GENERIC, TYPES, Nacelle, Outline, Surface

Floats = NDArray[np.float64]

NAMES = (*TYPES, *GENERIC)
PAPER_SCATTERERS = 186
# One airframe differs from the next, and from our estimate of it, by about this much (standard deviations).
_SIZE_SPREAD = 0.015
_PART_SPREAD = 0.04


@dataclass(frozen=True)
class Airframe:
    """One individual aircraft."""

    position_m: Floats  # (scatterers, 3)
    amplitude: Floats  # (scatterers,)
    engines_m: Floats  # (engines, 3): where the blades are seen
    shadowing: float = 0.0  # 0: every scatterer shows from everywhere; 1: the far side is hidden

    def seen_from(self, aspect_deg: float, elevation_deg: float = 0.0) -> tuple[Floats, Floats]:
        """Each scatterer's distance beyond the middle of the aircraft in metres, and its amplitude.

        Shadowing dims what lies behind the fuselage, and less so whatever is far along the line of sight.
        """
        towards = towards_radar(aspect_deg, elevation_deg)
        range_m = -self.position_m @ towards
        side = self.position_m[:, 1] / max(np.abs(self.position_m[:, 1]).max(), 1e-9)
        hidden = np.clip(-4 * side * towards[1], 0, 1) * np.hypot(towards[0], towards[1]) ** 8
        depth = (range_m - range_m.min()) / max(np.ptp(range_m), 1e-9)
        return range_m, self.amplitude * (1 - 0.9 * self.shadowing * hidden) * (1 - 0.5 * self.shadowing * depth)


def towards_radar(aspect_deg: float | Floats, elevation_deg: float = 0.0) -> Floats:
    """The unit vector from the aircraft to the radar, (3,) or (3, aspects)."""
    aspect, elevation = np.radians(aspect_deg), np.radians(elevation_deg)
    level = np.cos(elevation)
    return np.array([level * np.cos(aspect), level * np.sin(aspect), np.full_like(aspect, np.sin(elevation))])


def nominal_airframe(name: str) -> Airframe:
    """The paper's model of a type: equal scatterers, evenly spaced along its outline."""
    outline = TYPES[name]
    position_m = _along(_edges(outline), PAPER_SCATTERERS, 0.5)
    return Airframe(_centred(position_m, outline), np.ones(len(position_m)), _engines(outline))


def draw_airframe(name: str, rng: np.random.Generator) -> Airframe:
    """A random individual of a type, or for `fighter`, `airliner` and `aircraft`, of some other type."""
    if name not in NAMES:
        raise NctrError(f"no outline of {name!r}; {suggest(name, NAMES)}")
    outline = _perturbed(TYPES[name], rng) if name in TYPES else GENERIC[name](rng)
    # Models range from a bare plan view to one with every fin and duct, and aerials along the spine.
    edges = _edges(outline, fins=rng.random() < 0.8, ducts=rng.random() < 0.7)
    if rng.random() < 0.25:
        spine = np.array([[rng.uniform(0.1, 0.4), 0, 0.04], [rng.uniform(0.7, 0.95), 0, 0.04]])
        edges = np.concatenate([edges, [outline.length_m * spine]])
    count = int(rng.integers(60, 220))
    position_m = _along(edges, count, rng.random() + rng.uniform(0, 0.4) * rng.standard_normal(count))
    return vary(Airframe(_centred(position_m, outline), np.ones(count), _engines(outline)), rng)


def vary(airframe: Airframe, rng: np.random.Generator) -> Airframe:
    """Another individual of the same shape: its size, its scatterers' strengths and its shadowing differ."""
    stretch = 1 + _SIZE_SPREAD * (rng.standard_normal() + 0.5 * rng.standard_normal(3))
    shape = airframe.position_m.shape
    jitter_m = rng.uniform(0, 0.004) * np.ptp(airframe.position_m[:, 0]) * rng.standard_normal(shape)
    position_m, engines_m = airframe.position_m * stretch + jitter_m, airframe.engines_m * stretch
    amplitude = airframe.amplitude * np.exp(rng.uniform(0, 0.7) * rng.standard_normal(len(position_m)))
    for engine_m in engines_m:  # inlets are cavities, and among the brightest parts
        amplitude[np.argmin(np.linalg.norm(position_m - engine_m, axis=1))] *= rng.uniform(1, 4)
    return Airframe(position_m, amplitude, engines_m, float(np.clip(rng.uniform(-0.3, 1), 0, 1)))


def down_range(
    name: str, rng: np.random.Generator, aspect_deg: float, elevation_deg: float = 0.0
) -> tuple[Floats, Floats]:
    """One look at a new random airframe: its scatterers' down-range positions in metres, and amplitudes."""
    return draw_airframe(name, rng).seen_from(aspect_deg, elevation_deg)


def _perturbed(outline: Outline, rng: np.random.Generator) -> Outline:
    def near(value: float) -> float:
        return value * (1 + _PART_SPREAD * rng.standard_normal())

    def moved(station_m: float) -> float:
        return station_m + 0.2 * _PART_SPREAD * outline.length_m * rng.standard_normal()

    surfaces = tuple(
        replace(
            part,
            station_m=moved(part.station_m),
            root_chord_m=near(part.root_chord_m),
            tip_chord_m=near(part.tip_chord_m),
            sweep_deg=part.sweep_deg + 25 * _PART_SPREAD * rng.standard_normal(),
        )
        for part in outline.surfaces
    )
    nacelles = tuple(
        replace(part, station_m=moved(part.station_m), length_m=near(part.length_m)) for part in outline.nacelles
    )
    body = tuple((station_m, near(half_m)) for station_m, half_m in outline.body)
    return Outline(outline.length_m, body, surfaces, nacelles)


def _surface_corners(part: Surface) -> Floats:
    dihedral = np.radians(part.dihedral_deg)
    tip = part.station_m + part.length_m * np.tan(np.radians(part.sweep_deg))
    stations = [part.station_m, tip, tip + part.tip_chord_m, part.station_m + part.root_chord_m]
    out = part.length_m * np.array([0, 1, 1, 0])
    return np.column_stack([stations, part.offset_m + out * np.cos(dihedral), part.height_m + out * np.sin(dihedral)])


def _nacelle_corners(part: Nacelle) -> Floats:
    stations = part.station_m + part.length_m * np.array([1, 0, 0, 1])
    offsets = part.offset_m + part.width_m / 2 * np.array([-1, -1, 1, 1])
    return np.column_stack([stations, offsets, np.full(4, part.height_m)])


def _both_sides(points: Floats) -> list[Floats]:
    """`points` (n, 3), and their mirror image unless they lie about the centre line."""
    return [points] if abs(points[:, 1].mean()) < 1e-6 else [points, points * [1, -1, 1]]


def _edges(outline: Outline, fins: bool = True, ducts: bool = True) -> Floats:
    """The outline as straight edges (edges, 2 ends, 3), in station, offset and height."""
    lines = [np.column_stack([outline.body, np.zeros(len(outline.body))])]
    lines += [_surface_corners(part) for part in outline.surfaces if fins or part.dihedral_deg < 45]
    half_width_m = lines[0][:, 1].max()
    lines += [_nacelle_corners(part) for part in outline.nacelles if ducts or part.offset_m > half_width_m]
    return np.concatenate([np.stack([side[:-1], side[1:]], 1) for line in lines for side in _both_sides(line)])


def _along(edges: Floats, count: int, phase: float | Floats) -> Floats:
    """`count` points spread along the edges, each `phase` of a spacing from its even place."""
    lengths = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1)
    ends = np.cumsum(lengths)
    distance = (np.arange(count) + phase) / count % 1 * ends[-1]
    edge = np.searchsorted(ends, distance)
    back = (ends[edge] - distance) / lengths[edge]
    return edges[edge, 1] + back[:, None] * (edges[edge, 0] - edges[edge, 1])


def _centred(points: Floats, outline: Outline) -> Floats:
    return points * [-1, 1, 1] + [outline.length_m / 2, 0, 0]


def _engines(outline: Outline) -> Floats:
    faces = [np.array([[part.station_m, part.offset_m, part.height_m]]) for part in outline.nacelles]
    return _centred(np.concatenate([side for face in faces for side in _both_sides(face)]), outline)
