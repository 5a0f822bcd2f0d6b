"""Which shard has which track, and a batch as one shard sees it."""

import zlib
from collections.abc import Iterable

import numpy as np

from nctr.engine.block import CLOCK, END, Batch, Block


def shard_of(tracks: Iterable[str], shards: int) -> np.ndarray:
    """The same on every machine and in every release, since snapshots depend on it."""
    return np.fromiter(map(zlib.crc32, map(str.encode, tracks)), np.int64) % shards


def split(batch: Batch, shards: int) -> list[Batch]:
    """Each shard's rows. Of the others' it gets the times, so that its tracks expire as they would in one engine."""
    homes = [shard_of(block.track, shards) for block in batch.blocks]
    home = np.concatenate([np.zeros(0, int), *homes])[batch.sequence()]
    order, parts = 2 * batch.block_numbers(), []
    for shard in range(shards):
        blocks = []
        for block, its in zip(batch.blocks, homes):
            others = np.full(np.count_nonzero(its != shard), np.nan) if block.kind == END else block.t[its != shard]
            blocks += [block.take(np.flatnonzero(its == shard)), Block(CLOCK, block.source, [""] * len(others), others)]
        parts.append(Batch(blocks, order + (home != shard)).only([len(block) > 0 for block in blocks]))
    return parts
