"""Receive a running engine's results."""

from collections.abc import Iterator
from typing import Any, Self

import zmq

from nctr.engine import sockets, wire
from nctr.engine.config import ServiceConfig
from nctr.engine.errors import NctrError
from nctr.engine.results import Results


class Subscriber:
    """Waits up to `timeout_s` for the engine, or with None not at all, and reconnects by itself.

    Iterate for one dict a row, or call `receive` for columns. One thread may use it at a time.
    """

    def __init__(self, endpoint: str = ServiceConfig().output, *, timeout_s: float | None = 30.0) -> None:
        self.messages_lost = 0  # the engine drops what a subscriber is too slow to take
        self._next_seq: int | None = None
        self._context = zmq.Context()
        self._socket = sockets.new_socket(self._context, zmq.SUB)
        self._socket.subscribe(wire.RESULTS_TOPIC)
        try:
            with self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
                sockets.connect(self._socket, endpoint)
                answered = timeout_s is None or monitor.poll(round(timeout_s * 1000))
                self._socket.disable_monitor()
            if not answered:
                raise NctrError(f"no engine answered at {endpoint} in {timeout_s:g} s; is `nctr run` running?")
        except BaseException:
            self.close()
            raise

    def receive(self, timeout_s: float | None = None) -> Results | None:
        """The next message's rows, or None if none comes in time."""
        if not self._socket.poll(None if timeout_s is None else round(timeout_s * 1000)):
            return None
        seq, results = wire.decode_results(self._socket.recv_multipart()[-1])
        if self._next_seq is not None:
            self.messages_lost += max(0, seq - self._next_seq)
        self._next_seq = seq + 1
        return results

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            yield from self.receive() or ()

    def close(self) -> None:
        self._context.destroy(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
