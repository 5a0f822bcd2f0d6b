"""Files of named arrays: .npz, .npy, MATLAB and HDF5. The last two sorts are read only as rows are wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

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
                return _matlab(scipy.io.loadmat(path, simplify_cells=True))
        return _hdf5(path)
    except Exception as error:  # each library has errors of its own for a damaged file
        if "Object arrays" in str(error) or "Python objects" in str(error):
            raise NctrError("it holds Python objects; save text with np.asarray(..., dtype=str)") from None
        raise NctrError(f"it is damaged, or not a {suffix} file") from None


def _matlab(variables: dict[str, Any]) -> dict[str, Stored]:
    """MATLAB's variables, with the fields of a struct beside them."""
    arrays: dict[str, Stored] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            arrays = _matlab(value) | arrays
        elif not name.startswith("__"):
            arrays[name] = Stored.of(value)
    return arrays


def _hdf5(path: Path) -> dict[str, Stored]:
    """Data sets by their last name, or by their whole path where two share that. Attributes are small arrays."""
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
    last = [name.rpartition("/")[2] for name in found]
    return arrays | {short if last.count(short) == 1 else name: found[name] for short, name in zip(last, found)}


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
