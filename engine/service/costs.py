"""What rows cost the engine, as learned from those that it has done."""

import math

from nctr.engine.block import Block
from nctr.engine.results import Applied

BLOCK_S = 1e-4  # about what a block costs before its first row
ROW_S, BYTE_S = 5e-6, 1e-7  # for rows of a sort that has not been timed: dear, so that few are tried at first
PRIOR_S = 0.01  # of work that this guess counts as, so that one slow call does not set a sort's cost
MEMORY_S = 0.1  # of work, over which a sort's cost is averaged
LEAST_S, LEAST_ROWS = 0.002, 64  # a smaller batch says little, and is not worth the time


class Costs:
    """Rows of one kind and about one size are a sort, and cost the same for each byte."""

    def __init__(self) -> None:
        self.byte_s: dict[tuple[str, int], float] = {}
        self._sums: dict[tuple[str, int], tuple[float, float]] = {}  # of seconds and of bytes

    def row_s(self, block: Block) -> float:
        size = _row_bytes(block)
        known_s = self.byte_s.get((block.kind, size.bit_length()))
        return ROW_S + BYTE_S * size if known_s is None else known_s * size

    def block_s(self, block: Block) -> float:
        return BLOCK_S + len(block) * self.row_s(block)

    def learn(self, applied: Applied, took_s: float) -> None:
        """What the models did not take is shared out by rows."""
        if (
            took_s < LEAST_S
            and len(applied.rows) < LEAST_ROWS
            and sum(map(self.block_s, applied.batch.blocks)) < LEAST_S
        ):
            return
        shared_s = (took_s - sum(applied.cost_s)) / len(applied.rows)
        for block, models_s in zip(applied.batch.blocks, applied.cost_s):
            if block.is_sent and len(block):
                size, own_s = _row_bytes(block), models_s + shared_s * len(block)
                sort = block.kind, size.bit_length()
                kept = math.exp(-max(own_s, self.block_s(block)) / MEMORY_S)
                seconds, count = self._sums.get(sort) or (PRIOR_S, PRIOR_S * size / self.row_s(block))
                seconds, count = kept * seconds + max(own_s - BLOCK_S, own_s / 4), kept * count + size * len(block)
                self._sums[sort], self.byte_s[sort] = (seconds, count), seconds / count


def _row_bytes(block: Block) -> int:
    return 1 + sum(column.nbytes for column in block.columns.values()) // max(1, len(block))
