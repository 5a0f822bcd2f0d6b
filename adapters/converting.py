"""Any readable input as .jsonl, .npz or .mcap."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.adapters.files.inputs import Input, as_data_sets, has_labels, read_batches, read_data_sets
from nctr.adapters.files.observations import observation_lines
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.outputs import require_other_file, require_suffix, write_data_set
from nctr.engine.block import CONTROL, Batch
from nctr.engine.config import Config
from nctr.engine.storage.atomic import whole_file
from nctr.engine.storage.recording import Recorder, Setup


def convert(inputs: Sequence[Input], out: Path, options: ReadOptions) -> int:
    """Returns the number of rows. One data set keeps its order and its labels; all else is sorted by time."""
    suffix = require_suffix(out, ".jsonl", ".npz", ".mcap")
    require_other_file(out, inputs)
    labelled = suffix != ".mcap" and len(inputs) == 1 and has_labels(inputs[0])
    if suffix == ".npz":
        parts = (
            read_data_sets(Path(inputs[0]), options)
            if labelled
            else _without_ends(read_batches(inputs, options), options)
        )
        data = DataSet.concatenate(parts)
        write_data_set(
            out, data._replace(sources=np.array(data.block.source) if data.sources is None else data.sources)
        )
        return len(data.block)
    rows = 0
    with whole_file(out) as file:
        if suffix == ".mcap":
            recorder = Recorder(file)
            recorder.write(Setup(Config(), None))
            for batch in read_batches(inputs, options):
                recorder.write(batch)
                rows += len(batch)
            recorder.finish()
        else:
            for batch, labels in _labelled(inputs, options, labelled):
                file.writelines(observation_lines(batch, labels))
                rows += len(batch)
    return rows


def _labelled(
    inputs: Sequence[Input], options: ReadOptions, labelled: bool
) -> Iterator[tuple[Batch, np.ndarray | None]]:
    if labelled:
        return ((data_set_batch(data), data.label) for data in read_data_sets(Path(inputs[0]), options))
    return ((batch, None) for batch in read_batches(inputs, options))


def _without_ends(batches: Iterable[Batch], options: ReadOptions) -> Iterator[DataSet]:
    told = False
    for batch in batches:
        if not told and (told := any(block.kind in CONTROL for block in batch.blocks)):
            options.warn("an .npz file cannot hold the ends of tracks, or their links; .jsonl and .mcap keep them")
        yield from as_data_sets([batch])
