"""The network's input: a focused image cut to its target and scaled to a fixed size.

An image's cross-range scale depends on the unknown rate of turn, so each axis is scaled by the target's own
extent. The true size along range is known from the bandwidth, and is given beside the chip.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nctr.engine.recognizers.isar.imaging.focus import Focused
from nctr.engine.recognizers.isar.imaging.phasors import power
from nctr.engine.recognizers.isar.imaging.quality import Span, brightness

SIZE = 64
_MARGIN = 1.35


def frame(span: Span) -> float:
    """The cells that a picture covers along one axis."""
    return _MARGIN * span.width + 2


def depth_m(image: Focused, cell_m: float | None) -> float:
    """How much range the chip covers; NaN if the bandwidth is not known."""
    return frame(image.range) * (cell_m or np.nan)


def cut(image: Focused, size: int) -> NDArray[np.float32]:
    """The target's power (Doppler, range), resampled to size x size."""
    spans = image.doppler, image.range
    step = np.array([frame(span) / size for span in spans])
    # The picture has two samples a cell. It is read at twice the size and averaged, so no scatterer is skipped.
    offset = 2 * np.array([span.centre for span in spans]) - step * (size - 0.5)
    fine = ndimage.affine_transform(
        power(image.picture(2)), step, offset, (2 * size, 2 * size), order=1, mode="grid-wrap"
    )
    rows = fine[::2] + fine[1::2]
    return rows[:, ::2] + rows[:, 1::2]


def chip(image: Focused) -> NDArray[np.uint8]:
    """(SIZE, SIZE) grey levels: the square root of amplitude, with the target's bright parts near white."""
    pixels = cut(image, SIZE)
    bright = brightness(pixels)
    level = np.sqrt(np.sqrt(pixels / np.float32(bright)))
    return (255 * np.clip((level - 0.12) / 0.95, 0, 1) + 0.5).astype(np.uint8)


def size_features(depth_m: np.ndarray) -> NDArray[np.float32]:
    """(rows, 2): the logarithm of each chip's depth in range, and whether it is known (it is NaN if not)."""
    known = np.isfinite(depth_m)
    return np.column_stack([4 * np.log(np.where(known, np.clip(depth_m, 4, 200), 28) / 28), known]).astype(np.float32)
