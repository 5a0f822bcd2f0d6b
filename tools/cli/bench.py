import json
from pathlib import Path
from typing import Any

import click

from nctr.engine.errors import suggest
from nctr.engine.recognizers.installed import resolved
from nctr.tools.cli import options
from nctr.tools.cli.groups import with_recognizers


def _own(*names: str) -> dict[str, str]:
    return {name: f"nctr.tools.bench.{name}:run" for name in names}


def _speed() -> dict[str, Any]:
    """Each benchmark is a function of the work folder and the scale, which yields `Figures`."""
    return with_recognizers(_own("socket", "recognizers", "footprint", "fusion", "kinematics", "readers"), "benchmarks")


def _studies() -> dict[str, Any]:
    """These take long, and run only when named."""
    return with_recognizers(_own("reliability"), "studies")


@click.command("bench", epilog=f"Speed, run by default: {', '.join(_speed())}. Long studies: {', '.join(_studies())}.")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the work done.")
@click.option("--work", type=options.FOLDER, default="nctr-bench", help="Where studies keep and resume their models.")
@click.option("--json", "as_json", is_flag=True, help="Print each table as a JSON line.")
def command(names: tuple[str, ...], scale: float, work: Path, as_json: bool) -> None:
    """Measure nctr beside its limits and baselines, in one run."""
    from nctr.tools.terminal import show, table

    known = _studies() | _speed()
    if strays := [name for name in names if name not in known]:
        raise click.UsageError(f"no benchmark {strays[0]!r}; {suggest(strays[0], known)}")
    for name in names or _speed():
        for figures in resolved(known[name])(work, scale):
            if as_json:
                rows = [dict(zip(figures.headings, row)) for row in figures.rows]
                print(json.dumps({"bench": name, "title": figures.title, "rows": rows}), flush=True)
            else:
                cells = [
                    [f"{cell:,}" if isinstance(cell, int | float) else cell for cell in row] for row in figures.rows
                ]
                show(table(figures.headings, cells, figures.title))
