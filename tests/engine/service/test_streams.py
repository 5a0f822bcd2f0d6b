"""The service on streams with links, skewed clocks and bad rows, and with peers that misbehave."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import zmq

from nctr import Block, Engine, Sensor, Subscriber
from nctr.adapters import sensor as sensor_module
from nctr.adapters.sending import send
from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.results import Deferred
from nctr.engine.service import lane as lane_module
from nctr.engine.service.lane import Lane
from nctr.engine.service.sequencer import Sequencer
from nctr.engine.service.silence import Silence
from nctr.engine.tracks.sharding import shard_of
from nctr.engine.transport import wire
from nctr.tools.local import saved_tracks, wait_for
from nctr.tools.simulators.scene import SITE
from nctr.tools.simulators.stamps import linked_scene
from support import HRRP, by_track, json_rows, link, receive_until, report, toml, tracks_of


@pytest.mark.parametrize("shards", [1, 2])
def test_live_replay_and_shards_agree_on_a_scene_with_links_skew_and_jitter(serve, cli, tmp_path, shards):
    batch = linked_scene(0)
    expected = list(Engine(config={"site": SITE}).process(batch))
    service = serve("--site", "0,0", "--shards", shards, "--record", tmp_path / "live.mcap")
    with Subscriber(service.output) as subscriber, Sensor("", service.input, wait=True) as sensor:
        send([batch], sensor, speed=0, end=False)
        assert by_track(receive_until(subscriber, lambda rows: len(rows) >= len(expected))) == by_track(expected)
    service.stop()
    files, models = (
        sorted(tmp_path.glob("live*.mcap")),
        [word for one in HRRP.parent.glob("*/model.json") for word in ("--model", one.parent)],
    )
    assert by_track(json_rows(cli("replay", *files).out)) == by_track(expected)
    labels = [
        {track: [row["label"] for row in rows] for track, rows in by_track(one).items()}
        for one in (json_rows(cli("replay", *files, *models).out), expected)
    ]
    assert labels[0] == labels[1]


def test_an_alias_and_a_prefix_outlive_a_restart_with_any_number_of_shards(serve, tmp_path):
    config = toml(tmp_path, 'models = []\n[sources.camera]\nid_prefix = "cam:"')
    to = next(one for one in map(str, range(99)) if all(np.diff(shard_of(["cam:7", one], n)).all() for n in (2, 3)))
    for run, shards in enumerate((2, 2, 3)):
        service = serve("--config", config, "--state", tmp_path / "state", "--shards", shards)
        with Subscriber(service.output) as subscriber, Sensor("camera", service.input) as sensor:
            sensor.send_block(report(7, run, "camera", bus=0.9))
            if not run:
                sensor.send_block(link("cam:7", to, "alias"))
            last = receive_until(subscriber, lambda rows, run=run: len(rows) >= (1 if run else 3))[-1]
            assert (last["track"], last["label"], json.loads(service.get("/tracks/cam:7")[1])["track"]) == (
                to,
                "bus",
                to,
            )
        service.stop()


def test_a_shard_that_dies_after_a_refused_reload_comes_back_with_the_old_models(serve, tmp_path):
    bundle = shutil.copytree(HRRP, tmp_path / "mine")
    service = serve("--model", bundle, "--shards", 2, "--state", tmp_path / "state")
    with Sensor("iff", service.input) as sensor:
        sensor.send("evidence", range(8), 0, {"classes": ["bus"]}, mass=[0.8] * 8)
    wait_for(lambda: len(saved_tracks(tmp_path / "state")) == 8)
    (bundle / "model.json").write_text("{")
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: service.metric("nctr_reloads_total", outcome="refused") == 2)
    psutil.Process(service.process.pid).children()[0].kill()
    wait_for(lambda: service.metric("nctr_shard_restarts_total") and service.metric("nctr_model_info") == 2)
    assert len(tracks_of(service)) == 8


def test_offsets_and_dropped_rows_show_by_source_and_two_sensors_may_share_a_name(serve, tmp_path):
    service = serve("--config", toml(tmp_path, "models = []"))
    with Sensor("utc", service.input) as one, Sensor("utc", service.input) as other:
        for t in range(20):
            one.send_block(report(1, t, "utc", bus=0.5))
            one.send_block(report(1, t + 18, "gps", bus=0.5))
        wait_for(lambda: service.metric("nctr_observations_total") == 40)
        for number in range(5):
            other.send_block(report(1, 19, "utc", bus=0.5))
            one.send_block(report(1, -number, "gps", bus=0.5))
            one.send_block(report(2, 19, "utc", bus=number / 10))
    wait_for(lambda: service.metric("nctr_observations_total") == 55)
    assert [service.metric("nctr_clock_offset_seconds", source=name) for name in ("utc", "gps")] == [0, 18]
    dropped = [
        service.metric("nctr_rows_dropped_total", source=s, reason=r)
        for s, r in (("utc", "duplicate"), ("gps", "late"))
    ]
    assert (dropped, service.metric("nctr_rows_lost_total")) == ([5, 5], 0)
    assert {("utc", "duplicate"), ("gps", "late")} <= {(line.get("source"), line.get("reason")) for line in service.log}


@pytest.mark.parametrize("shards", [1, 2])
def test_many_tracks_leave_in_messages_of_bounded_size_and_are_all_listed(serve, tmp_path, shards):
    classes = f"models = []\n[classes]\nall = {[f'c{number}' for number in range(500)]}"
    service = serve("--config", toml(tmp_path, classes), "--shards", shards)
    with zmq.Context() as context, context.socket(zmq.SUB) as raw, Sensor("iff", service.input, wait=True) as sensor:
        sensor.send("evidence", range(300), 0, {"classes": ["c1"]}, mass=[0.8] * 300)
        wait_for(lambda: service.metric("nctr_tracks") == 300)
        raw.rcvtimeo = 60_000
        raw.subscribe(b"state/me")
        raw.connect(service.output)
        tracks = []
        while len(tracks) < 300:
            _, payload = raw.recv_multipart()
            assert len(payload) < 1.1 * wire.MAX_RESULTS_BYTES
            tracks += wire.decode_results(payload)[1].track
    assert sorted(tracks) == [row["track"] for row in tracks_of(service)] == sorted(map(str, range(300)))


def test_results_are_cut_into_messages_of_bounded_size():
    engine = Engine([], {"classes": {"all": [f"c{number}" for number in range(500)]}})
    results = engine.process(Block("evidence", "iff", range(100), 0, {"mass": [0.8] * 100}, {"classes": ["c1"]}))
    messages = list(wire.result_messages(results))
    assert max(map(len, messages)) < 1.1 * wire.MAX_RESULTS_BYTES < sum(map(len, messages))
    assert [row for one in messages for row in wire.decode_results(wire.numbered(one, 0))[1]] == list(results)


def test_a_sensors_queue_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(sensor_module, "MAX_QUEUED_BYTES", 2**23)
    with zmq.Context() as context, context.socket(zmq.XSUB) as stalled:
        stalled.rcvhwm = 1
        port = stalled.bind_to_random_port("tcp://127.0.0.1")
        stalled.send(b"\x01")
        with ThreadPoolExecutor(1) as pool:
            connecting = pool.submit(Sensor, "radar", f"tcp://127.0.0.1:{port}")
            wait_for(lambda: stalled.poll(10) or connecting.done())  # it subscribes only while it is being used
        with connecting.result() as sensor:
            queued = sum(sensor.send("hrrp", 1, t, x=np.zeros((1, 2**18), "f4")) for t in range(200))
            assert (7 <= queued < 40, sensor.rows_dropped) == (True, 200 - queued)  # the kernel holds some too
            stalled.close(0)


@pytest.fixture
def stuck_lane():
    """A lane whose jobs wait for `go`."""
    go, lane = threading.Event(), Lane(Mock(), Mock(), Mock())

    def submit(track, source="radar", size=0, t=0.0):
        lane.submit(Deferred(track, source, t, lambda: go.wait(60) and Block("end", "", []), size))

    yield lane, submit, go
    go.set()
    lane.close()


def test_the_lane_is_bounded_in_bytes_and_sheds_the_source_that_has_most(stuck_lane):
    lane, submit, _ = stuck_lane
    submit("light", "other")
    for number in range(20):
        submit(str(number), size=2**26)
    assert sum(job.bytes for job in lane.jobs()) <= lane_module.MAX_BYTES
    assert ([job.track for job in lane.jobs()], lane.counts["shed"]) == (["light", "17", "18", "19"], 17)


def test_waiting_images_hold_up_no_live_row_even_after_midnight_and_patient_rows_wait_for_them(stuck_lane):
    (lane, submit, go), applied = stuck_lane, []
    sequencer = Sequencer(Engine([]), lane, lambda batch: applied.extend(t for one in batch.blocks for t in one.t))
    for track in "123":
        submit(track, t=86_399.0)
    sequencer.process(Batch([report(4, 0, "radar", bus=0.5)]), can_wait=False)
    sequencer.process(Batch([report(4, 1, "radar", bus=0.5)]), can_wait=True)
    assert (applied, len(lane), sequencer.is_busy) == ([0], 3, True)
    go.set()
    sequencer.finish()
    assert (applied, lane.counts["done"], sequencer.is_busy) == ([0, 1], 3, False)


def test_by_the_wall_clock_too_a_slow_sources_tracks_are_waited_for():
    engine, silence = Engine([]), Silence(Config().tracks)
    engine.process(Batch([report("slow", t, "slow", bus=0.5) for t in (0, 70, 140)]))
    engine.process(Batch([report("fast", t, "fast", bus=0.5) for t in range(10)]))
    due = [sorted(engine.table.ids(silence.due(engine.table, now, 10))) for now in (0, 59, 61, 209, 211)]
    assert due == [[], [], ["fast"], ["fast"], ["fast", "slow"]]
