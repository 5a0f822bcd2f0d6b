"""Every kind of address, on ::1."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
import zmq

from nctr import Config, NctrError, Sensor, Subscriber
from nctr.adapters.files.observations import observation_lines
from nctr.engine.block import Batch
from nctr.engine.service.guard import is_loopback
from nctr.engine.service.loop import Service
from nctr.engine.transport import sockets
from nctr.engine.transport.keys import generate
from nctr.tools.local import wait_for
from support import HRRP, needs_ipv6, report, toml


@needs_ipv6
@pytest.mark.parametrize("has_keys", [False, True])
def test_the_service_its_shards_and_its_peers_work_on_ipv6(has_keys, serve, cli, tmp_path):
    generate(tmp_path, ["peer"])
    key = tmp_path / "peer.key_secret" if has_keys else None
    config = toml(tmp_path, '[service]\nlink = "tcp://[::1]:*"\n' + has_keys * '[security]\nkey = "engine.key_secret"')
    endpoints = "--input", "tcp://[::1]:*", "--output", "tcp://[::1]:*", "--metrics", "[::1]:0"
    service = serve("--model", HRRP, "--config", config, "--shards", 2, *endpoints)
    assert {one.laddr.ip for one in psutil.Process(service.process.pid).net_connections()} == {"::1"}

    with Subscriber(service.output, key=key) as subscriber, Sensor("iff", service.input, key=key) as sensor:
        sensor.send_block(report("1", 0, bus=1))
        assert subscriber.receive(60).label == ["bus"]
        assert json.loads(service.get("/tracks/1")[1])["label"] == "bus"
        wait_for(lambda: service.metric("nctr_observations_total", outcome="processed") == 1)

        options = ["--key", str(key)] if key else []
        (tmp_path / "rows.jsonl").write_bytes(b"".join(observation_lines(Batch([report("2", 0, "file", warhead=1)]))))
        command = [sys.executable, "-P", "-m", "nctr", "watch", "--json", "--from", service.output, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
            try:
                assert "watching" in watch.stderr.readline()
                cli("send", tmp_path / "rows.jsonl", "--to", service.input, *options)
                assert json.loads(watch.stdout.readline())["label"] == "warhead"
            finally:
                watch.terminate()
                watch.wait()

        if has_keys:
            (tmp_path / "allowed/peer.key").unlink()
            service.process.send_signal(signal.SIGHUP)
            (line,) = wait_for(lambda: [line for line in service.log if line["event"] == "key withdrawn"])
            assert line["links"] >= 2


@pytest.mark.parametrize(
    ("host", "bound"),
    [
        ("127.0.0.1", "127.0.0.1"),
        pytest.param("lo", "127.0.0.1", marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux's name")),
        pytest.param("[::ffff:127.0.0.1]", "[::ffff:127.0.0.1]", marks=needs_ipv6),
    ],
)
def test_names_and_ipv4_addresses_stay_on_ipv4(host, bound):
    with zmq.Context() as context, sockets.new_socket(context, zmq.XPUB) as output:
        address, _, port = sockets.bind(output, f"tcp://{host}:*").rpartition(":")
        assert address == f"tcp://{bound}"
        for name in ("localhost", "127.0.0.1:0;127.0.0.1"):
            with sockets.new_socket(context, zmq.SUB) as subscriber:
                subscriber.subscribe(name)
                sockets.connect(subscriber, f"tcp://{name}:{port}")
                assert not subscriber.ipv6
                wait_for(lambda name=name: output.poll(0) and output.recv() == b"\x01" + name.encode())


@pytest.mark.parametrize("host", ["[::]", "::", "[::ffff:0.0.0.0]", "[::ffff:192.0.2.1]", "[2001:db8::1]", "[::1]:1"])
@pytest.mark.parametrize("setting", ["input", "output", "link", "metrics"])
def test_ipv6_beyond_loopback_is_refused_without_keys(setting, host, monkeypatch):
    monkeypatch.setattr("nctr.engine.service.loop.HttpServer", None)  # nothing may be bound
    address = f"{host}:7552" if setting == "metrics" else f"tcp://{host}:7550"
    with pytest.raises(NctrError, match="not on loopback"):
        Service(Config.parse({"service": {setting: address}})).run()


def test_each_way_to_write_loopback_counts_as_it():
    assert all(map(is_loopback, ["[::1]", "tcp://::1:1", "tcp://[0:0:0:0:0:0:0:1]:*", "[::ffff:127.0.0.1]:1"]))
