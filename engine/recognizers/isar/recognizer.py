"""ISAR: a track's pulses are focused into an image, and a network names the aircraft in it."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import Accepted, Job, Observed, Recognizer, declared, not_finite
from nctr.engine.recognizers.isar import TOPIC
from nctr.engine.recognizers.isar.dwells import FIRST_LOOK, Due, DwellBuffers
from nctr.engine.recognizers.isar.imaging.chip import SIZE, chip, depth_m, size_features
from nctr.engine.recognizers.isar.imaging.focus import MIN_BURSTS, Focused
from nctr.engine.recognizers.isar.imaging.waveforms import Radar

MAX_BURSTS = 4096
# An early look that resolves the target into fewer Doppler cells would only dilute the whole dwell's evidence.
_EARLY_DOPPLER_CELLS = 20
_LOOK_BLOCKS = 4  # a look is described by the chip's mean level in 4 x 4 blocks


class Accepts(msgspec.Struct, forbid_unknown_fields=True):
    bursts: Annotated[int, Meta(ge=MIN_BURSTS, le=MAX_BURSTS)] = 512  # in a dwell


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True):
    chip: Annotated[int, Meta(ge=SIZE, le=SIZE)] = SIZE


class IsarRecognizer(Recognizer):
    """Rows are pulses, or else chips (rows, SIZE, SIZE) that are already formed, as in a data set."""

    kind = TOPIC.name
    from_echoes = True
    changes_arrays = False
    slow = mixing = True
    times = "raw"  # a dwell's times are judged once it is whole
    needs = ("range_rate_mps",)

    def __init__(self, bundle: Bundle, config: Config) -> None:
        declared(bundle, "preprocessing", Preprocessing)
        self._buffers = DwellBuffers(declared(bundle, "accepts", Accepts).bursts)
        self._model, self._classes = Model.checked(bundle), len(bundle.manifest.classes)

    def accept(self, block: Block) -> Accepted:
        return accept(block)

    def observe(
        self, block: Block, channel: np.ndarray, fresh: np.ndarray, range_rate_mps: np.ndarray
    ) -> Observed | list[Job]:
        x = block.columns["x"]
        if x.ndim == 3:
            return Observed(scores(self._model, x, block.columns["depth_m"]))
        due = self._buffers.add(block.meta["radar"], x, block.t, block.columns["range_start_m"], channel, fresh)
        return [Job(one.row, partial(self._recognise, one, float(range_rate_mps[one.row])), one.bytes) for one in due]

    def end(self, channel: np.ndarray) -> None:
        self._buffers.drop(channel)

    def inherit(self, older: Self) -> None:
        if older._buffers.bursts == self._buffers.bursts:
            self._buffers = older._buffers

    def example(self) -> Block:
        turns = np.outer(np.arange(FIRST_LOOK), np.linspace(0, 0.3, 16)) + np.linspace(0, 5, 16) ** 2
        meta = {"f0_hz": 1e10, "bandwidth_hz": 5e8}
        return Block(self.kind, "", "", np.arange(FIRST_LOOK) / 1e3, {"x": np.exp(2j * np.pi * turns)}, meta)

    def _recognise(self, due: Due, range_rate_mps: float) -> Scores:
        dwell = replace(due.dwell(), range_rate_mps=range_rate_mps)
        image = dwell.focus()
        if image is not None and worth_classifying(image, due.whole):
            return scores(self._model, chip(image)[None], np.array([depth_m(image, dwell.radar.cell_m)]))
        # NaN scores are total ignorance. An early look says nothing at all, since a better one is coming.
        rows = int(due.whole)
        unknown = np.full((rows, self._classes), np.nan, np.float32)
        return Scores(unknown, np.zeros((rows, _LOOK_BLOCKS**2), np.float32), np.zeros((rows, 0), np.float32))


def worth_classifying(image: Focused, whole: bool) -> bool:
    return image.usable and (whole or image.doppler.width >= _EARLY_DOPPLER_CELLS)


def accept(block: Block) -> Accepted:
    """Pulses with their `Radar` in meta and a `range_start_m`, or chips with a `depth_m`."""
    x = block.column("x")
    if x.shape[1:] == (SIZE, SIZE) and x.dtype.kind != "c":
        with np.errstate(invalid="ignore"):
            columns = {"x": x.astype(np.uint8), "depth_m": _one_number(block, "depth_m", np.nan)}
        fault = Rejected("scale", "a chip's grey levels are whole numbers from 0 to 255")
        wrong = (columns["x"] != x).any(axis=(1, 2))
        return Accepted(block.with_rows(block.track, block.t, columns, {}), [(wrong, fault)] * bool(wrong.any()))
    radar, x = block.read_meta(Radar), block.samples()
    if x.dtype.kind != "c":
        raise Rejected("dtype", "pulses must be complex, or have a last axis of I and Q: an image needs their phase")
    radar.cells(x.shape[1])
    if "range_start_m" in block.columns and radar.bandwidth_hz is None:
        raise Rejected("meta", "range_start_m needs bandwidth_hz, which gives the size of a range cell")
    columns = {"x": x, "range_start_m": _one_number(block, "range_start_m", 0.0)}
    block = block.with_rows(block.track, block.t, columns, {"radar": radar})
    return Accepted(block, not_finite(block))


def model_inputs(chips: np.ndarray, depth_m: np.ndarray) -> dict[str, np.ndarray]:
    return {"x": chips, "size": size_features(depth_m)}


def scores(model: Model, chips: np.ndarray, depth_m: np.ndarray) -> Scores:
    blocks = chips.reshape(len(chips), _LOOK_BLOCKS, SIZE // _LOOK_BLOCKS, _LOOK_BLOCKS, SIZE // _LOOK_BLOCKS)
    look = (blocks.mean(axis=(2, 4)) / 255).reshape(len(chips), -1).astype(np.float32)
    return Scores(model(model_inputs(chips, depth_m)), look, np.zeros((len(chips), 0), np.float32))


def _one_number(block: Block, name: str, default: float) -> np.ndarray:
    return block.scalars(name) if name in block.columns else np.full(len(block), default)
