"""A simulated scene through a real service, over real sockets."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.live import Live

from nctr.adapters.files.options import ReadOptions
from nctr.adapters.replay import Replay
from nctr.adapters.sending import send
from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.errors import NctrError
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_classes
from nctr.tools.console.board import Board
from nctr.tools.console.history import History
from nctr.tools.console.report import write_report
from nctr.tools.evaluation import VERDICTS, verdict
from nctr.tools.local import LocalService
from nctr.tools.simulators.scene import SITE, Scene, scene
from nctr.tools.terminal import note, show, table

PATIENCE_S = 30.0  # without a result


def demo(seed: int, speed: float, report: Path) -> None:
    """The report is drawn from the service's own recording."""
    note("Starting the engine. The first start compiles its kernels, which takes about half a minute.")
    with ThreadPoolExecutor(1) as background, TemporaryDirectory() as folder:
        simulating, recording = background.submit(scene, seed), Path(folder, "demo.mcap")
        with (
            LocalService("--site", ",".join(map(str, SITE)), "--record", recording) as service,
            Subscriber(service.output) as results,
            Sensor("", service.input, wait=True) as sensor,
        ):
            played = simulating.result()
            sending = background.submit(send, [played.batch], sensor, speed)
            board = _watch(results, played)
            rows = sending.result()
        _score(board, played, rows)
        replay, history = Replay([recording], ReadOptions()), History(SITE)
        for _, found in replay:
            history.add(found, replay.engine.tree.names)
    write_report(report, "The demo's simulated scene", history, played.truth)
    print(f"Open {report} to see what each sensor said.")


def _score(board: Board, played: Scene, rows: int) -> None:
    tree, lines = ClassTree(shipped_classes()), []
    for track, truth in played.truth.items():
        row = board.rows[track]
        intent = [played.intentions[track], row["intent"]] if track in played.intentions else ["", ""]
        lines.append([track, truth, row["label"], verdict(tree, truth, row["label"]), *intent])
    headings = ["track", "truth", "declared", "", "intention", "declared"]
    show(table(headings, lines, "Simulated objects, and what nctr said", left=len(headings)))
    counts = Counter(line[3] for line in lines)
    print(f"{rows:,} observations of {len(lines)} tracks: {', '.join(f'{counts[one]} {one}' for one in VERDICTS)}")


def _watch(subscriber: Subscriber, played: Scene) -> Board:
    """Show the live table until every track has ended."""
    board, drawn = Board(), 0.0
    with Live(auto_refresh=False, transient=True) as live:
        while not all(track in board.rows and board.rows[track]["final"] for track in played.truth):
            if (results := subscriber.receive(PATIENCE_S)) is None:
                raise NctrError("the engine stopped giving results")
            board.update(results)
            if time.monotonic() - drawn > 0.2:
                drawn = time.monotonic()
                live.update(board.table(live.console.height), refresh=True)
    return board
