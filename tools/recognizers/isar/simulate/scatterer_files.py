"""A user's aircraft, from a CSV file with one scatterer a row."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from nctr.adapters.files.csv.tables import Table
from nctr.engine.errors import NctrError
from nctr.engine.tree import UNKNOWN
from nctr.tools.simulators.aircraft import Airframe
from nctr.tools.simulators.outlines import GENERIC

SCATTERERS = (4, 2000)
SIZE_M = (2, 120)
_MAX_BYTES = 2**20
_DEFAULTS = {"x_m": np.nan, "y_m": np.nan, "z_m": 0.0, "amplitude": 1.0, "engine": 0.0}
_SPELLINGS = {spelling: f"{axis}_m" for axis in "xyz" for spelling in (axis, f"{axis}m")}


def read_aircraft(paths: Iterable[Path], warn: Callable[[str], None]) -> dict[str, Airframe]:
    """Each file's aircraft, named by the file's stem."""
    airframes: dict[str, Airframe] = {}
    for path in paths:
        if path.stem in (*airframes, *GENERIC, UNKNOWN):
            raise NctrError(f"{path}: the file's name is the aircraft's, and {path.stem!r} is taken")
        scatterers = _scatterers(path, warn)
        try:
            airframes[path.stem] = _airframe(scatterers)
        except NctrError as error:
            raise NctrError(f"{path}: {error}") from None
    return airframes


def _airframe(table: np.ndarray) -> Airframe:
    if not SCATTERERS[0] <= len(table) <= SCATTERERS[1]:
        raise NctrError(f"it has {len(table)} scatterers, and needs {SCATTERERS[0]} to {SCATTERERS[1]}")
    position_m, amplitude, engine = table[:, :3], table[:, 3], table[:, 4]
    if not SIZE_M[0] <= (size_m := np.ptp(position_m, axis=0).max()) <= SIZE_M[1]:
        raise NctrError(f"the aircraft measures {size_m:g}, and positions are in metres: {SIZE_M[0]} to {SIZE_M[1]}")
    if amplitude.min() < 0 or not amplitude.any():
        raise NctrError("amplitude is linear, not dB: none may be negative, and one must be positive")
    if np.count_nonzero(engine) > 16:
        raise NctrError("more than 16 scatterers are marked as engines")
    position_m = position_m - (position_m.min(axis=0) + position_m.max(axis=0)) / 2
    return Airframe(position_m, amplitude / amplitude.max(), position_m[engine != 0])


def _scatterers(path: Path, warn: Callable[[str], None]) -> np.ndarray:
    """(scatterers, the columns of _DEFAULTS)."""
    if path.stat().st_size > _MAX_BYTES:
        raise NctrError(f"{path} is larger than {_MAX_BYTES:,} bytes")
    table = Table(path, lambda keys: any(key.split("_")[0] in ("x", "xm") for key in keys), warn)
    names = [_SPELLINGS.get(key, key) for key in table.keys]
    if names.count("x_m") != 1 or names.count("y_m") != 1:
        raise NctrError(f"{path}: it needs one column x_m and one y_m, in metres")
    if unused := [heading for heading, name in zip(table.headings, names) if name and name not in _DEFAULTS]:
        warn(f"{path}: not used: {', '.join(unused)}; the columns are {', '.join(_DEFAULTS)}")
    parts = [np.empty((0, len(_DEFAULTS)))]
    for chunk in table:
        values = np.full((len(chunk.lines), len(_DEFAULTS)), np.nan)
        for place, name in enumerate(_DEFAULTS):
            if name in names:
                values[:, place] = chunk.numbers(names.index(name))
        values = np.where(np.isnan(values), list(_DEFAULTS.values()), values)
        for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
            chunk.drop(row, "a position is missing, or a number is infinite")
        parts.append(values[chunk.good])
    return np.concatenate(parts)
