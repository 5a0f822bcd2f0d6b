"""A scene: several objects seen by several sensors at once, and what each object really is."""

from typing import NamedTuple

import numpy as np

from nctr.adapters.files.ordering import in_time_order
from nctr.engine.block import Batch, Block
from nctr.engine.tree import UNKNOWN
from nctr.tools.simulators import hrrp, midcourse
from nctr.tools.simulators.scattering import CELL_M, CELLS, add_noise

DURATION_S = 20.0
RADARS = {"radar-1": (20.0, DURATION_S), "radar-2": (10.0, DURATION_S / 2)}  # SNR in dB, and when it stops


class Scene(NamedTuple):
    batch: Batch
    truth: dict[str, str]  # each track's class; `unknown` where it is none that nctr knows


def scene(seed: int) -> Scene:
    """A midcourse group and two aircraft, one with a transponder, and a track on nothing but noise."""
    rng = np.random.default_rng(seed)
    truth = {str(number): label for number, label in enumerate((*midcourse.CLASSES, "mig29", "b737", UNKNOWN), 1)}
    blocks = []
    for track, label in truth.items():
        body = int(rng.integers(2**32))
        for view, (source, (snr_db, stop_s)) in enumerate(RADARS.items()):
            t = np.arange(view / 20, stop_s, 1 / hrrp.RATE_HZ)
            if label == UNKNOWN:
                x = add_noise(np.ones((len(t), CELLS), np.complex64), -60, rng)
            else:
                x = add_noise(hrrp.track_profiles(label, t, np.random.default_rng(body), rng), snr_db, rng)
            blocks.append(Block("hrrp", source, track, t, {"x": np.abs(x)}, {"cell_m": CELL_M}))
        if label == "b737":
            t = np.arange(0, DURATION_S, 4.0)
            blocks.append(
                Block("evidence", "iff", track, t, {"mass": np.full((len(t), 1), 0.8)}, {"classes": ["airliner"]})
            )
    return Scene(in_time_order(Batch(blocks)), truth)
