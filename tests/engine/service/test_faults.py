"""Faults that have been reported against ZeroMQ, ONNX Runtime and other servers."""

import os
import signal
import threading

import msgpack
import psutil
import zmq

from nctr import Config, Engine, Sensor
from nctr.engine.service import loop
from nctr.engine.transport import sockets, wire
from nctr.tools.local import wait_for
from support import HRRP, report


def test_an_oversize_message_costs_its_link_for_a_moment_and_is_counted(serve, plain_socket):
    service = serve("--model", HRRP)
    socket, seq = plain_socket(service), iter(range(10**6))

    def send(pad=0):
        fields = {"v": 1, "source": "plain", "seq": next(seq), "track": ["1"], "pad": bytes(pad)}
        socket.send_multipart([b"end/", msgpack.packb(fields)])

    send()
    wait_for(lambda: service.metric("nctr_observations_total"))
    send(wire.MAX_MESSAGE_BYTES)
    wait_for(lambda: send() or service.metric("nctr_messages_lost_total", source="plain"))


def test_links_are_watched_by_tcp_and_not_by_zeromqs_heartbeats():
    """libzmq 3937: heartbeats abort a slow reader. libzmq 1199: with neither, a broken link stays silent."""
    with zmq.Context() as context, sockets.new_socket(context, zmq.SUB) as socket:
        assert (socket.heartbeat_ivl, socket.tcp_keepalive, socket.linger > 0) == (0, 1, True)


def test_a_model_starts_no_thread_so_it_runs_under_any_cpuset():
    """ONNX Runtime 8313: its own threads pin themselves to processors that they may not have."""
    Engine(HRRP).warm_up()
    before = {thread.id for thread in psutil.Process().threads()}
    engine = Engine(HRRP)
    engine.warm_up()
    assert {thread.id for thread in psutil.Process().threads()} <= before


def test_a_service_with_a_frozen_shard_is_not_ready(serve):
    """LitServe 663: health said OK with no live worker."""
    service = serve("--model", HRRP, "--shards", 2)
    shard = psutil.Process(service.process.pid).children()[0].pid
    os.kill(shard, signal.SIGSTOP)
    wait_for(lambda: service.get("/readyz")[0] == 503)
    os.kill(shard, signal.SIGCONT)
    wait_for(lambda: service.get("/readyz")[0] == 200)


def test_a_stuck_loop_is_unhealthy(monkeypatch, tmp_path):
    go, process = threading.Event(), Engine.process
    endpoints = {"input": f"ipc://{tmp_path}/in", "output": f"ipc://{tmp_path}/out", "metrics": "127.0.0.1:0"}
    service = loop.Service(Config.parse({"models": [], "service": endpoints}))
    (running := threading.Thread(target=service.run, daemon=True)).start()
    with Sensor("iff", endpoints["input"], timeout_s=120) as sensor:
        wait_for(lambda: service.ready)
        monkeypatch.setattr(loop, "STUCK_S", 0.5)
        monkeypatch.setattr(Engine, "process", lambda *arguments: go.wait(60) and process(*arguments))
        sensor.send_block(report("1", 0, bus=1))
    wait_for(lambda: not service.healthy)
    go.set()
    wait_for(lambda: service.healthy)
    service.stop()
    running.join()
