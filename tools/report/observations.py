"""Pictures of what a channel observed: a waterfall, an ISAR image, an intensity curve or a path."""

import base64
import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError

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


class View(Protocol):
    def add(self, block: Block, row: int) -> None: ...

    def drawn(self) -> dict[str, Any] | None:
        """What the page draws; None if the rows were not fit to draw."""


def _picture(db: np.ndarray, title: str, across: list, down: list) -> dict[str, Any]:
    """An image in dB under its peak. Each axis is its name and its two ends."""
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


class Waterfall:
    ROWS, CELLS = 48, 128

    def __init__(self) -> None:
        self._rows = Thinned(self.ROWS)
        self._axis: list = []

    def add(self, block: Block, row: int) -> None:
        with contextlib.suppress(NctrError):
            x = (block.column("x") if block.column("x").ndim == 2 else block.samples())[row]
            if not self._axis:
                cell_m = block.meta.get("cell_m")
                self._cells, self._scale = len(x), "db" if block.meta.get("scale") == "db" else "linear"
                self._axis = (
                    ["range, m", 0, len(x) * cell_m] if isinstance(cell_m, float) else ["range cell", 0, len(x)]
                )
            if len(x) == self._cells:
                self._rows.add((float(block.t[row]), x.copy()))

    def drawn(self) -> dict[str, Any] | None:
        from nctr.engine.recognizers.hrrp import looks_like_db
        from nctr.engine.recognizers.profiles import amplitude

        rows = [(t, x) for t, x in self._rows.all() if np.isfinite(x).all() and np.isfinite(t)]
        if not rows:
            return None
        x = np.array([x for _, x in rows])
        x = amplitude(x, "db" if x.dtype.kind == "f" and looks_like_db(x).all() else self._scale) + 1e-30
        x = np.maximum.reduceat(x, range(0, x.shape[1], -(-x.shape[1] // self.CELLS)), axis=1)
        return _picture(
            20 * np.log10(x / x.max(axis=1, keepdims=True)),
            "Range profiles",
            self._axis,
            ["t", rows[0][0], rows[-1][0]],
        )


class IsarImage:
    BURSTS, MAX_SAMPLES = 512, 2**19

    def __init__(self) -> None:
        self._rows: list[DataSet] = []

    def add(self, block: Block, row: int) -> None:
        size = block.columns["x"][row].size if "x" in block.columns else self.MAX_SAMPLES + 1
        rising = not self._rows or block.t[row] > self._rows[-1].block.t[0]
        if rising and len(self._rows) < min(self.BURSTS, self.MAX_SAMPLES // max(size, 1)):
            self._rows.append(DataSet(block.take(np.array([row]))))

    def drawn(self) -> dict[str, Any] | None:
        from nctr.engine.imaging.chip import cut, frame
        from nctr.engine.imaging.dwell import Dwell
        from nctr.engine.imaging.focus import MIN_BURSTS
        from nctr.engine.recognizers.isar import accept

        with contextlib.suppress(NctrError):
            block, faults, *_ = accept(DataSet.concatenate(self._rows).block)
            if "radar" in block.meta and len(block) >= MIN_BURSTS and not any(rows.any() for rows, _ in faults):
                dwell = Dwell.of(block)
                if focused := dwell.focus():
                    power, cell_m = cut(focused, 96) + 1e-30, dwell.radar.cell_m
                    depth, width = frame(focused.range) * (cell_m or 1), frame(focused.doppler)
                    title = "ISAR image of the first dwell" + ("" if focused.usable else ", too poor to classify")
                    across = ["range, m" if cell_m else "range cell", -depth / 2, depth / 2]
                    return _picture(
                        10 * np.log10(power / power.max()), title, across, ["Doppler cell", -width / 2, width / 2]
                    )
        return None


class Intensity:
    """The start of the series in full, since thinning would alias its motion."""

    SAMPLES = 400

    def __init__(self) -> None:
        self._t: list[float] = []
        self._x: list[float] = []

    def add(self, block: Block, row: int) -> None:
        if len(self._x) < self.SAMPLES and "x" in block.columns and block.columns["x"].dtype.kind in "fiu":
            run, rate_hz = np.ravel(block.columns["x"][row])[: self.SAMPLES - len(self._x)], block.meta.get("rate_hz")
            step_s = 1 / rate_hz if isinstance(rate_hz, int | float) and rate_hz > 0 else 1
            self._t += (block.t[row] + step_s * np.arange(len(run))).round(4).tolist()
            self._x += [float(f"{value:.4g}") for value in run]

    def drawn(self) -> dict[str, Any] | None:
        return {"as": "curve", "t": self._t, "x": self._x} if self._x else None


class Path:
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


VIEWS: dict[str, Callable[[], View]] = {"hrrp": Waterfall, "pulses": IsarImage, "ir": Intensity, "kinematics": Path}
