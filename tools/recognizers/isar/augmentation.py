"""Random changes to training chips that leave their class as it was."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from nctr.tools.recognizers.isar.simulate.database import salt_and_pepper


@dataclass(frozen=True)
class Augmentation:
    """Every chip may be mirrored along both axes. The figures are the largest changes."""

    rotation_deg: float
    shift: float  # as a share of the chip
    zoom: float = 0.0
    contrast: float = 0.0
    salted: float = 0.0  # the share of chips that get salt-and-pepper noise
    sizeless: float = 0.0  # and the share whose size is withheld, as if the bandwidth were not known

    def __call__(
        self, chips: np.ndarray, depth_m: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = len(chips)
        angle = np.radians(rng.uniform(-self.rotation_deg, self.rotation_deg, rows))
        zoom = np.exp(rng.uniform(-self.zoom, self.zoom, (rows, 1, 2)))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
        shift = rng.uniform(-2 * self.shift, 2 * self.shift, (rows, 2, 1))
        affine = torch.from_numpy(np.concatenate([turn * zoom * rng.choice([-1, 1], (rows, 1, 2)), shift], 2)).float()
        x = torch.from_numpy(chips).float()[:, None]
        grid = functional.affine_grid(affine, list(x.shape), align_corners=False)
        moved = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)[:, 0].numpy()
        gain = np.exp(rng.uniform(-self.contrast, self.contrast, (rows, 1, 1))).astype(np.float32)
        moved = np.clip((moved - 180) * gain + 180 + np.float32(0.5), 0, 255).astype(np.uint8)
        salted = rng.random(rows) < self.salted
        moved[salted] = salt_and_pepper(moved[salted], rng)
        return moved, np.where(rng.random(rows) < self.sizeless, np.nan, depth_m * zoom[:, 0, 0])


# The paper turns, shifts and mirrors its images, and does not say how far.
PAPER = Augmentation(rotation_deg=20, shift=0.1)
DEFAULT = Augmentation(rotation_deg=6, shift=0.05, zoom=0.08, contrast=0.2, salted=0.08, sizeless=0.12)
