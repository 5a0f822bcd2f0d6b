"""Which tracks have been silent for too long by the wall clock, which the engine never reads."""

from collections import deque

import numpy as np

from nctr.engine.config import TracksConfig
from nctr.engine.tracks.table import TrackTable

LOOKS = 60  # in each time to live


class Silence:
    def __init__(self, config: TracksConfig) -> None:
        self._least_s, _, self._longest_s = config.waits_s
        self._marks: deque[tuple[float, int]] = deque()  # the wall clock, and the rows admitted by then
        self._look_at = -np.inf

    def mark(self, now: float, rows: int) -> None:
        if not self._marks or self._marks[-1][1] != rows:
            self._marks.append((now, rows))

    def due(self, table: TrackTable, now: float, most: int) -> np.ndarray:
        """Some of those tracks' slots. The rest are given at the next calls."""
        if now < self._look_at:
            return np.zeros(0, int)
        self.mark(now, table.count("rows"))
        while len(self._marks) > 1 and now - self._marks[1][0] >= self._longest_s:
            self._marks.popleft()
        times, rows = np.array(self._marks).T
        slots = table.silent(rows, now - times)
        self._look_at = now + self._least_s / LOOKS * (len(slots) <= most)
        return slots[:most]
