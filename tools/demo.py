"""A simulated scene through a real service, over real sockets."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from rich.live import Live

from nctr.adapters.sending import send
from nctr.adapters.sensor import Sensor
from nctr.adapters.subscriber import Subscriber
from nctr.engine.errors import NctrError
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_classes
from nctr.tools.board import Board, likeliest
from nctr.tools.evaluation import VERDICTS, verdict
from nctr.tools.local import LocalService
from nctr.tools.simulators.scene import Scene, scene
from nctr.tools.terminal import note, show, table

PATIENCE_S = 30.0  # without a result


def demo(seed: int, speed: float) -> None:
    note("Starting the engine. The first start compiles its kernels, which takes about half a minute.")
    with ThreadPoolExecutor(1) as background:
        simulating = background.submit(scene, seed)
        with (
            LocalService() as service,
            Subscriber(service.output) as results,
            Sensor("", service.input, wait=True) as sensor,
        ):
            played = simulating.result()
            sending = background.submit(send, [played.batch], sensor, speed)
            board = _watch(results, played)
            rows = sending.result()

    tree = ClassTree(shipped_classes())
    finals = [(track, truth, board.rows[track]) for track, truth in played.truth.items()]
    verdicts = [verdict(tree, truth, row["label"]) for _, truth, row in finals]
    lines = [[track, truth, row["label"], likeliest(row), said] for (track, truth, row), said in zip(finals, verdicts)]
    show(table(["track", "truth", "declared", "likeliest", ""], lines, "Simulated objects, and what nctr said", left=5))
    counts = Counter(verdicts)
    print(f"{rows:,} observations of {len(finals)} tracks: {', '.join(f'{counts[one]} {one}' for one in VERDICTS)}")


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
