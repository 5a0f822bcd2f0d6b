"""Admission, the life of a track, and bad input."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.adapters.rows import Row, batch_of
from nctr.engine.bundle import Bundle
from nctr.engine.limits import MAX_CHANNELS, MAX_STREAMS
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.simulators.flights import flight_block
from nctr.tools.simulators.scene import SITE, scene
from support import HRRP, profiles, report

BUNDLE = Bundle.read(HRRP)
WINDOWED = [Bundle.read(HRRP.with_name(name)) for name in ("ir", "intent", "chaff")]


def engine_for(**tracks):
    return Engine([], {"classes": {"a": [], "b": []}, "tracks": tracks})


def run(engine, *blocks):
    return [row for block in blocks for row in engine.process(block)]


def ended(rows):
    return [row["track"] for row in rows if row["final"]]


@pytest.fixture
def x(simulated):
    return simulated.block.columns["x"][:6].copy()


def test_a_number_and_its_text_are_one_track():
    engine = engine_for()
    run(engine, report(17, 0, a=0.5), report("17", 1, a=0.5), report(np.array([17.0]), 2, a=0.5))
    assert engine.flush().track == ["17"]


def test_an_end_repeats_the_last_state_and_the_id_then_starts_afresh():
    engine = engine_for()
    first, final, again = run(engine, report("1", 3, a=0.9), Block("end", "tracker", [1, 2]), report("1", 3, b=0.8))
    assert final == first | {"final": True}
    assert (again["label"], again["belief"]) == ("b", 0.8)


def test_a_full_table_ends_the_track_that_has_been_quiet_longest():
    engine = engine_for(max_tracks=2)
    assert ended(run(engine, *(report(track, t, a=0.9) for t, track in enumerate("1213")))) == ["2"]
    assert engine.count("evicted") == 1


def test_dead_ids_and_sources_leave_nothing_behind():
    engine = engine_for()
    for number in range(MAX_STREAMS // 2 + 500):
        results = engine.process(batch_of([
            Row("evidence", f"s{number}", str(number), 0, {"mass": [0.5]}, {"classes": ["a"]}),
            Row("end", "tracker", str(number), 0),
        ]))  # fmt: skip
        assert not results.rejected
    table = engine.table
    assert (len(table.slots), len(table.channels) < 10, len(table.streams) < 600) == (0, True, True)


def test_a_track_has_a_bounded_number_of_channels():
    engine = engine_for()
    run(engine, *(report("1", 0, f"s{number}", a=0.1) for number in range(MAX_CHANNELS + 1)))
    assert engine.counts.rejections == {("evidence", "limit"): 1}


@pytest.mark.bounds
@given(st.integers(0, 10**6))
def test_results_do_not_depend_on_how_rows_are_batched(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for t in np.cumsum(rng.choice([0, 0.5, 1, -1, 9], 80)):
        source, track, kind = f"s{rng.integers(3)}", str(rng.integers(6)), rng.choice(3, p=[0.45, 0.45, 0.1])
        x = np.where(rng.random() < 0.1, np.nan, rng.random(256) ** 200)
        rows.append([
            Row("hrrp", source, track, t, {"x": x}),
            Row("evidence", source, track, t, {"mass": rng.random(2) / 2}, {"classes": ["bus", "decoy"]}),
            Row("end", source, track, t),
        ][kind])  # fmt: skip
    outcomes = []
    for starts in ([0], range(80), [0, *sorted(rng.integers(80, size=5))]):
        engine = Engine(BUNDLE, {"tracks": {"time_to_live_s": 12, "max_tracks": 4}}, explain_finals=True)
        outcomes.append((run(engine, *batch_of(rows).cut(starts)) + list(engine.flush()), +engine.counts.observations))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert sum(outcomes[0][1].values()) == 80


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_bad_row_is_rejected_and_its_neighbours_are_untouched(x, value):
    expected = list(Engine(BUNDLE).process(profiles(x, range(6))))
    x = x.astype(float)
    x[2, 9] = value
    engine = Engine(BUNDLE)
    results = engine.process(profiles(x, range(6)))
    assert list(results) == expected[:2] + expected[3:]
    assert [(one.source, one.reason, one.rows) for one in results.rejected] == [("radar", "not_finite", 1)]
    assert "2" not in engine.flush().track


def test_a_nan_in_one_profile_does_not_let_its_neighbours_in_db_pass_as_amplitudes(x):
    x = 20 * np.log10(x / x.max())
    x[0, 0] = np.nan
    rejected = Engine(BUNDLE).process(profiles(x)).rejected
    assert [(one.reason, one.rows) for one in rejected] == [("not_finite", 1), ("scale", 5)]


def test_the_same_profile_in_any_form_gives_the_same_answer(x):
    def answer(form, **meta):
        return Engine(BUNDLE).process(profiles(form, range(6), **meta)).probability

    expected = answer(x)
    phases = np.exp(1j * np.random.default_rng(0).uniform(0, 7, x.shape))
    iq = np.stack([(x * phases).real, (x * phases).imag], axis=-1) * 30_000 / x.max()
    for form in (x.astype(">f4"), x.astype(">f8"), np.asfortranarray(x), x.tolist()):
        assert np.array_equal(answer(form), expected)
    for form in (x * 1e30, x * 1e-25, np.roll(x, 120, axis=1), (x * phases).astype(">c8"), iq.round().astype(">i2")):
        assert answer(form) == pytest.approx(expected, abs=0.01)
    assert answer(20 * np.log10(x) + 1000, scale="db") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("block", "reason", "words"),
    [
        (profiles(np.ones((2, 96))), "no_model", "96 cells, and model hrrp accepts 256 cells of 0.15 m"),
        (profiles(np.ones((2, 256)), cell_m=3), "no_model", "cells of 0.0375 to 0.6 m"),
        (profiles(np.ones((2, 256)), cell_m=-1), "meta", "cell_m"),
        (profiles(np.ones((2, 256)), scale="log"), "meta", "scale"),
        (profiles(np.full((2, 256), -30.0)), "scale", "scale=db"),
        (profiles(np.ones((2, 4, 64))), "shape", "expected (rows, samples)"),
        (profiles(np.ones((2, 256)), t=[np.nan, np.inf]), "not_finite", "t is"),
        (profiles(np.ones((2, 256)), "x" * 200), "limit", "track id"),
        (Block("hrrp", "radar", [1, 2], 0), "column", "need the column 'x'"),
        (Block("ir", "camera", [1, 2], 0), "no_model", "hrrp reads hrrp"),
        (Block("hrpp", "radar", [1, 2], 0), "kind", "did you mean 'hrrp'"),
        (report("1", 0, warhed=0.5), "class", "did you mean 'warhead'"),
        (report("1", 0, warhead=0.7, bus=0.7), "mass", "at most 1"),
        (report("1", 0, warhead=-0.1), "mass", "negative"),
    ],
)
def test_what_does_not_fit_is_rejected_with_its_cause(block, reason, words):
    engine = Engine(BUNDLE)
    results = engine.process(block)
    ((_, _, found, message, rows),) = results.rejected
    assert (found, rows, len(results), engine.count("live")) == (reason, len(block), 0, 0)
    assert words in message


def test_the_first_model_that_fits_takes_the_rows_and_warming_up_changes_nothing(x):
    cold, warm = Engine(), Engine()
    warm.warm_up()
    assert not warm.counts.observations
    assert list(cold.process(profiles(x))) == list(warm.process(profiles(x)))


@pytest.mark.bounds
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_a_channel_whose_rows_lie_in_several_blocks_by_turns_is_observed_in_order(seed):
    rng = np.random.default_rng(seed)
    blocks = [flight_block("attack", str(track), "tracker", 70, track) for track in range(2)]
    blocks += infrared.track_blocks("warhead", "2", 8, 25, rng, rng)
    rows = [
        Row(one.kind, one.source, one.track[n], one.t[n], {k: v[n] for k, v in one.columns.items()}, one.meta)
        for one in blocks
        for n in range(len(one))
    ]
    rows.sort(key=lambda row: row.t)
    varied = [row._replace(meta=row.meta | {"note": int(rng.integers(3))}) for row in rows]
    plain, mixed = (list(Engine(WINDOWED, {"site": SITE}).process(batch_of(some))) for some in (rows, varied))
    assert (mixed, plain[-1]["intent"] != "unknown") == (plain, True)


def test_warming_up_between_real_rows_changes_no_result():
    batch = scene(0).batch

    def rows(warm):
        engine, found = Engine(config={"site": SITE}), []
        for piece in batch.cut(range(0, len(batch), 3000)):
            found += engine.process(piece)
            if warm:
                engine.warm_up()
        return found

    assert rows(warm=True) == rows(warm=False)


def test_ends_are_counted_whatever_their_source_is_called_and_the_engines_own_are_not():
    engine = engine_for()
    run(engine, report("1", 0, a=0.5), report("2", 0, a=0.5), Block("end", "", "1"), engine.ends())
    assert +engine.counts.observations == {("evidence", "processed"): 2, ("end", "processed"): 1}


def test_a_reload_keeps_tracks_and_a_new_class_inherits_its_parents_support():
    engine = Engine([], {"classes": {"p": ["a", "b"], "q": []}})
    before = run(engine, report("1", 0, p=0.5, a=0.3))[0]
    engine.reload(Engine([], {"classes": {"r": [], "p": ["c"]}}))
    after = engine.explain("1")
    assert (after["label"], after["belief"]) == (before["label"], before["belief"]) == ("p", 0.8)
    assert after["probability"]["c"] == after["probability"]["b"] == pytest.approx(0.5 / 3 + 0.2 / 5)
