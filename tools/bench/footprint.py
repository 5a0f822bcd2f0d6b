"""What nctr costs before any row comes, and what each live track adds."""

import itertools
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from nctr.engine.block import Block
from nctr.engine.core import Engine
from nctr.models_onnx import FOLDER
from nctr.tools.bench.load import some_profiles
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.local import LocalService

ROWS = 500  # in a call


def run(folder: Path, scale: float) -> Iterator[Figures]:
    yield _starting(max(1, round(5 * scale)))
    counts = [10, *(max(ROWS, round(tracks * scale / ROWS) * ROWS) for tracks in (1000, 100_000))]
    feeds, sizes = zip(*(_feed(tracks) for tracks in counts))
    row_us = 1e6 / ROWS * cpu_seconds(feeds, repeats=max(3, round(400 * scale)))
    rows = [
        [f"{tracks:,}", round(us, 2), f"{us / row_us[0] - 1:+.0%}", round(size / tracks) if tracks > ROWS else "-"]
        for tracks, us, size in zip(counts, row_us, sizes)
    ]
    yield Figures(
        "HRRP in Python, tracks in random order", ["live tracks", "us a row", "growth", "bytes a track"], rows
    )


def _starting(repeats: int) -> Figures:
    turns = []
    for _ in range(1 + repeats):
        seconds = []
        for arguments in (("-c", "import numpy"), ("-m", "nctr", "--help")):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-P", *arguments], check=True, stdout=subprocess.DEVNULL)
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        with LocalService("--site", "0,0") as service:
            turns.append([*seconds, time.perf_counter() - start, service.memory_mb()])
    names = ("python -c 'import numpy', s", "nctr --help, s", "nctr run until ready, s", "its memory, MB")
    return Figures(
        "Starting, with every model", ["what", "median"], [*zip(names, np.median(turns[1:], axis=0).round(2))]
    )


def _feed(tracks: int) -> tuple[Callable[[], object], int]:
    """What gives an engine with this many live tracks its next rows, and the bytes that those tracks take."""
    engine, x, clock = Engine(FOLDER / "hrrp"), some_profiles()[:ROWS], itertools.count()
    engine.warm_up()
    ids = np.resize(np.random.default_rng(0).permutation(tracks), (max(1, tracks // ROWS), ROWS)).astype(str).tolist()
    turns = itertools.cycle(ids)

    def feed() -> object:
        return engine.process(
            Block("hrrp", "load", next(turns), (next(clock) + np.arange(ROWS) / ROWS) / 1e3, {"x": x})
        )

    tracemalloc.start()
    for _ in ids:
        feed()
    size = tracemalloc.get_traced_memory()[0] + sum(map(sys.getsizeof, engine.ends().track))
    tracemalloc.stop()
    ids[:] = np.random.default_rng(1).permutation(np.ravel(ids)).reshape(len(ids), ROWS).tolist()
    turns = itertools.cycle(ids)
    return feed, size
