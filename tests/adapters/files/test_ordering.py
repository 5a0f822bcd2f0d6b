import numpy as np
import pytest

from nctr import Block
from nctr.adapters.files.ordering import chain
from nctr.engine.block import Batch
from nctr.engine.mixing import coalesce, unmixed


def rows_of(batch):
    batch = unmixed(batch)
    rows = [(b.source, b.meta, *row) for b in batch.blocks for row in zip(b.track, b.t, b.columns["x"].tolist())]
    return [rows[number] for number in batch.sequence()]


@pytest.mark.parametrize("seed", range(10))
def test_gathering_batches_keeps_every_row_in_its_place(seed):
    rng = np.random.default_rng(seed)

    def block():
        rows, meta = rng.integers(1, 4), {"cell_m": int(rng.choice([1, 2]))}
        return Block("hrrp", rng.choice(["a", "b"]), rng.integers(9, size=rows), 0, {"x": rng.random((rows, 2))}, meta)

    batches = [Batch([block() for _ in range(rng.integers(1, 4))]) for _ in range(20)]
    batches = [Batch(batch.blocks, rng.permutation(batch.block_numbers())) for batch in batches]
    assert rows_of(coalesce(batches)) == rows_of(chain(batches))
    assert len(coalesce(batches).blocks) == 1
