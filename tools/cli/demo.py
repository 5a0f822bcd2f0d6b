import click

from nctr.tools.cli import options


@click.command("demo")
@click.option("--speed", type=click.FloatRange(0), default=2.0, help="Times real time; 0 is without pauses.")
@options.seed
def command(speed: float, seed: int) -> None:
    """Send a simulated scene through the live engine, and score what it says."""
    from nctr.tools.demo import demo

    demo(seed, speed)
