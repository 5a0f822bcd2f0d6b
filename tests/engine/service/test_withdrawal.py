"""A key that is withdrawn from the running service loses its links, and no other key does."""

import shutil
import signal
import threading
from contextlib import ExitStack

import pytest
import zmq

from nctr import NctrError, Sensor, Subscriber
from nctr.engine.transport import sockets
from nctr.engine.transport.keys import generate
from nctr.tools.local import wait_for
from support import HRRP, receive_until, report, toml

PATIENCE_MS = 60_000


class Keyed:
    """A service that allows the keys `kept`, `gone` and `other`, and the peers that a test connects to it."""

    def __init__(self, stack, service, folder):
        self.stack, self.service, self.folder, self.allowed = stack, service, folder, folder / "allowed"
        self.context = stack.enter_context(zmq.Context())

    def sensor(self, name):
        return self.stack.enter_context(Sensor(name, self.service.input, key=self.folder / f"{name}.key_secret"))

    def subscriber(self, name):
        return self.stack.enter_context(Subscriber(self.service.output, key=self.folder / f"{name}.key_secret"))

    def silent(self, name):
        """A link to each socket that sends nothing, not even a subscription. Returns monitors that say if they end."""
        monitors = []
        for kind, endpoint in ((zmq.PUB, self.service.input), (zmq.SUB, self.service.output)):
            socket = self.stack.enter_context(self.context.socket(kind))
            monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
            self.stack.enter_context(monitor)
            self.stack.callback(socket.disable_monitor)
            sockets.connect(socket, endpoint, self.folder / f"{name}.key_secret")
            assert monitor.poll(PATIENCE_MS)
            monitor.recv_multipart()
            monitors.append(monitor)
        return monitors

    def reload(self):
        """Returns the names and link counts of the keys that were withdrawn."""
        start = len(log := self.service.log)
        self.service.process.send_signal(signal.SIGHUP)
        wait_for(lambda: any(line["event"] == "keys reloaded" for line in log[start:]))
        return {line["key"]: line["links"] for line in log[start:] if line["event"] == "key withdrawn"}


@pytest.fixture
def keyed(serve, tmp_path):
    generate(tmp_path, ["kept", "gone", "other"])
    config = toml(tmp_path, '[security]\nkey = "engine.key_secret"')
    with ExitStack() as stack:
        yield lambda *arguments: Keyed(stack, serve("--model", HRRP, "--config", config, *arguments), tmp_path)


@pytest.mark.parametrize(("scheme", "shards"), [("tcp", 1), ("ipc", 1), ("tcp", 2)])
def test_a_withdrawn_key_can_neither_send_nor_read_and_the_others_lose_nothing(keyed, scheme, shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ipc")
    endpoints = ["--input", f"ipc://{folder}/in", "--output", f"ipc://{folder}/out"] if scheme == "ipc" else []
    peers = keyed("--shards", shards, *endpoints)
    kept, kept_reader, kept_links = peers.sensor("kept"), peers.subscriber("kept"), peers.silent("kept")
    gone, gone_reader, gone_links = peers.sensor("gone"), peers.subscriber("gone"), peers.silent("gone")
    gone.send_block(report("before", 0, "gone", bus=1))
    assert kept_reader.receive(60).track == gone_reader.receive(60).track == ["before"]

    def send_until_reloaded():
        kept.send_block(report("kept", kept.rows_sent / 100, "kept", bus=1))
        return not reloading.is_alive()

    withdrawn = {}
    (peers.allowed / "gone.key").unlink()
    (reloading := threading.Thread(target=lambda: withdrawn.update(peers.reload()))).start()
    wait_for(send_until_reloaded)
    assert withdrawn == {"gone": 4}
    gone.send_block(report("after", 1, "gone", bus=1))
    assert all(monitor.poll(PATIENCE_MS) for monitor in gone_links)
    wait_for(lambda: peers.service.metric("nctr_keys_refused_total") >= 4)  # each link has tried to come back

    rows = receive_until(kept_reader, lambda rows: len(rows) >= kept.rows_sent)
    assert [(row["track"], row["t"]) for row in rows] == [("kept", t / 100) for t in range(kept.rows_sent)]
    kept.send_block(report("last", 1, "kept", bus=1))
    assert kept_reader.receive(60).track == ["last"]
    while results := gone_reader.receive(0):
        assert "last" not in results.track
    assert not any(monitor.poll(0) for monitor in kept_links)
    assert peers.service.metric("nctr_shard_restarts_total") == 0
    assert peers.service.stop() == 0


def test_only_keys_that_can_be_read_stay_allowed_and_a_key_can_be_given_back(keyed, tmp_path):
    peers = keyed()
    links = {name: peers.silent(name) for name in ("kept", "gone", "other")}
    saved = shutil.copytree(peers.allowed, tmp_path / "saved")
    (peers.allowed / "kept.key").rename(peers.allowed / "renamed.key")
    (peers.allowed / "notes.key").mkdir()
    assert peers.reload() == {}

    (peers.allowed / "gone.key").unlink()
    (peers.allowed / "other.key").write_text("")
    assert peers.reload() == {"gone": 2, "other": 2}
    assert {line["detail"] for line in peers.service.log if line["event"] == "key not read"} == {
        f"cannot read {peers.allowed}/notes.key: Is a directory",
        f"{peers.allowed}/other.key is not a key file",
    }
    assert all(monitor.poll(PATIENCE_MS) for monitor in links["gone"] + links["other"])
    assert not any(monitor.poll(0) for monitor in links["kept"])

    shutil.rmtree(peers.allowed)
    assert peers.reload() == {"renamed": 2}
    saved.rename(peers.allowed)
    assert peers.reload() == {}
    subscriber = peers.subscriber("gone")
    peers.sensor("gone").send_block(report("back", 0, "gone", bus=1))
    assert subscriber.receive(60).track == ["back"]


def test_the_service_does_not_start_with_a_key_that_it_cannot_read(keyed, tmp_path):
    (tmp_path / "allowed/other.key").write_text("")
    with pytest.raises(NctrError, match=r"other\.key is not a key file"):
        keyed()
