"""An infrared window beside NumPy and scikit-learn, and a thousand tracks through the service."""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.ir.features import describe
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir.simulate import BANDS_UM, RATE_HZ
from nctr.tools.recognizers.ir.studies.baseline import numpy_features
from nctr.tools.terminal import note

BUNDLE = FOLDER / "ir"
TRACKS, OBJECTS = 1000, 60
WINDOW_S = 4
LOADS = ((100, 1000), (100, 1), (10, 1000))  # samples in a run, and runs in a message
PATIENCE_S = 30


def run(folder: Path, scale: float) -> Iterator[Figures]:
    rng, labels = np.random.default_rng(0), itertools.islice(itertools.cycle(infrared.PRESETS["wide"].classes), OBJECTS)
    x = np.array([infrared.sensed(infrared.wide_body(label, rng), WINDOW_S, 20, 0.1, rng) for label in labels])
    x = x[np.arange(max(1, round(TRACKS * min(scale, 1)))) % OBJECTS]
    try:
        yield _beside_scikit_learn(x)
    except ModuleNotFoundError:
        note("ir: the comparison is skipped, since its baseline needs the `train` extra")
    with LocalService("--model", BUNDLE) as service:
        rows = [_through_service(service, x, *load, max(1, round(WINDOW_S * scale))) for load in LOADS]
    headings = ["samples a run", "runs a message", "results", "share of a core", "tracks a core"]
    yield Figures(f"`nctr run` fed {len(x):,} tracks in 3 bands at {RATE_HZ} Hz, in real time", headings, rows)


def _blocks(x: np.ndarray, start: int, samples: int) -> list[Block]:
    """Each band's runs from the sample numbered `start`. The series go round."""
    track, runs = np.arange(len(x)), np.take(x, range(start, start + samples), axis=2, mode="wrap")
    return [
        Block("ir", "load", track, start / RATE_HZ, {"x": runs[:, number]}, {"band_um": band, "rate_hz": RATE_HZ})
        for number, band in enumerate(BANDS_UM)
    ]


def _beside_scikit_learn(x: np.ndarray) -> Figures:
    """The baseline is given ready windows and spared the SVDDs and the fusion. Its SVM is the bundle's, solved anew."""
    from nctr.tools.recognizers.ir.isvm import Vectors, solver
    from nctr.tools.recognizers.ir.train import Memory

    memory, engine, seconds = Memory.of(Bundle.read(BUNDLE)), Engine(BUNDLE), itertools.count()
    svc = solver(memory.setting, Vectors.concatenate([memory.kept, memory.check]), memory.seen)
    windows, pairs = np.ascontiguousarray(x[:200, 1]), np.triu_indices(len(memory.classes), 1)
    if not np.allclose(
        [numpy_features(one, BANDS_UM[1]) for one in windows], describe(windows, BANDS_UM[1])[0], 0, 0.01
    ):
        raise NctrError("the NumPy features and nctr's disagree")

    def theirs() -> None:
        for window in windows:
            z = np.zeros((len(memory.classes),) * 2)
            z[pairs] = svc.decision_function(memory.setting.scaled(numpy_features(window, BANDS_UM[1]))[None])
            posterior = 1 / np.exp(z.T - z).sum(axis=1)
            np.append(0.99 * posterior / posterior.sum(), 0.01)

    def ours() -> None:
        if sum(len(engine.process(block)) for block in _blocks(x, RATE_HZ * next(seconds), RATE_HZ)) != x[..., 0].size:
            raise NctrError("a run gave no window")

    for _ in range(WINDOW_S):
        ours()
    each_s = cpu_seconds([ours, theirs]) / [x[..., 0].size, len(windows)]
    names = "Engine.process, fusion included", "NumPy and scikit-learn for each window"
    rows = [[name, round(1e6 * one, 1), round(each_s[1] / one, 1)] for name, one in zip(names, each_s.tolist())]
    title = f"A window of {x.shape[2]} samples, to mass, with {len(svc.support_):,} support vectors"
    return Figures(title, ["", "CPU us", "times as fast"], rows)


def _through_service(service: LocalService, x: np.ndarray, samples: int, size: int, duration_s: int) -> list:
    """All the service's threads count. Its windows are filled before the clock starts, and every result must arrive."""
    process, channels = psutil.Process(service.process.pid), x[..., 0].size
    with Subscriber(service.output) as results, Sensor("load", service.input, wait=True) as sensor:

        def receive(rows: int) -> None:
            while rows > 0:
                if (found := results.receive(PATIENCE_S)) is None:
                    raise NctrError("the service lost rows or stopped answering")
                rows -= len(found)

        for block in _blocks(x, 0, x.shape[2]):
            sensor.send_block(block)
        receive(channels)
        starts = range(x.shape[2], x.shape[2] + duration_s * RATE_HZ, samples)
        blocks = [block for start in starts for block in _blocks(x, start, samples)]
        messages = [block.take(slice(row, row + size)) for block in blocks for row in range(0, len(x), size)]
        with ThreadPoolExecutor(1) as pool:
            received, before = pool.submit(receive, channels * duration_s), sum(process.cpu_times()[:2])
            for due, message in zip(time.monotonic() + np.linspace(0, duration_s, len(messages)), messages):
                time.sleep(max(0, due - time.monotonic()))
                sensor.send_block(message)
            received.result()
        share = max(sum(process.cpu_times()[:2]) - before, 0.01) / duration_s
        sensor.end(blocks[0].track)
        receive(len(x))
    return [samples, min(size, len(x)), channels * duration_s, f"{share:.0%}", round(len(x) / share)]
