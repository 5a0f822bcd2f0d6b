"""Tracks that the tests of intention and chaff share."""

import numpy as np
import pymap3d

from nctr import Block
from support import ROOT

INTENT, CHAFF = ROOT / "models_onnx" / "intent", ROOT / "models_onnx" / "chaff"
SITE = (47.0, 8.0)


def straight(t, start=(0, 100e3, 11e3), velocity=(230, 0, 0), track="1", **columns):
    """A line over flat ground, as (east, north, height) from SITE, in latitude and longitude."""
    east, north, alt = (np.array(start) + np.outer(t, velocity)).T
    lat, lon, _ = pymap3d.enu2geodetic(east, north, 0 * alt, *SITE, 0)
    columns = {name: np.broadcast_to(value, len(t)) for name, value in columns.items()}
    return Block("kinematics", "radar", track, t, {"lat_deg": lat, "lon_deg": lon, "alt_m": alt} | columns)


def by_time(block):
    return block.take(np.argsort(block.t, kind="stable"))


def in_pieces(engine, block, rows):
    """The result rows of a block that is fed so many rows at a time."""
    return [
        row for start in range(0, len(block), rows) for row in engine.process(block.take(slice(start, start + rows)))
    ]
