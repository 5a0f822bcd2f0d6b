"""Named arrays as observations: which is which, and what stands in for those that a file leaves out."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files import labels, sigmf
from nctr.adapters.files.arrays.containers import Stored, as_text, open_arrays
from nctr.adapters.files.csv.times import LATEST_S
from nctr.adapters.files.datasets import DataSet, row_period_s
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import Block
from nctr.engine.config import TIME_TO_LIVE_S
from nctr.engine.errors import NctrError, Rejected, suggest
from nctr.engine.recognizers.installed import EVIDENCE, installed

MAX_META_SIZE = 1024
CHUNK_VALUES = 2**20
_PER_ROW = ("track", "t", "source")


class ArrayFile:
    """A file of arrays whose rows are observations. Only the small arrays are read until rows are asked for."""

    def __init__(self, path: Path, options: ReadOptions, labelled: bool = True) -> None:
        self._path, self._options = path, options
        try:
            is_sigmf = path.suffix.lower() in sigmf.SUFFIXES
            self._settle(sigmf.open_sigmf(path, options.meta) if is_sigmf else open_arrays(path), options, labelled)
        except NctrError as error:
            raise NctrError(f"{path}: {error}") from None
        may_be_turned = path.suffix.lower() == ".mat" and not (options.transpose or self._per_row)
        if may_be_turned and len(self._shape) > 1 and (rows := self._topic.matlab_columns):
            shape = f"{self.rows} {rows} of {self._shape[1]} samples"
            options.warn(f"read as {shape}; if {rows} are columns, add --transpose")

    def read(self, rows: slice = slice(None)) -> DataSet:
        start, stop, _ = rows.indices(self.rows)
        rows, stem = slice(start, stop), self._path.stem
        small = {name: array[rows] for name, array in self._per_row.items()}
        stand_ins = partial(self._options.stand_in_tracks, stem, self._kind, self._shape[1:], range(start, stop))
        columns = {name: np.asarray(stored.read(rows)) for name, stored in self._columns.items()}
        columns |= {name: small[name] for name in small if name == "band_um" or name in self._optional}
        try:
            track = as_text(small["track"]) if "track" in small else stand_ins()
            sources = as_text(small["source"]) if "source" in small else None
            source = stem if sources is None else str(sources[0])
            block = Block(self._kind, source, track, self.times(rows), columns, self._meta)
        except NctrError as error:
            raise NctrError(f"{self._path}: {error}") from None
        return DataSet(block, small.get("label"), sources)

    def times(self, rows: slice) -> np.ndarray:
        if "t" in self._per_row:
            return self._per_row["t"][rows]
        return np.arange(*rows.indices(self.rows)) * self._period_s

    def sources(self, rows: slice) -> np.ndarray:
        """One for each row, or one for them all."""
        return as_text(self._per_row["source"][rows]) if "source" in self._per_row else np.array([self._path.stem])

    def pieces(self) -> Iterator[slice]:
        step = max(1, min(2**14, CHUNK_VALUES // math.prod(self._shape[1:])))
        return (slice(start, start + step) for start in range(0, self.rows, step))

    def _settle(self, arrays: dict[str, Stored], options: ReadOptions, labelled: bool) -> None:
        arrays, var = _with_siblings(arrays, options.var)
        spelled = {name.lower(): name for name in sorted(arrays, key=str.islower) if name != var}
        named = {lower: arrays[name] for lower, name in spelled.items()}  # beside `T`, t is `t`
        stated = "".join(as_text(named.pop("kind").whole())[:1]).lower() if "kind" in named else None
        self._kind = kind = options.kind or stated or options.kind_of(named.keys() | options.meta.keys())

        self._topic = topic = installed().topic(kind)
        self._meta_keys, self._optional = installed().meta_keys(kind), installed().columns(kind)
        main = next((name for name in topic.main if name in named), topic.main[-1])
        if var:
            named[main] = arrays[var]
        elif main not in named and not topic.is_fields:
            others = (*labels.ARRAYS, *self._meta_keys)
            matrices = [k for k, one in named.items() if len(one.shape) > 1 and min(one.shape) > 1 and k not in others]
            if len(matrices) != 1:
                choices = ", ".join(spelled[name] for name in matrices or named)
                raise NctrError(f"say which array holds the observations with --var: {choices}")
            named[main] = named.pop(matrices[0])
        if main not in named or not named[main].shape:
            raise NctrError(f"{kind} rows need an array {main!r}")
        x = named.pop(main)
        x = x.transposed() if options.transpose else x
        if len(x.shape) == 1 and topic.row_axes:
            x = Stored.of(x.whole()[None])
        if 0 in x.shape:
            raise NctrError("it holds no rows")
        self._shape, self.rows = x.shape, x.shape[0]

        label = self._labels(named, options, labelled)
        self._columns, self._per_row = {main: x}, {} if label is None else {"label": label}
        self._meta: dict[str, Any] = {}
        for name, stored in named.items():
            try:
                self._place(name, stored)
            except Rejected as error:  # it is not UTF-8, which does no harm in a note that nothing reads
                if name in self._meta_keys:
                    raise NctrError(f"{name}: {error}") from None
        self._meta |= options.meta
        if "band_um" in options.meta:
            self._per_row.pop("band_um", None)
        self._settle_times(options)

    def _place(self, name: str, stored: Stored) -> None:
        """An array is a column if it has an entry for each row, and meta if it is small."""
        if name in _PER_ROW or name in self._optional:
            self._per_row[name] = self._vector(name, stored.whole())
        elif name == "band_um" and stored.shape == (self.rows, 2):
            self._per_row[name] = stored.whole()
        elif name not in self._meta_keys and stored.shape[:1] == (self.rows,):
            if stored.read(slice(1)).dtype.kind in "fciub":
                self._columns[name] = stored
        elif name in self._meta_keys - {"classes", "band_um"} and stored.shape == (self.rows,) and self.rows > 1:
            if len(values := np.unique(stored.whole())) > 1:
                raise NctrError(f"{name} differs between rows; use a file for each value")
            self._place(name, Stored.of(values[0]))
        elif math.prod(stored.shape) <= MAX_META_SIZE and (array := stored.whole()).dtype.kind in "fiubUSO":
            if self._topic.is_fields and array.size == 1 and array.dtype.kind in "fiub" and name not in self._meta_keys:
                self._columns[name] = Stored.of(np.resize(array, self.rows))
                return
            is_text, is_word = array.dtype.kind in "USO", name in self._topic.words
            listed = (
                [one.lower() if is_word else one for one in as_text(array).tolist()]
                if is_text
                else array.ravel().tolist()
            )
            self._meta[name] = listed[0] if len(listed) == 1 and name != "classes" else listed

    def _vector(self, name: str, array: np.ndarray) -> np.ndarray:
        if array.size == 1:
            return np.repeat(array.ravel(), self.rows)
        if array.size != self.rows or max(array.shape) != self.rows:
            hint = "; if observations are columns, add --transpose" if self._shape[1] in array.shape else ""
            raise NctrError(f"{name} has shape {array.shape}, and there are {self.rows} rows{hint}")
        return array.ravel()

    def _labels(self, named: dict[str, Stored], options: ReadOptions, wanted: bool) -> np.ndarray | None:
        """Takes the labels and their names out of `named`."""
        inside = next((name for name in ((options.labels or "").lower(), *labels.ARRAYS) if name in named), None)
        stored = named.pop(inside) if inside else None
        listed = next((name for name in labels.CLASS_NAMES if name in named and self._topic != EVIDENCE), None)
        names = named.pop(listed) if listed else None
        beside = None if options.labels and options.labels.lower() == inside else labels.file_for(self._path, options)
        if not wanted:
            return None
        label = labels.read(beside, self.rows) if beside else stored.whole() if stored else None
        return None if label is None else labels.as_names(label, self.rows, as_text(names.whole()) if names else None)

    def _settle_times(self, options: ReadOptions) -> None:
        t, track = self._per_row.get("t"), self._per_row.get("track")
        self._period_s = 1.0 if t is not None else row_period_s(self._kind, self._shape, self._meta)
        if t is not None and t.dtype.kind not in "fiu":
            raise NctrError("t must hold numbers of seconds")
        if t is not None and np.mean(np.abs(t) > LATEST_S) > 0.5:
            raise NctrError(f"t of {t[0]:.15g} does not look like seconds")
        if t is None and len(self._shape) == 1 and (rate := self._topic.rate) in {*self._topic.meta} - {*self._meta}:
            options.warn(f"{self._path} has no times, so its samples are a second apart; give --set {rate}=N")
        if t is None and track is not None:
            # Where tracks are shuffled, row numbers would end each many times over. Each then counts its own rows.
            numbers = np.unique(as_text(track), return_inverse=True)[1]
            order = np.argsort(numbers, kind="stable")
            gaps_s = np.diff(order)[np.diff(numbers[order]) == 0] * self._period_s
            if gaps_s.max(initial=0) > TIME_TO_LIVE_S / 6:
                own = np.argsort(order) - np.searchsorted(numbers[order], numbers)
                self._per_row["t"] = own * self._period_s


def _with_siblings(arrays: dict[str, Stored], var: str | None) -> tuple[dict[str, Stored], str | None]:
    """`--var run1/x`, or `run1.x`, also chooses the other arrays of `run1` over those of other groups."""
    if var and var not in arrays:
        path = var.replace(".", "/").strip("/")
        var = next((one for one in (path, f"{path}/x", path.rpartition("/")[2]) if one in arrays), var)
    if var and var not in arrays:
        raise NctrError(f"it has no array {var!r}; {suggest(var, arrays)}")
    if not var or "/" not in var:
        return arrays, var
    group, _, var = var.rpartition("/")
    shared = {name: one for name, one in arrays.items() if "/" not in name}
    return shared | {k.removeprefix(f"{group}/"): one for k, one in arrays.items() if k.startswith(f"{group}/")}, var
