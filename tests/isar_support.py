"""Echoes for the imaging tests, summed directly from the radar equation."""

import numpy as np
import scipy.io

from nctr.engine.recognizers.isar.imaging.quality import entropy
from support import ROOT, public_data

ISAR = ROOT / "models_onnx" / "isar"
LIGHT_MPS = 299_792_458.0
F0_HZ, BANDWIDTH_HZ = 5e9, 5e8
CELL_M = LIGHT_MPS / (2 * BANDWIDTH_HZ)
META = {"f0_hz": F0_HZ, "bandwidth_hz": BANDWIDTH_HZ}


def echoes(seed=0, *, bursts=128, steps=64, turn_rad=0.05, walk_cells=0.0, within_cells=0.0, points=14):
    """(bursts, steps) of random points that turn through `turn_rad` in all."""
    across_m, along_m = np.random.default_rng(seed).uniform(-4, 4, (2, points, 1, 1))
    u = np.arange(steps) / steps - 0.5
    angle = turn_rad * (np.arange(bursts)[:, None] / bursts - 0.5)
    moved_m = CELL_M * (np.reshape(walk_cells, (-1, 1)) + np.reshape(within_cells, (-1, 1)) * u)
    range_m = across_m * np.sin(angle) + along_m * np.cos(angle) + moved_m
    return np.exp(-4j * np.pi * (F0_HZ + BANDWIDTH_HZ * u) * range_m / LIGHT_MPS).sum(0).astype(np.complex64)


def disturbed(x, seed):
    """`x` with a smooth range walk of 10 to 25 cells, and a random phase on each burst."""
    rng = np.random.default_rng(seed)
    walk = np.polyval([*rng.uniform(-1, 1, 2), 0], np.linspace(-1, 1, len(x)))
    walk = walk / np.ptp(walk) * rng.uniform(10, 25) + rng.random()
    return x * np.exp(2j * np.pi * (rng.random((len(x), 1)) - np.outer(walk, np.arange(x.shape[1])) / x.shape[1]))


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def entropy_of(image):
    return entropy(np.abs(image) ** 2)


def public_record(name, variable):
    return scipy.io.loadmat(public_data(f"isar/{name}"))[variable].T
