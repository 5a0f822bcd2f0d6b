"""The middle of `Engine.process`: one frame's models turn a batch's admitted rows into evidence."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from nctr.engine import external_evidence
from nctr.engine.block import Index, Stream
from nctr.engine.counts import Counts
from nctr.engine.errors import Fault
from nctr.engine.masses import Evidence, Scores
from nctr.engine.own_blocks import Finished, Provenance
from nctr.engine.recognizers import Identity, Job, Observed
from nctr.engine.recognizers.boundary import OF_ROWS, TIMES
from nctr.engine.registry import Loaded
from nctr.engine.results import Deferred
from nctr.engine.screening import Part
from nctr.engine.tracks.table import TrackTable
from nctr.engine.tree import ClassTree


class Observer:
    """For one batch. With `defer`, slow work is left in `jobs`, and otherwise it is done in line."""

    def __init__(self, table: TrackTable, rows: np.ndarray, faults: list[Fault], defer: bool) -> None:
        self.jobs: list[Deferred] = []
        self._table, self._rows, self._faults, self._defer = table, rows, faults, defer
        self._failed: dict[int, tuple[Part, list[tuple[np.ndarray, Fault]]]] = {}  # by the part's number

    def evidence(
        self, part: Part, chosen: Index, frame: str, tree: ClassTree, identity: Identity | None
    ) -> Iterator[tuple[Index, Evidence]]:
        """Which of the batch's rows gave evidence, and what. `identity` is for all of the batch's rows."""
        if (unaccepted := part.matches[frame].failed) is not None:
            chosen = np.arange(len(self._rows))[chosen]
            if not len(chosen := chosen[~unaccepted[chosen - part.span.start]]):
                return
        model, block, rows = part.matches[frame].model, part.accepted(frame, chosen), self._rows
        if model is None:
            yield chosen, external_evidence.evidence(block, tree)
            return
        needs: dict[str, Any] = {name: rows[name][chosen].copy() for name in model.recognizer.needs if name in OF_ROWS}
        if "identity" in model.recognizer.needs and identity:
            needs["identity"] = Identity(identity.tree, identity.probability[chosen])
        failed: list[Fault] = []
        times = model.recognizer.times
        channel, began = ("home", "home_began") if times == "raw" else ("channel", "began")
        if TIMES[times] != "t":
            block = block.with_rows(block.track, rows[TIMES[times]][chosen].copy(), block.columns)
        for found in model.recognizer.observe(block, rows[channel][chosen], rows[began][chosen], needs, failed):
            observed = self._take_job(found, part, chosen, model, tree) if isinstance(found, Job) else found
            if observed and len(observed.scores.logits):
                yield _among(chosen, observed.rows), model.masses(observed.scores)
        for fault in failed:
            self._faults.append(fault)
            self._failed.setdefault(part.number, (part, []))[1].append((_among(chosen, np.array(fault.rows)), fault))

    def count_lost(self, counts: Counts) -> None:
        """A row on which every model that took it has failed counts as rejected, and no longer as processed."""
        for part, failures in self._failed.values():
            times = Counter(row for rows, _ in failures for row in rows.tolist())
            for match in part.matches.values():
                times.update([] if match.failed is None else (part.span.start + np.flatnonzero(match.failed)).tolist())
            for rows, fault in failures:
                if lost := [row - part.span.start for row in rows.tolist() if times.pop(row, 0) == len(part.matches)]:
                    counts.observations[part.block.kind, "processed"] -= len(lost)
                    counts.reject(part.block, part.block.kind, fault, np.array(lost))

    def _take_job(self, job: Job, part: Part, chosen: Index, model: Loaded, tree: ClassTree) -> Observed | None:
        if self._defer:
            row = self._rows[_among(chosen, np.array(job.row))]
            track, t = self._table.slots.keys_by_number[row["track"]], float(row["t"])
            stream = self._table.streams.keys_by_number[row["stream"]]
            provenance = Provenance(stream.band, model.recognizer.frame, tuple(tree.names), model.trust)
            finish = partial(_finish, job.run, model, stream, track, t, provenance)
            self.jobs.append(Deferred(track, stream.source, t, finish, job.bytes))
            return None
        try:
            return Observed(job.run(), np.array([job.row]))
        except Fault as fault:
            self._faults.append(fault)
            return None


def _among(chosen: Index, rows: np.ndarray | None) -> Any:
    """The batch's numbers for some of the chosen rows; None is all of them."""
    if rows is None:
        return chosen
    return chosen.start + rows if isinstance(chosen, slice) else chosen[rows]


def _finish(
    run: Callable[[], Scores], model: Loaded, stream: Stream, track: str, t: float, provenance: Provenance
) -> Finished:
    evidence = model.masses(run())
    rows = len(evidence.mass)
    return Finished(stream.kind, stream.source, [track] * rows, np.full(rows, t), evidence._asdict(), provenance)
