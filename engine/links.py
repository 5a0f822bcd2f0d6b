"""`link/` rows and prefixes of ids: what can be said of them without the tracks themselves."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from nctr.engine.block import LINK, TO, Batch, Block, id_column
from nctr.engine.errors import Rejected, suggest

MERGE, SPLIT, ALIAS = HOWS = "merge", "split", "alias"


def how(block: Block) -> str:
    """What a block of links asks for. Raises `Rejected` if it does not say, or has no `to`."""
    block.column(TO)
    given = block.meta.get("how")
    if not isinstance(given, str):
        raise Rejected("meta", f"link rows need the meta how: {', '.join(HOWS)}")
    if (found := given.strip().lower()) not in HOWS:
        raise Rejected("meta", f"a link's how cannot be {given!r:.40}; {suggest(found, HOWS)}")
    return found


def prefixed(block: Block, prefixes: Mapping[str, str]) -> Block:
    """With each source's prefix before its ids, and before a link's `to`."""
    if not block.is_sent or prefixes.keys().isdisjoint(block.sources):
        return block
    own = np.array([prefixes.get(source, "") for source in block.sources], object)[block.mix.part if block.mix else 0]
    columns = block.columns | ({TO: own + block.columns[TO]} if block.kind == LINK and TO in block.columns else {})
    found = block.with_rows((own + id_column(block.track)).tolist(), block.t, columns)
    found.mix = block.mix
    return found


def pieces(batch: Batch) -> Iterator[Batch | Block]:
    """The batch in its order: blocks of links, and batches of the rows between them."""
    is_link = np.array([block.kind == LINK for block in batch.blocks], bool)
    if not is_link.any():
        yield batch
        return
    order = batch.block_numbers()
    for piece in batch.cut([0, *(1 + np.flatnonzero(np.diff(np.where(is_link[order], order, -1))))]):
        yield piece.blocks[0] if piece.blocks[0].kind == LINK else piece


def runs(block: Block, is_alias: Callable[[str], bool]) -> Iterator[slice]:
    """Stretches of links that do not bear on each other, so that all can leave before any arrives.

    `is_alias` is asked only once the stretches before have been taken.
    """
    pairs, start = list(zip(block.track, block.columns[TO])), 0
    while start < len(pairs):
        stop, named = start, set[str]()
        while stop < len(pairs):
            old, to = pairs[stop]
            is_alone = is_alias(old) or is_alias(to)
            if stop > start and (is_alone or old in named or to in named):
                break
            named.update((old, to))
            stop += 1
            if is_alone:
                break
        yield slice(start, start := stop)
