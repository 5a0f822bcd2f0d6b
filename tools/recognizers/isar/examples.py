"""What an ISAR network learns from: chips from the simulator, the paper's database or a user's file."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.isar.dwells import FIRST_LOOK, Due, DwellBuffers
from nctr.engine.recognizers.isar.imaging.chip import chip, depth_m
from nctr.engine.recognizers.isar.recognizer import accept, worth_classifying
from nctr.tools.recognizers.isar.simulate.images import varied_pictures
from nctr.tools.simulators.aircraft import Airframe
from nctr.tools.training.admission import Channels, admitted, screened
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
    """A user's chips, or the chips of the dwells that the engine would form of their pulses."""
    label, accepted = labels_of(data), accept(data.block)
    if "radar" not in accepted.block.meta:
        if "aspect_deg" in data.block.columns:
            accepted.block.columns["aspect_deg"] = data.block.columns["aspect_deg"]
        return DataSet(accepted.block, label).take(screened(data, accepted, warn))

    found, lost = [], 0
    for stream in admitted(data, accept, warn, by_label=True, times="raw"):
        for due in _dwells(stream, bursts):
            image = (dwell := due.dwell()).focus()
            if image is not None and worth_classifying(image, due.whole):
                found.append((stream.rows[due.row], chip(image), depth_m(image, dwell.radar.cell_m)))
            else:
                lost += 1
    if not found:
        raise NctrError(
            f"no track gave a focused image; each needs {min(FIRST_LOOK, bursts)} bursts, as rows, of a turning target"
        )
    if lost:
        warn(f"{lost:,} of {lost + len(found):,} dwells are badly focused, and are left out")
    last, x, depths_m = map(np.array, zip(*found))
    ends = data.block.take(last)
    return DataSet(Block(ends.kind, ends.source, ends.track, ends.t, {"x": x, "depth_m": depths_m}), label[last])


def _dwells(stream: Channels, bursts: int) -> Iterator[Due]:
    """Each channel's whole dwells. One that has too few bursts for any gives its last early look."""
    block, one_channel = stream.block, np.zeros(len(stream.block), np.int32)
    x, range_start_m = block.columns["x"], block.columns["range_start_m"]
    dues = DwellBuffers(bursts).add(block.meta["radar"], x, block.t, range_start_m, one_channel, stream.fresh)
    channel = stream.fresh.cumsum()
    for _, own in itertools.groupby(dues, lambda due: channel[due.row]):
        looks = list(own)
        yield from [due for due in looks if due.whole] or looks[-1:]
