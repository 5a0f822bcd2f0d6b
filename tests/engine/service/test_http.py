import json
import socket
import threading
from contextlib import closing
from unittest.mock import Mock

import pytest

from nctr import Config, Engine
from nctr.engine.service.http import HttpServer
from nctr.engine.service.logs import BoundedLog
from nctr.engine.service.loop import Service
from nctr.tools.local import LocalService, wait_for


class Watched:
    serving = ready = healthy = True

    def tracks(self):
        return iter([])

    def tally(self):
        raise KeyError("no such count")


@pytest.fixture
def served():
    """A server, a client of it, and its log."""
    with closing(HttpServer("127.0.0.1:0", Watched(), BoundedLog(log := Mock()))) as server:
        client = LocalService.__new__(LocalService)
        client.metrics = server.address
        yield server, client, log


def test_tracks_are_served_on_loopback_alone(served):
    server, client, _ = served
    assert [client.get("/tracks")[0], client.get("/tracks", Host="example.org")[0]] == [200, 403]
    server.address = "0.0.0.0:7552"  # as if it had been bound there
    assert [client.get(path)[0] for path in ("/tracks", "/tracks/7", "/healthz")] == [403, 403, 200]


def test_a_request_that_fails_is_answered_and_logged(served):
    server, client, log = served
    status, body = client.get("/metrics")
    assert (status, "log says why" in json.loads(body)["error"]) == (500, True)
    assert wait_for(lambda: log.warning.call_args).kwargs["detail"] == "KeyError: 'no such count'"
    with socket.create_connection(server.server_address) as link:
        link.sendall(b"nonsense\r\n\r\n")
        wait_for(lambda: "Bad request syntax" in log.warning.call_args.kwargs["detail"])
    assert client.get("/healthz")[0] == 200


def test_a_question_that_fails_on_the_loop_does_not_end_it(monkeypatch, tmp_path):
    endpoints = {"input": f"ipc://{tmp_path}/in", "output": f"ipc://{tmp_path}/out", "metrics": "127.0.0.1:0"}
    service = Service(Config.parse({"models": [], "service": endpoints}))
    (running := threading.Thread(target=service.run, daemon=True)).start()
    wait_for(lambda: service.ready)
    monkeypatch.setattr(Engine, "labels", Mock(side_effect=KeyError))
    with pytest.raises(KeyError):
        service.tally()
    assert len(list(service.tracks())) == 1
    service.stop()
    running.join()
