"""Any readable files, as one data set or as one sequence of batches. A file's suffix picks its reader."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nctr.adapters.feeds import captures
from nctr.adapters.feeds.live import read_feeds
from nctr.adapters.files import labels, sigmf
from nctr.adapters.files.arrays import containers
from nctr.adapters.files.arrays.file import ArrayFile
from nctr.adapters.files.csv import spreadsheets
from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.adapters.files.observations import read_observations
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.ordering import Keyed, Piece, merge_by_time, spooled
from nctr.engine.block import END, Batch
from nctr.engine.errors import NctrError
from nctr.engine.storage.recording import read_recording

BATCH_ROWS = 2048
ARRAY_SUFFIXES = (*containers.SUFFIXES, *sigmf.SUFFIXES)
SUFFIXES = (*ARRAY_SUFFIXES, *spreadsheets.SUFFIXES, *captures.READERS, ".jsonl", ".mcap")

Input = Path | str  # a file, or a live feed's address


def is_recording(name: Input) -> bool:
    return isinstance(name, Path) and name.suffix.lower() == ".mcap"


def has_labels(name: Input) -> bool:
    """Whether it is a data set, whose rows are of one kind and may have labels."""
    return isinstance(name, Path) and _suffix(name) in (*ARRAY_SUFFIXES, *spreadsheets.SUFFIXES)


def read_data_set(path: Path, options: ReadOptions) -> DataSet:
    """All of a file's rows, in its order, with their labels."""
    if _suffix(path) in ARRAY_SUFFIXES:
        return ArrayFile(path, options).read()
    return DataSet.concatenate(read_data_sets(path, options))


def read_data_sets(path: Path, options: ReadOptions) -> Iterator[DataSet]:
    """The same in pieces."""
    if _suffix(path) in ARRAY_SUFFIXES:
        file = ArrayFile(path, options)
        return map(file.read, file.pieces())
    if _suffix(path) in spreadsheets.SUFFIXES:
        return _labelled_table(path, options)
    return as_data_sets(_stream(path, options))


def _labelled_table(path: Path, options: ReadOptions) -> Iterator[DataSet]:
    """`--labels` names one of its columns or, as for arrays, a file."""
    if options.labels and not Path(options.labels).is_file():
        options = replace(options, labels=None, columns=options.columns | {"label": options.labels})
    parts = spreadsheets.read_spreadsheet(path, options)
    if not (beside := labels.file_for(path, options)):
        return parts
    data = DataSet.concatenate(parts)
    return iter([data._replace(label=labels.as_names(labels.read(beside, len(data.block)), len(data.block)))])


def as_data_sets(batches: Iterable[Batch]) -> Iterator[DataSet]:
    """The batches' observations. A band becomes a column, and a `label` in meta the rows' label."""
    for batch in batches:
        parts, kept = [], np.array([block.kind != END for block in batch.blocks], bool)
        for block in (block.take(slice(None)) for block in batch.blocks if block.kind != END):
            if "band_um" in block.meta:
                block.columns["band_um"] = np.tile(block.meta.pop("band_um"), (len(block), 1))
            label = np.full(len(block), str(block.meta.pop("label"))) if "label" in block.meta else None
            parts.append(DataSet(block, label))
        if any(len(part.block) for part in parts):
            order = batch.block_numbers()
            yield DataSet.concatenate(parts).take(Batch([part.block for part in parts], order[kept[order]]).sequence())


def read_batches(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """What sensors sent, sorted by time, stably. Recordings and live feeds keep their order."""
    paths = [one for one in inputs if isinstance(one, Path)]
    if len(paths) < len(inputs):
        if paths:
            raise NctrError("files and live feeds cannot be merged; `nctr send` each to one engine")
        return read_feeds(list(map(str, inputs)), options, options.stop)
    if all(map(is_recording, paths)):
        return (batch for path in paths for batch in _stream(path, options))
    stems = [path.stem for path in paths]
    names = [stem if stems.count(stem) == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1)]
    each = [replace(options, among_others=name) for name in names] if len(paths) > 1 else [options]
    pieces = [piece for path, its in zip(paths, each) for piece in _pieces(path, its)]
    return (part for batch in merge_by_time(pieces) for part in batch.cut(range(0, len(batch), BATCH_ROWS)))


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise NctrError(f"{path}: nctr reads {', '.join(SUFFIXES)} files")
    return path.suffix.lower()


def _pieces(path: Path, options: ReadOptions) -> list[Piece]:
    if _suffix(path) not in ARRAY_SUFFIXES:
        return spooled(_stream(path, options), keep_order=is_recording(path))
    file = ArrayFile(path, options, labelled=False)
    return [Piece(_keys(file, rows).min(), partial(_load, file, rows)) for rows in file.pieces()]


def _keys(file: ArrayFile, rows: slice) -> np.ndarray:
    return np.nan_to_num(file.times(rows).astype(float), nan=-np.inf)


def _load(file: ArrayFile, rows: slice) -> Keyed:
    return Keyed(data_set_batch(file.read(rows)), _keys(file, rows))


def _stream(path: Path, options: ReadOptions) -> Iterator[Batch]:
    """The rows of a file that can only be read from its start, in its order."""
    if is_recording(path):  # without its finished slow work, which whoever gets these rows will do again
        records = read_recording(path, options.warn, rows_only=True)
        batches = (one for one in records if isinstance(one, Batch))
        return filter(len, (one.only([block.is_sent or block.kind == END for block in one.blocks]) for one in batches))
    if _suffix(path) == ".jsonl":
        return read_observations(path, options)
    if _suffix(path) in captures.READERS:
        return captures.read_capture(path, options)
    return map(data_set_batch, spreadsheets.read_spreadsheet(path, options))
