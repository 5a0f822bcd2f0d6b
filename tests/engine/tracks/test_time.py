"""Clocks that are skewed, stamps that are wild, late or coarse, and sources that are slow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.engine.block import Batch
from nctr.engine.storage.snapshot import Snapshot
from nctr.tools.simulators.flights import flight_block
from support import HRRP, by_track, divided, profiles, report


def engine_for(**tracks):
    return Engine([], {"classes": {"p": ["a", "b"]}, "tracks": tracks}, explain_finals=True)


def run(engine, blocks):
    return list(engine.process(Batch(list(blocks))))


def ended(rows):
    return [row["track"] for row in rows if row["final"]]


def scans(tracks, times, source="iff", **mass):
    return [report(track, t, source, **mass or {"a": 0.9}) for t in times for track in tracks]


def dropped(engine):
    return {
        outcome: rows for (_, outcome), rows in engine.counts.observations.items() if rows and outcome != "processed"
    }


@pytest.mark.parametrize("offset_s", [0, 18, -18, 100, -86_400, 1.8e9])
def test_two_sources_that_disagree_give_their_parent_whatever_the_offset(offset_s):
    engine = engine_for()
    rows = run(
        engine,
        (one for t in np.arange(100) / 10 for one in (report(1, t, "x", a=0.9), report(1, t + offset_s, "y", b=0.9))),
    )
    assert {row["label"] for row in rows[1:]} == {"p"}
    assert engine.clock_offsets_s() == {"x": 0, "y": pytest.approx(offset_s, abs=0.11)}


def rough_stream(rng, rows=150):
    """Three sources whose tracks fall silent, end and come back, with every sort of bad stamp."""
    for t in np.cumsum(rng.choice([0, 0.125, 0.5, -0.25, 4, 70], rows, p=[0.15, 0.4, 0.25, 0.1, 0.08, 0.02])):
        track, source, mass = str(rng.integers(4)), f"s{rng.integers(3)}", rng.random(2) / 2
        t += rng.choice([0, 59, -59, 1e6, -1e6], p=[0.88, 0.04, 0.02, 0.04, 0.02])
        yield Block("end", source, track) if rng.random() < 0.02 else report(track, t, source, a=mass[0], b=mass[1])


@pytest.mark.bounds
@given(st.integers(0, 10**6), st.lists(st.integers(-(2**31), 2**31), min_size=3, max_size=3))
def test_no_constant_offset_changes_anything_but_the_times(seed, offsets_s):
    def rows(offsets_s):
        engine, blocks = engine_for(), list(rough_stream(np.random.default_rng(seed)))
        for block in blocks:
            block.t = block.t + offsets_s[int(block.source[1])]
        return [row | {"t": 0} for row in [*run(engine, blocks), *engine.flush()]]

    assert rows(offsets_s) == rows([0, 0, 0])


@pytest.mark.bounds
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 149))
def test_bad_stamps_give_the_same_however_rows_are_batched_sharded_or_restored(seed, cut):
    batch, whole = Batch(list(rough_stream(np.random.default_rng(seed)))), engine_for()
    expected = [*whole.process(batch), *whole.flush()]
    assert whole.counts.observations.total() == len(batch)

    single = engine_for()
    assert [row for block in batch.blocks for row in single.process(block)] + list(single.flush()) == expected
    first, second = engine_for(), engine_for()
    before = run(first, batch.blocks[:cut])
    second.restore(Snapshot.decode(first.snapshot().encode()))
    assert before + run(second, batch.blocks[cut:]) + list(second.flush()) == expected
    shards = [(engine_for(), part) for part in divided(batch, 3)]
    assert by_track(row for engine, part in shards for row in [*engine.process(part), *engine.flush()]) == by_track(
        expected
    )


def test_a_source_that_stops_fades_by_the_clock_that_still_runs():
    engine = engine_for()
    run(engine, [report(1, 0, "x", a=0.99), *scans("2", 1000 + np.arange(21), "y"), report(1, 1020, "y", b=0.5)])
    assert [channel["age_s"] for channel in engine.explain(1)["channels"]] == [20, 0]


@pytest.mark.parametrize("stamp", [lambda t: t, np.floor], ids=["bursts", "whole seconds"])
def test_sources_that_take_turns_do_not_hurry_time(stamp):
    engine = engine_for()
    run(engine, [report(1, 0, "silent", a=0.9)])
    for second in range(30):
        for number in range(5):
            t = stamp(second + np.arange(10) / 10 + number / 5)
            run(engine, [report(1, one, f"s{number}", b=0.1 + n / 100) for n, one in enumerate(t)])
    assert engine.explain(1)["channels"][0]["age_s"] == pytest.approx(30, abs=4)


def test_one_sources_bands_and_kinds_share_its_clock_even_if_they_come_one_after_another(simulated):
    engine = Engine(HRRP)
    engine.process(profiles(simulated.block.columns["x"][:20], t=np.arange(20.0)))
    run(engine, scans("1", np.arange(22.0), "radar", bus=0.5))
    assert [channel["age_s"] for channel in engine.explain(1)["channels"]] == [2, 0]


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("wild_s", [59, 3600, 1e12, -59, -1000, -1e12])
def test_a_wild_time_costs_only_its_own_rows(simulated, wild_s, rows):
    x, t = np.tile(simulated.block.columns["x"][:20], (6, 1)), 1000 + np.arange(120) / 10
    is_good = (np.arange(120) < 80) | (np.arange(120) >= 80 + rows)

    def results(kept):
        engine, stamps = Engine(HRRP), t + wild_s * ~is_good
        pairs = [(profiles(x[[n]], t=stamps[[n]]), report(1, t[n], midcourse=0.5)) for n in range(120)]
        blocks = [block for pair, keep in zip(pairs, kept) for block in pair[0 if keep else 1 :]]
        return [*run(engine, blocks), *engine.flush()]

    found, expected = results(is_good | True)[-70:], results(is_good)[-70:]
    assert [row["label"] for row in found] == [row["label"] for row in expected]
    assert [row["belief"] for row in found] == pytest.approx([row["belief"] for row in expected], abs=1e-6)
    assert ended(results(is_good | True)) == ["1"]


@pytest.mark.parametrize("before", [1, 2, 30])
@pytest.mark.parametrize("wild_t", [0, 1059, 1e6, 1e12])
@pytest.mark.parametrize("spread_s", [0, 4])
def test_a_scan_with_a_wild_time_ends_no_track_and_loses_no_other_row(before, wild_t, spread_s):
    engine, tracks = engine_for(), list("123456789")
    wild = [report(track, wild_t + spread_s * n / 5, b=0.9) for n, track in enumerate(tracks[:5])]
    rows = run(engine, [*scans(tracks, 1000 - np.arange(before)[::-1]), *wild])
    after = run(engine, scans(tracks, 1001 + np.arange(20)))
    assert (ended(rows + after), {row["label"] for row in after[-9:]}) == ([], {"a"})
    assert len(after) >= 9 * 20 - 9 * (before < 3)  # at first there is no telling which clock is right


def test_a_late_row_is_used_and_only_the_same_content_is_a_duplicate():
    engine = engine_for()
    given = [(5, 0.5), (6, 0.5), (7, 0.5), (7, 0.6), (6.5, 0.5), (7, 0.5), (6, 0.5), (1, 0.5), (8, 0.5)]
    results = engine.process(Batch([*(report(1, t, a=mass) for t, mass in given), report(1, 8, b=0.5)]))
    assert results.t.tolist() == [5, 6, 7, 7, 6.5, 8, 8]
    assert sorted((one.source, one.reason, one.rows) for one in results.rejected) == [
        ("iff", "duplicate", 1),
        ("iff", "duplicate", 1),
        ("iff", "late", 1),
    ]
    assert (engine.counts.dropped, dropped(engine)) == (
        {("iff", "duplicate"): 2, ("iff", "late"): 1},
        {"duplicate": 2, "late": 1},
    )


def test_a_stream_that_is_sent_again_is_all_duplicates(simulated):
    engine, block = Engine(HRRP), profiles(simulated.block.columns["x"])
    assert (len(engine.process(block)), len(engine.process(block)), dropped(engine)) == (480, 0, {"duplicate": 480})


@pytest.mark.parametrize(("jump_s", "lost"), [(1000, 0), (86_400, 0), (-1000, 10), (-86_400, 10)])
def test_a_clock_that_jumps_for_good_starts_its_tracks_afresh(jump_s, lost):
    engine, t = engine_for(), np.arange(100) / 8
    rows = run(engine, [*scans("1", t, a=0.99), *scans("1", 20 + jump_s + t, b=0.8)]) + list(engine.flush())
    assert [(row["label"], row["belief"]) for row in rows if row["final"]] == [("a", 0.99), ("b", 0.8)]
    assert {row["label"] for row in rows if not row["final"] and abs(row["t"]) > 500} == {"b"}
    assert sum(dropped(engine).values()) <= lost


def test_a_clock_that_steps_back_a_little_keeps_its_tracks_and_loses_a_second():
    engine, t = engine_for(), np.arange(100) / 8
    rows = run(engine, [*scans("12", 100 + t), *scans("12", 82.5 + t, a=0.91)])
    assert (ended(rows), dropped(engine)) == ([], {"late": 16})


def test_a_track_ends_when_every_source_that_fed_it_has_moved_on():
    engine = engine_for()
    run(engine, [report(1, 0, "x", a=0.9), report(1, 0, "y", a=0.9)])
    assert not ended(run(engine, scans("2", range(100), "x") + scans("2", range(61), "y")))
    assert ended(run(engine, scans("2", [61], "y"))) == ["1"]


@pytest.mark.parametrize("revisit_s", [70, 250])
@pytest.mark.parametrize("burst", [1, 5])
@pytest.mark.parametrize("tracks", [1, 40])
def test_a_slow_source_keeps_its_tracks_and_still_lets_them_end(revisit_s, burst, tracks):
    def visits(numbers, some):
        starts = [(str(track), revisit_s * (visit + track / tracks)) for visit in numbers for track in some]
        return [report(track, t + row / 10, a=0.9) for track, t in starts for row in range(burst)]

    engine = engine_for()
    rows = run(engine, visits(range(6), range(tracks)))
    assert (len(rows), ended(rows)) == (6 * tracks * burst, [])
    assert len(ended(run(engine, visits(range(6, 11), [tracks])))) == tracks


def test_a_slow_sources_evidence_lasts_between_its_visits_unless_a_half_life_is_set():
    def label(**fusion):
        engine = Engine([], {"fusion": fusion})
        blocks = [
            report(1, t, "slow", airliner=0.99) if t % 70 == 0 else report(1, t, "fast", bus=0) for t in range(280)
        ]
        return run(engine, blocks)[-1]["label"]

    assert (label(), label(half_life_s=10)) == ("airliner", "unknown")


def test_a_sensor_that_revisits_every_70_seconds_gets_an_intention():
    flight = flight_block("transit", "1", "tracker", 600, 1)
    slow = flight.take(np.searchsorted(flight.t, np.arange(0, 600, 70)))
    results = Engine().process(slow)
    assert (len(results), results.final.any(), results.intent[-1]) == (9, False, "transit")


def test_a_time_to_live_that_is_set_holds_for_any_source():
    engine = engine_for(time_to_live_s=60)
    assert len(ended(run(engine, scans("1", range(0, 770, 70))) + list(engine.flush()))) == 11
