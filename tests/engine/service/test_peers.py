"""Sensors and subscribers that are late, stalled, hasty or without a key."""

import json
import os
import signal
import socket
import stat

import numpy as np
import psutil
import pytest
import zmq

from nctr import Block, Config, NctrError, Sensor, Subscriber
from nctr.engine.config import SecurityConfig
from nctr.engine.service.guard import Guard, is_loopback
from nctr.engine.service.loop import Service
from nctr.tools.local import wait_for
from support import HRRP, finals, receive_until, report, toml


def test_a_late_subscriber_can_get_every_live_track(serve):
    service = serve("--model", HRRP)
    with Sensor("iff", service.input) as sensor, Subscriber(service.output) as early:
        sensor.send("evidence", [1, 2], 0, {"classes": ["airliner"]}, mass=[0.8, 0.5])
        rows = receive_until(early, len)
        with Subscriber(service.output, state=True) as late:
            assert receive_until(late, len) == rows
        sensor.end(1)
        assert [row["final"] for row in receive_until(early, len)] == [True]


def test_a_stalled_subscriber_is_counted_and_starves_no_other(serve):
    service = serve("--model", HRRP)
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
        stalled.rcvhwm, stalled.rcvbuf, stalled.linger = 1, 1024, 0
        stalled.subscribe(b"")
        stalled.connect(service.output)
        with Sensor("iff", service.input) as sensor, Subscriber(service.output) as healthy:

            def has_stalled():
                for _ in range(500):
                    sensor.send("evidence", range(20), sensor.rows_sent / 1e4, {"classes": ["bus"]}, mass=[0.5] * 20)
                    assert len(healthy.receive(60)) == 20
                return service.metric("nctr_subscriber_stalls_total")

            wait_for(has_stalled)
            has_stalled()
            assert healthy.messages_lost == 0


def test_a_sensor_that_waits_loses_nothing_however_fast_it_sends(serve, tmp_path):
    service = serve("--model", HRRP, "--config", toml(tmp_path, "[service]\nmax_wait_s = 0.001\nmax_queue_mb = 150"))
    x = np.random.default_rng(0).random((256, 256), "f4")
    with Sensor("file", service.input, wait=True) as sensor:
        for t in range(1000):
            assert sensor.send("hrrp", range(256), t / 100, x=x)
    wait_for(lambda: service.metric("nctr_observations_total") == 256_000)
    assert service.metric("nctr_observations_total", outcome="processed") == 256_000


def test_peers_come_back_after_a_stranger_has_broken_the_protocol(serve):
    service = serve("--model", HRRP)
    with Subscriber(service.output) as subscriber, Sensor("iff", service.input) as sensor:
        service.stop()
        for endpoint in (service.input, service.output):
            with socket.create_server(("127.0.0.1", int(endpoint.rpartition(":")[2]))) as stranger:
                stranger.settimeout(60)
                with stranger.accept()[0] as link:
                    link.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01WRONG" + bytes(47))
                    while link.recv(1000):
                        pass
        serve("--model", HRRP, *service.endpoints)
        assert wait_for(lambda: sensor.send_block(report("1", sensor.rows_sent, bus=1)) and subscriber.receive(0.1))


def test_with_keys_only_allowed_peers_get_in_and_the_list_reloads(serve, cli, refused, tmp_path):
    keys = tmp_path / "keys"
    config = toml(tmp_path, cli("keygen", "radar", "gone", "--out", keys).out)
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.glob("*.key_secret")} == {0o600}
    assert "never replaced" in refused("keygen", "radar", "--out", keys)
    revoked = (keys / "allowed/gone.key").rename(tmp_path / "gone.key")
    service = serve("--model", HRRP, "--config", config, "--shards", 2)

    def works(name):
        key = keys / f"{name}.key_secret"
        with Subscriber(service.output, key=key) as subscriber, Sensor(name, service.input, key=key) as sensor:
            return wait_for(lambda: sensor.send_block(report(name, sensor.rows_sent, bus=1)) and subscriber.receive(1))

    assert works("radar")
    for key in (None, keys / "gone.key_secret"):
        for connect in (Subscriber, lambda to, **options: Sensor("x", service.input, **options)):
            with pytest.raises(NctrError, match=r"no engine answered.*key"):
                connect(service.output, timeout_s=0.3, key=key)
    wait_for(lambda: service.metric("nctr_keys_refused_total") >= 2)
    revoked.rename(keys / "allowed/gone.key")
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: service.metric("nctr_reloads_total", outcome="done"))
    assert works("gone")
    (keys / "radar.key_secret").chmod(0o644)
    with pytest.raises(NctrError, match="chmod"):
        works("radar")


def test_without_its_authenticator_a_keyed_socket_lets_no_one_in(cli, tmp_path):
    cli("keygen", "--out", tmp_path)
    guard = Guard(SecurityConfig(key=str(tmp_path / "engine.key_secret")))
    with zmq.Context() as context, context.socket(zmq.PUB) as output:
        endpoint = guard.bind(output, "tcp://127.0.0.1:*")
        Subscriber(endpoint, key=tmp_path / "client.key_secret").close()
        guard.close()
        with pytest.raises(NctrError, match="no engine answered"):
            Subscriber(endpoint, key=tmp_path / "client.key_secret", timeout_s=0.5)


@pytest.mark.parametrize("setting", ["input", "output", "link", "metrics"])
def test_listening_beyond_loopback_needs_keys_or_trust(setting, monkeypatch):
    monkeypatch.setattr("nctr.engine.service.loop.HttpServer", None)  # nothing may be bound
    address = "0.0.0.0:7552" if setting == "metrics" else "tcp://*:7550"
    with pytest.raises(NctrError, match="network_is_trusted"):
        Service(Config.parse({"service": {setting: address}})).run()
    Guard(SecurityConfig(network_is_trusted=True)).check(address)


def test_what_counts_as_loopback():
    inside = ["tcp://127.0.0.1:*", "127.9.9.9:1", "tcp://[::1]:1", "localhost:7552", "ipc:///run/nctr/in"]
    outside = ["tcp://*:1", "0.0.0.0:1", "[::]:1", "tcp://eth0:1", "127.0.0.1.example.org:1", "tcp://10.0.0.1:1", ":1"]
    assert list(map(is_loopback, inside + outside)) == [True] * len(inside) + [False] * len(outside)


def test_a_full_run_has_no_socket_but_its_endpoints_and_tells_systemd(serve, simulated, tmp_path, monkeypatch):
    """Python's own calls are audited, and the process's sockets show what libraries have opened."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "calls = ('socket.connect', 'socket.sendto', 'socket.getaddrinfo', 'socket.gethostby')\n"
        "sys.addaudithook(lambda event, a: event.startswith(calls) and print('audit', event, a[-1], file=sys.stderr))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("NOTIFY_SOCKET", f"@nctr-test-{os.getpid()}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0nctr-test-{os.getpid()}")
        systemd.settimeout(60)
        service = serve("--site", "50,0", "--record", tmp_path / "live.mcap", "--state", tmp_path / "state")
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    with Subscriber(service.output) as subscriber, Sensor("radar", service.input) as sensor:
        sensor.send_block(simulated.block)
        sensor.send_block(Block("end", "radar", simulated.block.track))
        receive_until(subscriber, finals(24))
        local = {"{}:{}".format(*one.laddr) for one in psutil.Process(service.process.pid).net_connections()}
    service.stop()
    assert local == {one.removeprefix("tcp://") for one in (service.input, service.output, service.metrics)}
    audited = {line["event"] for line in service.log if line["event"].startswith("audit")}
    assert audited == {f"audit socket.sendto \0nctr-test-{os.getpid()}"}
    assert not home.exists(), json.dumps(list(map(str, home.rglob("*"))))  # ONNX Runtime keeps a device id there


def test_a_subscriber_that_has_been_made_misses_no_row(serve):
    service = serve("--model", HRRP)
    with Sensor("iff", service.input) as sensor:
        for t in range(10):
            with Subscriber(service.output) as subscriber:
                sensor.send_block(report("1", t, bus=0.9))
                assert subscriber.receive(60).t.tolist() == [t]
