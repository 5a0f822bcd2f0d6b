"""Labels as names, numbers or one-hot rows, in a file of arrays or beside a file."""

from pathlib import Path

import numpy as np

from nctr.adapters.files.arrays.containers import SUFFIXES, as_text, open_arrays
from nctr.adapters.files.csv.tables import text_lines
from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError

ARRAYS = ("label", "labels", "y", "class", "target")
CLASS_NAMES = ("class_names", "label_names", "classes")


def file_for(path: Path, options: ReadOptions) -> Path | None:
    """The one that is named, or else `NAME_labels` or `NAME.labels` with any suffix that can be read."""
    if options.labels:
        return Path(options.labels)
    names = (f"{path.stem}{joint}labels{suffix}" for joint in "_." for suffix in (*SUFFIXES, ".csv", ".txt"))
    return next((beside for name in names if (beside := path.with_name(name)).is_file()), None)


def read(path: Path, rows: int) -> np.ndarray:
    if not path.is_file():
        raise NctrError(f"--labels {path} is neither one of its arrays nor a file")
    if path.suffix.lower() in SUFFIXES:
        arrays = {name.lower(): stored for name, stored in open_arrays(path).items()}
        if len(found := [name for name in arrays if name in ARRAYS] or list(arrays)) != 1:
            raise NctrError(f"{path} must hold one array, or one called label")
        return arrays[found[0]].whole()
    lines = [line.strip(' \t,;"') for line in text_lines(path)]
    cells = [line.replace(";", ",").replace("\t", ",").split(",") for line in lines if line]
    cells = (
        cells[1:]
        if (len(cells) == rows + 1 and len(cells[0]) > 1) or (cells[:1] and cells[0][0].lower() in ARRAYS)
        else cells
    )
    try:
        return np.array(cells, float)
    except ValueError:
        if any(len(row) > 1 for row in cells):
            raise NctrError(f"{path} must have one label a line, or one-hot rows") from None
        return np.array(cells, str)


def as_names(label: np.ndarray, rows: int, names: np.ndarray | None = None) -> np.ndarray:
    """A name for each row. `names` are those of the numbers or the one-hot columns."""
    if label.ndim == 2 and min(label.shape) > 1 and rows in label.shape and label.dtype.kind in "fiub":
        label = label if len(label) == rows else label.T
        if not (np.isin(label, (0, 1)).all() and (label.sum(axis=1) == 1).all()):
            raise NctrError("a matrix of labels must be one-hot: a single 1 in each row")
        if names is not None and len(names) != label.shape[1]:
            raise NctrError(f"there are {len(names)} class names, and the labels have {label.shape[1]} columns")
        return as_text(label.argmax(axis=1)) if names is None else names[label.argmax(axis=1)]
    if label.size != 1 and not label.size == max(label.shape) == rows:
        raise NctrError(f"{rows} rows have labels of shape {label.shape}; if observations are columns, add --transpose")
    label = np.resize(label, rows)
    if names is None or label.dtype.kind not in "fiu":
        return as_text(label)
    bases = [base for base in (0, 1) if np.isin(label - base, range(len(names))).all()]
    if len(bases) != 1:
        raise NctrError("the labels must count through the class names from 0 or from 1, and show which")
    return names[label.astype(int) - bases[0]]
