"""A service's files in the order in which they were made, whatever their names and however some of them ended."""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import cast

import numpy as np

from nctr.adapters.files.ordering import chain, in_time_order
from nctr.engine.block import END, Batch, Block
from nctr.engine.errors import NctrError
from nctr.engine.mixing import unmixed
from nctr.engine.own_blocks import Departure, Finished
from nctr.engine.storage.parts import numbered
from nctr.engine.storage.recording import Part, Record, Setup, read_part, read_recording, read_stamped, sent_rows
from nctr.engine.storage.snapshot import Snapshot

Warn = Callable[[str], None]
Run = list[Part]


def read_parts(paths: Iterable[Path], warn: Warn) -> list[Part]:
    """Those that begin as recordings. The others are reported, and if there are only such, that is an error."""
    parts, errors = [], []
    for path in paths:
        try:
            parts.append(read_part(path))
        except (NctrError, OSError) as error:
            errors.append(error)
    if errors and not parts:
        raise errors[0]
    for one in errors:
        warn(f"{one}; it is passed over")
    return parts


class Recordings:
    """Parts by their *run*, which is the life of one engine. Each shard has its own, beside those of the others.

    A record that cannot be read is an error in a lone part. Among several, it costs the rest of its part.
    """

    def __init__(self, parts: Sequence[Part], warn: Warn) -> None:
        self._warn, self._is_lone = warn, len(parts) == 1
        runs: dict[str | Path, Run] = {}
        for part in sorted(parts, key=lambda one: one.stamp_ns):
            runs.setdefault(part.run or part.path, []).append(part)
        by_name: dict[Path, list[Run]] = {}
        for run in map(self._in_sequence, runs.values()):
            by_name.setdefault(numbered(run[0].path)[0], []).append(run)
        self._series = list(map(_by_number, by_name.values()))
        self._runs = list(heapq.merge(*self._series, key=lambda run: run[0].stamp_ns))

    def records(self) -> Iterator[Record]:
        """All that was applied, one run after another."""
        return (record for run in self._runs for _, _, record in self._read(run, rows_only=False))

    def first_setup(self) -> Setup:
        for record in self.records():
            if isinstance(record, Setup):
                return record
        return cast(Setup, next(read_recording(self._runs[0][0].path, self._warn)))  # raises what is wrong with it

    def batches(self) -> Iterator[tuple[Path, Batch]]:
        """What sensors sent, and every end, in the order in which the engines applied them, with the file of each.

        Finished slow work is left out, since whoever gets these rows will do it again.
        """

        def stamped(series: list[Run]) -> Iterator[tuple[int, Path, Record | None]]:
            for run in series:
                yield run[0].stamp_ns, run[0].path, None  # so that no file is opened before its turn
                yield from self._read(run, rows_only=True)

        merged = (
            one for one in heapq.merge(*map(stamped, self._series), key=itemgetter(0)) if isinstance(one[2], Batch)
        )
        for _, group in itertools.groupby(merged, itemgetter(0)):
            by_path: dict[Path, list[Batch]] = {}
            for _, path, record in group:
                by_path.setdefault(path, []).append(cast(Batch, record))
            if len(batch := _as_sent(list(by_path.values()))):
                yield path, batch

    def resumed(self, tracks: Iterable[str], run: str) -> set[str]:
        """Those of `tracks` that this run or a later one starts with. The first that could hold a track decides."""
        undecided, resumed = set(tracks), set[str]()
        for parts in itertools.dropwhile(lambda parts: parts[0].run != run, self._runs):
            if undecided and (state := _first_state(parts)):
                resumed |= undecided.intersection(state.ids)
                undecided -= resumed
                if share := parts[0].share:
                    undecided -= set(itertools.compress(undecided, share.holds(list(undecided))))
        return resumed

    def _in_sequence(self, run: Run) -> Run:
        """By their count of batches, which holds even if the clock stepped back. Of copies, the longest is read."""
        ordered = []
        for _, copies in itertools.groupby(sorted(run, key=_place), _place):
            kept, *others = sorted(copies, key=lambda one: -one.path.stat().st_size)
            ordered.append(kept)
            for other in others:
                self._warn(f"{other.path} repeats {kept.path}; it is passed over")
        return ordered

    def _read(self, run: Run, rows_only: bool) -> Iterator[tuple[int, Path, Record]]:
        rows = 0
        for part in run:
            if part.rows is not None and part.rows > rows:
                self._warn(f"rows missing from the recording before {part.path}: {part.rows - rows:,}")
                rows = part.rows
            try:
                for stamp_ns, record in read_stamped(part.path, self._warn, rows_only):
                    rows += sent_rows(record) if isinstance(record, Batch) else 0
                    yield stamp_ns, part.path, record
            except (NctrError, OSError) as error:
                if self._is_lone:
                    raise
                self._warn(f"{error}; the rest of it is passed over")


def _as_sent(shards: list[list[Batch]]) -> Batch:
    """What shards made of one batch of the service's, which gave them all its stamp.

    Each has a tick in the place of every row that went to another, so a row's place is the same in all.
    """
    own = [chain(one) if len(one) > 1 else one[0] for one in shards]
    batch = own[0]
    if len(own) > 1:
        own = [one.only([not isinstance(block, Finished) for block in one.blocks]) for one in own]
        batch = in_time_order(chain(own), np.concatenate([np.arange(len(one)) for one in own]))
    batch = unmixed(batch.only([block.is_sent or block.kind == END for block in batch.blocks]))
    blocks = [
        Block(one.kind, one.source, one.track, one.t, one.columns, one.meta) if isinstance(one, Departure) else one
        for one in batch.blocks
    ]
    return Batch(blocks, batch.order)


def _place(part: Part) -> tuple[int, int]:
    return part.batches, part.stamp_ns


def _by_number(runs: list[Run]) -> list[Run]:
    """Runs that recorded under one name. Numbers rise whatever the clock does, but older files could fill a gap."""
    if any(run[0].rows is None for run in runs):
        return runs
    return sorted(runs, key=lambda run: numbered(run[0].path)[1])


def _first_state(run: Run) -> Snapshot | None:
    for part in run:
        with contextlib.suppress(NctrError, OSError):  # it is reported when its turn comes
            for record in itertools.islice(read_recording(part.path, lambda _: None), 2):
                if isinstance(record, Snapshot):
                    return record
    return None
