"""A dwell as it was received, and how it becomes spectra on a uniform grid of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nctr.engine.block import Block
from nctr.engine.recognizers.isar.imaging.focus import MIN_BURSTS, Focused, focus
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats
from nctr.engine.recognizers.isar.imaging.waveforms import Radar, spectra

_MAX_SPREAD = 2  # places on the grid for each burst that arrived
_OFF_GRID = 0.25  # of a period: how far the steps between held-up bursts may be from whole periods


class _Grid(NamedTuple):
    order: np.ndarray | slice  # of the bursts in time
    place: Floats  # of each, in that order
    period_s: float


@dataclass(frozen=True)
class Dwell:
    radar: Radar
    x: Complex  # (bursts, samples)
    t: Floats  # (bursts,), as they were stamped, in the order in which they came
    range_start_m: Floats | None = None
    range_rate_mps: float = np.nan  # from the track's kinematics

    @classmethod
    def of(cls, accepted: Block) -> "Dwell":
        """From one track's rows, as the recognizer accepts them."""
        return cls(accepted.meta["radar"], accepted.columns["x"], accepted.t, accepted.columns["range_start_m"])

    @property
    def period_s(self) -> float:
        """The time between bursts, which neither missing ones nor jitter in the time stamps changes."""
        return self._grid.period_s

    def spectra(self) -> Complex:
        """A row for every burst that was due, and zeros for those that are missing.

        If most of the dwell is gaps, only its fullest stretch is kept.
        """
        order, place, _ = self._grid
        room = _MAX_SPREAD * len(place)
        ends = np.searchsorted(place, place + room)
        first = int(np.argmax(ends - np.arange(len(place))))
        kept = slice(first, ends[first])
        place = (place[kept] - place[first]).astype(np.intp)
        rows = kept if isinstance(order, slice) else order[kept]
        received = spectra(self.x[rows], self.radar, None if self.range_start_m is None else self.range_start_m[rows])
        if np.array_equal(place, np.arange(len(place))):
            return received
        out = np.zeros((place[-1] + 1, received.shape[1]), np.complex64)
        out[place] = received
        return out

    def focus(self) -> Focused | None:
        """None if too few bursts hold an echo."""
        rows = self.spectra()
        if np.count_nonzero(rows.any(axis=1)) < MIN_BURSTS:
            return None
        period_s = self.period_s
        step_cells = self.range_rate_mps * period_s / (self.radar.cell_m or np.nan)
        return focus(rows, self.radar.relative_band, self.radar.duty(rows.shape[1], period_s), step_cells)

    @cached_property
    def _grid(self) -> _Grid:
        """Stamps are right if they rise, or lie on a grid once sorted. Otherwise the order is right."""
        if (np.diff(self.t) > 0).all():
            return _Grid(slice(None), *_places(np.diff(self.t))[:2])
        order = self.t.argsort(kind="stable")
        if (steps_s := np.diff(self.t[order])).all():
            place, period_s, off_grid = _places(steps_s)
            if np.quantile(off_grid, 0.9) < _OFF_GRID:
                return _Grid(order, place, period_s)
        return _Grid(slice(None), np.arange(len(self.t), dtype=float), self._rough_period_s())

    def _rough_period_s(self) -> float:
        """By the stamps where they resolve the dwell, and else by the radar's own rate. NaN where neither says."""
        half = len(self.t) // 2
        if len(np.unique(self.t)) > half / 2 and (span_s := np.median(self.t[half : 2 * half] - self.t[:half])) > 0:
            return float(span_s / half)
        if self.radar.prf_hz:
            return (self.x.shape[1] if self.radar.waveform == "stepped" else 1) / self.radar.prf_hz
        return np.nan


def _places(steps_s: Floats) -> tuple[Floats, float, Floats]:
    """Each burst's place, the period, and how far each step is from whole periods.

    Steps are counted one by one, so no error builds up.
    """
    shortest_s = np.sort(steps_s)[len(steps_s) // 4]
    period_s = float(steps_s[steps_s < 1.6 * shortest_s].mean())
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.clip(np.rint(steps_s / period_s), 1, 1e9)
        return np.concatenate([[0], np.cumsum(steps)]), period_s, np.abs(steps_s / period_s - steps)
