"""The service over its socket, beside a bare ZeroMQ loop and bare ONNX Runtime on the same model."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.engine.model import Model
from nctr.models_onnx import FOLDER
from nctr.tools.bench.load import Load
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService
from nctr.tools.simulators import hrrp

BUNDLE = FOLDER / "hrrp"
REPEATS = 5
MESSAGES_A_SECOND = {1: 1000, 64: 200}  # the load under which latency is measured, by rows in a message


def run(folder: Path, scale: float) -> Iterator[Figures]:
    rng = np.random.default_rng(0)
    profiles = hrrp.noisy(hrrp.clean_tracks(hrrp.SHIPPED_CLASSES, 10, 8, rng), (5, 20), rng).block.columns["x"]
    rows = []
    with ExitStack() as stack:
        services = {
            "bare loop": stack.enter_context(LocalService(BUNDLE, module="nctr.tools.bench.bare_loop")),
            "nctr run": stack.enter_context(LocalService("--model", BUNDLE)),
        }
        loads = [stack.enter_context(Load(service, profiles)) for service in services.values()]
        for size, rate_hz in MESSAGES_A_SECOND.items():
            rates = np.array(
                [[load.frames_per_cpu_second(round(40_000 * scale), size) for load in loads] for _ in range(REPEATS)]
            )
            count = max(2, round(rate_hz * scale / 2))
            delays = np.hstack([[load.latencies_s(count, size, rate_hz) for load in loads] for _ in range(REPEATS)])
            for name, rate, share, delay in zip(services, rates.T, (rates / rates[:, :1]).T, delays):
                latency_ms = np.quantile(1000 * delay, [0.5, 0.99]).round(2).tolist()
                spread = f"{share.min():.0%} to {share.max():.0%}"
                rows.append([name, size, round(np.median(rate)), f"{np.median(share):.0%}", spread, *latency_ms])
    headings = ["server", "rows a message", "frames/CPU s", "of the loop", "range", "p50 ms", "p99 ms"]
    yield Figures(f"Over the socket, 1,000 tracks, medians of {REPEATS} turns each", headings, rows)
    rows = [_in_process(profiles[:size], scale) for size in (1, 64, 1024)]
    yield Figures("In Python, frames/CPU s", ["rows a call", "ONNX Runtime", "Engine.process", "share"], rows)


def _in_process(x: np.ndarray, scale: float) -> list:
    model, engine, clock = Model.checked(Bundle.read(BUNDLE)), Engine(BUNDLE), itertools.count()
    track, calls = list(map(str, range(len(x)))), range(max(1, round(scale * 8192 / (len(x) + 8))))
    seconds = cpu_seconds(
        [
            lambda: [model({"x": x}) for _ in calls],
            lambda: [engine.process(Block("hrrp", "load", track, next(clock) / 10, {"x": x})) for _ in calls],
        ]
    )
    bare, ours = len(x) * len(calls) / seconds
    return [len(x), round(bare), round(ours), f"{ours / bare:.0%}"]
