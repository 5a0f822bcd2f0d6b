"""Rows and the lane's finished work in one sequence, in which a track's images come before its end."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from nctr.engine import links
from nctr.engine.block import CONTROL, END, LINK, TO, Batch, Block
from nctr.engine.core import Engine
from nctr.engine.service.lane import Lane


class Sequencer:
    """An end is held until its track's work is done. The loop itself never does that work, nor waits for it.

    Rows that would overtake some are parked if their sender can wait. Live rows go ahead, and the work is lost.
    """

    def __init__(self, engine: Engine, lane: Lane, apply: Callable[[Batch], None]) -> None:
        self._engine, self._lane, self._apply = engine, lane, apply
        self._prefixes, self._far_s = engine.config.id_prefixes(), engine.config.tracks.waits_s[0]
        self._held: list[Block] = []
        self._patient: set[str] = set()  # sources that can wait, and may have work in the lane
        self._parked: deque[Batch] = deque()

    @property
    def is_busy(self) -> bool:
        """Whether rows that can wait should. They never wait for the work of senders that cannot."""
        return bool(self._parked or (self._patient and self._lane.is_busy(self._patient)))

    def process(self, batch: Batch, can_wait: bool) -> None:
        pieces = self._cut_where_tracks_may_end(batch, can_wait)
        if can_wait:
            self._parked.extend(pieces)
            self._unpark()
            return
        for piece in pieces:
            if self._lane and (overtaken := self._overtaken_by(piece)):
                self._lane.shed(overtaken)
                self._release()
            self._take(piece)

    def turn(self) -> None:
        """Apply the slow work that has finished, and what was waiting for it."""
        if self._lane or self._held:
            self._apply(Batch(self._lane.finished()))
            self._release()
        self._unpark()

    def finish(self) -> None:
        self.turn()
        while self._lane:
            self._lane.wait()
            self.turn()

    def _unpark(self) -> None:
        while self._parked and not (self._lane and self._must_wait(self._parked[0])):
            self._take(piece := self._parked.popleft())
            if self._lane or self._patient:
                sources = self._patient.union(*(block.sources for block in piece.blocks))
                self._patient = sources.intersection(job.source for job in self._lane.jobs())

    def _take(self, piece: Batch) -> None:
        if self._lane and any(is_end := [block.kind == END for block in piece.blocks]):
            self._end_or_hold(piece.only(is_end))
            piece = piece.only([not one for one in is_end])
        self._apply(piece)

    def _cut_where_tracks_may_end(self, batch: Batch, by_time: bool) -> list[Batch]:
        """Where there is slow work: around each run of ends or links, and where an imaged source's time moves far."""
        slow = {model.recognizer.kind for model in self._engine.models if model.recognizer.slow}
        sources = {source for block in batch.blocks if block.kind in slow for source in block.sources}
        if not (sources or self._lane):
            return [batch]
        order, sequence = batch.block_numbers(), batch.sequence()
        control = np.array([CONTROL.index(one.kind) + 1 if one.kind in CONTROL else 0 for one in batch.blocks])[order]
        cuts = [np.flatnonzero(control[1:] != control[:-1]) + 1]
        t = np.concatenate([block.t for block in batch.blocks])[sequence]
        for source in sources if by_time else ():
            own = [
                np.broadcast_to(one.by_row([name == source for name in one.sources]), len(one)) for one in batch.blocks
            ]
            rows = np.flatnonzero(np.concatenate(own)[sequence] & (control == 0) & np.isfinite(t))
            period = np.floor(t[rows] / self._far_s)
            cuts.append(rows[1:][period[1:] != period[:-1]])
        starts = np.unique(np.concatenate(cuts))
        return list(batch.cut([0, *starts])) if len(starts) else [batch]

    def _overtaken_by(self, piece: Batch) -> set[str]:
        """The tracks with work in the lane that have ended and whose id is back, or that are linked to another."""
        held, named = {track for block in self._held for track in self._ids(block)}, set[str]()
        for block in piece.blocks:
            if block.kind == LINK:
                block = links.prefixed(block, self._prefixes)
                is_split = str(block.meta.get("how")).lower() == links.SPLIT
                named.update(held.intersection(block.track) if is_split or not block.is_sent else block.track)
                named.update(held.intersection(block.columns.get(TO, ())))
            elif held and block.kind != END:
                named.update(held.intersection(self._ids(block)))
        return named.intersection(job.track for job in self._lane.jobs())

    def _must_wait(self, piece: Batch) -> bool:
        """Also while there is work whose source has moved on, or whose track a link names."""
        spans: dict[str, list[float]] = {}
        for block in piece.blocks:
            if block.kind == LINK:
                block = links.prefixed(block, self._prefixes)
                if not {*block.track, *block.columns.get(TO, ())}.isdisjoint(job.track for job in self._lane.jobs()):
                    return True
            for source in block.sources if block.kind not in CONTROL else ():
                spans.setdefault(source, []).extend([np.fmin.reduce(block.t), np.fmax.reduce(block.t)])
        has_moved_on = any(abs(t - job.t) > self._far_s for job in self._lane.jobs() for t in spans.get(job.source, ()))
        return has_moved_on or bool(self._overtaken_by(piece))

    def _release(self) -> None:
        held, self._held = self._held, []
        self._end_or_hold(Batch(held))

    def _end_or_hold(self, ends: Batch) -> None:
        waiting = {job.track for job in self._lane.jobs()} if ends.blocks else set()
        stays = [np.array([track in waiting for track in self._ids(block)], bool) for block in ends.blocks]
        self._held += ends.where(stays).blocks
        self._apply(ends.where([~mask for mask in stays]))

    def _ids(self, block: Block) -> Sequence[str]:
        return links.prefixed(block, self._prefixes).track
