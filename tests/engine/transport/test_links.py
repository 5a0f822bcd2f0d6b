"""Which link has which key, when handshakes overlap, stall or are cut short."""

import socket as stdlib
import sys
from contextlib import ExitStack

import pytest
import zmq

from nctr.engine.transport import links as module
from nctr.engine.transport import sockets
from nctr.engine.transport.authenticator import Authenticator
from nctr.engine.transport.keys import Keys
from nctr.tools.local import wait_for

PATIENCE_MS = 60_000


class Door:
    """A keyed socket, and clients of it."""

    def __init__(self, stack, endpoint):
        self.stack, self.clients = stack, stack.enter_context(zmq.Context())
        self.public, secret = zmq.curve_keypair()
        self.secrets = dict(zmq.curve_keypair() for _ in range(24))
        self.keys = list(self.secrets)
        context = stack.enter_context(zmq.Context())
        self.authenticator = Authenticator(context, secret)
        stack.callback(self.authenticator.close)
        self.socket = stack.enter_context(context.socket(zmq.SUB))
        self.socket.linger, self.socket.rcvhwm = 0, 5
        self.socket.subscribe(b"")
        self.links = self.authenticator.protect(self.socket, frozenset(self.keys))
        self.endpoint = sockets.bind(self.socket, endpoint)

    def connect(self, key, secret=None):
        client = self.stack.enter_context(self.clients.socket(zmq.XPUB))
        client.linger, client.xpub_nodrop = 0, 1
        Keys(key, secret or self.secrets[key], self.public).introduce(client)
        client.connect(self.endpoint)
        return client

    def connect_at_once(self, keys):
        """No request is answered until every link has been made."""
        with self.links._lock:
            clients = [self.connect(key) for key in keys]
            monitors = [client.get_monitor_socket(zmq.EVENT_DISCONNECTED) for client in clients]
        for client, monitor in zip(clients, monitors):
            self.stack.enter_context(monitor)
            self.stack.callback(client.disable_monitor)
        self.wait_for_all(clients)
        return monitors

    def wait_for_all(self, clients):
        wait_for(lambda: self.socket.poll(0) >= 0 and all(client.poll(0) for client in clients))

    def withdraw(self, keys):
        return self.links.allow_only(frozenset(self.keys) - set(keys))


@pytest.fixture
def door():
    with ExitStack() as stack:
        yield lambda endpoint="tcp://127.0.0.1:*": Door(stack, endpoint)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how much a link has been sent")
def test_links_made_at_once_from_one_address_are_told_apart_beside_strangers(door):
    door = door()
    with stdlib.create_connection(("127.0.0.1", int(door.endpoint.rpartition(":")[2]))):  # it never says a word
        for _ in range(4):
            door.connect(*zmq.curve_keypair())
        monitors = door.connect_at_once(door.keys)
        wait_for(lambda: door.authenticator.refused >= 4)
        ended = door.withdraw(door.keys[::2])
    assert sorted(key for link in ended for key in link.keys) == sorted(door.keys[::2])
    assert all(monitor.poll(PATIENCE_MS) for monitor in monitors[::2])
    assert not any(monitor.poll(0) for monitor in monitors[1::2])


@pytest.mark.parametrize("scheme", ["ipc", "tcp"])
def test_links_that_cannot_be_told_apart_are_ended_rather_than_spared(door, scheme, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_S", 0)  # as if no answer were seen to arrive
    door = door("tcp://127.0.0.1:*" if scheme == "tcp" else f"ipc://{tmp_path_factory.mktemp('ipc')}/in")
    monitors = door.connect_at_once(door.keys)
    assert any(len(link.keys) > 1 for link in door.withdraw(door.keys[::2]))
    assert all(monitor.poll(PATIENCE_MS) for monitor in monitors[::2])


def test_a_link_that_takes_over_a_descriptor_does_not_inherit_its_key(door):
    door = door()
    door.wait_for_all([first := door.connect(door.keys[0])])
    first.close()
    wait_for(lambda: not door.links._open)
    door.wait_for_all([door.connect(door.keys[1])])
    assert door.withdraw(door.keys[:1]) == []
    assert [link.keys for link in door.withdraw(door.keys[:2])] == [{door.keys[1]}]


def test_a_link_is_ended_while_its_queue_is_full(door):
    door = door()
    (monitor,) = door.connect_at_once(door.keys[:1])
    door.wait_for_all([flood := door.connect(door.keys[0])])

    def is_full():
        try:
            for _ in range(1000):
                flood.send(bytes(10_000), zmq.NOBLOCK)
        except zmq.Again:
            return True

    wait_for(is_full)
    assert len(door.withdraw(door.keys[:1])) == 2
    assert monitor.poll(PATIENCE_MS)

    def is_closed():
        while door.socket.poll(0):
            door.socket.recv()
        return not door.links._open

    wait_for(is_closed)
    door.wait_for_all([door.connect(door.keys[1])])
