"""Files of named arrays: .npz, .npy, MATLAB and HDF5. The last two sorts are read only as rows are wanted."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nctr.engine.block import track_ids
from nctr.engine.errors import NctrError

SUFFIXES = (".npz", ".npy", ".mat", ".h5", ".hdf5", ".hdf")


@dataclass(frozen=True)
class Stored:
    """An array that may still be on disk."""

    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]  # takes an index

    @classmethod
    def of(cls, value: Any) -> "Stored":
        array = np.asarray(value)
        return cls(array.shape, array.__getitem__)

    def whole(self) -> np.ndarray:
        return np.asarray(self.read(...))

    def transposed(self) -> "Stored":
        if len(self.shape) < 2:
            return self
        shape = (self.shape[1], self.shape[0], *self.shape[2:])
        return Stored(shape, lambda rows: self.read((slice(None), rows) if rows is not ... else ...).swapaxes(0, 1))


def open_arrays(path: Path) -> dict[str, Stored]:
    suffix = path.suffix.lower()
    path.open("rb").close()  # a missing file is not a damaged one
    try:
        if suffix == ".npy":
            return {"x": Stored(np.load(path, "r").shape, lambda index: np.array(np.load(path, "r")[index]))}
        if suffix == ".npz":
            with np.load(path) as arrays:
                return {name: Stored.of(array) for name, array in arrays.items()}
        if suffix == ".mat":
            import scipy.io

            if scipy.io.matlab.matfile_version(path)[0] < 2:
                return _shortened(_matlab(scipy.io.loadmat(path, simplify_cells=True)))
        return _hdf5(path)
    except Exception as error:  # each library has errors of its own for a damaged file
        if "Object arrays" in str(error) or "Python objects" in str(error):
            raise NctrError("it holds Python objects; save text with np.asarray(..., dtype=str)") from None
        raise NctrError(f"it is damaged, or not a {suffix} file") from None


def _matlab(variables: dict[str, Any], prefix: str = "") -> dict[str, Stored]:
    """MATLAB's variables and the fields of its structs, by their paths. An array of structs has a row in each."""
    arrays: dict[str, Stored] = {}
    for name, value in variables.items():
        if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
            value = {field: [one.get(field) for one in value] for field in value[0]}
        if isinstance(value, dict):
            arrays |= _matlab(value, f"{prefix}{name}/")
        elif not name.startswith("__"):
            with contextlib.suppress(ValueError):  # a cell of unlike things is no array
                arrays[prefix + name] = Stored.of(value)
    return arrays


def _shortened(found: dict[str, Stored]) -> dict[str, Stored]:
    """Arrays by their last name, or by their whole path where two share that."""
    last = [name.rpartition("/")[2] for name in found]
    return {short if last.count(short) == 1 else name: found[name] for short, name in zip(last, found)}


def _hdf5(path: Path) -> dict[str, Stored]:
    """Data sets, and attributes as small arrays."""
    import h5py

    arrays: dict[str, Stored] = {}
    found: dict[str, Stored] = {}

    def visit(name: str, item: Any) -> None:
        if name.startswith("#"):  # MATLAB's store of cell contents
            return
        arrays.update({k: Stored.of(v) for k, v in item.attrs.items() if not k.startswith(("MATLAB", "H5", "Python"))})
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        if "MATLAB_class" not in item.attrs:
            found[name] = Stored(item.shape, partial(_read_hdf5, path, name))
        elif item.ndim == 2 and min(item.shape) > 1 and item.attrs["MATLAB_class"] not in (b"char", b"cell"):
            found[name] = Stored(item.shape, partial(_read_hdf5, path, name)).transposed()  # column-major
        else:
            found[name] = Stored.of(_matlab_value(item))

    with h5py.File(path) as file:
        visit("", file)
        file.visititems(visit)
    return arrays | _shortened(found)


def _read_hdf5(path: Path, name: str, index: Any) -> np.ndarray:
    import h5py

    try:
        with h5py.File(path) as file:
            return _complex(np.asarray(file[name][index]))
    except OSError as error:
        raise NctrError(f"{path}: {name} cannot be read: {error}") from None


def _complex(array: np.ndarray) -> np.ndarray:
    return array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array


def _matlab_value(item: Any) -> np.ndarray:
    array = _complex(np.asarray(item)).T
    if item.attrs.get("MATLAB_class") == b"char":
        array = np.array(["".join(map(chr, row)) for row in np.atleast_2d(array).tolist()])
    elif item.attrs.get("MATLAB_class") == b"cell":
        array = np.array([_matlab_value(item.file[reference]) for reference in array.ravel()])
    return array.squeeze()


def as_text(array: np.ndarray) -> np.ndarray:
    """Names or numbers as text, without the padding of a MATLAB character matrix. NaN is empty."""
    if array.dtype.kind not in "Uiu":
        whole = (
            one if isinstance(one, bytes) or _is_whole(one) else "" if one != one else str(one)
            for one in array.ravel().tolist()
        )
        array = np.array(track_ids(whole), str)
    return np.strings.strip(array.ravel().astype(str))


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()
