"""Merges, splits, aliases and prefixes."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.engine.block import Batch
from nctr.engine.service.shards.router import Router
from nctr.engine.storage.batches import decode_batch, encode_batch
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import Share, kin_of
from nctr.tools.simulators.flights import flight_block
from support import HRRP, by_track, json_rows, link, linked_stream, profiles, report

PREFIXED = {"sources": {"s1": {"id_prefix": "cam:"}}}


def run(engine, *blocks):
    return list(engine.process(Batch(blocks)))


def state(engine, track):
    found = engine.explain(track)
    return (
        found["label"],
        found["probability"],
        [(one["source"], one["looks"], one["mass"]) for one in found["channels"]],
    )


@pytest.fixture
def x(simulated):
    return simulated.block.columns["x"][:20]


def test_a_merge_renames_a_track_with_its_label_and_intention():
    engine = Engine()
    last = run(engine, flight_block("attack", "7", "tracker", 60, 1), report(7, 60, fighter=0.9))[-1]
    final, first = run(engine, link(7, 8, "merge"))
    assert (final, first, last["intent"]) == (last | {"final": True}, last | {"track": "8"}, "attack")
    assert engine.flush().track == ["8"]


def test_a_merge_adds_up_what_different_sources_said():
    engine, one = Engine([]), Engine([])
    *_, merged = run(engine, report(1, 0, "x", bus=0.6), report(2, 0, "y", bus=0.6), link(1, 2, "merge"))
    assert merged == run(one, report(2, 0, "y", bus=0.6), report(2, 0, "x", bus=0.6))[-1]
    assert merged["belief"] == pytest.approx(0.84)


def test_what_one_source_said_of_two_tracks_is_weighed_and_not_added():
    for first, second, label, most in (("f15e", "f15e", "f15e", 0.9), ("f15e", "b737", "aircraft", 0.9)):
        *_, merged = run(Engine([]), report(1, 0, **{first: 0.9}), report(2, 0, **{second: 0.9}), link(1, 2, "merge"))
        assert (merged["label"], merged["belief"] <= most) == (label, True)


@pytest.mark.parametrize("back", [("2", "1"), ("1", "2")])
@pytest.mark.parametrize("fed", [None, "1", "2"])
def test_a_split_and_a_merge_leave_what_one_track_would_have(x, back, fed):
    def blocks(track):
        return [profiles(x[10:], track, t=1 + np.arange(10) / 10)] if fed else []

    split, whole, start = Engine(HRRP), Engine(HRRP), [profiles(x[:10]), report(1, 0.9, midcourse=0.5)]
    run(split, *start, link(1, 2, "split"))
    assert state(split, 1) == state(split, 2)
    run(split, *blocks(fed), link(*back, "merge"))
    run(whole, *start, *blocks("1"))
    assert state(split, back[1]) == state(whole, 1)


def test_splitting_and_merging_again_and_again_gains_nothing(x):
    engine = Engine(HRRP)
    run(engine, profiles(x[:3]))
    before = state(engine, 1)
    for _ in range(10):
        run(engine, link(1, 2, "split"), link(2, 3, "split"), link(3, 1, "merge"), link(2, 1, "merge"))
    assert state(engine, 1) == before


def test_an_alias_takes_later_rows_until_either_id_ends():
    for ending, then in (("7", ["7", "8"]), ("8", ["7"])):
        engine = Engine([])
        rows = run(
            engine, link(7, 8, "alias"), report(7, 0, "x", bus=0.6), link(7, 8, "alias"), report(8, 0, "y", bus=0.6)
        )
        assert [(row["track"], row["belief"]) for row in rows] == [("8", 1), ("8", pytest.approx(0.84))]
        assert engine.explain(7)["track"] == "8"
        run(engine, Block("end", "tracker", ending), report(7, 1, "x", bus=0.6))
        assert engine.flush().track == then
        assert not engine.table.slots


def test_an_alias_follows_its_track_through_a_merge_and_can_be_pointed_elsewhere():
    engine = Engine([])
    run(engine, report(7, 0, bus=0.9), link(7, 8, "alias"), link(8, 9, "merge"))
    assert run(engine, report(7, 1, bus=0.9))[0]["track"] == "9"
    assert [(row["track"], row["label"]) for row in run(engine, link(7, 5, "alias"), report(7, 2, chaff=0.9))] == [
        ("5", "chaff")
    ]
    assert engine.flush().track == ["5", "9"]


def test_a_prefix_keeps_two_sensors_ids_apart_and_a_tracker_can_link_them():
    engine = Engine([], {"sources": {"x": {"id_prefix": "x/"}, "y": {"id_prefix": "y/"}}})
    rows = run(
        engine, report(7, 0, "x", f15e=0.9), report(7, 0, "y", b737=0.9), link(7, 8, "split", "x"), Block("end", "x", 8)
    )
    assert [(row["track"], row["label"]) for row in rows] == [
        ("x/7", "f15e"),
        ("y/7", "b737"),
        ("x/8", "f15e"),
        ("x/8", "f15e"),
    ]
    assert run(engine, link("y/7", "x/7", "alias"), report(7, 1, "y", b737=0.9))[-1]["label"] == "aircraft"
    assert engine.flush().track == ["x/7"]


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (Block("link", "tracker", 1, 0, {"to": 2}), "need the meta how"),
        (link(1, 2, "marge"), "did you mean 'merge'"),
        (Block("link", "tracker", 1, 0, meta={"how": "merge"}), "need the column 'to'"),
        (link(1, "x" * 200, "merge"), "longer than"),
    ],
)
def test_a_bad_link_is_rejected_and_changes_nothing(block, words):
    engine = Engine([])
    run(engine, report(1, 0, bus=0.9))
    (rejection,) = engine.process(block).rejected
    assert (words in rejection.message, engine.flush().track) == (True, ["1"])


def test_aliases_of_tracks_that_never_come_are_bounded():
    engine = Engine([], {"tracks": {"max_tracks": 50}})
    assert not any(engine.process(link(f"old{n}", f"new{n}", "alias")).rejected for n in range(500))
    assert len(engine.table.slots) <= 52


def through_shards(batch, count):
    """As the service would do it, with every part encoded on its way."""
    engines, router, rows = [Engine([], PREFIXED) for _ in range(count)], Router(count, {"s1": "cam:"}), []

    def apply(parts):
        for engine, part in zip(engines, parts):
            rows.extend(results := engine.process(decode_batch(encode_batch(part))))
            yield from results.departed

    for step in router.steps(batch):
        list(apply(router.arrivals(list(apply(step.parts)))))
    return rows + [row for engine in engines for row in engine.flush()]


@pytest.mark.bounds
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 99))
def test_links_give_the_same_however_rows_are_batched_sharded_or_restored(seed, cut):
    batch, whole = Batch(list(linked_stream(np.random.default_rng(seed)))), Engine([], PREFIXED)
    expected = [*whole.process(batch), *whole.flush()]
    assert whole.counts.observations.total() == len(batch)
    assert (whole.table.channels["stream"] >= 0).sum() == 0

    single = Engine([], PREFIXED)
    assert [row for one in batch.cut(range(len(batch))) for row in single.process(one)] + list(
        single.flush()
    ) == expected
    first, second = Engine([], PREFIXED), Engine([], PREFIXED)
    before = run(first, *batch.blocks[:cut])
    second.restore(Snapshot.decode(first.snapshot().encode()))
    assert before + run(second, *batch.blocks[cut:]) + list(second.flush()) == expected
    assert by_track(through_shards(batch, 3)) == by_track(expected)
    shares = [(Engine([], PREFIXED), Share(n, 2, kin_of([batch], {"s1": "cam:"}))) for n in range(2)]
    rows = [
        row for engine, share in shares for row in [*engine.process(share.of(batch, {"s1": "cam:"})), *engine.flush()]
    ]
    assert by_track(rows) == by_track(expected)


def test_links_in_json_lines_replay_convert_and_are_drawn(cli, tmp_path):
    lines = [
        {"kind": "evidence", "track": 7, "t": 0, "mass": [0.9], "classes": ["bus"]},
        {"kind": "link", "track": 7, "to": "007", "how": "Merge"},
        {"kind": "link", "track": "007", "t": 2, "to": 9, "how": "split"},
    ]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rows = json_rows(cli("replay", path, "--report", tmp_path / "report.html").out)
    assert [(row["track"], row["label"]) for row in rows if row["final"]] == [
        ("7", "bus"),
        ("007", "bus"),
        ("9", "bus"),
    ]
    assert all(f'"track":"{track}"' in (tmp_path / "report.html").read_text() for track in ("7", "007", "9"))
    for suffix in (".mcap", ".jsonl"):
        cli("convert", path, "--out", copy := tmp_path / f"copy{suffix}")
        assert json_rows(cli("replay", copy).out) == rows
