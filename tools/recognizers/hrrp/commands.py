"""`nctr simulate hrrp`, `nctr train hrrp` and `nctr wrap`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.engine.config import Config

ARCHS = (
    "compact", "af-bitcn", "af-bitcn-concat", "af-bitcn-product", "tcn-forward", "tcn-backward", "bigru", "cnn-bigru",
)  # fmt: skip
SHIPPED_FRAMES, PAPER_FRAMES = 6_000_000, 1_000_000  # each takes about a quarter of an hour at the most
FRAMES_AN_OBJECT = 200  # of training, for each object simulated


@click.command("hrrp")
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz file.")
@click.option("--tracks", type=click.IntRange(1, 10_000), default=50, help="Objects of each class.")
@click.option("--frames", type=click.IntRange(1, 1000), default=20, help="Profiles of each, at 10 a second.")
@click.option("--snr-db", type=click.FloatRange(-40, 200), default=15.0, help="Mean signal to noise, in a cell.")
@click.option("--aircraft", is_flag=True, help="Add the aircraft to the six midcourse classes.")
@options.seed
def simulate(out: Path, tracks: int, frames: int, snr_db: float, aircraft: bool, seed: int) -> None:
    """Range profiles of midcourse objects, each track a new one."""
    import numpy as np

    from nctr.adapters.files.outputs import require_suffix, write_data_set
    from nctr.tools.recognizers.hrrp import simulate as hrrp
    from nctr.tools.simulators import midcourse
    from nctr.tools.terminal import note

    require_suffix(out, ".npz")
    rng = np.random.default_rng(seed)
    clean = hrrp.clean_tracks(hrrp.SHIPPED_CLASSES if aircraft else midcourse.CLASSES, tracks, frames, rng)
    write_data_set(out, hrrp.noisy(clean, (snr_db, snr_db), rng))
    note(f"wrote {len(clean.block):,} profiles to {out}")


@click.command("hrrp")
@click.option("--arch", type=click.Choice(ARCHS, case_sensitive=False), default="compact", help="The network.")
@click.option("--frames", type=click.IntRange(1), help="Profiles to show it.  [default: by the data's size]")
@click.option("--no-aspect", is_flag=True, help="Ignore the data's aspect_deg.")
@options.resume
@options.training
def train(
    data: Path | None, out: Path, seed: int, parents: dict | None, read: ReadOptions,
    arch: str, frames: int | None, no_aspect: bool, resume: bool,
) -> None:  # fmt: skip
    """A classifier of range profiles. With no options, the shipped one."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.engine.tree import UNKNOWN
    from nctr.tools.recognizers.hrrp import train as hrrp
    from nctr.tools.recognizers.hrrp.examples import Examples, Measured, Simulated
    from nctr.tools.recognizers.hrrp.simulate import SHIPPED_CLASSES
    from nctr.tools.training.bundling import announce

    examples: Examples
    if data:
        given = read_data_set(data, dataclasses.replace(read, model_kind="hrrp"))
        examples = Measured(given, data.name, read.warn, use_aspect=arch == "compact" and not no_aspect)
    else:
        frames = frames or (SHIPPED_FRAMES if arch == "compact" else PAPER_FRAMES)
        objects = min(3000, max(60, frames // FRAMES_AN_OBJECT // len(SHIPPED_CLASSES)))
        examples = Simulated.of((*SHIPPED_CLASSES, UNKNOWN, UNKNOWN), objects, seed, other_radars=True)
    announce(out, hrrp.train(examples, out, arch, frames=frames, seed=seed, resume=resume, parents=parents))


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
def wrap(
    model: Path, data: Path, out: Path, classes: str | None, normalise: str, config: "Config | None", read: ReadOptions
) -> None:
    """Make a bundle of your own HRRP model, calibrated on your data."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.tools.recognizers.hrrp import wrapping
    from nctr.tools.training.bundling import announce

    given = read_data_set(data, dataclasses.replace(read, model_kind="hrrp"))
    names = [name.strip() for name in classes.split(",")] if classes else []
    parents = config.classes if config else None
    bundle = wrapping.wrap(model, given, out, classes=names, normalise=normalise, parents=parents, warn=read.warn)
    announce(out, bundle)
