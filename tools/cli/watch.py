import signal
import sys
import time
from pathlib import Path

import click

from nctr.tools.cli import options

REFRESH_S = 0.25


@click.command("watch")
@click.option("--from", "source", metavar="EP", default="tcp://127.0.0.1:7551", help="The engine's output.")
@click.option("--json", "as_json", is_flag=True, help="Print every result as a JSON line instead.")
@options.key
def command(source: str, as_json: bool, key: Path | None) -> None:
    """Show a running engine's tracks in a live table, until Ctrl-C."""
    from rich.live import Live

    from nctr.adapters.files.outputs import json_lines
    from nctr.adapters.subscriber import Subscriber
    from nctr.tools.console.board import Board
    from nctr.tools.terminal import note

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Subscriber(source, state=not as_json, key=key) as subscriber:
        note(f"watching {source}")
        try:
            while as_json:
                if results := subscriber.receive():
                    sys.stdout.buffer.write(json_lines(results))
                    sys.stdout.flush()
            board = Board()
            with Live(auto_refresh=False) as live:
                while True:
                    live.update(board.table(live.console.height), refresh=True)
                    due = time.monotonic() + REFRESH_S
                    while (left := due - time.monotonic()) > 0 and (results := subscriber.receive(left)):
                        board.update(results)
        except KeyboardInterrupt:
            if subscriber.messages_lost:
                note(f"warning: {subscriber.messages_lost:,} messages came too fast and were lost")
