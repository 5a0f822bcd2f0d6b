"""Rows from several files in one stable order of time, holding in memory only the pieces that overlap."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from nctr.engine.block import Batch, Block


class Keyed(NamedTuple):
    batch: Batch
    keys: np.ndarray  # the time that each row is sorted by, in the batch's order; never NaN


class Piece(NamedTuple):
    earliest: float
    load: Callable[[], Keyed]


def chain(batches: Iterable[Batch]) -> Batch:
    """One batch after the other."""
    blocks: list[Block] = []
    orders = [np.zeros(0, int)]
    for batch in batches:
        orders.append(batch.block_numbers() + len(blocks))
        blocks += batch.blocks
    return Batch(blocks, np.concatenate(orders))


def row_times(batch: Batch) -> np.ndarray:
    """Each row's time, in the batch's order."""
    return np.concatenate([np.zeros(0), *(block.t for block in batch.blocks)])[batch.sequence()]


def in_time_order(batch: Batch, keys: np.ndarray | None = None) -> Batch:
    """Sort rows stably by their times, or by `keys` given in the batch's order."""
    moved = np.argsort(row_times(batch) if keys is None else keys, kind="stable")
    order = batch.block_numbers()[moved]
    by_block = batch.sequence()[moved][np.argsort(order, kind="stable")]
    blocks, start = [], 0
    for block in batch.blocks:
        rows = by_block[start : start + len(block)] - start
        blocks.append(block if (np.diff(rows) == 1).all() else block.take(rows))
        start += len(block)
    return Batch(blocks, order)


def spooled(batches: Iterable[Batch], keep_order: bool = False) -> list[Piece]:
    """Pieces of a file that can only be read from its start. They wait in a private temporary file.

    A row with no time follows all before it. With `keep_order`, every row does.
    """
    spool = tempfile.SpooledTemporaryFile(2**22)  # noqa: SIM115 - it is closed with the last of its pieces
    pieces, latest = [], -np.inf
    for batch in filter(len, batches):
        times = row_times(batch)
        running = np.fmax.accumulate(np.append(latest, np.where(np.isfinite(times), times, np.nan)))[1:]
        keys, latest = running if keep_order else np.where(np.isnan(times), running, times), running[-1]
        pieces.append(Piece(keys.min(), partial(_unspool, spool, spool.tell())))
        pickle.dump(Keyed(batch, keys), spool)
    return pieces


def _unspool(spool: IO[bytes], offset: int) -> Keyed:
    spool.seek(offset)
    return pickle.load(spool)


def merge_by_time(pieces: list[Piece]) -> Iterator[Batch]:
    """Among rows with one time, those of an earlier piece come first."""
    waiting = sorted(range(len(pieces)), key=lambda number: pieces[number].earliest)
    opened: dict[int, Keyed] = {}
    for place, number in enumerate(waiting):
        batch, keys = pieces[number].load()
        opened[number] = Keyed(in_time_order(batch, keys), np.sort(keys))
        bound = pieces[waiting[place + 1]].earliest if place + 1 < len(waiting) else np.nan  # NaN sorts last
        due = []
        for one in sorted(opened):
            batch, keys = opened[one]
            if (count := int(keys.searchsorted(bound))) == len(keys):
                due.append(opened.pop(one))
            elif count:
                head, tail = batch.cut([0, count])
                due.append(Keyed(head, keys[:count]))
                opened[one] = Keyed(tail, keys[count:])
        if len(due) > 1:
            yield in_time_order(chain(one.batch for one in due), np.concatenate([one.keys for one in due]))
        elif due:
            yield due[0].batch
