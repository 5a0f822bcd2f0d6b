"""For readers that come upon one observation at a time."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nctr.engine.block import Batch, Block


class Row(NamedTuple):
    kind: str
    source: str
    track: str
    t: float
    columns: Mapping[str, Any] = {}
    meta: Mapping[str, Any] = {}


def batch_of(rows: Iterable[Row]) -> Batch:
    """The rows in their order, with those that are laid out alike in one block."""
    groups: dict[tuple, tuple[int, list[Row]]] = {}
    order = []
    for row in rows:
        shapes = ((name, getattr(value, "shape", ())) for name, value in row.columns.items())
        number, members = groups.setdefault((row.kind, row.source, repr(row.meta), *sorted(shapes)), (len(groups), []))
        members.append(row)
        order.append(number)
    blocks = []
    for _, members in groups.values():
        first = members[0]
        columns = {name: np.array([row.columns[name] for row in members]) for name in first.columns}
        track, t = [row.track for row in members], [row.t for row in members]
        blocks.append(Block(first.kind, first.source, track, t, columns, first.meta))
    return Batch(blocks, np.array(order, int))
