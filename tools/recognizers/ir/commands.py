"""`nctr simulate ir` and `nctr train ir`."""

import dataclasses
from pathlib import Path

import click

from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError
from nctr.tools.cli import options

MAX_SECONDS = 200_000  # simulated, for each class


@click.command("ir")
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz file.")
@click.option("--preset", type=click.Choice(["wide", "paper"]), default="wide", help="Varied objects, or Wu et al.'s.")
@click.option("--tracks", type=click.IntRange(1, 10_000), default=50, help="Objects of each class.")
@click.option("--duration-s", type=click.IntRange(1, 3600), help="Of each track.  [default: 10, or 4 for the paper's]")
@click.option("--snr-db", type=click.FloatRange(-40, 80), default=20.0, help="Mean square signal to noise, a sample.")
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Only this class; repeatable.")
@options.seed
def simulate(
    out: Path, preset: str, tracks: int, duration_s: int | None, snr_db: float, classes: tuple[str, ...], seed: int
) -> None:
    """Radiant intensity of midcourse objects in three bands, at 100 samples a second."""
    import numpy as np

    from nctr.adapters.files.outputs import require_suffix, write_data_set
    from nctr.engine.errors import suggest
    from nctr.tools.recognizers.ir import simulate as infrared
    from nctr.tools.terminal import note

    require_suffix(out, ".npz")
    setting = infrared.PRESETS[preset]
    if strays := [name for name in classes if name not in setting.classes]:
        raise NctrError(f"the {preset} preset has no class {strays[0]!r}; {suggest(strays[0], setting.classes)}")
    if tracks * (duration_s or setting.duration_s) > MAX_SECONDS:
        raise NctrError(f"--tracks times --duration-s is more than {MAX_SECONDS:,}; write several files")
    setting = setting._replace(classes=tuple(dict.fromkeys(classes)) or setting.classes)
    data = infrared.tracks(setting, tracks, (snr_db, snr_db), np.random.default_rng(seed), duration_s)
    write_data_set(out, data)
    note(f"wrote {len(data.block):,} runs to {out}")


@click.command("ir")
@click.option("--update", type=options.FOLDER, metavar="BUNDLE", help="Teach a copy of this bundle from --data alone.")
@click.option("--window", type=click.IntRange(8, 4096), help="Samples in a window.  [default: by the data, up to 400]")
@options.training
def train(
    data: Path | None, out: Path, seed: int, parents: dict | None, read: ReadOptions,
    update: Path | None, window: int | None,
) -> None:  # fmt: skip
    """An incremental SVM on intensity series. With no options, the shipped one."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.engine.bundle import Bundle
    from nctr.tools.recognizers.ir import train as ir
    from nctr.tools.training.bundling import announce, check_destination, write_bundle

    old = Bundle.read(update) if update else None
    if update and not data:
        raise NctrError("--update needs the new tracks: add --data")
    if update and window:
        raise NctrError("an update keeps its bundle's window, so leave out --window")
    if update and out.exists() and out.samefile(update):
        raise NctrError(f"{out} is the bundle being updated, which is never overwritten; give another --out")
    given = read_data_set(data, dataclasses.replace(read, model_kind="ir")) if data else None
    check_destination(out)
    name, origin = out.resolve().name, data.name if data else "simulation"
    given = given or ir.simulated(ir.SHIPPED_OBJECTS, seed)
    if old:
        bundle = ir.update(old, given, name, origin, seed=seed, parents=parents, warn=read.warn)
    else:
        bundle = ir.train(given, name, origin, window=window, seed=seed, parents=parents, warn=read.warn)
    write_bundle(out, bundle)
    announce(out, bundle)
