"""Each reader on a usual file and on one ten times as large, in a process of its own."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from nctr.adapters.files.inputs import read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError
from nctr.tools.bench.report import Figures
from nctr.tools.simulators.feed_files import FILES

ROWS = {"tracks.csv": 50_000, "tracks.sbs": 30_000, "tracks.ast": 4000}
PROFILES = 10_000


def run(folder: Path, scale: float) -> Iterator[Figures]:
    table = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (write, kind) in FILES.items():
            usual = max(2, round(ROWS.get(name, PROFILES) * scale))
            found = []
            for rows in (usual, 10 * usual):
                with tempfile.TemporaryDirectory() as temporary:
                    write(path := Path(temporary, name), rows)
                    write(tiny := Path(temporary, f"tiny-{name}"), 2)
                    found.append(pool.apply(_read, (tiny, path, kind, rows)))
            table.append([name, usual, *(rate for rate, _ in found), *(peak for _, peak in found)])
    headings = ["file", "rows", "rows/CPU s", "at 10 times", "peak MB", "peak at 10 times"]
    yield Figures("Reading and sorting; memory is what that adds to the process", headings, table)


def _read(tiny: Path, path: Path, kind: str, expected: int) -> tuple[int, int]:
    list(read_batches([tiny], ReadOptions(kind)))  # so that imports are not counted
    process, rows = psutil.Process(), 0
    before = peak = process.memory_info().rss
    start = time.process_time()
    for batch in read_batches([path], ReadOptions(kind)):
        rows, peak = rows + len(batch), max(peak, process.memory_info().rss)
    if rows != expected:
        raise NctrError(f"{path.name} gave {rows} rows of {expected}")
    return round(rows / (time.process_time() - start)), round((peak - before) / 2**20)
