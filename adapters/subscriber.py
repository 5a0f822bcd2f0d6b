"""Receive a running engine's results."""

import math
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import zmq
from zmq.utils.monitor import recv_monitor_message

from nctr.engine.config import ServiceConfig
from nctr.engine.results import Results
from nctr.engine.transport import sockets, wire

QUEUE_MESSAGES = 4000  # of up to `wire.MAX_RESULTS_BYTES`
HELLO_MS = 2000  # a relay may never answer
REDIAL_S = 2.0  # that a link may be down before it is made anew


class Subscriber:
    """Waits up to `timeout_s` for the engine, or with None not at all, and reconnects by itself.

    Iterate for one dict a row, or call `receive` for columns. One thread may use it at a time.
    With `state`, it also gets the latest row of every live track, each time that it connects.
    `key` is its secret key file, where the engine wants one.
    """

    def __init__(
        self,
        endpoint: str = ServiceConfig().output,
        *,
        timeout_s: float | None = 30.0,
        state: bool = False,
        key: str | Path | None = None,
    ) -> None:
        self.messages_lost = 0  # the engine drops what a subscriber is too slow to take
        self._endpoint, self._redial_at = endpoint, math.inf
        self._next_seq: int | None = None
        self._context = zmq.Context()
        self._socket = sockets.new_socket(self._context, zmq.SUB)
        self._socket.rcvhwm = QUEUE_MESSAGES
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        self._socket.subscribe(wire.RESULTS_TOPIC)
        if state:
            self._socket.subscribe(wire.STATE_TOPIC + f"{uuid.uuid4().hex}/".encode())
        self._socket.subscribe(wire.HELLO_TOPIC + f"{uuid.uuid4().hex}/".encode())
        try:
            sockets.connect(self._socket, endpoint, key)
            deadline = time.monotonic() + (timeout_s or 0)
            while timeout_s is not None and not self._follow_link():
                if not self._monitor.poll(math.ceil(1000 * max(0, deadline - time.monotonic()))):
                    raise sockets.no_answer(endpoint, timeout_s, key)
            if timeout_s is not None:  # results are lost until the subscription has arrived
                self._socket.poll(HELLO_MS)
        except BaseException:
            self.close()
            raise

    def receive(self, timeout_s: float | None = None) -> Results | None:
        """The next message's rows, or None if none comes in time."""
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            if self._socket.poll(math.ceil(1000 * min(max(0, deadline - time.monotonic()), REDIAL_S / 4))):
                topic, *_, payload = self._socket.recv_multipart()
                if not topic.startswith(wire.HELLO_TOPIC):
                    return self._decoded(topic, payload)
                continue
            self._follow_link()
            if time.monotonic() >= self._redial_at:
                self._redial_at = time.monotonic() + REDIAL_S
                sockets.redial(self._socket, self._endpoint)
            if time.monotonic() >= deadline:
                return None

    def _decoded(self, topic: bytes, payload: bytes) -> Results:
        seq, results = wire.decode_results(payload)
        if topic == wire.RESULTS_TOPIC:
            self.messages_lost += 0 if self._next_seq is None else max(0, seq - self._next_seq)
            self._next_seq = seq + 1
        return results

    def _follow_link(self) -> bool:
        """Read what has happened to the link. Returns whether it has just come up."""
        came_up = False
        while self._monitor.poll(0):
            came_up = recv_monitor_message(self._monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._redial_at = math.inf if came_up else min(self._redial_at, time.monotonic() + REDIAL_S)
        return came_up

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            yield from self.receive() or ()

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
        self._context.destroy(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
