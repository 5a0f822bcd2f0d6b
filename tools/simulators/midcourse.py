"""Notional midcourse objects: their shapes and how they turn. Every sensor's simulator shares these."""

from dataclasses import dataclass, field

import numpy as np

CLASSES = ("warhead", "replica_decoy", "simple_decoy", "sphere_decoy", "bus", "fragment")


@dataclass(frozen=True)
class Shape:
    """A convex body of revolution about z, nose first, with joints around it and fittings on it."""

    outline_m: np.ndarray  # (vertices, 2): z and radius, from the nose back to the rim of the flat base
    nose_radius_m: float = 0.0  # of a spherical cap on the first vertex; with no other vertex, a sphere
    edge_strength: float = 1.0  # of the outline's corners: 1 is sharp, less is rounded
    joints: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # z in m, strength
    fittings: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # x, y, z in m, sqrt RCS in m

    @property
    def is_sphere(self) -> bool:
        return len(self.outline_m) == 1


@dataclass(frozen=True)
class Motion:
    """The body spins about its axis, which sweeps a cone. A cone of 90 degrees is a tumble."""

    cone_deg: float
    cone_hz: float
    spin_hz: float
    cone_phase: float
    spin_phase: float

    def line_of_sight(self, t: np.ndarray, view_deg: float) -> np.ndarray:
        """Unit vectors (rows, 3) to a sensor in body axes; the sensor is `view_deg` off the cone's axis."""
        view, cone = np.radians(view_deg), np.radians(self.cone_deg)
        sweep = 2 * np.pi * self.cone_hz * t + self.cone_phase
        spin = 2 * np.pi * self.spin_hz * t + self.spin_phase
        x = np.sin(view) * np.cos(sweep) * np.cos(cone) - np.cos(view) * np.sin(cone)
        y = -np.sin(view) * np.sin(sweep)
        z = np.sin(view) * np.cos(sweep) * np.sin(cone) + np.cos(view) * np.cos(cone)
        return np.stack([x * np.cos(spin) + y * np.sin(spin), y * np.cos(spin) - x * np.sin(spin), z], axis=1)


def draw_shape(label: str, rng: np.random.Generator) -> Shape:
    """One object of a class. The replica has the warhead's sizes and differs only in surface detail."""
    between = rng.uniform
    if label == "sphere_decoy":
        return Shape(np.zeros((1, 2)), nose_radius_m=between(0.3, 1.0))
    if label == "fragment":
        size, count = between(0.2, 1.2), rng.integers(2, 7)
        corners = np.column_stack([between(-size / 2, size / 2, (count, 3)), between(0.02, 0.1, count)])
        radius = size * between(0.1, 0.4)
        return Shape(np.array([[0.01, radius], [-0.01, radius]]), edge_strength=0.5, fittings=corners)
    if label == "bus":
        length, radius, count = between(2.4, 4.0), between(0.6, 1.0), rng.integers(3, 8)
        outline = np.array([[0.5, between(0.4, 0.7)], [between(0.1, 0.3), 1], [-0.5, 1]]) * [length, radius]
        around = between(0, 2 * np.pi, count)
        z = between(-0.6, 0.1, count) * length
        fittings = np.column_stack([radius * np.cos(around), radius * np.sin(around), z, between(0.04, 0.15, count)])
        return Shape(outline, fittings=fittings)
    if label == "simple_decoy":
        length, radius = between(1.0, 2.0), between(0.3, 0.6)
        return _cone(length, radius, between(0.01, 0.04), between(0.8, 1.0), np.empty((0, 2)))
    length, radius, nose = between(1.6, 2.4), between(0.28, 0.42), between(0.04, 0.09)
    if label == "warhead":
        joints = np.column_stack([[between(0.1, 0.25), between(-0.3, -0.15)], between(0.35, 0.7, 2)])
        return _cone(length, radius, nose, between(0.8, 1.0), joints)
    if label == "replica_decoy":
        joints = np.column_stack([[between(0.0, 0.25), between(-0.3, -0.05)], between(0.05, 0.4, 2)])
        return _cone(length, radius, nose, between(0.7, 1.0), joints)
    raise ValueError(f"no midcourse class {label!r}")


def _cone(length_m: float, radius_m: float, nose_m: float, edge: float, joints: np.ndarray) -> Shape:
    outline = np.array([[length_m / 2 - nose_m, nose_m], [-length_m / 2, radius_m]])
    return Shape(outline, nose_m, edge, joints * [length_m, 1])


# The ranges of the cone's half angle in degrees, its rate in Hz and the spin rate in Hz.
_MOTIONS = {
    "warhead": ((2, 10), (0.3, 1.0), (2.0, 4.0)),
    "replica_decoy": ((5, 20), (0.4, 1.5), (1.0, 4.0)),
    "simple_decoy": ((40, 90), (0.1, 0.8), (0.0, 1.0)),
    "sphere_decoy": ((0, 90), (0.1, 0.8), (0.0, 1.0)),
    "bus": ((60, 90), (0.02, 0.2), (0.0, 0.3)),
    "fragment": ((70, 90), (0.3, 2.0), (0.0, 2.0)),
}


def draw_motion(label: str, rng: np.random.Generator) -> Motion:
    cone_deg, cone_hz, spin_hz = (rng.uniform(*limits) for limits in _MOTIONS[label])
    return Motion(cone_deg, cone_hz, spin_hz, rng.uniform(0, 2 * np.pi), rng.uniform(0, 2 * np.pi))
