"""Infrared intensity of a point target: each track and band has a window, and each window is one look."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import NctrError, Rejected
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import Accepted, Observed, Recognizer, accept_alike, declared
from nctr.engine.recognizers.ir import TOPIC
from nctr.engine.recognizers.ir.features import NAMES, describe
from nctr.engine.recognizers.ir.patterns import PATTERNS, pattern_features
from nctr.engine.recognizers.ir.radiance import Band
from nctr.engine.recognizers.ir.windows import MAX_BRIDGE, MAX_WINDOW, Grid, Windows
from nctr.engine.transport.wire import Array

MAX_RUN = 2**20  # samples in a row, and ticks of the grid that it may span
BAND_SLACK = 1.1  # how far a band may reach beyond those that a model was trained on
FINGERPRINT = 16  # features by which two windows are told apart

Wavelength = Annotated[float, Meta(ge=0.2, le=1000)]


class IrMeta(msgspec.Struct):
    band_um: tuple[Wavelength, Wavelength] | None = None
    rate_hz: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None

    def __post_init__(self) -> None:
        if self.band_um and self.band_um[0] >= self.band_um[1]:
            raise ValueError("band_um must be [low, high]")


class Accepts(msgspec.Struct, forbid_unknown_fields=True):
    bands_um: list[tuple[Wavelength, Wavelength]] = []  # that it was trained on; with none, it takes any


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True):
    grid: Grid
    # Convolution features, if the model has them, follow those of `ir_features`.
    dilations: list[Annotated[int, Meta(ge=1, le=MAX_WINDOW)]] = []
    thresholds: Array | None = None  # (dilations, patterns, any)


class Features:
    """From windows to a model's input."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._dilations = np.array(preprocessing.dilations, np.int64)
        given = preprocessing.thresholds
        self._thresholds = given.numpy().astype(np.float32) if given else np.zeros((0, len(PATTERNS), 1), np.float32)
        if self._thresholds.shape[:-1] != (len(self._dilations), len(PATTERNS)):
            raise NctrError(f"thresholds must have the shape ({len(self._dilations)}, {len(PATTERNS)}, any)")
        self.width = len(NAMES) + self._thresholds.size

    def __call__(self, windows: np.ndarray, band_um: Band | None) -> np.ndarray:
        features, curves = describe(windows, band_um)
        if not len(self._dilations):
            return features
        return np.hstack([features, pattern_features(curves, self._dilations, self._thresholds)])


class IrRecognizer(Recognizer):
    kind = TOPIC.name
    from_echoes = False
    changes_arrays = False
    mixing = True
    times = "evened"
    needs = ("period_s",)

    def __init__(self, bundle: Bundle, config: Config) -> None:
        self._name, self._classes = bundle.name, len(bundle.manifest.classes)
        self._accepts = declared(bundle, "accepts", Accepts)
        preprocessing = declared(bundle, "preprocessing", Preprocessing)
        self._windows, self._features = Windows(preprocessing.grid), Features(preprocessing)
        self._model = Model.checked(bundle)
        if [(one.name, one.shape[1:]) for one in self._model.session.get_inputs()] != [("x", [self._features.width])]:
            raise NctrError(f"bundle {bundle.name}: the model does not take the {self._features.width} features as x")

    def accept(self, block: Block) -> Accepted:
        return accept(block, self._accepts, self._windows.grid, self._name)

    def observe(self, block: Block, channel: np.ndarray, fresh: np.ndarray, period_s: np.ndarray) -> Observed:
        """A run that completes several windows gives the mean of their logits."""
        parts = list(self._score(block, channel, fresh, period_s))
        if not parts:
            return Observed(
                scores(np.zeros((0, self._classes), np.float32), np.zeros((0, FINGERPRINT))), np.zeros(0, int)
            )
        rows, logits, features = map(np.concatenate, zip(*parts))
        if (rows[1:] == rows[:-1]).any():
            rows, first, count = np.unique(rows, return_index=True, return_counts=True)
            logits, features = np.add.reduceat(logits, first) / count[:, None].astype(np.float32), features[first]
        return Observed(scores(logits, features), rows)

    def _score(
        self, block: Block, channel: np.ndarray, fresh: np.ndarray, period_s: np.ndarray
    ) -> Iterator[tuple[np.ndarray, ...]]:
        rate_hz = block.columns.get("rate_hz", block.meta["rate_hz"])
        for windows, rows in self._windows.add(block.columns["x"], block.t, rate_hz, channel, fresh, period_s):
            features = self._features(windows, block.meta["band_um"])
            yield rows, self._model({"x": features}), features[:, :FINGERPRINT].copy()

    def inherit(self, older: "IrRecognizer") -> None:
        self._windows.inherit(older._windows)

    def example(self) -> Block:
        self._windows.inherit(self._windows)  # so that a reload compiles nothing
        x = np.random.default_rng(0).random((1, self._windows.grid.window))
        return Block(self.kind, "", "", 0, {"x": x}, {"band_um": next(iter(self._accepts.bands_um), None)})


def scores(logits: np.ndarray, features: np.ndarray) -> Scores:
    """A window with any new sample is a new look, so the look is a fingerprint: the features' last digits."""
    look = np.modf(features[:, :FINGERPRINT].astype(np.float32) * np.float32(1024))[0]
    return Scores(logits, look, np.zeros((len(logits), 0), np.float32))


def runs(block: Block) -> np.ndarray:
    """The column x as (rows, samples) of float32."""
    x = block.column("x")
    if x.dtype.kind == "c" or x.ndim > 2 or 0 in x.shape[1:]:
        raise Rejected("shape", f"x is {x.dtype} of shape {x.shape}; expected real samples (rows,) or runs (rows, m)")
    if x.ndim == 2 and x.shape[1] > MAX_RUN:
        raise Rejected("limit", f"a run has more than {MAX_RUN:,} samples")
    with np.errstate(over="ignore"):
        return (x if x.ndim == 2 else x[:, None]).astype(np.float32, copy=False)


def accept(block: Block, accepts: Accepts, grid: Grid, name: str) -> Accepted:
    """The rows as runs, with the band that the features are to use in meta."""
    rates_hz = accept_alike(block, "rate_hz", lambda one: accept(one, accepts, grid, name))
    meta, x = block.read_meta(IrMeta), runs(block)
    if grid.rate_hz and meta.rate_hz and meta.rate_hz * MAX_BRIDGE < grid.rate_hz:
        least_hz = grid.rate_hz / MAX_BRIDGE
        raise Rejected("no_model", f"rate_hz is {meta.rate_hz:g}, and model {name} accepts {least_hz:g} or more")
    if grid.rate_hz and meta.rate_hz and x.shape[1] / meta.rate_hz > (longest_s := MAX_RUN / grid.rate_hz):
        raise Rejected("limit", f"a run lasts longer than {longest_s:g} s")
    settled = {"band_um": _band(meta.band_um, accepts.bands_um, name), "rate_hz": meta.rate_hz}
    columns = {"x": x} if rates_hz is None else {"x": x, "rate_hz": rates_hz}
    return screened(block.with_rows(block.track, block.t, columns, settled), x, meta)


def screened(block: Block, x: np.ndarray, meta: IrMeta) -> Accepted:
    """The block with the faults and the band of its runs `x`, which depend on no model. A NaN in a run is a gap."""
    faults = []
    if not np.isfinite(x).all():
        unusable = np.isinf(x).any(axis=1) | np.isnan(x).all(axis=1)
        faults.append((unusable, Rejected("not_finite", "x holds an infinity, or nothing but NaN")))
    return Accepted(block, faults, "{:g}-{:g} um".format(*meta.band_um) if meta.band_um else "")


def _band(given: Band | None, trained: list[Band], name: str) -> Band | None:
    if not trained:
        return None
    if given is None and len(trained) == 1:
        return trained[0]
    low, high = min(band[0] for band in trained), max(band[1] for band in trained)
    if given is None or given[0] < low / BAND_SLACK or given[1] > high * BAND_SLACK:
        stated = "band_um is {:g} to {:g}".format(*given) if given else "band_um is not given"
        raise Rejected("no_model", f"{stated}, and model {name} accepts bands within {low:g} to {high:g} um")
    return given
