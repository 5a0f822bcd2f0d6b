"""Any readable files, as one sequence of batches."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from nctr.adapters.files import arrays
from nctr.adapters.files.observations import read_observations
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import END, LANE, Batch, Block
from nctr.engine.errors import NctrError
from nctr.engine.recording import Setup, read_recording

BATCH_ROWS = 1024
SUFFIXES = (*arrays.SUFFIXES, ".jsonl", ".mcap")


def is_recording(path: Path) -> bool:
    return path.suffix.lower() == ".mcap"


def read_batches(paths: Sequence[Path], options: ReadOptions) -> Iterator[Batch]:
    """What sensors sent, sorted by time, stably. Recordings keep their order, and alone they stream."""
    if all(map(is_recording, paths)):
        return (batch for path in paths for batch in _sensor_rows(read_recording(path, options.warn)))
    files = [_read(path, options) for path in paths]
    batch = in_time_order(joined(files), np.concatenate([_times(*pair) for pair in zip(files, paths)]))
    return batch.cut(range(0, len(batch), BATCH_ROWS))


def joined(batches: Iterable[Batch]) -> Batch:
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


def in_time_order(batch: Batch, times: np.ndarray | None = None) -> Batch:
    """Sort rows stably by their times, or by `times` given in the batch's order."""
    moved = np.argsort(row_times(batch) if times is None else times, kind="stable")
    order = batch.block_numbers()[moved]
    by_block = batch.sequence()[moved][np.argsort(order, kind="stable")]
    blocks, start = [], 0
    for block in batch.blocks:
        rows = by_block[start : start + len(block)] - start
        blocks.append(block if (np.diff(rows) == 1).all() else block.take(rows))
        start += len(block)
    return Batch(blocks, order)


def _read(path: Path, options: ReadOptions) -> Batch:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise NctrError(f"{path}: nctr reads {', '.join(SUFFIXES)} files")
    if is_recording(path):
        return joined(_sensor_rows(read_recording(path, options.warn)))
    if suffix == ".jsonl":
        return read_observations(path, options)
    return data_set_batch(arrays.read_data_set(path, options))


def data_set_batch(data: arrays.DataSet) -> Batch:
    """A block for each of the data set's sources."""
    if data.sources is None:
        return Batch([data.block])
    names, order = np.unique(data.sources, return_inverse=True)
    blocks = [data.block.take(np.flatnonzero(order == number)) for number in range(len(names))]
    for block, name in zip(blocks, names.tolist()):
        block.source = name
    return Batch(blocks, order)


def _times(batch: Batch, path: Path) -> np.ndarray:
    """The times to sort by. A recording's never go back, and an end with no time follows all before it."""
    times = row_times(batch)
    latest = np.nan_to_num(np.fmax.accumulate(times), nan=-np.inf)
    return latest if is_recording(path) else np.where(np.isnan(times), latest, times)


def _sensor_rows(records: Iterable[Setup | Batch]) -> Iterator[Batch]:
    """A recording without its finished slow work, which whoever gets these rows will do again."""
    for record in records:
        if isinstance(record, Batch) and not any(block.kind == LANE for block in record.blocks):
            yield record


def open_tracks(batch: Batch, tracks: dict[str, str]) -> None:
    """Keep `tracks` up to date with the tracks that have not ended, and a source of each."""
    rows = [iter(block.track) for block in batch.blocks]
    for number in batch.block_numbers().tolist():
        block, track = batch.blocks[number], next(rows[number])
        if block.kind == END:
            tracks.pop(track, None)
        else:
            tracks[track] = block.source
