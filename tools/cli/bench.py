import importlib
import json
from pathlib import Path

import click

from nctr.tools.cli import options

# Each is a module in nctr.tools.bench with `run(folder, scale)`, which yields `Figures`.
SPEED = ("socket", "recognizers", "footprint", "fusion", "isar", "ir", "kinematics", "readers")
# These take long, and run only when named.
STUDIES = (
    "reliability",
    "hrrp-models",
    "hrrp-measured",
    "isar-models",
    "ir-bands",
    "ir-updates",
    "ir-scenes",
    "intent-models",
    "chaff-tracks",
)


@click.command("bench", epilog=f"Speed, run by default: {', '.join(SPEED)}. Long studies: {', '.join(STUDIES)}.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice([*SPEED, *STUDIES]))
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the work done.")
@click.option("--work", type=options.FOLDER, default="nctr-bench", help="Where studies keep and resume their models.")
@click.option("--json", "as_json", is_flag=True, help="Print each table as a JSON line.")
def command(names: tuple[str, ...], scale: float, work: Path, as_json: bool) -> None:
    """Measure nctr beside its limits and baselines, in one run."""
    from nctr.tools.terminal import show, table

    for name in names or SPEED:
        for figures in importlib.import_module(f"nctr.tools.bench.{name.replace('-', '_')}").run(work, scale):
            if as_json:
                rows = [dict(zip(figures.headings, row)) for row in figures.rows]
                print(json.dumps({"bench": name, "title": figures.title, "rows": rows}), flush=True)
            else:
                cells = [
                    [f"{cell:,}" if isinstance(cell, int | float) else cell for cell in row] for row in figures.rows
                ]
                show(table(figures.headings, cells, figures.title))
