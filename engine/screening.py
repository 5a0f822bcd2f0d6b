"""The first half of `Engine.process`: each row is checked, and then admitted to its channel or counted out.

Training calls the same `admit`, so that a model learns from the rows that the engine would give it.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from nctr.engine.block import END, Batch, Block, Index, Stream
from nctr.engine.counts import Counts
from nctr.engine.errors import Rejected
from nctr.engine.limits import MAX_CHANNELS, MAX_NAME
from nctr.engine.own_blocks import Finished, Ticks
from nctr.engine.recognizers import INTENT, Accepted
from nctr.engine.registry import Match
from nctr.engine.tracks import admission
from nctr.engine.tracks.admission import NONE
from nctr.engine.tracks.table import TrackTable

_OUTCOMES = {admission.PROCESSED: "processed", admission.LATE: "late", admission.DUPLICATE: "duplicate"}


class Part(NamedTuple):
    """A block that has been accepted."""

    block: Block
    number: int  # among the batch's blocks
    span: slice  # of the batch's rows
    stream: Stream
    matches: dict[str, Match]  # by frame

    def accepted(self, frame: str, chosen: Index) -> Block:
        """Some of the batch's rows, in the form in which this frame's model accepted them."""
        block = self.matches[frame].accepted.block
        return block if isinstance(chosen, slice) else block.take(chosen - self.span.start)


class Admitted(NamedTuple):
    rows: np.ndarray  # of `admission.ROW`, numbered as if the batch's blocks were laid end to end
    events: np.ndarray  # valid until the table releases them
    parts: list[tuple[Part, Index]]  # each one that has rows to observe, and those rows. See `_in_turn`.
    streams: dict[int, Stream]  # of each block that was accepted, by its number


def admit(
    batch: Batch, sequence: np.ndarray, table: TrackTable, match: Callable[[Block], dict[str, Match]],
    counts: Counts, kinds: Collection[str],
) -> Admitted:  # fmt: skip
    """Admit rows in the order of `sequence`, which numbers them as `Batch.sequence` does.

    `match` finds a block's models, or raises `Rejected`. A kind that is not in `kinds` is counted as `other`.
    """
    rows = np.zeros(len(sequence), admission.ROW)
    parts, start = [], 0
    for number, block in enumerate(batch.blocks):
        span = slice(start, start := start + len(block))
        own = rows[span]
        own["part"], own["t"] = number, block.t
        try:
            if len(block.source) > MAX_NAME:
                raise Rejected("limit", f"a source's name is longer than {MAX_NAME} characters")
            if isinstance(block, Ticks):
                _describe_ticks(block, own, table)
            elif len(block):
                parts.append(Part(block, number, span, *_describe(block, own, table, match, counts)))
        except Rejected as error:
            own["track"], own["action"] = NONE, admission.SKIP
            counts.reject(block, block.kind if block.kind in kinds else "other", error, len(own))
    events = table.admit(rows, sequence)
    chosen = [(part, some) for part in parts if (some := _count(part, rows[part.span], counts)) is not None]
    if batch.order is not None and len({part.block.kind for part, _ in chosen}) < len(chosen):
        chosen = _in_turn(chosen, rows, events)
    return Admitted(rows, events, chosen, {part.number: part.stream for part in parts})


def row_faults(block: Block, *accepted: Accepted) -> Iterator[tuple[np.ndarray, Rejected]]:
    """Masks of the rows that are refused for their time, for their id, or by a recognizer."""
    if np.count_nonzero(timed := np.isfinite(block.t)) < len(timed):
        yield ~timed, Rejected("not_finite", "t is missing or not finite")
    if max(map(len, block.track), default=0) > MAX_NAME:
        too_long = np.array([len(track) > MAX_NAME for track in block.track])
        yield too_long, Rejected("limit", f"a track id is longer than {MAX_NAME} characters")
    for one in accepted:
        yield from one.faults


def _describe_ticks(block: Ticks, rows: np.ndarray, table: TrackTable) -> None:
    rows["track"], rows["action"] = NONE, admission.SKIP
    if table.knows(block.source):
        rows["action"][np.isfinite(block.t)] = admission.TICK
        rows["source"] = table.source_number(block.source)


def _describe(
    block: Block, rows: np.ndarray, table: TrackTable, match: Callable[[Block], dict[str, Match]], counts: Counts
) -> tuple[Stream, dict[str, Match]]:
    """Find the block's models, and write into `rows` what each asks of the track table."""
    if block.kind == END:
        rows["action"] = admission.CLOSE
        table.address(rows, block.track, None)
        return Stream(block.source, END), {}
    matches = match(block)
    accepted = [one.accepted for one in matches.values()]
    stream = Stream(block.source, block.kind, accepted[0].band)
    table.address(rows, block.track, stream)
    if isinstance(block, Finished):
        rows["action"] = admission.FINISH
    for mask, error in row_faults(block, *accepted):
        mask = mask & (rows["action"] != admission.SKIP)  # a row is counted under the first cause found
        if count := int(np.count_nonzero(mask)):
            rows["action"][mask] = admission.SKIP
            counts.reject(block, block.kind, error, count)
    for one in matches.values():
        if (range_m := one.accepted.range_m) is not None:
            np.copyto(rows["range_m"], range_m, where=True if one.failed is None else ~one.failed)
    if INTENT in matches:  # it may need the fused identity at each row, so each row gets a result
        rows["answered"] = True if (failed := matches[INTENT].failed) is None else ~failed
    return stream, matches


def _count(part: Part, rows: np.ndarray, counts: Counts) -> Index | None:
    """Count what became of the part's rows. Returns the admitted ones among the batch's, if there are any."""
    block, outcomes = part.block, np.bincount(rows["outcome"], minlength=admission.SKIPPED + 1).tolist()
    if block.is_sent:
        for outcome, name in _OUTCOMES.items():
            counts.observations[block.kind, name] += outcomes[outcome]
    if crowded := outcomes[admission.CROWDED]:
        counts.reject(block, block.kind, Rejected("limit", f"a track has more than {MAX_CHANNELS} channels"), crowded)
    if not outcomes[admission.PROCESSED]:
        return None
    if outcomes[admission.PROCESSED] == len(block):
        return part.span
    return part.span.start + np.flatnonzero(rows["outcome"] == admission.PROCESSED)


def _in_turn(chosen: list[tuple[Part, Index]], rows: np.ndarray, events: np.ndarray) -> list[tuple[Part, Index]]:
    """The same rows, cut so that a recognizer which takes one piece after another gets each channel's in order.

    A channel whose meta or layout changes and changes back has rows in two blocks, by turns. Each time that it
    goes back to an earlier block, it goes on in another round of the blocks.
    """
    numbers = events["row"][events["row"] != NONE]
    numbers = numbers[rows["channel"][numbers].argsort(kind="stable")]
    channel, part = rows["channel"][numbers], rows["part"][numbers]
    goes_back = (part[1:] < part[:-1]) & (channel[1:] == channel[:-1])
    if not goes_back.any():
        return chosen
    rounds = np.append(0, goes_back.cumsum())
    rounds -= rounds[channel.searchsorted(channel)]
    order = np.lexsort((numbers, rounds))
    pieces = np.split(numbers[order], 1 + np.flatnonzero(np.diff(rounds[order]) | np.diff(part[order])))
    by_number = {one.number: one for one, _ in chosen}
    return [(by_number[rows["part"][piece[0]]], piece) for piece in pieces]
