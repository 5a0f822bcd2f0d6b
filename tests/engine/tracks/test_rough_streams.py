"""Streams as real sensors stamp them end with the labels of the clean stream, in every recognizer."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.adapters.files.ordering import in_time_order, row_times
from nctr.engine.block import Batch
from nctr.engine.bundle import Bundle
from nctr.engine.recognizers.hrrp.recognizer import HrrpRecognizer
from nctr.models_onnx import shipped_bundles
from nctr.tools.recognizers.chaff.simulate import cloud_block
from nctr.tools.recognizers.ir.simulate import track_blocks
from nctr.tools.recognizers.isar.simulate.pulses import paper_radar_tracks
from nctr.tools.simulators.flights import flight_block
from nctr.tools.simulators.scene import SITE, scene
from nctr.tools.simulators.stamps import Stamping, restamped

BUNDLES = list(map(Bundle.read, shipped_bundles()))
STAMPINGS = st.builds(Stamping, st.floats(-2e9, 2e9), st.floats(0, 0.6), st.sampled_from([0, 0.01, 0.1, 1]))


def ending(batch):
    """Each track's final rows, and the number of rows that were not used."""
    engine = Engine(BUNDLES, {"site": SITE})
    results = engine.process(batch)
    finals = [(row["track"], row["label"], row["intent"]) for row in [*results, *engine.flush()] if row["final"]]
    return finals, sum(one.rows for one in results.rejected)


@cache
def clean_scene(seed):
    batch = scene(seed).batch
    return batch, sorted({block.source for block in batch.blocks}), ending(batch)[0]


@settings(max_examples=30)
@given(st.integers(0, 2), st.lists(STAMPINGS, min_size=8, max_size=8), st.integers(0, 8), st.integers(0, 10**6))
def test_a_scene_with_offsets_jitter_coarse_stamps_and_wild_times_ends_as_the_clean_one(number, stampings, wild, seed):
    batch, sources, expected = clean_scene(number)
    rough, _ = restamped(batch, dict(zip(sources, stampings, strict=True)), wild, np.random.default_rng(seed))
    finals, unused = ending(rough)
    assert [(track, label) for track, label, _ in finals] == [(track, label) for track, label, _ in expected]
    assert unused < 0.01 * (len(batch) - wild)


def infrared(samples):
    rng = np.random.default_rng(0)
    for number, label in enumerate(["warhead", "bus", "fragment", "sphere_decoy"]):
        for one in track_blocks(label, str(number), 8, 25, rng, rng):
            x = one.columns["x"].reshape(-1, samples)
            yield Block("ir", one.source, one.track[0], np.arange(len(x)) * samples / 100, {"x": x}, one.meta)


def pulses():
    block = paper_radar_tracks(4, 1).block
    return [block.take(np.flatnonzero(np.array(block.track) == track)) for track in sorted(set(block.track))]


ALONE = {
    "infrared samples": lambda: list(infrared(1)),
    "infrared runs": lambda: list(infrared(25)),
    "pulses": pulses,
    "chaff": lambda: [cloud_block(str(number), "tracker", 8, number) for number in range(4)],
    "intention": lambda: [flight_block(one, one, "tracker", 100, 1) for one in ("attack", "transit")],
}


@pytest.mark.parametrize("name", ALONE)
def test_each_recognizer_by_itself_uses_rows_that_jitter_share_a_stamp_or_overtake_each_other(name):
    blocks, rng = ALONE[name](), np.random.default_rng(0)
    batch, sources = in_time_order(Batch(blocks)), {block.source for block in blocks}
    expected, _ = ending(batch)
    assert all((label, intent) != ("unknown", "unknown") for _, label, intent in expected)
    for stamping in (Stamping(1.8e9, 0.6), Stamping(0.37, 0, 1)):
        assert ending(restamped(batch, dict.fromkeys(sources, stamping), 0, rng)[0]) == (expected, 0)
    frame_s = np.median(np.diff(blocks[0].t))
    assert ending(in_time_order(batch, row_times(batch) + rng.normal(0, 0.6 * frame_s, len(batch)))) == (expected, 0)


def test_a_plug_in_is_given_times_that_rise_and_never_a_wild_one_in_its_channel(monkeypatch):
    seen, observe = {}, HrrpRecognizer.observe

    def watch(self, block, channel, fresh):
        assert block.source == "radar"
        for number, t in zip(channel.tolist(), block.t.tolist()):
            seen.setdefault(number, []).append(t)
        return observe(self, block, channel, fresh)

    for name, default in (("times", "rising"), ("mixing", False), ("observe", watch)):
        monkeypatch.setattr(HrrpRecognizer, name, default)
    rng = np.random.default_rng(0)
    t = np.floor(np.arange(300) / 10 + rng.normal(0, 0.06, 300)) + 59 * (np.arange(300) == 200)
    Engine(BUNDLES).process(Block("hrrp", "radar", "1", t, {"x": rng.random((300, 256))}))
    own, wild = seen.values()
    assert (len(own), wild, np.diff(own).min() > 0) == (299, [t[200]], True)
    assert np.diff(own[100:]) == pytest.approx(0.1, abs=0.1)
