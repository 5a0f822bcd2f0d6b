import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infrared_support import IR, WIDE, runs, series, shipped, three_classes, tracks, two_classes
from nctr import Block, Engine, Sensor, Subscriber
from nctr.adapters.files.datasets import data_set_batch
from nctr.adapters.files.ordering import in_time_order
from nctr.tools.evaluation import evaluate
from nctr.tools.local import wait_for
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir.studies import scenes as ir_scenes
from nctr.tools.training.bundling import write_bundle
from support import HRRP, finals, json_rows, receive_until


@pytest.fixture
def engine():
    return Engine(shipped())


@pytest.fixture(scope="module")
def scenes():
    return ir_scenes.Scenes(25, seed=1)


def test_the_shipped_model_is_small_and_knows_new_objects():
    report = evaluate(shipped(), tracks(WIDE.classes, 30, seed=7, snr_db=30, duration_s=8))
    assert report["track_accuracy"] > 0.88
    assert report["declared_wrong"] < 0.08
    assert sum(path.stat().st_size for path in IR.iterdir()) < 2_000_000


def test_each_band_of_one_source_is_its_own_channel(engine):
    for x, band_um in zip(series("bus"), ((5, 7), (8, 12), (12, 14))):
        assert len(engine.process(runs(x, band_um=band_um))) == 8
    state = engine.explain("1")
    assert [channel["band"] for channel in state["channels"]] == ["5-7 um", "8-12 um", "12-14 um"]
    assert state["label"] == "bus"


@settings(max_examples=8)
@given(st.integers(1, 80))
def test_results_do_not_depend_on_batch_size(size):
    batch = in_time_order(data_set_batch(tracks(WIDE.classes, 1, seed=3)))
    whole, engine = list(Engine(shipped()).process(batch)), Engine(shipped())
    assert [row for part in batch.cut(range(0, len(batch), size)) for row in engine.process(part)] == whole


def test_single_samples_say_what_runs_do(engine):
    x = series("simple_decoy")[1]
    by_run = engine.process(runs(x))
    by_sample = engine.process(Block("ir", "eo", "2", np.arange(len(x)) / 100, {"x": x}, {"band_um": [8, 12]}))
    np.testing.assert_array_equal(by_sample.probability, by_run.probability)


def test_a_long_run_gives_one_result_from_all_its_windows(engine):
    x = np.append(series("fragment")[1], series("sphere_decoy", duration_s=4)[1])
    (row,) = engine.process(runs(x, run=1200))
    assert row["probability"]["fragment"] > row["probability"]["sphere_decoy"]


@pytest.mark.parametrize("sampling", ["25 Hz", "60 Hz", "400 Hz", "uneven", "gaps"])
def test_other_sampling_costs_little(engine, sampling):
    rng, right = np.random.default_rng(0), np.zeros(2)
    steps = {"25 Hz": 0.04, "60 Hz": 1 / 60, "400 Hz": 0.0025, "gaps": 0.01}
    t = np.arange(0, 8, steps[sampling]) if sampling in steps else np.sort(rng.uniform(0, 8, 600))
    t = t[t % 2.3 < 1.7] if sampling == "gaps" else t
    for seed, label in enumerate(WIDE.classes * 15):
        clean = series(label, seed, snr_db=80)[1]
        for number, times in enumerate((np.arange(800) / 100, t)):
            x = np.interp(times, np.arange(800) / 100, clean) + 0.03 * clean.mean() * rng.standard_normal(len(times))
            engine.process(Block("ir", "eo", "1", times, {"x": x}, {"band_um": [8, 12]}))
            end = engine.flush()
            right[number] += end.classes[end.probability[0].argmax()] == label
    assert right[1] >= right[0] - 6 >= 65


@pytest.mark.parametrize("strange", ["noise", "negative", "far too bright", "square wave"])
def test_what_is_no_known_object_stays_unknown(engine, strange):
    noise, good = np.random.default_rng(0).standard_normal(800), series("warhead")[1]
    x = {"noise": noise, "negative": -good, "far too bright": 1e5 * good}
    found = engine.process(runs(x.get(strange, 10 + 5 * np.sign(np.sin(np.arange(800) / 2)) + noise / 3)))
    assert found.label[-1] == "unknown"


def test_a_faulty_band_does_no_harm(engine, scenes):
    rows = {name: np.array(found) for name, *found in ir_scenes.faults(engine, scenes).rows}
    alone = rows["missing (the other two alone)"]
    np.testing.assert_array_equal([rows["stuck from the start"], rows["stuck at zero"]], [alone, alone])
    for name in ("5 s late", "stuck from 3 s", "repeating its first run"):
        assert rows[name].mean() >= alone.mean() - 2


def test_radar_and_infrared_together_make_half_the_errors_of_either(scenes):
    engine, (radar,), bands = Engine([HRRP, shipped()]), scenes.radars([-5]), scenes.bands(scenes.intensities(20))
    better = min(scenes.errors(engine, blocks) for blocks in ([radar], bands))
    assert better >= 8
    assert scenes.errors(engine, [radar, *bands]) <= better / 2


@pytest.mark.parametrize(
    ("x", "meta", "cause"),
    [
        (np.ones((1, 9)), {"band_um": [3, 5]}, "accepts bands within 5 to 14 um"),
        (np.ones((1, 9)), {"band_um": None}, "band_um is not given"),
        (np.ones((1, 9)), {"band_um": [12, 8]}, "[low, high]"),
        (np.ones((1, 9)), {"band_um": [8e-6, 12e-6]}, "band_um"),
        (np.ones((1, 9)), {"rate_hz": 2}, "accepts 10 or more"),
        (np.ones((1, 9)), {"rate_hz": float("nan")}, "rate_hz"),
        (np.ones((1, 9), complex), {}, "expected real samples"),
        (np.ones((1, 3, 3)), {}, "expected real samples"),
        (np.ones((1, 2**20 + 1), np.uint8), {}, "more than 1,048,576 samples"),
        (np.ones((1, 2**17), np.uint8), {"rate_hz": 10}, "lasts longer than"),
        (np.full((1, 9), 1e300), {}, "an infinity"),
        (np.full(1, np.nan), {}, "nothing but NaN"),
    ],
)
def test_a_bad_row_is_refused_by_its_cause_and_harms_no_window(engine, x, meta, cause):
    good = series("bus")[1]
    engine.process(runs(good[:400]))
    (refusal,) = engine.process(Block("ir", "eo", "1", 3.5, {"x": x}, {"band_um": [8, 12]} | meta)).rejected
    assert cause in refusal.message
    assert list(engine.process(runs(good[400:], start_s=4))) == list(Engine(shipped()).process(runs(good)))[4:]


def test_a_reused_id_starts_with_an_empty_window(engine):
    engine.process(runs(series("fragment")[1]))
    engine.flush()
    again = runs(series("bus")[1], start_s=8)
    assert list(engine.process(again)) == list(Engine(shipped()).process(again))


def test_a_reload_keeps_the_windows_and_brings_a_new_class():
    engine, taught, x = Engine(two_classes()), three_classes(), series("fragment", seed=5)[1]
    assert "fragment" not in engine.process(runs(x[:350], run=50)).classes
    engine.reload(Engine(taught))
    after, throughout = engine.process(runs(x[350:], 50, start_s=3.5)), Engine(taught).process(runs(x, run=50))
    assert after.t.tolist() == [3.5, 4.5, 5.5, 6.5, 7.5]
    by_name = [[one.origin.mass[row].max() for row in one.origin.row[-5:]] for one in (after, throughout)]
    np.testing.assert_allclose(*by_name)
    assert after.classes[after.probability[-1].argmax()] == "fragment"


def test_runs_over_the_socket_give_what_the_core_does(serve, engine):
    service, block = serve("--model", IR), runs(series("fragment")[1], run=20)
    with Subscriber(service.output) as results, Sensor("eo", service.input, wait=True) as sensor:
        sensor.send_block(block)
        sensor.end("1")
        rows = receive_until(results, finals(1))
    assert [row["belief"] for row in rows[:-1]] == pytest.approx(engine.process(block).belief, abs=1e-6)
    assert rows[-1]["label"] == "fragment"


def test_the_service_refuses_a_broken_bundle_and_swaps_in_an_updated_one_while_rows_flow(serve, cli, tmp_path):
    bundle, recording = tmp_path / "mine", tmp_path / "live.mcap"
    write_bundle(bundle, two_classes())
    service, x = serve("--model", bundle, "--record", recording), series("fragment", seed=5, duration_s=60)[1]
    sent = 4  # seconds
    with Subscriber(service.output) as results, Sensor("eo", service.input, wait=True) as sensor:

        def send_and_count(outcome):
            nonlocal sent
            sensor.send_block(runs(x.reshape(-1, 100)[sent % 60], run=50, start_s=sent))
            sent += 1
            return service.metric("nctr_reloads_total", outcome=outcome)

        sensor.send_block(runs(x[:400], run=50))
        for outcome, damage in (("refused", b"\0"), ("done", b"")):
            write_bundle(bundle, three_classes())
            (bundle / "model.onnx").write_bytes(three_classes().onnx + damage)
            assert not send_and_count(outcome)
            service.process.send_signal(signal.SIGHUP)
            wait_for(lambda outcome=outcome: send_and_count(outcome))
            if outcome == "refused":
                live = receive_until(results, lambda rows, due=sent: len(rows) >= due)
                assert not any("fragment" in row["probability"] for row in live)
        send_and_count("done")
        sensor.end("1")
        live += receive_until(results, finals(1))
    assert service.metric("nctr_observations_total", kind="ir", outcome="processed") == 2 * sent
    service.stop()
    assert [row["t"] for row in live[:-1]] == [second + 0.5 for second in range(sent)]

    # The same swap in the core, where windows and evidence are known to last, gives the same beliefs.
    swap, engine = sum("fragment" not in row["probability"] for row in live), Engine(two_classes())
    given = runs(np.resize(x, 100 * sent), run=50)
    expected = list(engine.process(given.take(slice(2 * swap))))
    engine.reload(Engine(three_classes()))
    expected += engine.process(given.take(slice(2 * swap, None)))
    assert 4 < swap < sent
    assert live[:-1] == expected
    assert live[swap] != next(iter(Engine(three_classes()).process(given.take(slice(2 * swap, None)))))
    assert json_rows(cli("replay", recording).out)[:-1] == live[:-1]


def test_a_scenes_track_has_a_block_for_each_band(engine):
    for block in infrared.track_blocks("fragment", "7", 5, 20, np.random.default_rng(0)):
        assert len(engine.process(block)) == 5
    state = engine.explain("7")
    assert (state["label"], len(state["channels"])) == ("fragment", 3)
