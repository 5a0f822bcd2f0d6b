"""A clean stream, stamped as real sensors stamp it. Its rows keep their order and their content."""

from typing import NamedTuple

import numpy as np

from nctr.adapters.files.ordering import chain
from nctr.engine.block import CONTROL, END, LINK, TO, Batch, Block
from nctr.tools.simulators.scene import scene

WILD_S = (59.0, -59.0, 3600.0, -3600.0, 1e9, -1e9)


class Stamping(NamedTuple):
    offset_s: float = 0.0
    jitter_frames: float = 0.0  # the standard deviation, in the times from one of a track's rows to the next
    resolution_s: float = 0.0  # stamps are rounded down to this


def restamped(
    batch: Batch, stamping: dict[str, Stamping], wild_rows: int, rng: np.random.Generator
) -> tuple[Batch, np.ndarray]:
    """Each source's rows by its own stamping, and a few with wild times. Also returns a mask of those, by block."""
    is_wild = np.zeros(len(batch), bool)
    observed = np.flatnonzero(
        np.repeat([one.kind not in CONTROL for one in batch.blocks], list(map(len, batch.blocks)))
    )
    is_wild[rng.choice(observed, wild_rows, replace=False)] = True
    blocks, start = [], 0
    for block in batch.blocks:
        offset_s, jitter_frames, resolution_s = stamping.get(block.source, Stamping())
        own = block.t[np.array(block.track) == block.track[0]]
        frame_s = np.median(np.diff(own)) if len(own) > 1 else 0.0
        t = block.t + offset_s + jitter_frames * frame_s * rng.standard_normal(len(block))
        t = np.floor(t / resolution_s) * resolution_s if resolution_s else t
        t += is_wild[start : (start := start + len(block))] * rng.choice(WILD_S, len(block))
        blocks.append(block.with_rows(block.track, t, block.columns))
    return Batch(blocks, batch.order), is_wild


def linked_scene(seed: int) -> Batch:
    """`scene` with skewed clocks, jitter and a few wild times, and a tracker that keeps changing its mind.

    It has no pulses, since an image's place among the other results depends on how long it takes.
    """
    rng, batch = np.random.default_rng(seed), scene(seed).batch
    batch = batch.only([block.kind != "pulses" for block in batch.blocks])
    sources = sorted({block.source for block in batch.blocks})
    batch, _ = restamped(batch, {one: Stamping(rng.uniform(-100, 100), 0.6) for one in sources}, 10, rng)
    ids = sorted({track for block in batch.blocks for track in block.track})
    copies, renamed = [f"{one}-copy" for one in ids], [f"new-{one}" for one in ids]
    changes = (
        (ids, copies, "split"),
        (copies, ids, "merge"),
        (ids, renamed, "alias"),
        (renamed[:1], renamed[-1:], "alias"),
    )
    starts = np.linspace(0, len(batch), len(changes) + 2)[:-1].astype(int).tolist()
    first, *later = batch.cut(starts)
    parts = [first]
    for (track, to, how), part in zip(changes, later):
        parts += [Batch([Block(LINK, "tracker", track, columns={TO: to}, meta={"how": how})]), part]
    return chain([*parts, Batch([Block(END, "tracker", renamed)])])
