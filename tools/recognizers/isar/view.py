"""A track's first dwell as an image, for the report."""

import contextlib
from typing import Any

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.isar.imaging.chip import cut, frame
from nctr.engine.recognizers.isar.imaging.dwell import Dwell
from nctr.engine.recognizers.isar.imaging.focus import MIN_BURSTS
from nctr.engine.recognizers.isar.recognizer import accept
from nctr.tools.console.views import View, image


class Image(View):
    most = 100  # each keeps megabytes of pulses
    BURSTS, MAX_SAMPLES = 512, 2**19

    def __init__(self) -> None:
        self._rows: list[DataSet] = []

    def add(self, block: Block, row: int) -> None:
        size = block.columns["x"][row].size if "x" in block.columns else self.MAX_SAMPLES + 1
        if len(self._rows) < min(self.BURSTS, self.MAX_SAMPLES // max(size, 1)):
            self._rows.append(DataSet(block.take(np.array([row]))))

    def drawn(self) -> dict[str, Any] | None:
        with contextlib.suppress(NctrError):
            block, faults, *_ = accept(DataSet.concatenate(self._rows).block)
            if "radar" in block.meta and len(block) >= MIN_BURSTS and not any(rows.any() for rows, _ in faults):
                dwell = Dwell.of(block)
                if focused := dwell.focus():
                    power, cell_m = cut(focused, 96) + 1e-30, dwell.radar.cell_m
                    depth, width = frame(focused.range) * (cell_m or 1), frame(focused.doppler)
                    title = "ISAR image of the first dwell" + ("" if focused.usable else ", too poor to classify")
                    across = ["range, m" if cell_m else "range cell", -depth / 2, depth / 2]
                    return image(
                        10 * np.log10(power / power.max()), title, across, ["Doppler cell", -width / 2, width / 2]
                    )
        return None
