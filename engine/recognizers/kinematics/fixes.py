"""Checks `kinematics/` rows, and puts either form of position into one frame for the recognizers that read them."""

import numpy as np
import pymap3d

from nctr.engine.block import Block
from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.kernel import inlined
from nctr.engine.recognizers import Accepted
from nctr.engine.recognizers.kinematics import TOPIC

KIND = TOPIC.name
MANOEUVRES = ("level", "turn", "hard_turn", "climb", "dive")  # the column `manoeuvre` holds a place in this
# East, north and up need no site, but for the earth's curve under them. That differs by under 1% between places.
ANY_SITE = (0.0, 0.0)

Site = tuple[float, float]
Limits = dict[str, tuple[float, float]]

GEODETIC: Limits = {"lat_deg": (-90, 90), "lon_deg": (-180, 360), "alt_m": (-1e5, 1e8)}
LOCAL: Limits = dict.fromkeys(("east_m", "north_m", "up_m"), (-1e8, 1e8))
WIND: Limits = {"wind_mps": (0, 200), "wind_from_deg": (-720, 720)}  # these may be in meta instead
OPTIONAL: Limits = {
    "speed_mps": (0, 1e5),
    "heading_deg": (-1e9, 1e9),
    "climb_mps": (-1e5, 1e5),
    "acceleration_mps2": (-1e5, 1e5),
    "manoeuvre": (0, len(MANOEUVRES) - 1),
    "rcs_m2": (0, 1e12),
    "air_radar": (0, 1),
    "ground_radar": (0, 1),
    "jamming": (0, 1),
    **WIND,
}
# One row. x, y and z are metres along the earth-fixed axes from the site; an optional field is NaN where missing.
_FIELDS = ("t", "x", "y", "z", "lat_rad", "lon_rad", "alt_m", "azimuth_rad", *OPTIONAL)
FIX = np.dtype([(name, "f8") for name in _FIELDS])


def stage(block: Block, config: Config) -> Accepted:
    return accept(block, config.site)


def accept(block: Block, site: Site | None) -> Accepted:
    """The rows as the one column `fix`, which `fixes` reads. Meta says whether they can be set against the site."""
    is_from_site = site is not None or LOCAL.keys() <= block.columns.keys()
    geodetic = GEODETIC.keys() <= block.columns.keys() and not (site is None and is_from_site)
    if not geodetic and not LOCAL.keys() <= block.columns.keys():
        form = max(GEODETIC, LOCAL, key=lambda names: len(names.keys() & block.columns.keys()))
        lacking = ", ".join(name for name in form if name not in block.columns)
        raise Rejected("column", f"{KIND} rows need {', '.join(GEODETIC)} or {', '.join(LOCAL)}; these lack {lacking}")
    faults: list[tuple[np.ndarray, Rejected]] = []
    position = [_checked(block, name, limits, faults) for name, limits in (GEODETIC if geodetic else LOCAL).items()]
    table = np.full((len(block), len(_FIELDS)), np.nan)
    fix = table.view(FIX)[:, 0]
    for name, limits in OPTIONAL.items():
        if name in block.columns or (name in WIND and block.meta.get(name) is not None):
            fix[name] = _checked(block, name, limits, faults)

    origin = site or ANY_SITE
    centre = pymap3d.geodetic2ecef(*origin, 0.0)
    if geodetic:
        lat_deg, lon_deg, fix["alt_m"] = position
        earth_fixed = pymap3d.geodetic2ecef(*position)
    else:
        earth_fixed = pymap3d.enu2ecef(*position, *origin, 0.0)
        with np.errstate(all="ignore"):  # at the earth's centre
            lat_deg, lon_deg, alt_m = pymap3d.ecef2geodetic(*earth_fixed)
        lat_deg, fix["alt_m"] = np.nan_to_num(lat_deg), np.nan_to_num(alt_m)
    offset = [axis - start for axis, start in zip(earth_fixed, centre)]
    east_m, north_m, _ = pymap3d.ecef2enuv(*offset, *origin) if geodetic else position
    fix["x"], fix["y"], fix["z"] = offset
    fix["lat_rad"], fix["lon_rad"] = np.radians(lat_deg), np.radians(lon_deg)
    fix["azimuth_rad"] = np.arctan2(east_m, north_m)
    range_m = np.sqrt(sum(axis**2 for axis in offset)) if is_from_site else None
    located = block.with_rows(block.track, block.t, {"fix": table}, {"is_from_site": is_from_site})
    return Accepted(located, faults, range_m=range_m)


def fixes(block: Block) -> np.ndarray:
    """Accepted rows as records of `FIX`."""
    found = block.columns["fix"].copy().view(FIX)[:, 0]
    found["t"] = block.t
    return found


def _checked(
    block: Block, name: str, limits: tuple[float, float], faults: list[tuple[np.ndarray, Rejected]]
) -> np.ndarray:
    """A field as float64. Rows outside its limits are added to `faults`, and hold 0."""
    if name in block.columns:
        values = block.scalars(name)
    elif (varying := block.meta_by_row(name)) is not None:
        values = varying.copy()
    elif isinstance(block.meta[name], int | float):
        values = np.full(len(block), float(block.meta[name]))
    else:
        raise Rejected("meta", f"{KIND} meta: {name} must be a number")
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        hint = "; it is in square metres, and not dBsm" if name == "rcs_m2" else ""
        faults.append((outside, Rejected("range", f"{name} must be from {limits[0]:g} to {limits[1]:g}{hint}")))
        values[outside] = 0
    if name not in OPTIONAL and (missing := np.isnan(values)).any():
        faults.append((missing, Rejected("not_finite", f"{name} is missing or not a number")))
        values[missing] = 0
    return values


@inlined
def local(fix: np.recarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """An earth-fixed vector's east, north and up parts, where the object is."""
    outward = np.cos(fix.lon_rad) * x + np.sin(fix.lon_rad) * y
    east = np.cos(fix.lon_rad) * y - np.sin(fix.lon_rad) * x
    sine, cosine = np.sin(fix.lat_rad), np.cos(fix.lat_rad)
    return east, cosine * z - sine * outward, cosine * outward + sine * z


@inlined
def distance_m(one: np.recarray, other: np.recarray) -> float:
    return np.sqrt((one.x - other.x) ** 2 + (one.y - other.y) ** 2 + (one.z - other.z) ** 2)
