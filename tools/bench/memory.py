"""The service's memory while a subscriber has stalled, the lane is full and /tracks is being asked for."""

import http.client
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import zmq

from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.config import ServiceConfig
from nctr.engine.recognizers.isar import dwells
from nctr.engine.recognizers.isar.imaging.waveforms import MAX_SAMPLES
from nctr.engine.service import lane, publisher
from nctr.engine.transport import wire
from nctr.tools.bench.report import Figures
from nctr.tools.local import LocalService, wait_for

CLIENTS = 4
BURSTS = 512
WORKING_MB = 512  # for the image that is being formed, and for the messages that are being read
# What the service may hold beside its tracks, with no recording. docs/operations.md has the same sum.
BOUND_MB = WORKING_MB + round(
    ServiceConfig().max_queue_mb
    + (publisher.QUEUE_MESSAGES * wire.MAX_RESULTS_BYTES + lane.MAX_BYTES + dwells.MAX_BYTES) / 2**20
)


def memory(seconds: float, scale: float) -> Figures:
    rows = [_trial(classes, max(100, round(tracks * scale)), seconds) for classes, tracks in ((0, 10**5), (500, 10**4))]
    headings = ["more classes", "tracks", "MB with those", "most MB beyond that", "bound", "stalls", "images shed"]
    title = f"A stalled subscriber, a full lane and {CLIENTS} clients of /tracks, for {seconds:g} s"
    return Figures(title, [*headings, "lists", "oldest result, ms"], rows)


def _trial(classes: int, tracks: int, seconds: float) -> list:
    with ExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "nctr.toml")
        config.write_text(f"[classes]\nmore = {[f'class{number}' for number in range(classes)]}")
        service = stack.enter_context(LocalService("--config", config))
        sensor = stack.enter_context(Sensor("iff", service.input, wait=True))

        def report(first: int, count: int) -> None:
            sensor.send(
                "evidence", range(first, first + count), time.monotonic(), {"classes": ["bus"]}, mass=[0.8] * count
            )

        report(0, tracks)
        wait_for(lambda: service.metric("nctr_tracks") == tracks)
        before_mb = most_mb = service.memory_mb()
        stalled = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.SUB))
        stalled.linger, stalled.rcvhwm = 0, 1
        stalled.subscribe(b"")
        stalled.connect(service.output)
        subscriber = stack.enter_context(Subscriber(service.output))
        stop, lists, oldest_s = threading.Event(), list[int](), 0.0
        threads = [threading.Thread(target=_list_tracks, args=(service, stop, lists)) for _ in range(CLIENTS)]
        threads.append(threading.Thread(target=_send_pulses, args=(service, stop)))
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        start, turn = time.monotonic(), 0
        while time.monotonic() - start < seconds:
            report(turn % (tracks // (count := min(tracks, 1000))) * count, count)
            turn, answered = turn + 1, 0
            while answered < count and time.monotonic() - start < seconds + 10 and (results := subscriber.receive(10)):
                own = results.t[results.t > 0]  # images have other times
                answered, oldest_s = answered + len(own), max(oldest_s, time.monotonic() - own.min(initial=np.inf))
            most_mb = max(most_mb, service.memory_mb())
        stalls, shed = (
            service.metric("nctr_subscriber_stalls_total"),
            service.metric("nctr_lane_jobs_total", outcome="shed"),
        )
    figures = before_mb, most_mb - before_mb, BOUND_MB, stalls, shed, len(lists), 1000 * oldest_s
    return [classes, tracks, *map(round, figures)]


def _list_tracks(service: LocalService, stop: threading.Event, lists: list[int]) -> None:
    while not stop.is_set():
        with closing(http.client.HTTPConnection(service.metrics, timeout=60)) as connection:
            connection.request("GET", "/tracks")
            response, last = connection.getresponse(), b""
            while not stop.is_set() and (chunk := response.read(2**20)):
                last = chunk
            lists += [response.status] * last.endswith(b"]\n")


def _send_pulses(service: LocalService, stop: threading.Event) -> None:
    """The largest dwells that are allowed, faster than they can be imaged. Every other one is left unfinished."""
    x = np.random.default_rng(0).standard_normal((32, MAX_SAMPLES, 2), np.float32)
    with Sensor("radar", service.input) as sensor:
        for dwell in range(10**9):
            for burst in range(0, BURSTS - len(x) * (dwell % 2), len(x)):
                if stop.wait(0.02):
                    return
                sensor.send("pulses", f"imaged{dwell}", (dwell * BURSTS + burst + np.arange(len(x))) / 1e3 - 1e6, x=x)
