"""What an ISAR network learns from: chips from the simulator, the paper's database or a user's file."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.isar.dwells import FIRST_LOOK
from nctr.engine.recognizers.isar.imaging.chip import chip, depth_m
from nctr.engine.recognizers.isar.imaging.dwell import Dwell
from nctr.engine.recognizers.isar.recognizer import accept
from nctr.tools.recognizers.isar.simulate.images import varied_pictures
from nctr.tools.simulators.aircraft import Airframe
from nctr.tools.training.bundling import labels_of
from nctr.tools.training.splits import folds_by_track

SHIPPED_IMAGES = 50_000


class Examples(NamedTuple):
    training: DataSet
    validation: DataSet
    origin: str


def simulated(images: int, seed: int, added: Mapping[str, Airframe] | None = None) -> Examples:
    """Varied radars and airframes. Validation has other airframes, and aspects that training leaves out."""
    training = varied_pictures(images, "train", seed, added=added)
    validation = varied_pictures(max(images // 25, 30), "validation", seed, looks=2, added=added)
    return Examples(training.take(np.flatnonzero(training.block.columns["usable"])), validation, "simulation")


def split(data: DataSet, origin: str, seed: int) -> Examples:
    """Hold out whole tracks: a tenth of many, or a quarter of few."""
    block, rng = data.block, np.random.default_rng([seed, 2])
    folds = 10 if len(block) > 1000 else 4
    held = folds_by_track(block.track, labels_of(data), folds, rng, block.columns.get("aspect_deg")) == 0
    return Examples(data.take(np.flatnonzero(~held)), data.take(np.flatnonzero(held)), origin)


def chips_of(data: DataSet, bursts: int, warn: Callable[[str], None]) -> DataSet:
    """A user's chips, or the chips of each dwell of `bursts` rows in their pulses."""
    label, accepted = labels_of(data), accept(data.block)
    good = np.isfinite(data.block.t)
    for rows, fault in accepted.faults:
        warn(f"{rows.sum():,} rows are left out: {fault}")
        good &= ~rows
    if not good.any():
        raise NctrError("no row of the data can be used")
    if "radar" not in accepted.block.meta:
        if "aspect_deg" in data.block.columns:
            accepted.block.columns["aspect_deg"] = data.block.columns["aspect_deg"]
        return DataSet(accepted.block, label).take(np.flatnonzero(good))

    block, track, found, lost = accepted.block, np.array(data.block.track), [], 0
    streams = [track, label] if data.sources is None else [track, label, data.sources]
    stream = np.unique(np.stack(streams), axis=1, return_inverse=True)[1]
    for number in np.unique(stream[good]):
        rows = np.flatnonzero(good & (stream == number))
        rows = rows[np.unique(block.t[rows], return_index=True)[1]]
        for start in range(0, len(rows) - min(FIRST_LOOK, bursts) + 1, bursts):
            part = rows[start : start + bursts]
            image = Dwell.of(block.take(part)).focus()
            if image is None or not image.usable:
                lost += 1
            else:
                found.append((part[-1], chip(image), depth_m(image, block.meta["radar"].cell_m)))
    if not found:
        raise NctrError(
            f"no track gave a focused image; each needs {min(FIRST_LOOK, bursts)} bursts, as rows, of a turning target"
        )
    if lost:
        warn(f"{lost:,} of {lost + len(found):,} dwells are badly focused, and are left out")
    last, x, depths_m = map(np.array, zip(*found))
    return DataSet(
        Block(block.kind, block.source, track[last], block.t[last], {"x": x, "depth_m": depths_m}), label[last]
    )
