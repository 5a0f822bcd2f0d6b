"""Recordings as a service makes them, with no sockets."""

from contextlib import ExitStack
from unittest.mock import Mock

from nctr import Config
from nctr.engine.block import Batch
from nctr.engine.service.processor import Processor
from nctr.engine.tracks.sharding import Share
from nctr.engine.transport import wire
from support import divided


class Recorded(ExitStack):
    """Shards that record to `live.mcap` in a folder. Left without `finish`, their tracks stay open as after kill -9."""

    def __init__(self, folder, shards=1, **service):
        super().__init__()
        self.rows, self.log, self.shards = [], Mock(), []
        config = Config.parse({"models": [], "service": service})
        for shard in range(shards):
            path = folder / (f"live.shard{shard + 1}.mcap" if shards > 1 else "live.mcap")
            self.shards.append(Processor(self, config, path, Share(shard, shards), self.log, self._take, lambda: None))

    def _take(self, encoded):
        self.rows.extend(wire.decode_results(wire.numbered(encoded, 0))[1])

    def feed(self, blocks):
        for block in blocks:
            for shard, part in zip(self.shards, divided(Batch([block]), len(self.shards))):
                shard.process(part)

    def save(self):
        for shard in self.shards:
            shard._snapshots.save(shard.engine.snapshot)
            shard._snapshots.wait()

    def finish(self):
        for shard in self.shards:
            shard.finish()

    def count(self, *key):
        return sum(shard.tally()[key] for shard in self.shards)

    def events(self):
        return [call.args[0] for call in self.log.method_calls]
