"""A dwell as it was received, and how it becomes spectra on a uniform grid of time."""

from dataclasses import dataclass

import numpy as np

from nctr.engine.block import Block
from nctr.engine.recognizers.isar.imaging.focus import MIN_BURSTS, Focused, focus
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats
from nctr.engine.recognizers.isar.imaging.waveforms import Radar, spectra

_MAX_SPREAD = 2  # places on the grid for each burst that arrived


@dataclass(frozen=True)
class Dwell:
    radar: Radar
    x: Complex  # (bursts, samples)
    t: Floats  # (bursts,), rising
    range_start_m: Floats | None = None
    range_rate_mps: float = np.nan  # from the track's kinematics

    @classmethod
    def of(cls, accepted: Block) -> "Dwell":
        """From one track's rows in rising time, as the recognizer accepts them."""
        return cls(accepted.meta["radar"], accepted.columns["x"], accepted.t, accepted.columns["range_start_m"])

    @property
    def period_s(self) -> float:
        """The time between bursts, which neither missing ones nor jitter in the time stamps changes."""
        return self._grid()[1]

    def spectra(self) -> Complex:
        """A row for every burst that was due, and zeros for those that are missing.

        If most of the dwell is gaps, only its fullest stretch is kept.
        """
        place = self._grid()[0]
        room = _MAX_SPREAD * len(place)
        ends = np.searchsorted(place, place + room)
        first = int(np.argmax(ends - np.arange(len(place))))
        kept = slice(first, ends[first])
        place = (place[kept] - place[first]).astype(np.intp)
        received = spectra(self.x[kept], self.radar, None if self.range_start_m is None else self.range_start_m[kept])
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

    def _grid(self) -> tuple[Floats, float]:
        """Each burst's place, and the period. Steps are counted one by one, so no error builds up."""
        steps_s = np.diff(self.t)
        shortest_s = np.sort(steps_s)[len(steps_s) // 4]
        period_s = float(steps_s[steps_s < 1.6 * shortest_s].mean())
        with np.errstate(over="ignore"):
            steps = np.clip(np.rint(steps_s / period_s), 1, 1e9)
        return np.concatenate([[0], np.cumsum(steps)]), period_s
