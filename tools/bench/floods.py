"""Sensors that send more than the engine can take, each in its own way, beside one that sends little."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nctr.adapters.sensor import Sensor
from nctr.engine.errors import NctrError
from nctr.engine.transport import wire
from nctr.engine.transport.wire import Array
from nctr.tools.bench.links import ZmqLink
from nctr.tools.bench.report import Figures
from nctr.tools.local import LocalService, wait_for
from nctr.tools.recognizers.isar.simulate.pulses import paper_radar_tracks

SOURCES = 2000
TURNS = 5
SCAN_S = (
    0.005  # a steady stream comes in bursts this far apart, or the engine would never rest and all would cost alike
)
LIGHT_HZ, LIGHT_ROWS = 100, 100  # messages of range profiles, which take about a tenth of a core
DAY_S, DWELLS = 86_400.0, 60
ROWS = "nctr_observations_total"
# These stand in a message for its time and for a track id that is new, until it is sent.
_STAMP, _NEW = msgspec.msgpack.encode(1234.5678), msgspec.msgpack.encode(2**62)

Fields = dict[str, Any]


class _Times(msgspec.Struct):
    t: list[float]


_times = msgspec.msgpack.Decoder(_Times).decode


class Sender:
    """Sends messages in turn, over a link of its own, each stamped with the time at which it leaves."""

    def __init__(self, service: LocalService, kind: str, messages: list[Fields], rate_hz: float) -> None:
        self.link, self.rate_hz, self.sent = ZmqLink(service, listens=False), rate_hz, 0
        self._topic, self.rows = wire.topic(kind), len(messages[0]["track"])
        stamps = {"v": wire.VERSION, "track": [], "t": [msgspec.Raw(_STAMP)] * self.rows}
        self._parts = [wire.encode(stamps | message).split(_STAMP) for message in messages]

    def send(self, count: int) -> None:
        for self.sent in range(self.sent + 1, self.sent + count + 1):  # noqa: B020
            head, *rest = self._parts[self.sent % len(self._parts)]
            head = head.replace(_NEW, msgspec.msgpack.encode(self.sent)) if self.rows == 1 else head
            self.link.send(self._topic, msgspec.msgpack.encode(time.monotonic()).join([head, *rest]))

    def is_answered(self, listener: ZmqLink) -> bool:
        """By sending until it is, it is known that both links are up."""
        self.send(1)
        if not listener.receive(50):
            return False
        while listener.receive(200):
            pass
        self.sent = 0
        return True

    def catch_up(self, elapsed_s: float) -> None:
        self.send(min(int(elapsed_s * self.rate_hz) - self.sent, 200))


def _fixes(rows: int, sources: int = 1, varies: bool = False, listed: bool = False) -> list[Fields]:
    """Each message is about other tracks. As arrays, or as plain lists."""
    messages = []
    for number in range(SOURCES):
        values = {"east_m": 5e4 + number, "north_m": 2e4, "up_m": 9e3, "rcs_m2": 10.0}
        columns = {name: [one] * rows if listed else Array.of(np.full(rows, one)) for name, one in values.items()}
        meta = {"wind_mps": 5 + number * varies / SOURCES}
        track = [f"{number}.{row}" for row in range(rows)]
        messages.append({"source": f"s{number % sources}", "track": track, "columns": columns, "meta": meta})
    return messages


def _profiles(x: np.ndarray, source: str, rows: int, count: int = 4, varies: bool = False) -> list[Fields]:
    return [
        {"source": source, "track": [f"{source}{number}.{row}" for row in range(rows)]}
        | {"columns": {"x": Array.of(x[(number + np.arange(rows)) % len(x)])}}
        | {"meta": {"cell_m": 0.15 + number * varies / 1e8, "scan": number * varies}}
        for number in range(count)
    ]


def _runs(samples: int) -> list[Fields]:
    x = 1 + np.random.default_rng(0).random((64, 1, samples), np.float32)
    meta = {"band_um": [8, 12], "rate_hz": 100}
    return [
        {"source": "camera", "track": [msgspec.Raw(_NEW)], "columns": {"x": Array.of(run)}, "meta": meta} for run in x
    ]


def _play(
    service: LocalService, senders: list[Sender], seconds: float, prepare: Callable[[LocalService], Any]
) -> tuple[np.ndarray, float]:
    """The results' ages by the senders' clock, and their mean by the metric."""
    ages = [np.zeros(0)]
    with closing(ZmqLink(service)) as link:
        wait_for(lambda: senders[0].is_answered(link))
        prepare(service)
        before = _latency(service)
        start, payloads = time.monotonic(), list[bytes]()
        while (elapsed_s := time.monotonic() - start) < seconds or payloads:
            if elapsed_s < seconds:
                for sender in senders:
                    sender.catch_up(elapsed_s)
            payloads, now = link.receive(1 if elapsed_s < seconds - 0.01 else 500), time.monotonic()
            ages += [now - np.array(_times(one).t) for one in payloads]
    found = np.concatenate(ages)
    total_s, rows = _latency(service) - before
    return found[np.abs(found) < DAY_S], float(total_s / rows)  # images have other times


def _latency(service: LocalService) -> np.ndarray:
    return np.array([service.metric(f"nctr_latency_seconds_{part}") for part in ("sum", "count")])


def cost(x: np.ndarray, seconds: float) -> Figures:
    """The server's CPU time for messages of one row, at a steady rate and as fast as it takes them."""
    streams = {
        "kinematics from one source": ("kinematics", _fixes(1)),
        f"from {SOURCES:,} sources": ("kinematics", _fixes(1, SOURCES)),
        "with wind_mps that varies": ("kinematics", _fixes(1, varies=True)),
        "profiles from one source": ("hrrp", _profiles(x, "radar", 1, SOURCES)),
        "with cell_m that varies": ("hrrp", _profiles(x, "radar", 1, SOURCES, varies=True)),
    }
    costs_us: dict[str, list[list[float]]] = {name: [] for name in streams}
    with LocalService("--site", "0,0") as service, closing(ZmqLink(service)) as listener:
        senders = {name: Sender(service, *stream, 4000) for name, stream in streams.items()}
        wait_for(lambda: next(iter(senders.values())).is_answered(listener))
        for _ in range(TURNS + 1):
            for name, sender in senders.items():
                costs_us[name].append([_cost_us(service, sender, listener, seconds, paced) for paced in (True, False)])
        for sender in senders.values():
            sender.link.close()
    medians, rows = {name: np.median(found[1:], axis=0) for name, found in costs_us.items()}, []
    for name, median in medians.items():
        plain = medians[next(one for one in streams if streams[one][0] == streams[name][0])]
        rows.append([name, *(round(float(one), 2) for pair in zip(median, median / plain) for one in pair)])
    headings = ["stream", "us a row at 4,000/s", "times one source's", "us a row at full speed", "times one source's "]
    return Figures("Many sources, and meta that varies", headings, rows)


def _cost_us(service: LocalService, sender: Sender, listener: ZmqLink, seconds: float, paced: bool) -> float:
    sender.sent, answered, cpu_s, start = 0, 0, service.cpu_s(), time.monotonic()
    while (elapsed_s := time.monotonic() - start) < seconds or answered < sender.sent:
        if elapsed_s > seconds + 30:
            raise NctrError("the server lost rows or stopped answering")
        if elapsed_s < seconds and paced:
            sender.catch_up(elapsed_s)
            time.sleep(SCAN_S)
        elif elapsed_s < seconds:
            sender.send(min(256, 4096 - sender.sent + answered))
        answered += sum(len(_times(one).t) for one in listener.receive(0))
    return 1e6 * (service.cpu_s() - cpu_s) / sender.sent


class Flood(NamedTuple):
    kind: str
    messages: list[Fields]
    rate_hz: float


def _midnight(service: LocalService) -> None:
    """Queues seconds of images, and then sends pulses whose clock has started a new day."""
    dwell, before = paper_radar_tracks(1, 1).block, service.metric(ROWS)
    with Sensor("imaging-radar", service.input) as sensor:
        for number in range(DWELLS):
            sensor.send("pulses", number, 1e9 + DAY_S - 10 + dwell.t, dwell.meta, **dwell.columns)
        wait_for(lambda: service.metric(ROWS) >= before + sensor.rows_sent)
        sensor.send("pulses", "today", 1e9 + dwell.t, dwell.meta, **dwell.columns)


def overloads(x: np.ndarray, seconds: float) -> Figures:
    unusual = [one | {"track": [-1 - number]} for number, one in enumerate(_fixes(1))]
    floods = {
        "range profiles": Flood("hrrp", _profiles(x, "flood", 256), 1500),
        f"{SOURCES:,} sources": Flood("kinematics", _fixes(64, SOURCES), 5000),
        "meta that varies": Flood("kinematics", _fixes(64, varies=True), 5000),
        "plain lists": Flood("kinematics", _fixes(16, SOURCES, listed=True), 20_000),
        "messages that are decoded one by one": Flood("kinematics", unusual, 60_000),
        "infrared runs of 100,000 samples": Flood("ir", _runs(100_000), 200),
        "pulses after midnight": None,
    }
    rows = []
    for name, flood in floods.items():
        with LocalService("--site", "0,0") as service:
            senders = [Sender(service, "hrrp", _profiles(x, "light", LIGHT_ROWS), LIGHT_HZ)]
            senders += [Sender(service, *flood)] if flood else []
            ages_s, metric_s = _play(service, senders, seconds, id if flood else _midnight)
            for sender in senders:
                sender.link.close()
            shed = service.metric(ROWS, outcome="shed") / (senders[-1].sent * senders[-1].rows)
            lost = service.metric("nctr_rows_dropped_total", source="light")
        ages_ms = np.round(1000 * np.array([ages_s.mean(), ages_s.max()]), 1).tolist()
        rows.append([name, f"{shed:.0%}", *ages_ms, round(metric_s / float(ages_s.mean()), 2), round(lost)])
    headings = ["flood", "shed", "mean age, ms", "oldest, ms", "metric over mean", "light rows lost"]
    return Figures(f"A light sensor beside a flood, for {seconds:g} s", headings, rows)
