"""A sensor and a subscriber that put a measured load of range profiles on a server."""

import bisect
import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.transport import wire
from nctr.tools.bench.links import HttpLink, ZmqLink
from nctr.tools.local import LocalService
from nctr.tools.recognizers.hrrp import simulate as hrrp

WINDOW_ROWS = 4096  # in flight at the most, so that nothing is shed
PATIENCE_S = 30
TOPIC = wire.topic("hrrp")


class _Times(msgspec.Struct):
    t: list[float]


class Rates(NamedTuple):
    """Rows, with none lost, for each second of the server's CPU time and of the clock."""

    cpu: float
    wall: float


def some_profiles() -> np.ndarray:
    rng = np.random.default_rng(0)
    return hrrp.noisy(hrrp.clean_tracks(hrrp.SHIPPED_CLASSES, 10, 8, rng), (5, 20), rng).block.columns["x"]


class Load:
    """Sends `profiles` in turn for `tracks` tracks. A row's number is its time, so each result shows its row."""

    def __init__(self, service: LocalService, profiles: np.ndarray, tracks: int = 1000) -> None:
        self._service, self._profiles, self._tracks = service, profiles, tracks
        self._rows, self._seq, self._row_s = 0, itertools.count(), 0.1 / tracks
        self._link = HttpLink(service) if service.input.startswith("http") else ZmqLink(service)
        self._decode = msgspec.msgpack.Decoder(_Times).decode
        for _ in range(PATIENCE_S):  # until the last row's answer shows that both links are up, and nothing is due
            self._link.send(TOPIC, self._messages(1, 1)[0])
            answers = list(itertools.takewhile(len, (self._link.receive(ms) for ms in (1000, 200, 200, 200))))
            if answers and self._numbers(answers[-1][-1])[-1] == self._rows - 1:
                return
        raise NctrError("the server did not answer")

    def answer(self, block: Block) -> list[dict]:
        """The replies to one message, which a server may answer in parts."""
        self._link.send(TOPIC, wire.encode({"v": wire.VERSION, **wire.block_fields(block)}))
        replies: list[dict] = []
        while sum(len(reply["track"]) for reply in replies) < len(block):
            replies += map(msgspec.msgpack.decode, self._wait())
        return replies

    def saturate(self, rows: int, size: int) -> Rates:
        """Keep the server busy with messages of `size` rows. The CPU time of all its processes counts."""
        messages = self._messages(max(1, rows // size), size)
        cpu_s, wall_s, sent, received = self._service.cpu_s(), time.perf_counter(), 0, 0
        for message in messages:
            while sent - received >= WINDOW_ROWS:
                received += sum(len(self._decode(one).t) for one in self._wait())
            self._link.send(TOPIC, message)
            sent += size
        while received < sent:
            received += sum(len(self._decode(one).t) for one in self._wait())
        return Rates(sent / max(self._service.cpu_s() - cpu_s, 0.01), sent / (time.perf_counter() - wall_s))

    def latencies_s(self, seconds: float, rate_hz: float, others: Sequence[tuple[bytes, bytes]] = ()) -> np.ndarray:
        """Each one-row message's time from when it was due, so that a stall shows, until its result is back.

        `others` are topics and payloads to send evenly among them, with times below zero.
        """
        first, count = self._rows, max(2, round(seconds * rate_hz))
        schedule = [(number / rate_hz, TOPIC, one) for number, one in enumerate(self._messages(count, 1))]
        schedule += [(number * count / rate_hz / len(others), *one) for number, one in enumerate(others)]
        schedule.sort(key=lambda item: item[0])
        due, replies, sent = [item[0] for item in schedule], list[tuple[float, bytes]](), 0
        start = time.perf_counter()
        while sent < len(schedule):
            for _, topic, payload in schedule[sent : (sent := bisect.bisect(due, time.perf_counter() - start))]:
                self._link.send(topic, payload)
            replies += [(time.perf_counter(), one) for one in self._link.receive(0)]
            time.sleep(1e-5)
        arrivals = np.full(count, np.nan)
        replies += [(time.perf_counter(), one) for one in self._link.receive(2)]
        while True:
            for when, payload in replies:
                numbers = self._numbers(payload) - first
                arrivals[numbers[numbers >= 0]] = when - start
            if not np.isnan(arrivals).any():
                return arrivals - np.arange(count) / rate_hz
            replies = [(time.perf_counter(), one) for one in self._wait()]

    def _messages(self, count: int, size: int) -> list[bytes]:
        rows = self._rows + np.arange(count * size).reshape(count, size)
        self._rows += rows.size
        tracks, times = (rows % self._tracks).astype(str).tolist(), (rows * self._row_s).tolist()
        return [
            wire.encode(
                {"v": wire.VERSION, "source": "load", "seq": next(self._seq), "track": track, "t": t}
                | {"columns": {"x": wire.Array.of(self._profiles[own])}}
            )
            for track, t, own in zip(tracks, times, rows % len(self._profiles))
        ]

    def _numbers(self, payload: bytes) -> np.ndarray:
        return np.rint(np.array(self._decode(payload).t) / self._row_s).astype(int)

    def _wait(self) -> list[bytes]:
        deadline = time.monotonic() + PATIENCE_S
        while not (payloads := self._link.receive(100)):
            if time.monotonic() > deadline:
                raise NctrError("the server lost rows or stopped answering")
        return payloads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()
