"""What a recognizer's picture is made from: the `View` that it declares, and the figures that the page can draw."""

import base64
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nctr.engine.block import Block

DYNAMIC_RANGE_DB = 35


class Thinned:
    """Keeps at most `most` evenly spread items of a series of any length, and its last."""

    def __init__(self, most: int) -> None:
        self._most, self._step, self._seen = most, 1, 0
        self._kept: list[Any] = []
        self._last: list[Any] = []

    def add(self, item: Any) -> None:
        if len(self._kept) == self._most and self._seen % self._step == 0:
            self._kept, self._step = self._kept[::2], 2 * self._step
        self._last = [item] if self._seen % self._step else []
        if not self._last:
            self._kept.append(item)
        self._seen += 1

    def all(self) -> list[Any]:
        return self._kept + self._last


class View:
    """One channel's picture. It is shown each row as the sensor sent it, bad ones too, and keeps what it needs."""

    most = math.inf  # channels in one report that get this picture

    def add(self, block: Block, row: int) -> None:
        raise NotImplementedError

    def drawn(self) -> dict[str, Any] | None:
        """An `image` or a `curve`; None if the rows were not fit to draw."""
        raise NotImplementedError


def curve(t: Iterable[float], values: Iterable[float], title: str, unit: str) -> dict[str, Any]:
    """Values over time. A track's curves that have one title share their axes."""
    return {"as": "curve", "title": title, "unit": unit, "t": list(map(float, t)), "x": list(map(float, values))}


def image(db: np.ndarray, title: str, across: list, down: list) -> dict[str, Any]:
    """An image in dB under its peak. Each axis is its name and its two ends; `down` may be time, named "t"."""
    floor = max(-DYNAMIC_RANGE_DB, min(float(np.quantile(db, 0.02)), -0.1))
    pixels = base64.b64encode((255 * np.clip(1 - db / floor, 0, 1)).astype(np.uint8)).decode()
    return {
        "as": "image",
        "title": title,
        "size": db.shape[::-1],
        "pixels": pixels,
        "x": across,
        "y": down,
        "db": floor,
    }


class Path(View):
    """Positions, which the page draws together in its plan view."""

    def __init__(self) -> None:
        self._points = Thinned(120)

    def add(self, block: Block, row: int) -> None:
        for names, digits in ((("lon_deg", "lat_deg"), 5), (("east_m", "north_m"), 0)):
            if all(name in block.columns and block.columns[name].ndim == 1 for name in names):
                self._points.add((names[0], *(round(float(block.columns[name][row].real), digits) for name in names)))
                return

    def drawn(self) -> dict[str, Any] | None:
        points = [point for point in self._points.all() if np.isfinite(point[1:]).all()]
        if not points:
            return None
        return {
            "as": "path",
            "degrees": points[0][0] == "lon_deg",
            "points": [p[1:] for p in points if p[0] == points[0][0]],
        }
