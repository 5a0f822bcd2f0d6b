"""Rows from many sources, or with meta that varies, in one block. A block costs far more than a row does."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nctr.engine.block import Batch, Block, Mix, concatenate
from nctr.engine.limits import MAX_NAME
from nctr.engine.own_blocks import Ticks
from nctr.engine.recognizers import Topic
from nctr.engine.recognizers.installed import installed

_NUMBERS = (int, float)
_NUMBER = object()  # stands for any of them


def sorts(topic: Topic, sources: Sequence[str], metas: Sequence[dict[str, Any]]) -> list[Any] | None:
    """For each message, a value that is equal for those that can share a block. None if they all can."""
    if _are_equal(metas) and (topic.row_meta is not None or _are_equal(sources)):
        return None
    if topic.row_meta is None:
        return [(source, repr(meta)) for source, meta in zip(sources, metas)]
    differing = []
    for key in {*topic.meta, *topic.row_meta}:
        values = [meta.get(key) for meta in metas]
        if key in topic.row_meta:
            values = [_NUMBER if type(value) in _NUMBERS else value for value in values]
        if not _are_equal(values):
            differing.append(map(repr, values))
    return list(zip(*differing)) or None


def mix(block: Block, sources: list[str], metas: list[dict[str, Any]], rows: Any) -> Block:
    """Give a block the source and the meta of each of its messages, which are of one sort and have so many rows."""
    block.source, block.meta = sources[0], metas[0]
    topic = None if _are_equal(sources) and _are_equal(metas) else _topic(block)
    if topic and topic.row_meta is not None:
        block.source, block.meta = "", {key: value for key, value in metas[0].items() if key in _read(topic)}
        block.mix = Mix(sources, metas, np.repeat(np.arange(len(sources)), rows))
    return block


def _topic(block: Block) -> Topic:
    """Of the engine's own blocks, only ticks are mixed."""
    return (
        installed().topic(block.kind) if block.is_sent else Topic("", row_meta=() if isinstance(block, Ticks) else None)
    )


def _are_equal(values: Sequence[Any]) -> bool:
    try:
        return values.count(values[0]) == len(values)
    except ValueError:  # a program's meta may hold arrays
        return len(set(map(repr, values))) == 1


def _read(topic: Topic) -> tuple[str, ...]:
    return *topic.meta, *(topic.row_meta or ())


def for_models(block: Block, topic: Topic) -> Block:
    """Without the mix, and with a column for each number in meta that varies."""
    if not block.mix:
        return block
    columns = block.columns.copy()
    for key in topic.row_meta or ():
        if type(block.meta.get(key)) in _NUMBERS:
            values = [meta[key] for meta in block.mix.metas]
            if not _are_equal(values):
                columns[f"meta:{key}"] = np.array(values, float)[block.mix.part]
    return block.with_rows(block.track, block.t, columns)


def unmixed(batch: Batch) -> Batch:
    """The same rows in the same order, with one source and one meta in each block."""
    if not any(block.mix for block in batch.blocks):
        return batch
    blocks: list[Block] = []
    numbers = [np.zeros(0, int)]
    for block in batch.blocks:
        numbers.append(np.full(len(block), len(blocks)))
        for rows, part in _parts(block):
            numbers[-1][rows] = len(blocks)
            blocks.append(part)
    return Batch(blocks, np.concatenate(numbers)[batch.sequence()])


def _parts(block: Block) -> Iterator[tuple[Any, Block]]:
    if not block.mix:
        yield slice(None), block
        return
    (sources, metas, part), plain = block.mix, block.with_rows(block.track, block.t, block.columns)
    first: dict[tuple, int] = {}
    lead = np.array([first.setdefault(key, n) for n, key in enumerate(zip(sources, map(repr, metas)))])[part]
    order = lead.argsort(kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(lead[order]))) if len(block) else ():
        own = plain.take(rows)
        own.source, own.meta = sources[lead[rows[0]]], dict(metas[lead[rows[0]]])
        yield rows, own


def coalesce(batches: Sequence[Batch]) -> Batch:
    """One batch after the other, with the blocks that can be made one made so."""
    if len(batches) == 1 and len(batches[0].blocks) < 2:
        return batches[0]
    blocks = [block for batch in batches for block in batch.blocks]
    firsts = itertools.accumulate((len(batch.blocks) for batch in batches), initial=0)
    whole = Batch(blocks, np.concatenate([batch.block_numbers() + first for batch, first in zip(batches, firsts)]))
    groups = _groups(blocks)
    if len(groups) == len(blocks):
        return whole
    group_of = np.empty(len(blocks), int)
    for number, members in enumerate(groups):
        group_of[members] = number
    turns = np.split(whole.sequence().argsort(), np.cumsum([len(block) for block in blocks]))
    joined = []
    for members in groups:
        block, turn = _joined([blocks[one] for one in members]), np.concatenate([turns[one] for one in members])
        joined.append(block if (np.diff(turn) > 0).all() else block.take(turn.argsort()))
    return Batch(joined, group_of[whole.block_numbers()])


def _groups(blocks: list[Block]) -> list[list[int]]:
    alike: dict[tuple, list[int]] = {}
    for number, block in enumerate(blocks):
        alike.setdefault((block.layout(), len(block.source) > MAX_NAME and block.source), []).append(number)
    groups: dict[tuple, list[int]] = {}
    for layout, members in alike.items():
        first, metas = blocks[members[0]], [blocks[one].meta for one in members]
        found = sorts(_topic(first), [blocks[one].source for one in members], metas)
        for member, sort in zip(members, found or itertools.repeat(None)):
            groups.setdefault((layout, sort), []).append(member)
    return list(groups.values())


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    sources, metas, parts = list[str](), list[dict[str, Any]](), []
    for block in blocks:
        parts.append(len(sources) + (block.mix.part if block.mix else np.zeros(len(block), int)))
        sources += block.sources
        metas += block.mix.metas if block.mix else [block.meta]
    joined = mix(blocks[0].with_rows(*concatenate(blocks)), sources, metas, 1)
    joined.mix = joined.mix and joined.mix._replace(part=np.concatenate(parts))
    return joined
