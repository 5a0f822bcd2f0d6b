"""Draws an ISAR image with labelled axes."""

from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure

from nctr.engine.recognizers.isar.imaging.chip import frame
from nctr.engine.recognizers.isar.imaging.phasors import Complex, power
from nctr.engine.recognizers.isar.imaging.quality import locate

_SHOWN_DB = 35


def draw(
    file: BinaryIO, image: Complex, oversampling: int, title: str, cell_m: float | None, doppler_hz: float | None
) -> None:
    """`image` is (Doppler, range). `cell_m` and `doppler_hz` are the size of one cell, where that is known."""
    level = power(image / max(np.abs(image).max(), np.finfo(np.float32).tiny))
    limits = []
    for axis, (span, cell) in enumerate(zip(locate(level[::oversampling, ::oversampling]), (doppler_hz, cell_m))):
        reach = min(round(oversampling * (0.6 * frame(span) + 4)), (level.shape[axis] - 1) // 2)
        level = level.take(round(oversampling * span.centre) + np.arange(-reach, reach + 1), axis, mode="wrap")
        limits.append((reach + 0.5) / oversampling * (cell or 1))
    figure = Figure(figsize=(7.5, 6), layout="constrained")
    axes = figure.subplots()
    extent = (-limits[1], limits[1], -limits[0], limits[0])
    shown = axes.imshow(
        10 * np.log10(level + 1e-12), "magma", aspect="auto", vmin=-_SHOWN_DB, vmax=0, origin="lower", extent=extent
    )
    axes.set_xlabel(f"range from the target's centre ({'m' if cell_m else 'cells'})")
    axes.set_ylabel(f"Doppler from the target's centre ({'Hz' if doppler_hz else 'cells'})")
    axes.set_title(title, parse_math=False)
    figure.colorbar(shown, label="dB below the peak")
    figure.savefig(file, format="png", dpi=110)
