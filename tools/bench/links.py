"""The load's two ways to a server: ZeroMQ, and HTTP for mosec."""

import re
import selectors
import socket
import time
from collections import deque

import zmq

from nctr.engine.transport import sockets
from nctr.tools.local import LocalService

CONNECTIONS = 256  # each has one request under way, so this bounds mosec's batches
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)


class ZmqLink:
    def __init__(self, service: LocalService, listens: bool = True) -> None:
        self._context = zmq.Context()
        self._in, self._out = sockets.new_socket(self._context, zmq.SUB), sockets.new_socket(self._context, zmq.XPUB)
        self._in.subscribe(b"")
        if listens:
            self._in.connect(service.output)
        self._out.sndhwm = 0
        self._out.connect(service.input)
        self._out.poll(60_000)

    def send(self, topic: bytes, payload: bytes) -> None:
        self._out.send(topic, _MORE)
        self._out.send(payload)

    def receive(self, timeout_ms: int) -> list[bytes]:
        payloads = []
        if not timeout_ms or self._in.poll(timeout_ms):
            try:
                while True:
                    self._in.recv(_NOBLOCK)
                    payloads.append(self._in.recv())
            except zmq.Again:
                pass
        return payloads

    def close(self) -> None:
        self._context.destroy(linger=0)


class HttpLink:
    def __init__(self, service: LocalService) -> None:
        self._selector, self._idle = selectors.DefaultSelector(), list[socket.socket]()
        self._waiting: deque[bytes] = deque()
        deadline = time.monotonic() + 30
        while len(self._idle) < CONNECTIONS:
            try:
                connection = socket.create_connection(("127.0.0.1", int(service.input.rpartition(":")[2])))
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(connection, selectors.EVENT_READ, bytearray())
            self._idle.append(connection)

    def send(self, topic: bytes, payload: bytes) -> None:
        if self._idle:
            head = b"POST /inference HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n" % len(payload)
            self._idle.pop().sendall(head + payload)
        else:
            self._waiting.append(payload)

    def receive(self, timeout_ms: int) -> list[bytes]:
        payloads = []
        for key, _ in self._selector.select(timeout_ms / 1000):
            assert isinstance(key.fileobj, socket.socket)
            key.data.extend(key.fileobj.recv(2**20))
            head, _, body = bytes(key.data).partition(b"\r\n\r\n")
            if (length := re.search(rb"(?i)content-length: (\d+)", head)) and len(body) == int(length[1]):
                key.data.clear()
                payloads += [body] if head.startswith(b"HTTP/1.1 200") else []
                self._idle.append(key.fileobj)
                if self._waiting:
                    self.send(b"", self._waiting.popleft())
        return payloads

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()  # type: ignore[union-attr]
        self._selector.close()
