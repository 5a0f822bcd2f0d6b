"""Observations as JSON lines: one row a line, with its columns and meta as plain keys."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nctr.adapters.files.datasets import row_period_s
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.rows import Row, batch_of
from nctr.engine.block import CONTROL, LINK, TO, Batch, Block, numbers, track_ids
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.installed import Installed, installed
from nctr.engine.text import lines, utf8
from nctr.engine.transport import wire

CHUNK_BYTES = 2**21
_OPTIONAL = ("source", "label")  # for these, meta and optional columns, null is left out; elsewhere it is NaN

_strictly = msgspec.json.Decoder(dict[str, Any]).decode
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')


def _decode(line: str) -> dict[str, Any]:
    """Python's own `json` writes NaN, which JSON lacks."""
    return _strictly(
        _NOT_FINITE.sub(lambda found: found[1] or "null", line) if "NaN" in line or "Inf" in line else line
    )


def read_observations(path: Path, options: ReadOptions) -> Iterator[Batch]:
    """The file's rows in its order. A bad line is reported by its number and left out."""
    count, faults = 0, []  # reported once a good row shows that this is a file of observations
    numbered, known = enumerate(lines(path), 1), installed()
    while chunk := _chunk(numbered):
        rows: list[Row] = []
        for number, line in chunk:
            try:
                if (text := utf8(line)).strip():
                    rows.append(_parse(text, path.stem, count + len(rows), options, known))
            except (NctrError, *wire.DECODE_ERRORS) as error:
                faults.append(f"{path}, line {number}: {error}")
        if not (count := count + len(rows)) and faults:
            raise NctrError(faults[0])
        while faults:
            options.bad_row(faults.pop(0))
        yield batch_of(rows)
    if not count:
        raise NctrError(f"{path} holds no rows")


def _chunk(numbered: Iterator[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    chunk, size = [], 0
    for one in numbered:
        chunk.append(one)
        if (size := size + 1 + len(one[1])) >= CHUNK_BYTES:
            break
    return chunk


def _parse(line: str, stem: str, count: int, options: ReadOptions, known: Installed) -> Row:
    fields = {key.strip().lower(): value for key, value in _decode(line).items()}
    if not (kind := str(fields.pop("kind", None) or "").strip().lower()):
        blank = {key for key in known.own_meta | known.own_columns if fields.get(key) is None}
        kind = options.kind_of(fields.keys() - blank | options.meta.keys())
    meta_keys = known.meta_keys(kind)
    for key in [key for key, value in fields.items() if value is None]:
        if key in _OPTIONAL or key in meta_keys or key in known.columns(kind):
            del fields[key]
        else:
            fields[key] = np.nan
    if "label" in fields:  # replay ignores it, as it does any meta that it does not know
        fields["label"] = str(fields["label"])
    source = str(fields.pop("source", stem))
    track, t = fields.pop("track", None), fields.pop("t", np.nan if kind in CONTROL else None)
    main = known.topic(kind).main[-1]
    to = {TO: track_ids([fields.pop(TO)])[0]} if kind == LINK and TO in fields else {}
    if options.var in fields:
        fields[main] = fields.pop(options.var)
    for key in fields.keys() - meta_keys - {"label"}:  # some exporters quote their numbers
        if isinstance(value := fields[key], str) or (isinstance(value, list) and value and isinstance(value[0], str)):
            with contextlib.suppress(ValueError, TypeError):
                fields[key] = np.array(value, float)
    meta = {key: value for key, value in fields.items() if key in meta_keys or isinstance(value, str | dict)}
    columns = {key: numbers(key, value) for key, value in fields.items() if key not in meta}
    meta, shape = meta | options.meta, np.shape(columns.get(main, 0))
    (track,) = options.stand_in_tracks(stem, kind, shape, [count]) if track is None else track_ids([track])
    t = count * row_period_s(kind, (1, *shape), meta) if t is None else t
    try:
        t = msgspec.convert(t, float, strict=False)
    except msgspec.ValidationError:
        raise NctrError(f"t must be a number of seconds, not {t!r:.40}") from None
    return Row(kind, source, track, t, columns | to, meta)


def observation_lines(batch: Batch, labels: np.ndarray | None = None) -> Iterator[bytes]:
    """The inverse of `read_observations`. A complex sample is written as [I, Q], and NaN as null."""
    rows = [_rows(block) for block in batch.blocks]
    for place, number in enumerate(batch.block_numbers().tolist()):
        row = next(rows[number])
        try:
            yield msgspec.json.encode(row if labels is None else row | {"label": str(labels[place])}) + b"\n"
        except TypeError as error:
            raise NctrError(f"JSON cannot hold the meta from {row['source']!r}, but .mcap can: {error}") from None


def _rows(block: Block) -> Iterator[dict[str, Any]]:
    columns = {
        name: np.stack([column.real, column.imag], axis=-1) if column.dtype.kind == "c" else column
        for name, column in block.columns.items()
    }
    for row, (track, t) in enumerate(zip(block.track, block.t.tolist())):
        values = {name: column[row : row + 1].tolist()[0] for name, column in columns.items()}
        own = {"kind": block.kind, "source": block.source, "track": track, "t": t}
        yield own | block.meta | values | own  # a column or a meta key with one of these names must not replace it
