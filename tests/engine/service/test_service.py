"""`nctr run` in a process of its own, over real sockets."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import msgpack
import numpy as np
import pytest

from nctr import Engine, NctrError, Sensor, Subscriber
from nctr.adapters.files.outputs import write_data_set
from nctr.tools.local import wait_for
from support import HRRP, ROOT, finals, json_rows, profiles, receive_until, report, without_channels


def test_live_replay_and_a_replay_of_the_recording_give_the_same_rows(serve, cli, simulated, tmp_path):
    data, recording = tmp_path / "radar.npz", tmp_path / "live.mcap"
    write_data_set(data, simulated)
    service = serve("--model", HRRP, "--record", recording)
    with Subscriber(service.output) as subscriber:
        cli("send", data, "--to", service.input, "--speed", 20)
        live = receive_until(subscriber, finals(24))
    assert service.metric("nctr_observations_total", kind="hrrp", outcome="processed") == 480
    assert service.metric("nctr_latency_seconds_count") >= 480
    assert service.stop() == 0

    replayed = json_rows(cli("replay", data, "--model", HRRP).out)
    assert len(live) == 480 + 24
    assert without_channels(replayed) == live
    assert json_rows(cli("replay", recording).out) == replayed
    assert all(row["channels"][0]["source"] == "radar" for row in replayed if row["final"])


def test_a_stop_publishes_final_rows_and_every_log_line_is_json(serve):
    service = serve()
    with Subscriber(service.output) as subscriber:
        with Sensor("iff", service.input) as sensor:
            sensor.send_block(report("7", 0, airliner=0.8))
        (first,) = receive_until(subscriber, len)
        assert service.stop() == 0
        assert receive_until(subscriber, len) == [first | {"final": True}]
    assert [(line["event"], line["level"]) for line in service.log] == [("ready", "info"), ("stopped", "info")]


def test_http_gives_health_and_each_tracks_state(serve):
    service = serve("--model", HRRP)
    with Sensor("iff", service.input) as sensor:
        sensor.send_block(report("a/b <c>", 0, airliner=0.8))
    wait_for(lambda: service.metric("nctr_tracks") == 1)
    assert [service.get(path)[0] for path in ("/healthz", "/readyz", "/tracks/nobody", "/")] == [200, 200, 404, 404]
    assert [row["label"] for row in json.loads(service.get("/tracks")[1])] == ["airliner"]
    (channel,) = json.loads(service.get("/tracks/a%2Fb%20%3Cc%3E")[1])["channels"]
    assert (channel["source"], channel["mass"]) == ("iff", {"unknown": 0.2, "airliner": 0.8})


def test_bad_input_is_counted_by_cause_and_logged_at_a_bounded_rate(serve, plain_socket, simulated):
    service, x = serve("--model", HRRP), simulated.block.columns["x"][:3]
    socket = plain_socket(service)

    def message(seq, rows):
        fields = {
            "v": 1,
            "source": "plain",
            "seq": seq,
            "track": [1] * len(rows),
            "t": [seq + n / 10 for n in range(len(rows))],
        }
        return [b"hrrp/", msgpack.packb(fields | {"columns": {"x": rows.tolist()}})]

    with Subscriber(service.output) as subscriber:
        for frames in [[b"hrrp/", b"\xc1"]] * 200 + [
            [b"hrrp/"],
            [*message(0, x), b"more"],
            [b"radar/", message(1, x)[1]],
        ]:
            socket.send_multipart(frames)
        socket.send_multipart(message(2, x[:, :96]))
        socket.send_multipart(message(5, x * [[1], [np.nan], [1]]))
        rows = receive_until(subscriber, lambda rows: len(rows) == 2)
    assert rows == list(Engine(HRRP).process(profiles(x[[0, 2]], t=[5, 5.2], source="plain")))
    counted = {
        reason: service.metric("nctr_messages_rejected_total", reason=reason)
        for reason in ("malformed", "frames", "topic")
    }
    assert counted == {"malformed": 200, "frames": 2, "topic": 1}
    assert service.metric("nctr_observations_total", kind="hrrp", outcome="rejected") == 4
    assert service.metric("nctr_messages_lost_total", source="plain") == 2
    service.stop()
    assert len(service.log) < 15
    assert any(line.get("source") == "plain" and "accepts 256 cells" in line["detail"] for line in service.log)


def test_silence_ends_a_track_and_the_recording_holds_that_end(serve, cli, tmp_path):
    (tmp_path / "short.toml").write_text("[tracks]\ntime_to_live_s = 0.3\n")
    service = serve("--config", tmp_path / "short.toml", "--record", tmp_path / "live.mcap")
    with Subscriber(service.output) as subscriber, Sensor("iff", service.input) as sensor:
        live = []
        for mass in (0.9, 0.8):
            sensor.send_block(report("1", 0, bus=mass))
            live += receive_until(subscriber, finals(1))
    service.stop()
    assert [(row["belief"], row["final"]) for row in live] == [(0.9, False), (0.9, True), (0.8, False), (0.8, True)]
    assert without_channels(json_rows(cli("replay", tmp_path / "live.mcap").out)) == live


def test_a_reload_swaps_models_between_batches_and_a_broken_bundle_is_refused(serve, cli, simulated, tmp_path):
    bundle, recording = Path(shutil.copytree(HRRP, tmp_path / "mine")), tmp_path / "live.mcap"
    service, x = serve("--model", bundle, "--record", recording), simulated.block.columns["x"]
    manifest = json.loads((bundle / "model.json").read_text())
    manifest["tree"]["midcourse"].append("newcomer")
    sent = 0
    with Subscriber(service.output) as subscriber, Sensor("radar", service.input, wait=True) as sensor:

        def reloaded(outcome):
            nonlocal sent
            sensor.send_block(profiles(x[sent % 20][None], t=[sent / 1000]))
            sent += 1
            return service.metric("nctr_reloads_total", outcome=outcome)

        for outcome, text in (("refused", "{"), ("done", json.dumps(manifest))):
            (bundle / "model.json").write_text(text)
            assert not reloaded(outcome)
            service.process.send_signal(signal.SIGHUP)
            wait_for(lambda outcome=outcome: reloaded(outcome))
        reloaded("done")
        sensor.end("1")
        live = receive_until(subscriber, finals(1))
    service.stop()
    assert len(live) == sent + 1
    assert ("newcomer" in live[0]["probability"], "newcomer" in live[-1]["probability"]) == (False, True)
    assert without_channels(json_rows(cli("replay", recording).out)) == live


def test_the_example_sensor_in_c_works(serve, tmp_path):
    if (
        not shutil.which("cc")
        or subprocess.run(["cc", "-E", "-"], input=b"#include <zmq.h>", capture_output=True).returncode
    ):
        pytest.skip("a C compiler and libzmq's headers are needed")
    program = tmp_path / "sensor"
    subprocess.run(["cc", "-Wall", "-Werror", ROOT / "examples/sensor.c", "-lzmq", "-o", program], check=True)
    service = serve("--model", HRRP)
    with Subscriber(service.output) as subscriber:
        subprocess.run([program, service.input], check=True, timeout=60)
        rows = receive_until(subscriber, lambda rows: len(rows) == 20)
    assert [(row["track"], row["t"]) for row in rows] == [("17", n / 10) for n in range(20)]


def test_a_port_in_use_and_a_path_that_cannot_be_used_are_one_line_errors(serve, tmp_path):
    service = serve("--model", HRRP)
    (tmp_path / "old.mcap").write_bytes(b"precious")
    for arguments, cause in (
        (("--output", service.output), "cannot listen on .*in use"),
        (("--metrics", service.metrics), "cannot serve metrics"),
        (("--input", f"ipc://{tmp_path}/old.mcap"), "would replace a file"),
        (("--record", tmp_path / "old.mcap" / "new.mcap"), "File exists"),
    ):
        with pytest.raises(NctrError, match=f"error: .*{cause}"):
            serve("--model", HRRP, *arguments)
    assert (tmp_path / "old.mcap").read_bytes() == b"precious"
