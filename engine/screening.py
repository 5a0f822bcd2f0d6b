"""The first half of `Engine.process`: each row is checked, and then admitted to its channel or counted out.

Training calls the same `admit`, so that a model learns from the rows that the engine would give it.
"""

import zlib
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from nctr.engine.block import END, Batch, Block, Index
from nctr.engine.counts import Counts
from nctr.engine.errors import Rejected, Uneven
from nctr.engine.limits import MAX_CHANNELS, MAX_NAME, MAX_STREAMS
from nctr.engine.own_blocks import Finished, Ticks
from nctr.engine.recognizers import INTENT, Accepted
from nctr.engine.registry import Match
from nctr.engine.tracks import clocks, stamps, state
from nctr.engine.tracks.state import NONE, PROCESSED, SKIP
from nctr.engine.tracks.table import TrackTable

_DROPPED = {
    state.LATE: Rejected("late", "t is too far behind the track's earlier rows from this source"),
    state.DUPLICATE: Rejected("duplicate", "an earlier row had the same track, t and content"),
    state.CROWDED: Rejected("limit", f"a track has more than {MAX_CHANNELS} channels"),
}


class Part(NamedTuple):
    """A block that has been accepted."""

    block: Block
    number: int  # among the batch's blocks
    span: slice  # of the batch's rows
    band: str
    matches: dict[str, Match]  # by frame

    def accepted(self, frame: str, chosen: Index) -> Block:
        """Some of the batch's rows, in the form in which this frame's model accepted them."""
        block = self.matches[frame].accepted.block
        return block if isinstance(chosen, slice) else block.take(chosen - self.span.start)


class Admitted(NamedTuple):
    rows: np.ndarray  # of `state.ROW`, numbered as if the batch's blocks were laid end to end
    events: np.ndarray  # valid until the table releases them
    parts: list[tuple[Part, Index]]  # each one that has rows to observe, and those rows. See `_in_turn`.
    bands: dict[int, str]  # of each block that was accepted, by its number


def admit(
    batch: Batch, sequence: np.ndarray, table: TrackTable, match: Callable[[Block], dict[str, Match]],
    counts: Counts, kinds: Collection[str],
) -> Admitted:  # fmt: skip
    """Admit rows in the order of `sequence`, which numbers them as `Batch.sequence` does.

    `match` finds a block's models, or raises `Rejected`. A kind that is not in `kinds` is counted as `other`.
    `Uneven` is raised, with nothing done, where the batch must first be unmixed.
    """
    matched = [_matched(block, table, match) for block in batch.blocks]
    rows = np.zeros(len(sequence), state.ROW)
    parts, start = [], 0
    for number, (block, matches) in enumerate(zip(batch.blocks, matched)):
        span = slice(start, start := start + len(block))
        own = rows[span]
        own["part"], own["t"] = number, block.t
        try:
            _wind_clocks(block, own, table)
            if isinstance(matches, Rejected):
                raise matches
            if isinstance(block, Ticks):
                own["track"], own["action"] = NONE, SKIP
            elif len(block):
                parts.append(Part(block, number, span, _describe(block, own, table, matches, counts), matches))
        except Rejected as error:
            own["track"], own["action"] = NONE, SKIP
            counts.reject(block, block.kind if block.kind in kinds else "other", error)
    events = table.admit(rows, sequence)
    chosen = [(part, some) for part in parts if (some := _count(part, rows[part.span], counts)) is not None]
    if batch.order is not None and len({part.block.kind for part, _ in chosen}) < len(chosen):
        chosen = _in_turn(chosen, rows, events)
    return Admitted(rows, events, chosen, {part.number: part.band for part in parts})


def row_faults(block: Block, *accepted: Accepted) -> Iterator[tuple[np.ndarray, Rejected]]:
    """Masks of the rows that are refused for their time, for their id, or by a recognizer."""
    if np.count_nonzero(timed := np.isfinite(block.t)) < len(timed):
        yield ~timed, Rejected("not_finite", "t is missing or not finite")
    yield from long_ids(block.track)
    for one in accepted:
        yield from one.faults


def long_ids(ids: Collection[str]) -> Iterator[tuple[np.ndarray, Rejected]]:
    if max(map(len, ids), default=0) > MAX_NAME:
        too_long = np.array([len(track) > MAX_NAME for track in ids])
        yield too_long, Rejected("limit", f"a track id is longer than {MAX_NAME} characters")


def _matched(
    block: Block, table: TrackTable, match: Callable[[Block], dict[str, Match]]
) -> dict[str, Match] | Rejected:
    if block.mix and max(len(table.streams), len(table.sources)) + len(block.sources) > MAX_STREAMS:
        raise Uneven  # so that only the sources beyond the limit are refused
    try:
        return match(block) if len(block) and block.kind != END and not isinstance(block, Ticks) else {}
    except Rejected as error:
        if block.mix and isinstance(error, Uneven):
            raise
        return error


def _wind_clocks(block: Block, rows: np.ndarray, table: TrackTable) -> None:
    """Even a row that is refused tells its source's time, as it does to the shards that never see its content."""
    rows["source"] = NONE
    if len(block.source) > MAX_NAME:
        raise Rejected("limit", f"a source's name is longer than {MAX_NAME} characters")
    if block.kind != END and not isinstance(block, Finished):
        rows["source"] = block.by_row(table.source_numbers(block.sources))
        rows["key"] = block.columns["key"] if isinstance(block, Ticks) else clocks.keys(block.kind, block.track)


def _describe(block: Block, rows: np.ndarray, table: TrackTable, matches: dict[str, Match], counts: Counts) -> str:
    """Write into `rows` what each asks of the track table. Returns their band."""
    if block.kind == END:
        rows["action"], rows["track"] = state.CLOSE, table.track_numbers(block.track)
        return ""
    accepted = [one.accepted for one in matches.values()]
    if isinstance(block, Finished):
        rows["action"], rows["stream"] = state.FINISH, table.known_stream(block.source, block.kind, accepted[0].band)
    else:
        rows["stream"] = block.by_row(table.stream_numbers(block.sources, block.kind, accepted[0].band))
        if classes := accepted[0].block.meta.get("classes"):  # the same masses may be of other classes
            rows["content"] = zlib.crc32(repr(classes).encode())
        stamps.fingerprint(rows, block.columns.values())
    rows["track"] = table.track_numbers(block.track)
    for mask, error in row_faults(block, *accepted):
        if len(refused := np.flatnonzero(mask & (rows["action"] != SKIP))):  # under the first cause found
            rows["action"][refused] = SKIP
            counts.reject(block, block.kind, error, refused)
    for one in matches.values():
        if (range_m := one.accepted.range_m) is not None:
            np.copyto(rows["range_m"], range_m, where=True if one.failed is None else ~one.failed)
    if INTENT in matches:  # it may need the fused identity at each row, so each row gets a result
        rows["answered"] = True if (failed := matches[INTENT].failed) is None else ~failed
    return accepted[0].band


def _count(part: Part, rows: np.ndarray, counts: Counts) -> Index | None:
    """Count what became of the part's rows. Returns the admitted ones among the batch's, if there are any."""
    block, outcomes = part.block, rows["outcome"]
    processed = len(block) - int(np.count_nonzero(outcomes))
    if block.is_sent:
        counts.observations[block.kind, "processed"] += processed
    if processed == len(block):
        return part.span
    for outcome, error in _DROPPED.items():
        if len(dropped := np.flatnonzero(outcomes == outcome)):
            counts.reject(block, block.kind, error, dropped)
    return part.span.start + np.flatnonzero(outcomes == PROCESSED) if processed else None


def _in_turn(chosen: list[tuple[Part, Index]], rows: np.ndarray, events: np.ndarray) -> list[tuple[Part, Index]]:
    """The same rows, cut so that a recognizer which takes one piece after another gets each channel's in order.

    A channel whose meta or layout changes and changes back has rows in two blocks, by turns. Each time that it
    goes back to an earlier block, it goes on in another round of the blocks.
    """
    numbers = events["row"][events["row"] >= 0]
    numbers = numbers[rows["home"][numbers].argsort(kind="stable")]
    channel, part = rows["home"][numbers], rows["part"][numbers]
    goes_back = (part[1:] < part[:-1]) & (channel[1:] == channel[:-1])
    if not goes_back.any():
        return chosen
    rounds = np.append(0, goes_back.cumsum())
    rounds -= rounds[channel.searchsorted(channel)]
    order = np.lexsort((numbers, rounds))
    pieces = np.split(numbers[order], 1 + np.flatnonzero(np.diff(rounds[order]) | np.diff(part[order])))
    by_number = {one.number: one for one, _ in chosen}
    return [(by_number[rows["part"][piece[0]]], piece) for piece in pieces]
