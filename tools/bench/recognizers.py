"""Every recognizer through each interface, against ONNX Runtime alone on the inputs that its model was given."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.outputs import write_results
from nctr.adapters.replay import Replay
from nctr.adapters.sensor import Sensor
from nctr.engine.block import END, Batch, Block
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.model import Model
from nctr.engine.storage.recording import Recorder, Setup
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService
from nctr.tools.recognizers.chaff import simulate as chaff_tracks
from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.isar.simulate import pulses as isar_pulses
from nctr.tools.simulators import flights, midcourse

SITE = (0.0, 0.0)
SMALL, LARGE = 1, 1024  # rows in a call, a message or a record
SMALL_ROWS = 5000  # the most that are sent one at a time


def _hrrp(rng: np.random.Generator) -> Block:
    return hrrp.noisy(hrrp.clean_tracks(hrrp.SHIPPED_CLASSES, 1, 50, rng), (5, 20), rng).block


# A few simulated tracks, and how many copies of them make the input.
INPUTS: dict[str, tuple[Callable[[np.random.Generator], Block], int]] = {
    "hrrp": (_hrrp, 200),
    "isar": (lambda rng: isar_pulses.paper_radar_tracks(4, seed=1).block, 25),
    "ir": (lambda rng: infrared.track_blocks(midcourse.CLASSES[0], "1", 20, 20, rng)[0], 2000),
    "intent": (lambda rng: flights.flights(flights.INTENTIONS, "noisy", 1).block, 100),
    "chaff": (lambda rng: chaff_tracks.tracks(["chaff", *chaff_tracks.OTHERS], chaff_tracks.Watch(), 1).block, 30),
}


def run(folder: Path, scale: float) -> Iterator[Figures]:
    rows = []
    for name, (simulate, copies) in INPUTS.items():
        few, bundle = simulate(np.random.default_rng(1)), FOLDER / name
        block = _copied(few, max(1, round(copies * scale)))
        limit = len(block) / _onnx_seconds(bundle, block)
        with LocalService("--model", bundle, "--site", "0,0") as service:
            for size, given in ((SMALL, _copied(few, max(1, round(scale * SMALL_ROWS / len(few))))), (LARGE, block)):
                parts = [given.take(slice(start, start + size)) for start in range(0, len(given), size)]
                rates = len(given) / np.array([_socket_s(service, parts), *_in_process_s(bundle, parts)])
                rows.append([name, size, round(limit), *(f"{rate:,.0f} ({rate / limit:.0%})" for rate in rates)])
    headings = ["recognizer", "rows at a time", "ONNX Runtime", "socket", "replay", "Python"]
    yield Figures("Rows/CPU s, and the share of the limit. Replay writes JSON lines.", headings, rows)


def _copied(block: Block, copies: int) -> Block:
    rows = np.repeat(np.argsort(block.t, kind="stable"), copies)
    copied = block.take(rows)
    copied.track = [f"{track}-{number % copies}" for number, track in enumerate(copied.track)]
    return copied


def _engine(bundle: Path) -> Engine:
    return Engine(bundle, Config(site=SITE))


def _onnx_seconds(bundle: Path, block: Block) -> float:
    engine, calls, original = _engine(bundle), list[Any](), Model.__call__

    def spy(model: Model, inputs: dict[str, np.ndarray]) -> np.ndarray:
        calls.append((model, {name: array.copy() for name, array in inputs.items()}))
        return original(model, inputs)

    with mock.patch.object(Model, "__call__", spy):
        for start in range(0, len(block), LARGE):
            engine.process(block.take(slice(start, start + LARGE)))
    return cpu_seconds([lambda: [model(inputs) for model, inputs in calls]], repeats=3)[0]


def _socket_s(service: LocalService, parts: list[Block]) -> float:
    """Small inputs are sent several times over, since another process's CPU time is counted in hundredths."""
    ends = Block(END, parts[0].source, sorted({track for part in parts for track in part.track}))
    repeats, done = (10 if len(parts[0]) == SMALL else 2), service.metric("nctr_observations_total")
    with Sensor("", service.input, wait=True) as sensor:
        before = service.cpu_s()
        for block in [*parts, ends] * repeats:
            sensor.send_block(block)
    while service.metric("nctr_observations_total") < done + sensor.rows_sent:
        time.sleep(0.1)
    return max(service.cpu_s() - before, 0.01) / repeats


def _in_process_s(bundle: Path, parts: list[Block]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "rows.mcap")).open("wb") as file:
            recorder = Recorder(file)
            recorder.write(Setup(Config(), None))
            for part in parts:
                recorder.write(Batch([part]))
            recorder.finish()

        def replay() -> None:
            replayed = Replay([path], ReadOptions(), models=[str(bundle)], site=SITE)
            write_results(Path(folder, "results.jsonl"), (results for _, results in replayed))

        def embedded() -> None:
            for part in parts:
                engine.process(part)
            engine.flush()

        engine = _engine(bundle)
        return cpu_seconds([replay, embedded], repeats=3)
