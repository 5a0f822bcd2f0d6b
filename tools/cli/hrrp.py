"""`nctr simulate hrrp` and `nctr train hrrp`."""

import dataclasses
from pathlib import Path

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options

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
    from nctr.tools.simulators import hrrp, midcourse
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
    from nctr.tools.simulators.hrrp import SHIPPED_CLASSES
    from nctr.tools.training import hrrp
    from nctr.tools.training.bundling import announce
    from nctr.tools.training.hrrp_examples import Examples, Measured, Simulated

    examples: Examples
    if data:
        given = read_data_set(data, dataclasses.replace(read, model_kind="hrrp"))
        examples = Measured(given, data.name, read.warn, use_aspect=arch == "compact" and not no_aspect)
    else:
        frames = frames or (SHIPPED_FRAMES if arch == "compact" else PAPER_FRAMES)
        objects = min(3000, max(60, frames // FRAMES_AN_OBJECT // len(SHIPPED_CLASSES)))
        examples = Simulated.of((*SHIPPED_CLASSES, UNKNOWN, UNKNOWN), objects, seed, other_radars=True)
    announce(out, hrrp.train(examples, out, arch, frames=frames, seed=seed, resume=resume, parents=parents))
