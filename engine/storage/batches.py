"""A batch as bytes, for a recording or a shard."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from nctr.engine.block import Batch, Block, Mix
from nctr.engine.errors import NctrError
from nctr.engine.own_blocks import Arrival, Departure, Ends, Finished, Provenance, Ticks
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.transport import wire
from nctr.engine.transport.wire import Array

_Places = list[Annotated[int, msgspec.Meta(ge=0, le=2**31)]]
_Own = Literal["ends", "ticks", "departure", "arrival"]
_NAMES: dict[type, _Own] = {Ends: "ends", Ticks: "ticks", Departure: "departure", Arrival: "arrival"}


class _StoredBlock(msgspec.Struct, omit_defaults=True):
    kind: str
    source: str
    track: list[str]
    t: list[float]
    columns: dict[str, Array | list[str]]
    meta: dict[str, Any]
    own: _Own | Provenance | None = None  # which of `own_blocks` it is, if any
    mix: tuple[list[str], list[dict[str, Any]], _Places] | None = None
    state: bytes = b""  # of an arrival


class _RowsRecord(msgspec.Struct, omit_defaults=True):
    blocks: list[_StoredBlock]
    order: _Places | None
    alone: bool = False


def encode_batch(batch: Batch) -> bytes:
    order = None if batch.order is None else batch.order.tolist()
    return wire.encode(_RowsRecord(list(map(_stored, batch.blocks)), order, batch.alone))


def decode_batch(data: bytes) -> Batch:
    record = msgspec.msgpack.decode(data, type=_RowsRecord)
    blocks = list(map(_block, record.blocks))
    batch = Batch(blocks, None if record.order is None else np.array(record.order, int), record.alone)
    if batch.order is not None and not np.array_equal(np.sort(batch.order), Batch(blocks).block_numbers()):
        raise NctrError("its order does not match its blocks")
    return batch


def _stored(block: Block) -> _StoredBlock:
    return _StoredBlock(
        block.kind,
        **wire.block_fields(block),
        own=block.provenance if isinstance(block, Finished) else _NAMES.get(type(block)),
        mix=block.mix and (block.mix.sources, block.mix.metas, block.mix.part.tolist()),
        state=block.state.encode() if isinstance(block, Arrival) else b"",
    )


def _block(one: _StoredBlock) -> Block:
    columns: dict[str, Any] = {name: c if isinstance(c, list) else c.numpy() for name, c in one.columns.items()}
    t = np.array(one.t)
    if isinstance(one.own, Provenance):
        return Finished(one.kind, one.source, one.track, t, columns, one.own)
    if one.own == "ends":
        return Ends(one.track)
    if one.own == "arrival":
        old, origin, how = columns.get("old", []), columns.get("origin", []), str(one.meta.get("how"))
        return Arrival(one.source, one.track, t, old, origin, how, Snapshot.decode(one.state))
    if one.own == "ticks":
        block: Block = Ticks(one.source, t, columns.get("key"))
    else:
        block = (Departure if one.own else Block)(one.kind, one.source, one.track, t, columns, one.meta)
    if one.mix:
        sources, metas, part = one.mix
        if len(part) != len(block) or len(sources) != len(metas) or max(part, default=0) >= len(sources):
            raise NctrError("its sources do not match its rows")
        block.mix = Mix(sources, metas, np.array(part, int))
    return block
