"""`nctr simulate scene`."""

from pathlib import Path

import click

from nctr.tools.cli import options


@click.command("scene")
@click.option("--out", type=options.NEW_FILE, required=True, help="A .jsonl file.")
@options.seed
def simulate(out: Path, seed: int) -> None:
    """The demo's scene, as observations to send or replay. Prints each track's true class."""
    from nctr.adapters.files.observations import observation_lines
    from nctr.adapters.files.outputs import require_suffix
    from nctr.engine.storage.atomic import whole_file
    from nctr.tools.simulators.scene import scene
    from nctr.tools.terminal import show, table

    require_suffix(out, ".jsonl")
    batch, truth, _ = scene(seed)
    with whole_file(out) as file:
        file.writelines(observation_lines(batch))
    show(table(["track", "truth"], truth.items(), left=2))
