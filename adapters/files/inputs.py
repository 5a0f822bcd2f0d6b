"""Any readable files, as one data set or as one sequence of batches. A file's suffix picks its reader."""

import itertools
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
from nctr.adapters.files.offsets import Offsets
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.ordering import Keyed, Piece, merge_by_time, spooled
from nctr.adapters.files.recordings import Recordings, read_parts
from nctr.engine.block import CONTROL, Batch
from nctr.engine.errors import NctrError
from nctr.engine.storage.recording import Part, read_part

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
        return _offsets([path], options).data_set(path, ArrayFile(path, options).read())
    return DataSet.concatenate(read_data_sets(path, options))


def read_data_sets(path: Path, options: ReadOptions) -> Iterator[DataSet]:
    """The same in pieces."""
    return map(partial(_offsets([path], options).data_set, path), _data_sets(path, options))


def _data_sets(path: Path, options: ReadOptions) -> Iterator[DataSet]:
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
        parts, kept = [], np.array([block.kind not in CONTROL for block in batch.blocks], bool)
        for block in (block.take(slice(None)) for block in batch.blocks if block.kind not in CONTROL):
            if "band_um" in block.meta:
                block.columns["band_um"] = np.tile(block.meta.pop("band_um"), (len(block), 1))
            label = np.full(len(block), str(block.meta.pop("label"))) if "label" in block.meta else None
            parts.append(DataSet(block, label))
        if any(len(part.block) for part in parts):
            order = batch.block_numbers()
            yield DataSet.concatenate(parts).take(Batch([part.block for part in parts], order[kept[order]]).sequence())


def read_batches(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """What sensors sent, sorted by time, stably. Live feeds keep their order, as do recordings that no offset moves."""
    paths = [one for one in inputs if isinstance(one, Path)]
    if len(paths) < len(inputs):
        if paths:
            raise NctrError("files and live feeds cannot be merged; `nctr send` each to one engine")
        if options.time_offsets:
            raise NctrError("--time-offset is for files; `nctr convert` a live feed to one first")
        return read_feeds(list(map(str, inputs)), options, options.stop)
    offsets, recorded = _offsets(paths, options), _recordings(paths, options)
    if len(recorded) == 1 and all(map(is_recording, paths)) and not offsets:
        return (batch for _, batch in Recordings(recorded.popitem()[1], options.warn).batches())
    stems = [path.stem for path in paths]
    names = [stem if stems.count(stem) == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1)]
    each = [replace(options, among_others=name) for name in names] if len(paths) > 1 else [options]
    pieces = []
    for path, its in zip(paths, each):
        if not is_recording(path):
            pieces += _pieces(path, its, offsets)
        elif path in recorded:
            pieces += _recorded_pieces(recorded.pop(path), its, offsets)
    return (part for batch in merge_by_time(pieces) for part in batch.cut(range(0, len(batch), BATCH_ROWS)))


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise NctrError(f"{path}: nctr reads {', '.join(SUFFIXES)} files")
    return path.suffix.lower()


def _recordings(paths: Sequence[Path], options: ReadOptions) -> dict[Path, list[Part]]:
    """All of a service's parts are one input, under the first one's path. A converted file is one by itself."""
    parts = read_parts(filter(is_recording, paths), options.warn)
    served = [part for part in parts if part.has_models]
    return {part.path: [part] for part in parts if not part.has_models} | ({served[0].path: served} if served else {})


def _offsets(paths: Sequence[Path], options: ReadOptions) -> Offsets:
    return Offsets(options.time_offsets, paths, _sources(paths, options.quiet()))


def _sources(paths: Sequence[Path], options: ReadOptions) -> Iterator[str]:
    """Those of the files' rows. The files take turns, since most show all of their sources early."""

    def of_file(path: Path) -> Iterator[list[str]]:
        if _suffix(path) not in ARRAY_SUFFIXES:
            return map(of_batch, _stream(path, options))
        file = ArrayFile(path, options, labelled=False)
        return (np.unique(file.sources(rows)).tolist() for rows in file.pieces())

    def of_batch(batch: Batch) -> list[str]:
        return [block.source for block in batch.blocks if block.is_sent]

    each = [of_file(path) for path in paths if not is_recording(path)]
    for parts in _recordings(paths, options).values():
        each.append(of_batch(batch) for _, batch in Recordings(parts, options.warn).batches())
    for turn in itertools.zip_longest(*each, fillvalue=()):
        yield from itertools.chain(*turn)


def _recorded_pieces(parts: list[Part], options: ReadOptions, offsets: Offsets) -> list[Piece]:
    is_moved = offsets and any(itertools.starmap(offsets.moves, Recordings(parts, options.quiet().warn).batches()))
    return spooled(itertools.starmap(offsets.batch, Recordings(parts, options.warn).batches()), keep_order=not is_moved)


def _pieces(path: Path, options: ReadOptions, offsets: Offsets) -> list[Piece]:
    if _suffix(path) not in ARRAY_SUFFIXES:
        return spooled(offsets.batch(path, batch) for batch in _stream(path, options))
    file = ArrayFile(path, options, labelled=False)

    def keys(rows: slice) -> np.ndarray:
        moved_s = offsets.seconds(path, file.sources(rows)) if offsets else 0
        return np.nan_to_num(file.times(rows).astype(float) + moved_s, nan=-np.inf)

    def load(rows: slice) -> Keyed:
        return Keyed(offsets.batch(path, data_set_batch(file.read(rows))), keys(rows))

    return [Piece(keys(rows).min(), partial(load, rows)) for rows in file.pieces()]


def _stream(path: Path, options: ReadOptions) -> Iterator[Batch]:
    """The rows of a file that can only be read from its start, in its order."""
    if is_recording(path):
        return (batch for _, batch in Recordings([read_part(path)], options.warn).batches())
    if _suffix(path) == ".jsonl":
        return read_observations(path, options)
    if _suffix(path) in captures.READERS:
        return captures.read_capture(path, options)
    return map(data_set_batch, spreadsheets.read_spreadsheet(path, options))
