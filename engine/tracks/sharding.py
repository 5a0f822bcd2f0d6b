"""Which shard has which track, and a batch as one shard sees it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nctr.engine import links
from nctr.engine.block import CONTROL, LINK, TO, Batch, Block
from nctr.engine.own_blocks import Finished, Ticks
from nctr.engine.tracks import clocks


def shard_of(tracks: Sequence[str], shards: int) -> np.ndarray:
    """The same on every machine and in every release, since snapshots depend on it."""
    return clocks.checksums(tracks) % shards


class Share(NamedTuple):
    """One engine's part of the tracks. Those in `kin` go with the track that it names for them."""

    shard: int  # from 0
    shards: int
    kin: Mapping[str, str] | None = None

    def holds(self, tracks: Sequence[str]) -> np.ndarray:
        return self._homes(tracks) == self.shard

    def of(self, batch: Batch, prefixes: Mapping[str, str]) -> Batch:
        return split(batch, self._homes, [self.shard], prefixes)[0]

    def _homes(self, tracks: Sequence[str]) -> np.ndarray:
        return shard_of([self.kin.get(one, one) for one in tracks] if self.kin else tracks, self.shards)


WHOLE = Share(0, 1)


def kin_of(batches: Iterable[Batch], prefixes: Mapping[str, str]) -> dict[str, str]:
    """For each id that any link names, one of those that it is linked with, so that they can all go to one shard."""
    parents: dict[str, str] = {}

    def root(track: str) -> str:
        while (parent := parents.setdefault(track, track)) != track:
            parents[track], track = parents[parent], parent
        return track

    for block in (links.prefixed(one, prefixes) for batch in batches for one in batch.blocks if one.kind == LINK):
        for one, other in zip(block.track, block.columns.get(TO, block.columns.get("old", ()))):
            parents[root(one)] = root(other)
    return {track: root(track) for track in parents}


def split(
    batch: Batch, home: Callable[[Sequence[str]], np.ndarray], shards: Iterable[int], prefixes: Mapping[str, str]
) -> list[Batch]:
    """Each shard's rows. Of the others' it gets the times, so that its clocks run as they would in one engine."""
    ids = [links.prefixed(block, prefixes).track for block in batch.blocks]
    homes = [np.full(len(one), -1) if isinstance(one, Ticks) else home(its) for one, its in zip(batch.blocks, ids)]
    ticks = list(map(_ticks, batch.blocks, ids))
    sequence, numbers, parts = batch.sequence(), 2 * batch.block_numbers(), []
    for shard in shards:
        blocks: list[Block] = []
        for block, its_ticks, its_homes in zip(batch.blocks, ticks, homes):
            blocks += [
                block.take(np.flatnonzero(its_homes == shard)),
                its_ticks.take(np.flatnonzero(its_homes != shard)),
            ]
        foreign = np.concatenate([np.zeros(0, int), *homes])[sequence] != shard
        parts.append(Batch(blocks, numbers + foreign).only([len(block) > 0 for block in blocks]))
    return parts


def _ticks(block: Block, ids: Sequence[str]) -> Block:
    if isinstance(block, Ticks):
        return block
    is_timeless = block.kind in CONTROL or isinstance(block, Finished)
    ticks = Ticks(block.source, block.t + (np.nan if is_timeless else 0), clocks.keys(block.kind, ids))
    ticks.mix = block.mix and block.mix._replace(metas=[{}] * len(block.sources))
    return ticks
