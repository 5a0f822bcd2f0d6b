from pathlib import Path

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options


@click.command("send")
@click.option("--to", metavar="EP", default="tcp://127.0.0.1:7550", help="The engine's input.")
@click.option("--speed", type=click.FloatRange(0), default=1.0, help="Times real time; 0 is without pauses.")
@click.option("--keep-open", is_flag=True, help="Do not end the tracks when the files do.")
@options.key
@options.inputs
def command(
    inputs: list[Path | str], to: str, speed: float, keep_open: bool, key: Path | None, read: ReadOptions
) -> None:
    """Publish files, paced by their times, or live feeds to a running engine."""
    from nctr.adapters.files.inputs import read_batches
    from nctr.adapters.sending import send
    from nctr.adapters.sensor import Sensor
    from nctr.tools.terminal import note

    batches = read_batches(inputs, read)
    live = isinstance(inputs[0], str)
    with Sensor(endpoint=to, wait=not live, key=key) as sensor:
        rows = send(batches, sensor, 0 if live else speed, end=not keep_open)
    note(f"sent {rows:,} rows to {to}")
    if sensor.rows_dropped:
        read.warn(f"{sensor.rows_dropped:,} of them were dropped while the engine was away or too slow")
