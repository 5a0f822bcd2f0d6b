"""Make a bundle of an HRRP model that was trained elsewhere, calibrated on its owner's data."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError
from nctr.engine.model import Model, agree
from nctr.engine.recognizers.hrrp.profiles import amplitude
from nctr.engine.recognizers.hrrp.recognizer import Preprocessing, model_inputs
from nctr.engine.tree import UNKNOWN, Table
from nctr.tools.recognizers.hrrp.calibration import calibrated, reference_inputs
from nctr.tools.recognizers.hrrp.examples import usable
from nctr.tools.recognizers.hrrp.simulate import outsiders
from nctr.tools.training.bundling import check_destination, labels_of, make_bundle, tree_for, write_bundle

_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


def wrap(
    onnx_path: Path,
    data: DataSet,
    out: Path,
    *,
    classes: Sequence[str] = (),
    normalise: str = "none",
    parents: Table | None = None,
    warn: Callable[[str], None],
) -> Bundle:
    """`classes` are in the order of the model's scores; by default they are the data's labels, sorted."""
    onnx = onnx_path.read_bytes()
    data, accepts = usable(data, warn)
    accepts, label = msgspec.structs.replace(accepts, aspect=False), labels_of(data)
    session = Model(onnx).session
    preprocessing, output = _input_of(session, accepts.cells, normalise), _output_of(session)
    inputs = model_inputs(data.block, accepts, preprocessing)[0]
    scores = Model(onnx, output)(inputs)
    if scores.ndim != 2 or not np.isfinite(scores).all():
        raise NctrError("the model must give one finite score for each row and class")
    probabilities = bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3))
    model = Model(onnx, output, probabilities)
    _require_rows_apart(model, inputs)
    classes = list(classes) or _sorted(set(label.tolist()) - {UNKNOWN})
    _require_right_order(classes, scores, label)

    def strangers(rows: int, rng: np.random.Generator) -> np.ndarray:
        """At the data's own levels, since the model may take those as they come."""
        x = data.block.columns["x"][rng.integers(len(label), size=rows)]
        peak = 10 ** (x.max(axis=1) / 20) if accepts.scale == "db" else x.max(axis=1)
        made = outsiders(rows, accepts.cells, rng)
        made[::2] = rng.permuted(amplitude(x[::2], accepts.scale), axis=1)
        return made * (peak / np.maximum(made.max(axis=1), 1e-30))[:, None].astype(np.float32)

    tree, trial = tree_for(classes, parents), (model, data.block, label)
    calibration, held_out = calibrated(
        tree, classes, [trial], accepts, preprocessing, strangers, np.random.default_rng(0)
    )
    bundle = make_bundle(
        out.resolve().name,
        onnx,
        reference_inputs(accepts, preprocessing),
        recognizer="hrrp",
        classes=classes,
        tree=tree,
        accepts=accepts,
        preprocessing=preprocessing,
        calibration=calibration,
        training={"wrapped": onnx_path.name, "data": data.block.source, **held_out},
        output=output,
        probabilities=probabilities,
    )
    check_destination(out, source=onnx_path)
    write_bundle(out, bundle)
    return bundle


def _input_of(session: Any, cells: int, normalise: str) -> Preprocessing:
    if len(inputs := session.get_inputs()) != 1 or inputs[0].type not in _DTYPES:
        raise NctrError(f"the model must have one input of floats, and has {[(one.name, one.type) for one in inputs]}")
    name, (rows, *shape) = inputs[0].name, inputs[0].shape or [None]
    if isinstance(rows, int) and rows != 1:
        raise NctrError(f"the model takes exactly {rows} rows at a time; export it with a dynamic batch size")
    sizes = [size if isinstance(size, int) else cells for size in shape] or [cells]
    if np.prod(sizes) != cells:
        raise NctrError(f"the model takes rows of shape {shape}, and the data has {cells} cells")
    fields = {"normalise": normalise, "input": name, "shape": sizes, "dtype": _DTYPES[inputs[0].type]}
    return msgspec.convert(fields, Preprocessing)


def _output_of(session: Any) -> str:
    for output in session.get_outputs():
        if output.type in _DTYPES:
            return output.name
    raise NctrError("the model has no output of scores; export a scikit-learn model with zipmap=False")


def _require_rows_apart(model: Model, inputs: dict[str, np.ndarray]) -> None:
    ((name, x),) = inputs.items()
    alone = np.vstack([model({name: row[None]}) for row in x[:8]])
    if not agree(model({name: np.concatenate([x[:8], 100 * x[:1]])})[:-1], alone):
        raise NctrError("a row's scores depend on the others in its batch, as with dynamic int8; use static int8")


def _sorted(names: set[str]) -> list[str]:
    return sorted(names, key=int) if all(name.removeprefix("-").isdecimal() for name in names) else sorted(names)


def _require_right_order(classes: list[str], scores: np.ndarray, label: np.ndarray) -> None:
    if len(set(classes)) != scores.shape[1] or len(classes) != scores.shape[1]:
        raise NctrError(f"the model gives {scores.shape[1]} scores; name that many classes, in order, with --classes")
    if strays := set(label.tolist()) - {UNKNOWN, *classes}:
        raise NctrError(f"the data's label {min(strays)!r} is not among --classes")
    counts = np.array([np.bincount(scores[label == name].argmax(axis=1), minlength=len(classes)) for name in classes])
    best = linear_sum_assignment(counts.T, maximize=True)[1]
    if counts.T[range(len(classes)), best].sum() > np.trace(counts) + 0.15 * len(label):
        raise NctrError(
            f"the scores fit the labels far better in another order: --classes {','.join(np.array(classes)[best])}"
        )
    if np.trace(counts) <= counts.sum(axis=1).max() and np.count_nonzero(counts.sum(axis=1)) > 1:
        raise NctrError("the model does no better than a guess on this data; does it need another --normalise?")
