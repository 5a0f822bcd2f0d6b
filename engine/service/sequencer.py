"""Rows and the lane's finished work in one sequence, in which a track's images come before its end."""

from collections.abc import Callable, Sequence

import numpy as np

from nctr.engine.block import END, Batch, Block
from nctr.engine.core import Engine
from nctr.engine.results import Deferred
from nctr.engine.service.lane import Lane


class Sequencer:
    """An end is held until its track's work is done. Work is done in line only where rows would overtake it."""

    def __init__(self, engine: Engine, lane: Lane, apply: Callable[[Batch], None]) -> None:
        self._engine, self._lane, self._apply = engine, lane, apply
        self._held: list[Block] = []

    def process(self, batch: Batch) -> None:
        for piece in self._cut_where_tracks_may_end(batch):
            if not self._lane:
                self._apply(piece)
                continue
            is_end = [block.kind == END for block in piece.blocks]
            self._end_or_hold(piece.only(is_end).blocks)
            rest = piece.only([not one for one in is_end])
            self.finish(self._overtaken_by(rest))
            self._apply(rest)

    def turn(self) -> None:
        """Apply the slow work that has finished."""
        if self._lane:
            self._apply_slow(self._lane.finished())

    def _cut_where_tracks_may_end(self, batch: Batch) -> list[Batch]:
        """Where there is slow work: before each run of ends, and where an imaged source's time moves far."""
        slow = {model.recognizer.kind for model in self._engine.models if model.recognizer.slow}
        sources = {block.source for block in batch.blocks if block.kind in slow}
        if not (sources or self._lane):
            return [batch]
        order = batch.block_numbers()
        ends = np.array([block.kind == END for block in batch.blocks])[order]
        cuts = [np.flatnonzero(ends[1:] & ~ends[:-1]) + 1]
        t = np.concatenate([block.t for block in batch.blocks])[batch.sequence()]
        for source in sources:
            own = np.array([block.source == source for block in batch.blocks])[order]
            rows = np.flatnonzero(own & ~ends & np.isfinite(t))
            period = np.floor(t[rows] / self._engine.config.tracks.time_to_live_s)
            cuts.append(rows[1:][period[1:] != period[:-1]])
        starts = np.unique(np.concatenate(cuts))
        return list(batch.cut([0, *starts])) if len(starts) else [batch]

    def _overtaken_by(self, batch: Batch) -> Callable[[Deferred], bool]:
        """Which work cannot wait: its track has ended and its id is back, or its source has moved on."""
        held = {track for block in self._held for track in block.track}
        back = {track for block in batch.blocks for track in held.intersection(block.track)} if held else held
        spans: dict[str, list[float]] = {}
        for block in batch.blocks:
            spans.setdefault(block.source, []).extend([np.fmin.reduce(block.t), np.fmax.reduce(block.t)])
        far_s = self._engine.config.tracks.time_to_live_s
        return lambda job: job.track in back or any(abs(t - job.t) > far_s for t in spans.get(job.source, ()))

    def finish(self, is_due: Callable[[Deferred], bool]) -> None:
        self._apply_slow(self._lane.finish(is_due))

    def _apply_slow(self, blocks: list[Block]) -> None:
        """Finished work, and then the ends that were held for it."""
        self._apply(Batch(blocks))
        held, self._held = self._held, []
        self._end_or_hold(held)

    def _end_or_hold(self, ends: Sequence[Block]) -> None:
        waiting = self._lane.tracks() if ends else set()
        for block in ends:
            stays = np.array([track in waiting for track in block.track], bool)
            self._held += [block.take(np.flatnonzero(stays))] if stays.any() else []
            self._apply(Batch([block.take(np.flatnonzero(~stays))]))
