"""Rows of many sources and metas in one block give what they would in a block each."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.engine.block import Batch
from nctr.engine.bundle import Bundle
from nctr.engine.mixing import coalesce
from nctr.engine.recognizers.hrrp.recognizer import HrrpRecognizer
from nctr.engine.storage.batches import decode_batch, encode_batch
from nctr.models_onnx import shipped_bundles
from nctr.tools.recognizers.chaff.simulate import cloud_block
from support import HRRP, profiles

BUNDLES = list(map(Bundle.read, shipped_bundles()))
CONFIG = {"site": [0, 0], "sources": {"s1": {"reliability": 0.5, "id_prefix": "p"}, "s2": {"half_life_s": 1}}}
CLOUD = cloud_block("1", "", 6, 1)


def messages(rng, odd):
    for step in range(60):
        source, track, t = f"s{rng.integers(3)}", str(rng.integers(2)), step / 10
        strange = [value for value in (0.001, 900.0, "much", None) if rng.random() < odd]
        number, note = (strange or [1 + rng.random() / 10])[0], {"scan": step}

        def times(scale, number=number):
            return scale * number if isinstance(number, float) else number

        fix = CLOUD.take(slice(step, step + 1))
        yield Block("kinematics", "tracker", "1", fix.t, fix.columns, note | {"wind_mps": times(4)})
        yield profiles(rng.random((1, 256)) ** 50, track, [t], source, cell_m=times(0.15), **note)
        meta = note | {"band_um": [8, 12], "rate_hz": times(100)}
        yield Block("ir", source, track, step, {"x": 1 + rng.random((1, 100))}, meta)
        yield Block(
            "evidence", source, track, t, {"mass": [0.6]}, note | {"classes": [rng.choice(["bus", "decoy"]).item()]}
        )


@pytest.mark.bounds
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.01]))
def test_a_mixed_block_gives_what_its_messages_would(seed, odd):
    blocks = list(messages(np.random.default_rng(seed), odd))
    mixed = decode_batch(encode_batch(coalesce([Batch([block]) for block in blocks])))
    apart, together = Engine(BUNDLES, CONFIG), Engine(BUNDLES, CONFIG)
    assert list(together.process(mixed)) == [row for block in blocks for row in apart.process(block)]
    assert (together.counts.dropped, +together.counts.observations) == (
        apart.counts.dropped,
        +apart.counts.observations,
    )
    assert odd or len(mixed.blocks) == 5


def test_a_recognizer_that_does_not_mix_is_given_each_source_with_its_own_meta(monkeypatch):
    given, accept = [], HrrpRecognizer.accept
    monkeypatch.setattr(HrrpRecognizer, "mixing", False)
    monkeypatch.setattr(
        HrrpRecognizer, "accept", lambda self, one: given.append((one.source, one.meta)) or accept(self, one)
    )
    blocks = [profiles(np.ones((1, 256)), source=source, note=source) for source in "ab"]
    assert len(Engine(HRRP).process(coalesce([Batch(blocks)]))) == 2
    assert given == [("a", {"note": "a"}), ("b", {"note": "b"})]
