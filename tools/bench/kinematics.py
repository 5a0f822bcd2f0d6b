"""Ten thousand tracks through the core and the service, and the chaff surrogate beside the cloud model."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pymap3d

from nctr.adapters.files.datasets import DataSet
from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.chaff.recognizer import surrogate_of
from nctr.engine.recognizers.kinematics.fixes import GEODETIC, KIND, LOCAL
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService
from nctr.tools.recognizers.chaff import cloud as chaff_cloud
from nctr.tools.recognizers.chaff import simulate as chaff_tracks
from nctr.tools.simulators import flights

BUNDLES = (FOLDER / "intent", FOLDER / "chaff")
SITE = (47.0, 8.0)
TRACKS, OBJECTS, DURATION_S = 10_000, 200, 45
FRAME_S = 5  # a track's intention is judged this often, so times are taken over whole periods
MESSAGE_ROWS = (1000, 100, 1)
PATIENCE_S = 30

Scan = Callable[[int], Block]  # every track's row in a given second


def run(folder: Path, scale: float) -> Iterator[Figures]:
    tracks = max(FRAME_S, round(TRACKS * min(scale, 1)))
    watch = chaff_tracks.Watch(other_s=DURATION_S, periods_s=(1.0,))
    loads = {
        "flights with every field": flights.flights(flights.evenly(OBJECTS // 8), "clean", 0, DURATION_S - 1),
        "slow objects with an RCS": chaff_tracks.tracks(flights.evenly(OBJECTS // 2, ["balloon", "drone"]), watch, 0),
    }
    scans = {name: _scans(data, tracks) for name, data in loads.items()}
    shares = {f"Engine.process, {name}": _in_the_core(scan) for name, scan in scans.items()}
    with LocalService("--site", "{},{}".format(*SITE), *(f"--model={one}" for one in BUNDLES)) as service:
        for size in MESSAGE_ROWS:
            name = f"`nctr run` in real time, flights, {min(size, tracks):,} to a message"
            shares[name] = _in_the_service(service, scans["flights with every field"], size)
    rows = [[name, f"{share:.1%}", round(tracks / share)] for name, share in shares.items()]
    title = f"Intention and chaff for {tracks:,} tracks at a row a second"
    yield Figures(title, ["", "share of a core", "tracks a core"], rows)
    yield _surrogate_beside_the_model()


def _scans(data: DataSet, tracks: int) -> Scan:
    """The objects, repeated, in latitude and longitude. A fifth of the tracks begin in each of the first seconds."""
    columns = {name: column.reshape(OBJECTS, DURATION_S) for name, column in data.block.columns.items()}
    columns |= dict(zip(GEODETIC, pymap3d.enu2geodetic(*map(columns.pop, LOCAL), *SITE, 0.0)))

    def scan(second: int) -> Block:
        track = np.flatnonzero(np.arange(tracks) % FRAME_S <= second)
        return Block(KIND, "load", track, second, {name: x[track % OBJECTS, second] for name, x in columns.items()})

    return scan


def _in_the_core(scan: Scan) -> float:
    engine, blocks = Engine(BUNDLES, {"site": SITE}), iter([scan(second) for second in range(DURATION_S)])

    def period() -> None:
        for block in itertools.islice(blocks, FRAME_S):
            if len(engine.process(block)) != len(block):
                raise NctrError("a row gave no result")

    period()
    return float(cpu_seconds([period], DURATION_S // FRAME_S - 2)[0]) / FRAME_S


def _in_the_service(service: LocalService, scan: Scan, size: int) -> float:
    """All the service's threads count, and every row's result must arrive."""
    process, timed = psutil.Process(service.process.pid), [scan(FRAME_S + second) for second in range(FRAME_S)]
    messages = [block.take(slice(row, row + size)) for block in timed for row in range(0, len(block), size)]
    with Subscriber(service.output) as results, Sensor("load", service.input, wait=True) as sensor:
        for block in map(scan, range(FRAME_S)):
            sensor.send_block(block)
            _await_rows(results, len(block))
        with ThreadPoolExecutor(1) as pool:
            answered = pool.submit(_await_rows, results, sum(map(len, timed)))
            before_s, start = sum(process.cpu_times()[:2]), time.monotonic()
            for number, message in enumerate(messages):
                if (early_s := start + number * FRAME_S / len(messages) - time.monotonic()) > 0:
                    time.sleep(early_s)
                sensor.send_block(message)
            answered.result()
        used_s = sum(process.cpu_times()[:2]) - before_s
        sensor.end(timed[0].track)
        _await_rows(results, len(timed[0]))
    return max(used_s, 0.01) / FRAME_S


def _await_rows(results: Subscriber, rows: int) -> None:
    while rows > 0 and (found := results.receive(PATIENCE_S)) is not None:
        rows -= len(found)
    if rows > 0:
        raise NctrError(f"the service gave no result for {rows:,} rows")


def _surrogate_beside_the_model() -> Figures:
    """Each is called for one curve at a time."""
    surrogate, cases, times_s = surrogate_of(Bundle.read(BUNDLES[1])), chaff_cloud.CASES[::76], chaff_cloud.TIMES_S
    solve = partial(chaff_cloud.simulate, time_s=times_s, rng=np.random.default_rng(0))
    contenders = {
        f"cloud model, {chaff_cloud.FIBRES:,} fibres": lambda: [solve(case) for case in cases],
        "surrogate": lambda: [surrogate.curves(case[None], times_s) for case in cases],
        f"surrogate, {len(cases)} curves a call": lambda: surrogate.curves(cases, times_s),
    }
    each_s = (cpu_seconds(list(contenders.values()), 3) / len(cases)).tolist()
    rows = [[name, round(1e6 * one, 1), round(each_s[0] / one)] for name, one in zip(contenders, each_s)]
    return Figures(f"A chaff cloud's RCS at {len(times_s)} times", ["", "CPU us", "times as fast"], rows)
