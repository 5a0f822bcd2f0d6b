"""Which shard has which track, and a batch as one shard sees it."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nctr.engine.block import END, Batch, Block
from nctr.engine.own_blocks import Finished, Ticks


def shard_of(tracks: Iterable[str], shards: int) -> np.ndarray:
    """The same on every machine and in every release, since snapshots depend on it."""
    return np.fromiter(map(zlib.crc32, map(str.encode, tracks)), np.int64) % shards


class Share(NamedTuple):
    """One engine's part of the tracks."""

    shard: int  # from 0
    shards: int

    def holds(self, tracks: Iterable[str]) -> np.ndarray:
        return shard_of(tracks, self.shards) == self.shard

    def of(self, batch: Batch) -> Batch:
        return _part(batch, [self.holds(block.track) for block in batch.blocks])


WHOLE = Share(0, 1)


def split(batch: Batch, shards: int) -> list[Batch]:
    homes = [shard_of(block.track, shards) for block in batch.blocks]
    return [_part(batch, [home == shard for home in homes]) for shard in range(shards)]


def _part(batch: Batch, owned: list[np.ndarray]) -> Batch:
    """A shard's rows. Of the others' it gets the times, so that its tracks expire as they would in one engine."""
    blocks: list[Block] = []
    for block, own in zip(batch.blocks, owned):
        if isinstance(block, Ticks):
            own[:] = False
        others = block.t[~own] + (np.nan if block.kind == END or isinstance(block, Finished) else 0)
        blocks += [block.take(np.flatnonzero(own)), Ticks(block.source, others)]
    foreign = ~np.concatenate([np.zeros(0, bool), *owned])[batch.sequence()]
    return Batch(blocks, 2 * batch.block_numbers() + foreign).only([len(block) > 0 for block in blocks])
