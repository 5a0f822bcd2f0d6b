from pathlib import Path

import click

from nctr.tools.cli import options


@click.command("demo")
@click.option("--speed", type=click.FloatRange(0), default=5.0, help="Times real time; 0 is without pauses.")
@click.option("--report", type=options.NEW_FILE, default="nctr-demo.html", help="The report to write.")
@options.seed
def command(speed: float, report: Path, seed: int) -> None:
    """Send a simulated scene through the live engine, and score what it says."""
    from nctr.adapters.files.outputs import require_suffix
    from nctr.tools.demo import demo

    require_suffix(report, ".html")
    demo(seed, speed, report)
