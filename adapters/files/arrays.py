"""Named arrays as observations: which is which, and what stands in for those that a file leaves out."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files import sigmf
from nctr.adapters.files.containers import SUFFIXES, Stored, open_arrays
from nctr.adapters.files.datasets import DataSet, row_period_s
from nctr.adapters.files.options import META_KEYS, ReadOptions
from nctr.engine.block import Block, track_ids
from nctr.engine.errors import NctrError, suggest

MAX_META_SIZE = 1024
CHUNK_VALUES = 2**20
_PER_ROW = ("track", "t", "source", "aspect_deg")
_LABELS = ("label", "labels", "y", "class", "target")
_CLASS_NAMES = ("class_names", "label_names", "classes")


class ArrayFile:
    """A file of arrays whose rows are observations. Only the small arrays are read until rows are asked for."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        try:
            is_sigmf = path.suffix.lower() in sigmf.SUFFIXES
            self._settle(sigmf.open_sigmf(path, options.meta) if is_sigmf else open_arrays(path), options)
        except NctrError as error:
            raise NctrError(f"{path}: {error}") from None
        if self._kind == "pulses" and path.suffix.lower() == ".mat" and not (options.transpose or self._per_row):
            # MATLAB users mostly keep a burst in a column, and nothing else in this file shows which way it lies.
            options.warn("read as {} bursts of {} samples; if bursts are columns, add --transpose".format(*self._shape))

    def read(self, rows: slice = slice(None)) -> DataSet:
        start, stop, _ = rows.indices(self.rows)
        numbers, rows, stem = np.arange(start, stop), slice(start, stop), self._path.stem
        small = {name: array[rows] for name, array in self._per_row.items()}
        track = _text(small["track"]) if "track" in small else stem if self._kind == "pulses" else numbers
        columns = {name: np.asarray(stored.read(rows)) for name, stored in self._columns.items()}
        columns |= {name: small[name] for name in ("aspect_deg", "band_um") if name in small}
        sources = _text(small["source"]) if "source" in small else None
        try:
            source = stem if sources is None else str(sources[0])
            block = Block(self._kind, source, track, self.times(rows), columns, self._meta)
        except NctrError as error:
            raise NctrError(f"{self._path}: {error}") from None
        return DataSet(block, small.get("label"), sources)

    def times(self, rows: slice) -> np.ndarray:
        if "t" in self._per_row:
            return self._per_row["t"][rows]
        return np.arange(*rows.indices(self.rows)) * self._period_s

    def pieces(self) -> Iterator[slice]:
        step = max(1, min(2**14, CHUNK_VALUES // math.prod(self._shape[1:])))
        return (slice(start, start + step) for start in range(0, self.rows, step))

    def _settle(self, arrays: dict[str, Stored], options: ReadOptions) -> None:
        if options.var and options.var not in arrays:
            raise NctrError(f"it has no array {options.var!r}; {suggest(options.var, arrays)}")
        spelled = {name.lower(): name for name in sorted(arrays, key=str.islower) if name != options.var}
        named = {lower: arrays[name] for lower, name in spelled.items()}  # beside `T`, t is `t`
        stated = str(_text(named.pop("kind").whole())[0]).lower() if "kind" in named else None
        self._kind = kind = options.kind or stated or options.kind_of(named.keys() | options.meta.keys())

        main = {"evidence": "mass", "kinematics": "lat_deg" if "lat_deg" in named else "east_m"}.get(kind, "x")
        if options.var:
            named[main] = arrays[options.var]
        elif main not in named and kind != "kinematics":
            others = (*_LABELS, *META_KEYS)
            matrices = [k for k, one in named.items() if len(one.shape) > 1 and min(one.shape) > 1 and k not in others]
            if len(matrices) != 1:
                choices = ", ".join(spelled[name] for name in matrices or named)
                raise NctrError(f"say which array holds the observations with --var: {choices}")
            named[main] = named.pop(matrices[0])
        if main not in named or not named[main].shape:
            raise NctrError(f"{kind} rows need an array {main!r}")
        x = named.pop(main)
        x = x.transposed() if options.transpose else x
        if len(x.shape) == 1 and kind in ("hrrp", "pulses"):
            x = Stored.of(x.whole()[None])
        if 0 in x.shape:
            raise NctrError("it holds no rows")
        self._shape, self.rows = x.shape, x.shape[0]

        label = self._labels(named, options)
        self._columns, self._per_row = {main: x}, {} if label is None else {"label": label}
        self._meta: dict[str, Any] = {}
        for name, stored in named.items():
            self._place(name, stored)
        self._meta |= options.meta
        if "band_um" in options.meta:
            self._per_row.pop("band_um", None)
        if "t" in self._per_row and self._per_row["t"].dtype.kind not in "fiu":
            raise NctrError("t must hold numbers of seconds")
        self._period_s = 1.0 if "t" in self._per_row else row_period_s(kind, x.shape, self._meta)

    def _place(self, name: str, stored: Stored) -> None:
        """An array is a column if it has an entry for each row, and meta if it is small."""
        if name in _PER_ROW:
            self._per_row[name] = self._vector(name, stored.whole())
        elif name == "band_um" and stored.shape == (self.rows, 2):
            self._per_row[name] = stored.whole()
        elif name not in META_KEYS and stored.shape[:1] == (self.rows,):
            if stored.read(slice(1)).dtype.kind in "fciub":
                self._columns[name] = stored
        elif math.prod(stored.shape) <= MAX_META_SIZE and (array := stored.whole()).dtype.kind in "fiubUSO":
            values = _text(array).tolist() if array.dtype.kind in "USO" else array.ravel().tolist()
            self._meta[name] = values[0] if len(values) == 1 and name != "classes" else values

    def _vector(self, name: str, array: np.ndarray) -> np.ndarray:
        if array.size == 1:
            return np.repeat(array.ravel(), self.rows)
        if array.size != self.rows or max(array.shape) != self.rows:
            hint = "; if observations are columns, add --transpose" if self._shape[1] in array.shape else ""
            raise NctrError(f"{name} has shape {array.shape}, and there are {self.rows} rows{hint}")
        return array.ravel()

    def _labels(self, named: dict[str, Stored], options: ReadOptions) -> np.ndarray | None:
        """Names, numbers or one-hot rows, from the file or from one beside it."""
        if options.labels and options.labels.lower() in named:
            label = named.pop(options.labels.lower()).whole()
        elif beside := Path(options.labels) if options.labels else _label_file(self._path):
            label = _read_labels(beside, self.rows, options)
        elif name := next((name for name in _LABELS if name in named), None):
            label = named.pop(name).whole()
        else:
            return None
        listed = next((name for name in _CLASS_NAMES if name in named and self._kind != "evidence"), None)
        names = _text(named.pop(listed).whole()) if listed else None
        if label.ndim == 2 and min(label.shape) > 1 and self.rows in label.shape and label.dtype.kind in "fiub":
            label = label if len(label) == self.rows else label.T
            if not (np.isin(label, (0, 1)).all() and (label.sum(axis=1) == 1).all()):
                raise NctrError("a matrix of labels must be one-hot: a single 1 in each row")
            if names is not None and len(names) != label.shape[1]:
                raise NctrError(f"{listed} has {len(names)} names, and the labels have {label.shape[1]} columns")
            return _text(label.argmax(axis=1)) if names is None else names[label.argmax(axis=1)]
        label = self._vector("label", label)
        if names is None or label.dtype.kind not in "fiu":
            return _text(label)
        bases = [base for base in (0, 1) if np.isin(label - base, range(len(names))).all()]
        if len(bases) != 1:
            raise NctrError(f"the labels must count through {listed} from 0 or from 1, and show which")
        return names[label.astype(int) - bases[0]]


def _label_file(path: Path) -> Path | None:
    """`NAME_labels` or `NAME.labels`, with any suffix that can be read."""
    names = (f"{path.stem}{joint}labels{suffix}" for joint in "_." for suffix in (*SUFFIXES, ".csv", ".txt"))
    return next((beside for name in names if (beside := path.with_name(name)).is_file()), None)


def _read_labels(path: Path, rows: int, options: ReadOptions) -> np.ndarray:
    if not path.is_file():
        raise NctrError(f"--labels {path} is neither one of its arrays nor a file")
    if path.suffix.lower() in SUFFIXES:
        arrays = {name.lower(): stored for name, stored in open_arrays(path).items()}
        if len(found := [name for name in arrays if name in _LABELS] or list(arrays)) != 1:
            raise NctrError(f"{path} must hold one array, or one called label")
        return arrays[found[0]].whole()
    lines = [line.strip(' \t,;"') for line in path.read_text("utf-8-sig", "replace").splitlines()]
    cells = [line.replace(";", ",").replace("\t", ",").split(",") for line in lines if line]
    cells = (
        cells[1:]
        if (len(cells) == rows + 1 and len(cells[0]) > 1) or (cells[:1] and cells[0][0].lower() in _LABELS)
        else cells
    )
    try:
        return np.array(cells, float)
    except ValueError:
        if any(len(row) > 1 for row in cells):
            raise NctrError(f"{path} must have one label a line, or one-hot rows") from None
        return np.array(cells, str)


def _text(array: np.ndarray) -> np.ndarray:
    """Names or numbers as text, without the padding of a MATLAB character matrix."""
    if array.dtype.kind not in "Uiu":
        whole = (one if isinstance(one, bytes) or _is_whole(one) else str(one) for one in array.ravel().tolist())
        array = np.array(track_ids(whole), str)
    return np.strings.strip(array.ravel().astype(str))


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()
