"""A sensor and a subscriber that put a measured load on a service."""

import itertools
import threading
import time
from typing import Self

import msgspec
import numpy as np
import psutil
import zmq

from nctr.engine import sockets, wire
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.tools.local import LocalService

WINDOW_ROWS = 4096  # in flight at the most, so that nothing is shed
PATIENCE_MS = 30_000


class _Times(msgspec.Struct):
    t: list[float]


class Load:
    """Sends `profiles` in turn for `tracks` tracks, each at 10 a second of event time."""

    def __init__(self, service: LocalService, profiles: np.ndarray, tracks: int = 1000) -> None:
        self._profiles, self._tracks, self._process = profiles, tracks, psutil.Process(service.process.pid)
        self._rows, self._seq = 0, itertools.count()
        self._context = zmq.Context()
        self._in, self._out = sockets.new_socket(self._context, zmq.SUB), sockets.new_socket(self._context, zmq.XPUB)
        self._in.subscribe(b"")
        self._in.connect(service.output)
        self._out.connect(service.input)
        self._decode = msgspec.msgpack.Decoder(_Times).decode
        self._out.poll(PATIENCE_MS)
        for _ in range(PATIENCE_MS // 500):  # until an answer shows that both links are up
            self._send(self._messages(1, 1)[0])
            if self._in.poll(500):
                break
        while self._receive()[-1] < (self._rows - 1) / tracks / 10:
            pass

    def frames_per_cpu_second(self, rows: int, size: int) -> float:
        """Keep the service busy with messages of `size` rows. All its threads' CPU time counts."""
        messages = self._messages(max(1, rows // size), size)
        before, sent, received = self._cpu_s(), 0, 0
        for message in messages:
            while sent - received >= WINDOW_ROWS:
                received += len(self._receive())
            self._send(message)
            sent += size
        while received < sent:
            received += len(self._receive())
        return sent / max(self._cpu_s() - before, 0.01)

    def latencies_s(self, count: int, size: int, rate_hz: float) -> np.ndarray:
        """Each row's time from when it was due to be sent, so that a stall shows, until its result is back."""
        messages, arrivals = self._messages(count, size), list[float]()
        due = time.perf_counter() + 0.01 + np.arange(count) / rate_hz

        def offer() -> None:
            for when, message in zip(due, messages):
                time.sleep(max(0, when - time.perf_counter()))
                self._send(message)

        sender = threading.Thread(target=offer)
        sender.start()
        while len(arrivals) < count * size:
            rows = len(self._receive())
            arrivals += [time.perf_counter()] * rows
        sender.join()
        return np.array(arrivals) - np.repeat(due, size)

    def _messages(self, count: int, size: int) -> list[bytes]:
        rows = self._rows + np.arange(count * size).reshape(count, size)
        self._rows += rows.size
        blocks = (
            Block(
                "hrrp",
                "load",
                own % self._tracks,
                own / self._tracks / 10,
                {"x": self._profiles[own % len(self._profiles)]},
            )
            for own in rows
        )
        return [wire.encode({"v": wire.VERSION, "seq": next(self._seq), **wire.block_fields(one)}) for one in blocks]

    def _send(self, message: bytes) -> None:
        self._out.send(b"hrrp/", int(zmq.SNDMORE))
        self._out.send(message)

    def _receive(self) -> list[float]:
        if not self._in.poll(PATIENCE_MS):
            raise NctrError("the service lost rows or stopped answering")
        return self._decode(self._in.recv_multipart()[1]).t

    def _cpu_s(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)
