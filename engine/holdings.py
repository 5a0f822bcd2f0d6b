"""All that an engine holds of its tracks: the table, and each frame's evidence."""

from collections.abc import Callable, Mapping
from itertools import compress

import numpy as np

from nctr.engine import links
from nctr.engine.block import TO, Block
from nctr.engine.config import Config
from nctr.engine.fusion.store import Fusion
from nctr.engine.own_blocks import Arrival, Departure
from nctr.engine.recognizers import IDENTITY, INTENT
from nctr.engine.results import Results
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks import copying, state
from nctr.engine.tracks.state import NONE
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import ClassTree


class Holdings:
    """`on_end` is told of the channels that end, by their kind."""

    def __init__(
        self, config: Config, trees: Mapping[str, ClassTree], on_end: Callable[[dict[str, np.ndarray]], None]
    ) -> None:
        self.table, self._config, self._trees, self._on_end = TrackTable(config), config, trees, on_end
        self.fusions: dict[str, Fusion] = {}
        self.fusion(IDENTITY)

    def fusion(self, frame: str) -> Fusion:
        """Intention's is made on first use."""
        if frame not in self.fusions:
            self.fusions[frame] = Fusion(self._config, self._trees[frame], self.table)
        return self.fusions[frame]

    def retree(self, trees: Mapping[str, ClassTree]) -> None:
        self._trees = trees
        for frame, fusion in self.fusions.items():
            fusion.retree(trees[frame])

    def release(self, touched: np.ndarray, events: np.ndarray) -> None:
        if ended := self.table.release(touched, events):
            self._on_end(ended)

    def current(self, slots: np.ndarray, explain: bool) -> Results:
        results = self.fusions[IDENTITY].current(slots, explain)
        if INTENT in self.fusions:
            results.intent = self.fusions[INTENT].current(slots, explain=False).label
        return results

    def snapshot(self, slots: np.ndarray | None = None, to_share: bool = False) -> Snapshot:
        snapshot, slots, held = copying.save(self.table, slots)
        for name, fusion in self.fusions.items():
            if to_share:
                fusion.mark_as_shared(held)
            if len((frame := fusion.save(slots, held)).evidence["channel"]) or name == IDENTITY:
                snapshot.frames[name] = frame
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        """While it holds nothing."""
        copying.load(self.table, snapshot)
        slots = np.arange(len(snapshot.ids))
        self._load(snapshot, np.arange(len(snapshot.channels["track"])), slots, slots)

    def link(self, block: Block, how: str, explain: bool) -> Results:
        """Links that do not bear on each other. Their results are as if each had come by itself."""
        finals, moving, arrival = self._depart(block, how, explain)
        if isinstance(block, Departure):
            finals.departed = [arrival]
            return finals
        joined = self.arrive(arrival, explain)
        assert joined.origin is not None
        numbers = {track: number for number, track in enumerate(block.track)}
        rows = joined.origin.row  # a track that is evicted ends just before the one that takes its place begins
        later = np.minimum.accumulate(np.where(rows < 0, len(moving) - 1, rows)[::-1])[::-1]
        turns = np.concatenate([[numbers[track] for track in finals.track], moving[later] + 0.5])
        return Results.concatenate([finals, joined]).take(turns.argsort(kind="stable"))

    def _depart(self, block: Block, how: str, explain: bool) -> tuple[Results, np.ndarray, Arrival]:
        """The final rows of the tracks that end, the links that lead anywhere, and their second half."""
        table = self.table
        olds, tos = table.track_numbers(block.track), table.track_numbers(block.columns[TO].tolist())
        origins = table.resolved(olds)
        moves = origins != table.resolved(tos)
        if how != links.SPLIT:  # an alias has no evidence of its own, and only comes to stand for another track
            table.alias(olds[moves], np.full(moves.sum(), NONE))
            origins = olds
        snapshot = self.snapshot(origins[moves], to_share=how == links.SPLIT)
        if how == links.SPLIT:
            snapshot.aliases = {}
        arrival = Arrival(
            block.source, list(compress(block.columns[TO], moves)), block.t[moves],
            list(compress(block.track, moves)), table.ids(origins[moves]), how, snapshot,
        )  # fmt: skip

        ending = np.flatnonzero(moves & (how != links.SPLIT) & table.tracks["live"][olds])
        left = table.track_numbers(list(snapshot.aliases))
        table.alias(left, np.full(len(left), NONE))
        rows = np.zeros(len(ending), state.ROW)
        rows["action"], rows["source"], rows["track"] = state.CLOSE, NONE, olds[ending]
        results = self._fused(table.admit(rows, np.arange(len(rows))), rows, explain)
        self.release(np.concatenate([olds, tos]), table.events())
        return results, np.flatnonzero(moves), arrival

    def arrive(self, arrival: Arrival, explain: bool) -> Results:
        """A row for each track that has been given evidence."""
        table, snapshot, origins = self.table, arrival.state, arrival.columns["origin"]
        places = {track: place for place, track in enumerate(snapshot.ids)}
        brought = np.array([places.get(origin, NONE) for origin in origins], int)
        tos = table.track_numbers(arrival.track)
        rows = np.zeros(len(arrival), state.ROW)
        rows["track"], rows["t"] = table.resolved(tos), arrival.t
        held = copying.join(table, snapshot, brought, rows)
        begun = rows["new_track"].copy()
        rows["new_track"] = False  # it keeps the label that it came with
        self._load(snapshot, held, rows["track"][begun], brought[begun])
        results = self._fused(table.events(), rows, explain)

        target_of = dict(zip(origins, rows["track"].tolist()))
        aliases = {old: target_of[origin] for old, origin in snapshot.aliases.items() if origin in target_of}
        if arrival.meta["how"] == links.ALIAS:
            aliases |= zip(arrival.columns["old"], rows["track"].tolist())
        olds = table.track_numbers(list(aliases))
        table.alias(olds, np.array(list(aliases.values()), int))
        self.release(np.concatenate([olds, tos]), table.events())
        return results

    def _load(self, snapshot: Snapshot, held: np.ndarray, slots: np.ndarray, places: np.ndarray) -> None:
        for name in {*self.fusions, *snapshot.frames}:
            self.fusion(name).load(snapshot.frames.get(name), held, slots, places)

    def _fused(self, events: np.ndarray, rows: np.ndarray, explain: bool) -> Results:
        results = self.fusions[IDENTITY].without_evidence(events, rows, explain)
        if INTENT in self.fusions:
            results.intent = self.fusions[INTENT].without_evidence(events, rows, explain=False).label
        return results
