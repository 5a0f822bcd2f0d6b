"""Which shard each row goes to, and how a link carries a track from one shard to another.

A track is on the shard of its id's hash. An alias is on the shard of the track that it stands for, where it is a
*guest*. For a link between two shards, one gives the track up and the other takes it, and later rows wait meanwhile.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nctr.engine import links
from nctr.engine.block import TO, Batch, Block
from nctr.engine.errors import Rejected
from nctr.engine.own_blocks import Arrival, Departure
from nctr.engine.tracks.sharding import shard_of, split


class Step(NamedTuple):
    parts: list[Batch]  # for each shard
    departing: list[int]  # the shards whose answer must be passed on before the next step is taken


class Router:
    def __init__(self, shards: int, prefixes: Mapping[str, str]) -> None:
        self.guests: dict[str, int] = {}  # each one's shard
        self._shards, self._prefixes = range(shards), prefixes
        self._routed: set[str] = set()  # the guests that have had rows since the shards were asked for theirs

    def homes(self, ids: Sequence[str]) -> np.ndarray:
        homes = shard_of(ids, len(self._shards))
        if self.guests and (guests := self.guests.keys() & ids):
            self._routed |= guests
            return np.array(list(map(self.guests.get, ids, homes.tolist())))
        return homes

    def steps(self, batch: Batch) -> Iterator[Step]:
        for piece in links.pieces(batch):
            if isinstance(piece, Batch):
                yield self._plain(piece)
                continue
            try:
                how = links.how(piece)
            except Rejected:  # a shard will count it
                yield self._plain(Batch([piece]))
                continue
            named = links.prefixed(piece, self._prefixes)
            for run in links.runs(named, self.guests.__contains__):
                yield self._links(piece.take(run), named.take(run), how)

    def arrivals(self, departed: Sequence[Block]) -> list[Batch]:
        """For each shard."""
        blocks: list[list[Block]] = [[] for _ in self._shards]
        for arrival in (one for one in departed if isinstance(one, Arrival)):
            homes = self.homes(arrival.track)
            for shard in np.unique(homes).tolist():
                blocks[shard].append(own := arrival.take(np.flatnonzero(homes == shard)))
                self._settle(
                    [*own.state.aliases, *(own.columns["old"] if own.meta["how"] == links.ALIAS else ())], shard
                )
        return list(map(Batch, blocks))

    def ask_for_guests(self) -> None:
        self._routed = set()

    def hear_of_guests(self, shard: int, ids: list[str]) -> None:
        """Those that it no longer has go back to the shard of their hash."""
        kept = self._routed.union(ids)
        self.guests = dict.fromkeys(ids, shard) | {
            id: at for id, at in self.guests.items() if at != shard or id in kept
        }

    def _plain(self, batch: Batch) -> Step:
        return Step(split(batch, self.homes, self._shards, self._prefixes), [])

    def _links(self, block: Block, named: Block, how: str) -> Step:
        here, there = self.homes(named.track), self.homes(named.columns[TO].tolist())
        parts, departing = [], []
        for shard in self._shards:
            local, leaving = (np.flatnonzero((here == shard) & is_it) for is_it in (there == shard, there != shard))
            if how == links.ALIAS:
                self._settle([named.track[row] for row in local], shard)
            blocks = [block.take(local)] if len(local) else []
            if len(leaving):
                own = block.take(leaving)
                blocks.append(Departure(own.kind, own.source, own.track, own.t, own.columns, own.meta))
                departing.append(shard)
            parts.append(Batch(blocks))
        return Step(parts, departing)

    def _settle(self, ids: list[str], shard: int) -> None:
        self.guests |= dict.fromkeys(ids, shard)
        self._routed.update(ids)
