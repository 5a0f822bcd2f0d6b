"""Observations as JSON lines: one row a line, with its columns and meta as plain keys."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nctr.adapters.files.options import META_KEYS, ReadOptions
from nctr.engine import wire
from nctr.engine.block import END, Batch, Block, numbers, track_ids
from nctr.engine.errors import NctrError

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def read_observations(path: Path, options: ReadOptions) -> Batch:
    """The file's rows in its order. A bad line is reported by its number and left out."""
    groups: dict[tuple, tuple[int, dict[str, Any], list[tuple]]] = {}
    order: list[int] = []
    faults = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                kind, source, meta, row = _parse(line, path.stem, len(order), options)
            except (NctrError, *wire.DECODE_ERRORS) as error:
                faults.append(f"{path}, line {number}: {error}")
                continue
            key = (
                kind,
                source,
                wire.encode(meta),
                *sorted((name, one.shape) for name, one in row[2].items()),
            )
            group, _, rows = groups.setdefault(key, (len(groups), meta, []))
            rows.append(row)
            order.append(group)
    if not order:
        raise NctrError(faults[0] if faults else f"{path} holds no rows")
    for fault in faults:
        options.warn(fault)
    blocks = []
    for (kind, source, *_), (_, meta, rows) in groups.items():
        track, t, values = zip(*rows)
        columns = {name: np.stack([row[name] for row in values]) for name in values[0]}
        blocks.append(Block(kind, source, track, t, columns, meta))
    return Batch(blocks, np.array(order))


def _parse(line: str, stem: str, count: int, options: ReadOptions) -> tuple[str, str, dict[str, Any], tuple]:
    fields = {key.strip().lower(): value for key, value in _decode(line).items() if value is not None}
    fields.pop("label", None)
    kind = str(fields.pop("kind", "")).strip().lower() or options.kind_of(fields.keys() | options.meta.keys())
    source = str(fields.pop("source", stem))
    (track,) = track_ids([fields.pop("track", stem if kind == "pulses" else count)])
    t = fields.pop("t", np.nan if kind == END else count)
    if type(t) not in (int, float) or abs(t) > 1e300:
        raise NctrError(f"t must be a number of seconds, not {t!r:.40}")
    if options.var in fields:
        fields["x"] = fields.pop(options.var)
    meta = {key: value for key, value in fields.items() if key in META_KEYS or isinstance(value, str | dict)}
    columns = {key: numbers(key, value) for key, value in fields.items() if key not in meta}
    return kind, source, meta | options.meta, (track, float(t), columns)


def observation_lines(batch: Batch) -> Iterator[bytes]:
    """The inverse of `read_observations`. A complex sample is written as [I, Q]."""
    rows = [_rows(block) for block in batch.blocks]
    for number in batch.block_numbers().tolist():
        yield msgspec.json.encode(next(rows[number])) + b"\n"


def _rows(block: Block) -> Iterator[dict[str, Any]]:
    columns = {
        name: np.stack([column.real, column.imag], axis=-1) if column.dtype.kind == "c" else column
        for name, column in block.columns.items()
    }
    for row, (track, t) in enumerate(zip(block.track, block.t.tolist())):
        values = {name: column[row].tolist() for name, column in columns.items()}
        yield {"kind": block.kind, "source": block.source, "track": track, "t": t, **block.meta, **values}
