import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.engine.config import Config


@click.command("wrap")
@click.argument("model", metavar="MODEL.onnx", type=options.FILE)
@click.option("--data", type=options.FILE, required=True, help="Labelled profiles that it was not trained on.")
@click.option("--out", type=options.FOLDER, required=True, metavar="DIR", help="The bundle's folder.")
@click.option("--classes", metavar="A,B,...", help="In the order of its scores.  [default: the labels, sorted]")
@click.option(
    "--normalise",
    type=click.Choice(["none", "peak", "l2", "zscore"], case_sensitive=False),
    default="none",
    help="What the model expects to have been done to each profile.",
)
@options.config
@options.reading
def command(
    model: Path, data: Path, out: Path, classes: str | None, normalise: str, config: "Config | None", read: ReadOptions
) -> None:
    """Make a bundle of your own HRRP model, calibrated on your data."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.tools.training.bundling import announce
    from nctr.tools.training.wrapping import wrap

    given = read_data_set(data, dataclasses.replace(read, model_kind="hrrp"))
    names = [name.strip() for name in classes.split(",")] if classes else []
    parents = config.classes if config else None
    announce(out, wrap(model, given, out, classes=names, normalise=normalise, parents=parents, warn=read.warn))
