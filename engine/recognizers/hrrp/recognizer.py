"""High-resolution range profiles: each row is one look, classified by itself."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import Accepted, Observed, Recognizer, accept_alike, declared, not_finite
from nctr.engine.recognizers.hrrp import TOPIC
from nctr.engine.recognizers.hrrp.profiles import Prepared, amplitude, prepare

MAX_CELLS = 65_536
MAX_STRETCH = 4.0  # how much finer or coarser than the model's a cell may be, and how much shorter a window
HARMONICS = 4  # of the aspect angle, as a model is given it
_INFINITY_BITS = np.float32(np.inf).view(np.uint32)

Scale = Literal["linear", "db"]
CellSize = Annotated[float, Meta(gt=1e-6, lt=1e6)]


class HrrpMeta(msgspec.Struct):
    cell_m: CellSize | None = None
    scale: Scale | None = None


class Accepts(msgspec.Struct, forbid_unknown_fields=True):
    cells: Annotated[int, Meta(ge=1, le=MAX_CELLS)]
    cell_m: CellSize | None = None
    scale: Scale = "linear"  # of rows that do not say
    aspect: bool = False  # whether the model has an input for the aspect angle

    def describe(self) -> str:
        if self.cell_m is None:
            return f"{self.cells} cells"
        return (
            f"{self.cells} cells of {self.cell_m:g} m or, with cell_m given, cells of "
            f"{self.cell_m / MAX_STRETCH:g} to {self.cell_m * MAX_STRETCH:g} m "
            f"that span at least {self.cells * self.cell_m / MAX_STRETCH:g} m"
        )


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True):
    """`centred` is nctr's own. The others are for models trained elsewhere, and leave a row where it is."""

    normalise: Literal["centred", "none", "peak", "l2", "zscore"] = "centred"
    input: str = "x"
    shape: list[int] | None = None  # of one row as the model takes it, if not (cells,)
    dtype: Literal["float32", "float64"] = "float32"


class HrrpRecognizer(Recognizer):
    kind = TOPIC.name
    from_echoes = True
    changes_arrays = False
    mixing = True
    times = "stamped"

    def __init__(self, bundle: Bundle, config: Config) -> None:
        self._name = bundle.name
        self._accepts = declared(bundle, "accepts", Accepts)
        self._preprocessing = declared(bundle, "preprocessing", Preprocessing)
        self._model = Model.checked(bundle)

    def accept(self, block: Block) -> Accepted:
        return accept(block, self._accepts, self._preprocessing, self._name)

    def observe(self, block: Block, channel: np.ndarray, fresh: np.ndarray) -> Observed:
        inputs, prepared = model_inputs(block, self._accepts, self._preprocessing)
        return Observed(Scores(self._model(inputs), prepared.look, prepared.cues, block.columns.get("aspect_deg")))

    def example(self) -> Block:
        cells, cell_m = self._accepts.cells, self._accepts.cell_m
        if cell_m is not None and self._preprocessing.normalise == "centred":  # so that it is resampled
            return Block(self.kind, "", "", 0, {"x": np.ones((1, cells))}, {"cell_m": cell_m * 2})
        return Block(self.kind, "", "", 0, {"x": np.ones((1, cells))})


def accept(block: Block, accepts: Accepts, preprocessing: Preprocessing, name: str) -> Accepted:
    """The rows with their scale and their `stretch` to the model's cell size settled in meta."""
    cells_m = accept_alike(block, "cell_m", lambda one: accept(one, accepts, preprocessing, name))
    meta, x = block.read_meta(HrrpMeta), block.samples()
    cells, own = x.shape[1], preprocessing.normalise == "centred"
    stretch = accepts.cell_m / meta.cell_m if accepts.cell_m and meta.cell_m else None
    if stretch is None or not own:
        fits = cells == accepts.cells and abs((stretch or 1) - 1) < 0.01
    else:
        slack = MAX_STRETCH * 1.001
        fits = 1 / slack <= stretch <= slack and cells / stretch >= accepts.cells / slack and cells <= MAX_CELLS
    if not fits:
        given = f"{cells} cells" + (f" of {meta.cell_m:g} m" if meta.cell_m else "")
        wanted = accepts.describe() if own else f"{accepts.cells} cells of the size it was calibrated on"
        raise Rejected("no_model", f"profiles have {given}, and model {name} accepts {wanted}")
    scale = "linear" if x.dtype.kind == "c" and meta.scale is None else meta.scale or accepts.scale
    if scale == "db" and x.dtype.kind == "c":
        raise Rejected("meta", "complex profiles cannot have scale=db")
    if not own and scale != accepts.scale:
        raise Rejected("no_model", f"model {name} accepts only scale={accepts.scale}")

    columns = {"x": np.abs(x) if x.dtype.kind == "c" else x}
    if scale == "db" and np.isneginf(x).any():  # 20 log 0; a row with nothing else stays not finite
        columns["x"] = np.maximum(x, x.max(axis=1, keepdims=True) - 300)
    if "aspect_deg" in block.columns:
        columns["aspect_deg"] = block.scalars("aspect_deg")
    if cells_m is not None and accepts.cell_m:
        columns["stretch"] = accepts.cell_m / cells_m
    block = block.with_rows(block.track, block.t, columns, {"scale": scale, "stretch": stretch or 1})
    if len(columns) == 1 and columns["x"].view(np.uint32).max(initial=0) < _INFINITY_BITS:
        block.meta["is_amplitude"] = scale == "linear"  # one pass has shown no value to be negative or not finite
        return Accepted(block)
    faults = not_finite(block)
    if scale == "linear" and (in_db := looks_like_db(columns["x"])).any():
        faults.append((in_db, Rejected("scale", "amplitudes are negative; if they are in dB, set scale=db")))
    return Accepted(block, faults)


def looks_like_db(x: np.ndarray) -> np.ndarray:
    """The rows that are mostly negative. Noise on an amplitude may take some cells a little below zero."""
    if x.min(initial=0) >= 0:
        return np.zeros(len(x), bool)
    with np.errstate(all="ignore"):
        return -x.min(axis=1) > x.max(axis=1) / 2


def model_inputs(
    block: Block, accepts: Accepts, preprocessing: Preprocessing
) -> tuple[dict[str, np.ndarray], Prepared]:
    """What the model is fed for accepted rows."""
    x = block.columns["x"]
    as_it_is = block.meta.get("is_amplitude") and x.flags.carray and x.dtype == np.float32
    stretch = block.columns.get("stretch", block.meta["stretch"])
    prepared = prepare(x if as_it_is else amplitude(x, block.meta["scale"]), accepts.cells, stretch)
    x = prepared.x if preprocessing.normalise == "centred" else _normalised(x, preprocessing.normalise)
    if preprocessing.shape:
        x = x.reshape(len(x), *preprocessing.shape)
    inputs = {preprocessing.input: x.astype(preprocessing.dtype, copy=False)}
    if accepts.aspect:
        inputs["aspect"] = aspect_features(block.columns.get("aspect_deg"), len(x))
    return inputs, prepared


def aspect_features(aspect_deg: np.ndarray | None, rows: int) -> np.ndarray:
    """Cosines and sines of the angle's first harmonics (rows, 2 * HARMONICS); zeros where it is not known."""
    if aspect_deg is None:
        return np.zeros((rows, 2 * HARMONICS), np.float32)
    angles = np.radians(aspect_deg % 360)[:, None] * np.arange(1, HARMONICS + 1)
    return np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def _normalised(x: np.ndarray, method: str) -> np.ndarray:
    if method == "none":
        return x
    x = x.astype(np.float64)
    if method == "zscore":
        x -= x.mean(axis=1, keepdims=True)
    size = {"peak": np.abs(x).max, "l2": lambda axis: np.linalg.norm(x, axis=axis), "zscore": x.std}[method](axis=1)
    return x / np.maximum(size, 1e-30)[:, None]
