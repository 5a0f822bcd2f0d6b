"""Range profiles over time, for the report."""

import contextlib
from typing import Any

import numpy as np

from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.hrrp.profiles import amplitude
from nctr.engine.recognizers.hrrp.recognizer import looks_like_db
from nctr.tools.console.views import Thinned, View, image


class Waterfall(View):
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
        rows = [(t, x) for t, x in self._rows.all() if np.isfinite(x).all() and np.isfinite(t)]
        if not rows:
            return None
        x = np.array([x for _, x in rows])
        x = amplitude(x, "db" if x.dtype.kind == "f" and looks_like_db(x).all() else self._scale) + 1e-30
        x = np.maximum.reduceat(x, range(0, x.shape[1], -(-x.shape[1] // self.CELLS)), axis=1)
        return image(
            20 * np.log10(x / x.max(axis=1, keepdims=True)),
            "Range profiles",
            self._axis,
            ["t", rows[0][0], rows[-1][0]],
        )
