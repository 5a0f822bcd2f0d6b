"""A loop's wait for its sockets, which other threads and signal handlers can cut short."""

import contextlib
import socket
import sys
from typing import Any

import zmq

# Python hands its lock to a waiting thread after this long. The default of 5 ms would let slow work delay a row.
SWITCH_S = 0.0002


class Waiter:
    def __init__(self) -> None:
        sys.setswitchinterval(SWITCH_S)
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._items: list[tuple[Any, int]] = [(self._bell.fileno(), int(zmq.POLLIN))]

    def watch(self, one: zmq.Socket) -> None:
        self._items.append((one, int(zmq.POLLIN)))

    def wait(self, timeout_ms: int) -> None:
        ready = zmq.zmq_poll(self._items, timeout_ms)
        if ready and ready[0][0] == self._items[0][0]:
            self._bell.recv(4096)

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # it is ringing already, or closed
            self._rope.send(b"!")

    def close(self) -> None:
        self._bell.close()
        self._rope.close()
