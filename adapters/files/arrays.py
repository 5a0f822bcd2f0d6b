"""Data sets in .npz, .npy and MATLAB files: named arrays with one observation a row."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nctr.adapters.files.options import META_KEYS, ReadOptions
from nctr.engine.block import Block, track_ids
from nctr.engine.errors import NctrError, suggest

SUFFIXES = (".npz", ".npy", ".mat")
MAX_META_SIZE = 1024
_PER_ROW = ("track", "t", "label", "source", "aspect_deg")
_SPELLINGS = {"labels": "label", "tracks": "track"}


class DataSet(NamedTuple):
    block: Block
    label: np.ndarray | None = None  # (rows,) of text
    sources: np.ndarray | None = None  # (rows,) of text, where the rows are not all the block's source's

    def take(self, rows: np.ndarray) -> "DataSet":
        return DataSet(self.block.take(rows), *(None if one is None else one[rows] for one in self[1:]))


def read_data_set(path: Path, options: ReadOptions) -> DataSet:
    try:
        return _data_set(_load(path), path.stem, options)
    except NctrError as error:
        raise NctrError(f"{path}: {error}") from None


def _load(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() not in SUFFIXES:
        raise NctrError(f"a data set is a {', '.join(SUFFIXES)} file")
    with path.open("rb") as file:
        try:
            if path.suffix.lower() == ".mat":
                import scipy.io

                return _flattened(scipy.io.loadmat(file, simplify_cells=True))
            loaded = np.load(file, allow_pickle=False)
            return {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except NotImplementedError:
            raise NctrError("MATLAB v7.3 files cannot be read; save it with -v7") from None
        except Exception as error:  # each library has errors of its own for a damaged file
            if "Object arrays" in str(error):
                raise NctrError("it holds Python objects; save text with np.asarray(..., dtype=str)") from None
            raise NctrError(f"it is damaged, or not a {path.suffix} file") from None


def _flattened(variables: dict[str, Any]) -> dict[str, np.ndarray]:
    """MATLAB's variables, with the fields of a struct beside them."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            arrays = _flattened(value) | arrays
        elif not name.startswith("__"):
            arrays[name] = np.asarray(value)
    return arrays


def _data_set(arrays: dict[str, np.ndarray], stem: str, options: ReadOptions) -> DataSet:
    if options.var and options.var not in arrays:
        raise NctrError(f"it has no array {options.var!r}; {suggest(options.var, arrays)}")
    names = {name: _SPELLINGS.get(name.lower(), name.lower()) for name in arrays if name != options.var}
    named = {names[name]: arrays[name] for name in names}
    if len(named) < len(names):
        named |= {name: arrays[name] for name in names if name == names[name]}  # beside `T`, t is `t`
    stated = _text(named.pop("kind"))[0] if "kind" in named else None
    kind = options.kind or stated or options.kind_of(named.keys() | options.meta.keys())

    main = "mass" if kind == "evidence" else "x"
    if options.var:
        named[main] = arrays[options.var]
    elif kind == "kinematics":
        main = "lat_deg" if "lat_deg" in named else "east_m"
    elif main not in named:
        matrices = [name for name in names if arrays[name].ndim > 1 and min(arrays[name].shape) > 1]
        if len(matrices) != 1:
            raise NctrError(f"say which array holds the observations with --var: {', '.join(matrices or arrays)}")
        named[main] = named.pop(names[matrices[0]])
    if main not in named or not named[main].ndim:
        raise NctrError(f"{kind} rows need an array {main!r}")
    x = named.pop(main)
    x = x.swapaxes(0, 1) if options.transpose and x.ndim > 1 else x
    x = x[None] if x.ndim == 1 and kind in ("hrrp", "pulses") else x
    if not len(x):
        raise NctrError("it holds no rows")

    columns, meta, per_row = {main: x}, {}, {}
    for name, array in named.items():
        if name in _PER_ROW:
            per_row[name] = _per_row(name, array, x)
        elif name not in META_KEYS and array.shape[:1] == (len(x),) and array.dtype.kind in "fciub":
            columns[name] = array
        elif array.size <= MAX_META_SIZE and array.dtype.kind in "fiubUSO":
            values = _text(array).tolist() if array.dtype.kind in "USO" else array.ravel().tolist()
            meta[name] = values[0] if len(values) == 1 and name != "classes" else values
    meta |= options.meta
    if "aspect_deg" in per_row:
        columns["aspect_deg"] = per_row["aspect_deg"]

    numbers = np.arange(len(x))
    track = _text(per_row["track"]) if "track" in per_row else stem if kind == "pulses" else numbers
    t = per_row["t"] if "t" in per_row else numbers * _row_period_s(kind, x, meta)
    label, sources = (_text(per_row[name]) if name in per_row else None for name in ("label", "source"))
    source = stem if sources is None else str(sources[0])
    return DataSet(Block(kind, source, track, t, columns, meta), label, sources)


def _per_row(name: str, array: np.ndarray, x: np.ndarray) -> np.ndarray:
    if array.size == 1:
        return np.repeat(array.ravel(), len(x))
    if array.size != len(x) or max(array.shape) != len(x):
        hint = "; if observations are columns, add --transpose" if x.shape[1:2] == (array.size,) else ""
        raise NctrError(f"{name} has shape {array.shape}, and there are {len(x)} rows{hint}")
    return array.ravel()


def _text(array: np.ndarray) -> np.ndarray:
    """Names or numbers as text, without the padding of a MATLAB character matrix."""
    values = array.ravel().tolist()
    text = track_ids([one if isinstance(one, bytes) or _is_whole(one) else str(one) for one in values])
    return np.strings.strip(np.array(text, str))


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()


def _row_period_s(kind: str, x: np.ndarray, meta: dict[str, Any]) -> float:
    """The time from one row to the next, by the file's rate; without one, a second."""
    key = "prf_hz" if kind == "pulses" else "rate_hz"
    if key not in meta:
        return 1.0
    if not isinstance(meta[key], int | float) or not meta[key] > 0:
        raise NctrError(f"{key} must be a positive number, not {meta[key]!r}")
    whole_row = kind == "ir" or (kind == "pulses" and meta.get("waveform", "stepped") == "stepped")
    return (x.shape[1] if whole_row and x.ndim > 1 else 1) / meta[key]
