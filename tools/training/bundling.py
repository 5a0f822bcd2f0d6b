"""What every trainer does before and after its model: settle the classes, and write the bundle."""

import hashlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle, Calibration, Manifest, Reference
from nctr.engine.errors import NctrError
from nctr.engine.model import Model
from nctr.engine.storage.atomic import whole_file
from nctr.engine.transport.wire import Array
from nctr.engine.tree import UNKNOWN, ClassTree, Table
from nctr.models_onnx import shipped_classes
from nctr.tools.terminal import note

REFERENCE_ROWS = 3


def labels_of(data: DataSet) -> np.ndarray:
    if data.label is None:
        raise NctrError("the data has no `label` array")
    if (data.label == "").any():
        raise NctrError(f"row {np.argmax(data.label == '')} has an empty label")
    return data.label


def class_numbers(label: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The place of each row's label among the classes."""
    distinct, places = np.unique(label, return_inverse=True)
    return np.array([classes.index(name) for name in distinct.tolist()], np.int64)[places]


def tree_for(labels: Iterable[str], parents: Table | None = None) -> ClassTree:
    """The labels' tree: under the given parents, else as shipped if all are shipped classes, else flat."""
    names = sorted(set(map(str, labels)) - {UNKNOWN})
    if len(names) < 2:
        raise NctrError("at least two classes are needed")
    if not parents:
        shipped = ClassTree(shipped_classes())
        parents = shipped_classes() if all(name in shipped.index for name in names) else {}
    return ClassTree(ClassTree(parents, {name: [] for name in names}).table(names))


def make_bundle(
    name: str,
    onnx: bytes,
    examples: dict[str, np.ndarray],
    *,
    recognizer: str,
    classes: list[str],
    tree: ClassTree,
    accepts: msgspec.Struct,
    preprocessing: msgspec.Struct,
    calibration: Calibration,
    training: dict[str, Any],
    output: str | None = None,
    probabilities: bool = False,
) -> Bundle:
    """`examples` become the reference rows, and anyone who gets the bundle can read them."""
    inputs = {key: array[:REFERENCE_ROWS] for key, array in examples.items()}
    scores = Model(onnx, output, probabilities)(inputs)
    manifest = Manifest(
        recognizer=recognizer,
        classes=classes,
        tree=tree.table(),
        accepts=msgspec.to_builtins(accepts),
        preprocessing=msgspec.to_builtins(preprocessing),
        output=output,
        probabilities=probabilities,
        calibration=calibration,
        training={"nctr": version("nctr"), **training},
        sha256=hashlib.sha256(onnx).hexdigest(),
        reference=Reference({key: Array.of(array) for key, array in inputs.items()}, Array.of(scores)),
    )
    return Bundle(name, manifest, onnx)


def check_destination(folder: Path, source: Path | None = None) -> None:
    """Refuse before the training, and not after it. Only a bundle's own two files are ever replaced."""
    if folder.exists() and not folder.is_dir():
        raise NctrError(f"{folder} is a file, and a bundle is a folder")
    model = folder / "model.onnx"
    if model.exists() and not (folder / "model.json").exists() and not (source and model.samefile(source)):
        raise NctrError(f"{folder} holds a model.onnx that is not a bundle's, and it would be overwritten")
    folder.mkdir(parents=True, exist_ok=True)


def write_bundle(folder: Path, bundle: Bundle) -> None:
    with whole_file(folder / "model.json") as manifest, whole_file(folder / "model.onnx") as model:
        manifest.write(bundle.manifest_json())
        model.write(bundle.onnx)


def announce(folder: Path, bundle: Bundle) -> None:
    held_out = bundle.manifest.training["held_out"]
    note(f"wrote {folder}: {held_out['accuracy']:.1%} right on {held_out['rows']:,} held-out rows")
