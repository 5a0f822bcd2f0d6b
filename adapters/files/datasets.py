"""Rows of one kind with their labels: what training and scoring read, and what most readers give."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nctr.engine.block import Batch, Block, Index, concatenate
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.installed import installed


class DataSet(NamedTuple):
    block: Block  # where the rows are of several bands, it has `band_um` (rows, 2) as a column
    label: np.ndarray | None = None  # (rows,) of text
    sources: np.ndarray | None = None  # (rows,) of text, where the rows are not all the block's source's

    def take(self, rows: Index) -> "DataSet":
        return DataSet(self.block.take(rows), *(None if one is None else one[rows] for one in self[1:]))

    @classmethod
    def concatenate(cls, parts: Iterable["DataSet"]) -> "DataSet":
        """One after the other. They must be of one kind, with the same columns and meta."""
        filled = [part for part in parts if len(part.block)]
        if not filled:
            raise NctrError("there are no rows")
        blocks, first = [part.block for part in filled], filled[0].block
        shapes = {name: column.shape[1:] for one in blocks for name, column in one.columns.items()}
        for one in blocks:  # a single number may be missing from some rows, and is then NaN
            same = all(one.columns.get(name, one.t).shape[1:] == shape for name, shape in shapes.items())
            if (one.kind, repr(one.meta)) != (first.kind, repr(first.meta)) or not same:
                what = "kind" if one.kind != first.kind else "meta" if same else "the shapes of their columns"
                raise NctrError(f"a data set holds rows that are laid out alike, and these differ in {what}")
        filled_in = [
            one.with_rows(one.track, one.t, {name: one.columns.get(name, np.nan * one.t) for name in shapes})
            for one in blocks
        ]
        track, t, columns = concatenate(filled_in)
        labels = [part.label for part in filled if part.label is not None]
        sources = np.concatenate(
            [np.full(len(p.block), p.block.source) if p.sources is None else p.sources for p in filled]
        )
        block = Block(first.kind, str(sources[0]), track, t, columns, first.meta)
        label = np.concatenate(labels) if len(labels) == len(filled) else None
        return cls(block, label, sources if (sources != sources[0]).any() else None)


def data_set_batch(data: DataSet) -> Batch:
    """The rows in their order, with a block for each source and band."""
    block, bands = data.block, data.block.columns.get("band_um")
    if (data.sources is None and bands is None) or not len(block):
        return Batch([block])
    keys = [np.unique(one, axis=0, return_inverse=True)[1].ravel() for one in (data.sources, bands) if one is not None]
    _, first, order = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    blocks = []
    for number, row in enumerate(first.tolist()):
        blocks.append(part := block.take(np.flatnonzero(order.ravel() == number)))
        if data.sources is not None:
            part.source = str(data.sources[row])
        if bands is not None:
            part.meta["band_um"] = part.columns.pop("band_um")[0].tolist()
    return Batch(blocks, order.ravel())


def row_period_s(kind: str, shape: tuple[int, ...], meta: dict[str, Any]) -> float:
    """The time from one row of `x` to the next, by the file's rate; without one, a second."""
    topic = installed().topic(kind)
    key = topic.rate
    if key not in meta:
        return 1.0
    if not isinstance(meta[key], int | float) or not meta[key] > 0:
        raise NctrError(f"{key} must be a positive number, not {meta[key]!r}")
    return (shape[1] if len(shape) > 1 and topic.rate_counts_samples(meta) else 1) / meta[key]
