"""A channel's light curve, for the report."""

from typing import Any

import numpy as np

from nctr.engine.block import Block
from nctr.tools.console.views import View, curve


class Intensity(View):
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
        return curve(self._t, self._x, "Infrared intensity, first samples", "W/sr") if self._x else None
