"""Whatever goes wrong in a recognizer costs the rows that caused it, and is counted and logged."""

import itertools
import json
import sys
from contextlib import ExitStack
from unittest.mock import Mock

import msgpack
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nctr import Block, Config, Engine, NctrError, Sensor, Subscriber
from nctr.engine.block import Batch
from nctr.engine.masses import Scores
from nctr.engine.recognizers import Job, Observed, boundary
from nctr.engine.service.processor import Processor
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import WHOLE
from nctr.tools.local import wait_for
from plugins.faulty import OBSERVING, WAYS
from support import HRRP, bundle_for, finals, json_rows, receive_until, report

OOPS = 1 + WAYS.index("an exception")


@pytest.fixture
def bundles(plug_in, tmp_path):
    plug_in("faulty", faulty="Faulty", slow="Slow", hopeless="Hopeless", careless="Careless", intending="Intending")
    return {name: bundle_for(name, tmp_path) for name in ("faulty", "slow", "hopeless", "careless", "intending")}


def rows(x, track=None, t=0, meta=None, **columns):
    return Block("faulty", "radar", range(len(x)) if track is None else track, t, {"x": x, **columns}, meta)


def test_each_way_to_fail_costs_its_own_row(bundles):
    expected = list(Engine(bundles["faulty"]).process(rows([0] * 5)))
    for number, way in enumerate(WAYS, 1):
        engine = Engine(bundles["faulty"])
        results = engine.process(rows([0, 0, 0, number, 0]))
        assert list(results) == expected[:3] + expected[4:], way
        assert [(one.source, one.reason, one.rows) for one in results.rejected] == [("radar", "recognizer", 1)], way
        assert +engine.counts.observations == {("faulty", "processed"): 4, ("faulty", "rejected"): 1}, way
        assert [len(fault.rows) for fault in results.faults] == [1], way


def test_too_few_logits_give_no_mass_and_say_what_was_wanted(bundles):
    engine = Engine(bundles["faulty"])
    (rejection,) = engine.process(rows([1 + WAYS.index("too few logits")])).rejected
    assert rejection.message.endswith("failed: the shape of logits is (1, 1), not (1, 14)")
    assert engine.flush().label == ["unknown"]


def test_a_track_that_keeps_failing_restarts_its_neighbours_only_once(bundles):
    engine = Engine(bundles["faulty"])
    for t in range(10):
        assert engine.process(rows([0, OOPS, 0], t=t)).track == ["0", "2"]
    engine.flush()
    assert sorted(map(len, sys.modules["faulty"].ENDED)) == [1, 10, 10]


def test_a_channel_whose_first_row_failed_inherits_nothing(bundles):
    engine = Engine(bundles["faulty"])
    for t, x in enumerate([OOPS, 0, 0]):
        engine.process(rows([x], t=t))
    engine.flush()
    assert sys.modules["faulty"].ENDED == [["0", "0"]]


def test_a_flood_of_bad_rows_is_refused_after_a_bounded_number_of_tries(bundles, monkeypatch):
    engine, calls = Engine(bundles["faulty"]), []
    monkeypatch.setattr(boundary, "MAX_RETRIES", 40)
    monkeypatch.setitem(sys.modules["faulty"].OBSERVING, "an exception", calls.append)
    assert engine.process(rows([OOPS] * 1000)).rejected[0].rows == 1000
    assert len(calls) == 41


def test_a_row_is_lost_only_if_every_model_that_took_it_fails(bundles, cli, tmp_path):
    engine = Engine([bundles["faulty"], bundles["hopeless"]])
    results = engine.process(rows([0, OOPS]))
    assert ([one.rows for one in results.rejected], results.label[0] != "unknown") == ([1], True)
    assert +engine.counts.observations == {("faulty", "processed"): 1, ("faulty", "rejected"): 1}
    assert [fault.cause for fault in engine.flush().faults] == ["OSError"]
    np.savez(tmp_path / "rows.npz", x=[0, 0])
    said = cli("replay", tmp_path / "rows.npz", "--model", bundles["faulty"], "--model", bundles["hopeless"]).err
    assert ("failed: RuntimeError: never" in said, "rows: 2 processed" in said) == (True, True)


def test_a_failure_to_accept_in_one_frame_costs_the_other_nothing_however_rows_are_batched(bundles):
    unaccepted = 1 + WAYS.index("an exception in accept")
    x, y = np.array(list(itertools.product([0, OOPS, unaccepted], repeat=2))).T
    outcomes = []
    for starts in ([0], range(9)):
        engine = Engine([bundles["faulty"], bundles["intending"]])
        found = [row for piece in Batch([rows(x, y=y)]).cut(starts) for row in engine.process(piece)]
        outcomes.append(([*found, *engine.flush()], +engine.counts.observations))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1] == {("faulty", "processed"): 5, ("faulty", "rejected"): 4}


def test_a_recognizer_that_writes_into_its_input_spoils_no_retry_and_no_recording(bundles):
    block = rows([0, OOPS], meta={"gain": 2}, y=[1, 1])
    block.columns["y"].flags.writeable = False  # as from a message
    results = Engine(bundles["careless"]).process(block)
    assert list(results) == list(Engine(bundles["careless"]).process(block.take(slice(1))))
    assert (results.label != ["unknown"], block.meta, block.columns["y"].tolist()) == (True, {"gain": 2}, [1, 1])


def test_a_channel_is_fresh_to_a_recognizer_that_holds_nothing_for_it(bundles):
    """Both recognizers would otherwise go on from another track's state, or from none."""
    engine = Engine([bundles["faulty"], bundles["intending"]])
    engine.process(rows([0], "a", y=[0]))
    engine.flush()
    engine.process(Batch([rows([0], "b", meta={"skip": True}, y=[0]), rows([0], "b", 1, y=[0])]))
    assert list(engine.models[1].recognizer._recognizer.seen.values()) == [["b"]]

    manifest = bundles["faulty"] / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"training": {}}))
    engine.reload(Engine(bundles["faulty"]))
    assert (len(results := engine.process(rows([0], "b", 2))), results.faults) == (1, [])


def test_a_replay_restarts_the_channels_that_the_live_run_did(bundles, cli, tmp_path):
    config, live = Config(models=[str(bundles["faulty"])]), []
    with ExitStack() as stack:
        processor = Processor(stack, config, tmp_path / "live.mcap", WHOLE, Mock(), live.append, lambda: None)
        for t, x in enumerate([[0], [0], [0, OOPS], [0], [0]]):
            processor.process(Batch([rows(x, t=t)]))
    ended = sys.modules["faulty"].ENDED
    ended.clear()
    assert len(json_rows(cli("replay", tmp_path / "live.mcap").out)) == len(live) + 2
    processor.engine.flush()
    assert sorted(ended[:2]) == sorted(ended[2:]) == [["0"] * 3, ["1"]]


def test_ctrl_c_in_a_recognizer_is_not_a_fault(bundles, monkeypatch):
    engine = Engine(bundles["faulty"])
    monkeypatch.setitem(sys.modules["faulty"].OBSERVING, "an exception", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        engine.process(rows([0, OOPS]))


def test_a_model_that_fails_on_its_own_example_is_refused(bundles):
    with pytest.raises(NctrError, match=r"model hopeless@.* failed: RuntimeError: never"):
        Engine(bundles["hopeless"]).warm_up()


def test_a_recognizer_is_told_once_of_each_channel_that_ends(bundles):
    engine = Engine(bundles["faulty"], {"tracks": {"max_tracks": 3, "time_to_live_s": 60}})
    ended = sys.modules["faulty"].ENDED
    engine.process(Batch([rows([0] * 3, ["ends", "crowded out", "expires"]), Block("end", "tracker", "ends")]))
    assert ended == [["ends"]]
    engine.process(Batch([report("expires", 0, bus=0.5), rows([0, 0], ["a", "b"], 30)]))
    assert ended[1:] == [["crowded out"]]
    engine.process(rows([0, 0], ["a", "b"], 70))
    assert (ended[2:], "expires" in engine) == ([["expires"]], True)
    engine.flush()
    assert sorted(ended[3:]) == [["a", "a"], ["b", "b"]]


ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f4", ">f8", "f2", "i8", "u8", "?", "c8", "U1"]),
    st.sampled_from(
        [(), (0,), (1,), (2,), (3,), (1, 14), (2, 14), (3, 14), (2, 2), (3, 2), (3, 0), (3, 40), (3, 14, 1)]
    ),
)
ANYTHING = ARRAYS | st.none() | st.integers(-2, 4) | st.lists(st.integers(-1, 3), max_size=3)


@st.composite
def returned(draw):
    """What `observe` might return for three rows: right but for a part or two."""
    is_job = draw(st.booleans())
    shapes = {"logits": (14,), "look": (2,), "cues": (2,), "aspect_deg": ()}
    parts = {name: draw(arrays.arrays("f4", (1 if is_job else 3, *shape))) for name, shape in shapes.items()}
    parts["rows"] = 1 if is_job else None
    parts |= draw(st.dictionaries(st.sampled_from(list(parts)), ANYTHING, max_size=2))
    chosen, scores = parts.pop("rows"), Scores(**parts)
    return [Job(chosen, lambda: scores)] if is_job else Observed(scores, chosen)


@pytest.mark.bounds
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(returned(), st.integers(0, 50))
def test_nothing_that_a_recognizer_returns_can_raise_or_give_an_impossible_belief(bundles, monkeypatch, found, t):
    engine = bundles.get("engine") or bundles.setdefault("engine", Engine(bundles["faulty"]))
    monkeypatch.setitem(sys.modules["faulty"].OBSERVING, "an exception", lambda good: found)
    counted = engine.counts.observations.total()
    results = engine.process(Batch([rows([OOPS] * 3, t=t), rows([0], ["good"], t)]))
    assert (engine.counts.observations.total() - counted, results.track[-1]) == (4, "good")
    assert np.allclose(results.probability.sum(axis=1), 1)
    assert ((results.belief >= 0) & (results.belief <= 1)).all()
    assert Snapshot.decode(engine.snapshot().encode()).ids
    engine.flush()


@pytest.mark.parametrize("name", ["faulty", "slow"])
def test_the_service_outlives_every_fault_and_its_recording_replays(bundles, serve, plain_socket, cli, tmp_path, name):
    service = serve("--model", bundles[name], "--model", HRRP.with_name("ir"), "--record", tmp_path / "live.mcap")
    ways = 1 + np.arange(len(WAYS))
    if name == "slow":  # a job's rows are not its to choose
        ways = np.array([1 + WAYS.index(way) for way in OBSERVING if "row" not in way or "many" in way])
    with Subscriber(service.output) as subscriber, Sensor("radar", service.input) as sensor:
        fields = {"v": 1, "source": "eo", "track": ["1"], "t": [0], "columns": {"x": [[1, 2]], "t": [[0, 0.01]]}}
        plain_socket(service).send_multipart([b"ir/", msgpack.packb(fields)])
        wait_for(lambda: service.metric("nctr_messages_rejected_total", reason="shape"))
        sensor.send("faulty", "good", 0, x=[0])
        for way in ways:
            sensor.send("faulty", "bad", way, x=[way])
        wait_for(lambda: service.metric("nctr_recognizer_faults_total") == len(ways))
        assert service.metric("nctr_recognizer_faults_total", cause="ZeroDivisionError") == 1
        assert service.metric("nctr_rows_rejected_total", reason="recognizer") == len(ways) * (name == "faulty")
        assert service.stop() == 0
        live = receive_until(subscriber, finals(2))
    assert [(row["track"], row["label"] != "unknown") for row in live] == [
        ("good", True),
        ("bad", False),
        ("good", True),
    ]
    (line,) = (line for line in service.log if line.get("reason") == "ZeroDivisionError")
    assert (line["event"], 'faulty.py", line' in line["exception"]) == ("recognizer failed", True)
    replayed = json_rows(cli("replay", tmp_path / "live.mcap").out)
    assert [{key: row[key] for key in live[0]} for row in replayed] == live
