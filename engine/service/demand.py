"""How much of the engine's time each kind of row, and each source, has lately asked for."""

from collections import defaultdict
from functools import partial

import numpy as np

from nctr.engine.block import Batch
from nctr.engine.service.costs import BLOCK_S, Costs

HALVING_S = 0.25
FORGOTTEN_S = 1e-6  # of work

_by_source = partial(defaultdict[str, float], float)


class Demand:
    def __init__(self, costs: Costs) -> None:
        self._costs, self._halve_at = costs, 0.0
        self._asked_s = defaultdict[str, defaultdict[str, float]](_by_source)  # by kind and then by source

    def add(self, batch: Batch, now: float) -> None:
        if now >= self._halve_at:
            kept, self._halve_at = 0.5 ** (1 + (now - self._halve_at) / HALVING_S), now + HALVING_S
            for kind, sources in self._asked_s.items():
                self._asked_s[kind] = _by_source(
                    {one: s * kept for one, s in sources.items() if s * kept > FORGOTTEN_S}
                )
        for block in batch.blocks:
            sources, row_s = self._asked_s[block.kind], self._costs.row_s(block) + BLOCK_S / max(1, len(block))
            for source, rows in block.rows_by_source().items():
                sources[source] += rows * row_s

    def shares(self, batch: Batch) -> list[np.ndarray]:
        """For each block's rows, from 0 to 1.

        It is how their kind compares with the busy kinds, times how their source does with that kind's busy sources.
        """
        kinds_s = {kind: sum(sources.values()) for kind, sources in self._asked_s.items()}
        busy_s = {kind: _typical(list(self._asked_s[kind].values())) for kind in {one.kind for one in batch.blocks}}
        busy_kind_s, found = _typical(list(kinds_s.values())), []
        for block in batch.blocks:
            own_s = block.by_row(list(map(self._asked_s[block.kind].__getitem__, block.sources)))
            share = min(1, kinds_s.get(block.kind, 0) / busy_kind_s) * np.minimum(1, own_s / busy_s[block.kind])
            found.append(np.broadcast_to(share, len(block)))
        return found


def _typical(asked_s: list[float]) -> float:
    """The mean, weighed by itself: the largest where one stands out, and the usual where all are alike."""
    values = np.array(asked_s)
    return float(values @ values / values.sum()) if values.any() else 1.0
