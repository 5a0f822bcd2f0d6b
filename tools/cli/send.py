from pathlib import Path

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options


@click.command("send")
@click.argument("files", nargs=-1, required=True, type=options.FILE)
@click.option("--to", metavar="EP", default="tcp://127.0.0.1:7550", help="The engine's input.")
@click.option("--speed", type=click.FloatRange(0), default=1.0, help="Times real time; 0 is without pauses.")
@click.option("--keep-open", is_flag=True, help="Do not end the tracks when the files do.")
@options.reading
def command(files: tuple[Path, ...], to: str, speed: float, keep_open: bool, read: ReadOptions) -> None:
    """Publish files to a running engine, paced by their times."""
    from nctr.adapters.files.inputs import read_batches
    from nctr.adapters.sending import send
    from nctr.adapters.sensor import Sensor
    from nctr.tools.terminal import note

    batches = read_batches(files, read)
    with Sensor(endpoint=to, wait=True) as sensor:
        rows = send(batches, sensor, speed, end=not keep_open)
    note(f"sent {rows:,} rows to {to}")
