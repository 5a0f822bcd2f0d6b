"""`nctr isar`, `nctr simulate isar` and `nctr train isar`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError, suggest
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.engine.recognizers.isar.imaging.dwell import Dwell

MAX_RECORD = 2**23  # samples
OVERSAMPLING = 4  # of a picture
ARCHS = ("compact", "cnn4", "vgg16", "vgg19", "resnet50")
SHIPPED_FRAMES = 1_100_000
MAX_PULSE_TRACKS = 1000  # half a megabyte each

aircraft = click.option(
    "--aircraft", type=options.FILE, multiple=True, help="A CSV of scatterers, named after its aircraft; repeatable."
)


@click.command("isar")
@click.argument("file", type=options.FILE)
@click.option("--out", type=options.NEW_FILE, required=True, help="A picture (.png), or the complex image (.npy).")
@click.option("--plain", is_flag=True, help="The whole record, after only a shift and a phase for each row.")
@click.option("--track", help="Which track to image, if the file has several.")
@options.reading
def command(file: Path, out: Path, plain: bool, track: str | None, read: ReadOptions) -> None:
    """Focus the pulses of a .mat, .npy or .npz file into an image. Rows are bursts."""
    import numpy as np

    from nctr.adapters.files.outputs import require_suffix
    from nctr.engine.recognizers.isar.imaging.focus import normalised
    from nctr.engine.recognizers.isar.imaging.phasors import power
    from nctr.engine.recognizers.isar.imaging.plain import plain_image
    from nctr.engine.recognizers.isar.imaging.quality import doppler_contrast, entropy
    from nctr.engine.storage.atomic import whole_file

    as_picture = require_suffix(out, ".png", ".npy") == ".png"
    if out.exists() and out.samefile(file):
        raise NctrError(f"{out} is the input, and would be overwritten")
    dwell, timed = _read(file, track, read)
    if plain:
        image, oversampling = plain_image(dwell.spectra()), 1
        bursts, sharpness = slice(0, len(image)), power(normalised(image))
    else:
        if (focused := dwell.focus()) is None:
            raise NctrError(f"{file}: its bursts lie too far apart in time to make an image")
        if not focused.usable:
            read.warn("the image is badly focused, or too small to show a shape, and the engine would not classify it")
        oversampling = OVERSAMPLING if as_picture and focused.spectra.size <= 2**19 else 1
        image, bursts, sharpness = focused.picture(oversampling), focused.interval, power(focused.picture(1))
    with whole_file(out) as written:
        if as_picture:
            from nctr.tools.recognizers.isar.picture import draw

            doppler_hz = 1 / ((bursts.stop - bursts.start) * dwell.period_s) if timed else None
            title = f"{file.name}, bursts {bursts.start} to {bursts.stop - 1}"
            draw(written, image, oversampling, title, dwell.radar.cell_m, doppler_hz)
        else:
            np.save(written, np.fft.fftshift(image))
    print(
        f"{out}: bursts {bursts.start} to {bursts.stop - 1}, "
        f"entropy {entropy(sharpness):.3f}, contrast {doppler_contrast(sharpness):.2f}"
    )


@click.command("isar")
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz file.")
@click.option(
    "--varied", type=click.IntRange(1, 10**6), help="Instead, this many images of random airframes and radars."
)
@click.option("--tracks", type=click.IntRange(1, MAX_PULSE_TRACKS), help="Instead, this many tracks as pulses.")
@click.option("--every", type=click.IntRange(1, 1000), default=1, help="Keep one in so many of the database's views.")
@aircraft
@options.seed
def simulate(
    out: Path, varied: int | None, tracks: int | None, every: int, aircraft: tuple[Path, ...], seed: int
) -> None:
    """The paper's database of 14,688 images: perfect, with lost scatterers, and with engine modulation."""
    from nctr.adapters.files.outputs import require_suffix, write_data_set
    from nctr.tools.recognizers.isar.simulate.database import database
    from nctr.tools.recognizers.isar.simulate.images import varied_pictures
    from nctr.tools.recognizers.isar.simulate.pulses import paper_radar_tracks
    from nctr.tools.recognizers.isar.simulate.scatterer_files import read_aircraft
    from nctr.tools.simulators.outlines import TYPES
    from nctr.tools.terminal import note

    if bool(varied) + bool(tracks) + (every > 1) > 1:
        raise click.UsageError("give only one of --varied, --tracks and --every")
    require_suffix(out, ".npz")
    added = read_aircraft(aircraft, lambda message: note(f"warning: {message}"))
    if tracks:
        data = paper_radar_tracks(tracks, seed, added)
    elif varied:
        data = varied_pictures(varied, "test", seed, shares=dict.fromkeys({**TYPES, **added}, 1), added=added)
    else:
        data = database(seed, added, every)
    write_data_set(out, data)
    note(f"wrote {len(data.block):,} {'bursts' if tracks else 'images'} to {out}")


@click.command("isar")
@click.option("--arch", type=click.Choice(ARCHS, case_sensitive=False), default="compact", help="The network.")
@click.option("--frames", type=click.IntRange(1), help="Images to show it.  [default: by the network and the data]")
@click.option("--no-augment", is_flag=True, help="Do not turn, shift or mirror the images.")
@click.option("--pretrained", is_flag=True, help="Download ImageNet weights for vgg16, vgg19 or resnet50.")
@click.option("--pixels", type=click.IntRange(32, 600), default=64, help="The input size of those three.")
@click.option("--bursts", type=click.IntRange(16, 4096), default=512, help="Rows of pulses in a dwell.")
@aircraft
@options.resume
@options.training
def train(
    data: Path | None, out: Path, seed: int, parents: dict | None, read: ReadOptions, arch: str, frames: int | None,
    no_augment: bool, pretrained: bool, pixels: int, bursts: int, aircraft: tuple[Path, ...], resume: bool,
) -> None:  # fmt: skip
    """A classifier of images. With no options, the shipped one; the paper's networks learn from its database."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.tools.recognizers.isar import examples as isar_examples
    from nctr.tools.recognizers.isar import networks
    from nctr.tools.recognizers.isar import train as isar
    from nctr.tools.recognizers.isar.simulate.database import database
    from nctr.tools.recognizers.isar.simulate.scatterer_files import read_aircraft
    from nctr.tools.training.bundling import announce, check_destination

    if data and aircraft:
        raise click.UsageError("--aircraft adds to the simulator, so it cannot go with --data")
    if (pretrained or pixels != 64) and arch not in networks.FROM_TIMM:
        raise click.UsageError(f"--pretrained and --pixels are for {', '.join(networks.FROM_TIMM)}")
    added = read_aircraft(aircraft, read.warn)
    check_destination(out)
    if data:
        given = read_data_set(data, dataclasses.replace(read, kind=read.kind or "pulses"))
        examples = isar_examples.split(isar_examples.chips_of(given, bursts, read.warn), data.name, seed)
    elif arch == "compact":
        frames = frames or SHIPPED_FRAMES
        examples = isar_examples.simulated(min(max(frames // 8, 100), isar_examples.SHIPPED_IMAGES), seed, added)
    else:
        examples = isar_examples.split(database(seed, added), "the paper's database", seed)
    recipe = isar.Recipe(arch, frames, not no_augment, pretrained, pixels, bursts, seed)
    announce(out, isar.train(examples, out, recipe, resume=resume, parents=parents))


def _read(file: Path, track: str | None, read: ReadOptions) -> tuple["Dwell", bool]:
    """The track's bursts in time order, and whether their times are real ones and not row numbers."""
    import numpy as np

    from nctr.adapters.files.inputs import read_data_set
    from nctr.engine.config import YEAR_S, TracksConfig
    from nctr.engine.recognizers.isar.imaging.dwell import Dwell
    from nctr.engine.recognizers.isar.imaging.focus import MIN_BURSTS
    from nctr.engine.recognizers.isar.recognizer import accept
    from nctr.tools.training.admission import admitted

    data = read_data_set(file, dataclasses.replace(read, kind=read.kind or "pulses"))
    tracks = list(dict.fromkeys(data.block.track))
    if track not in tracks and (track or len(tracks) > 1):
        raise NctrError(f"{file}: choose one of its {len(tracks)} tracks with --track; {suggest(track or '', tracks)}")
    data = data.take(np.flatnonzero(np.array(data.block.track) == (track or tracks[0])))
    if (samples := data.block.column("x").size) > MAX_RECORD:
        raise NctrError(f"{file}: the record has {samples:,} samples, and the limit is {MAX_RECORD:,}")
    streams = admitted(data, accept, read.warn, times="raw", tracks=TracksConfig(time_to_live_s=YEAR_S))  # one record
    block = max((one.block for one in streams), key=len)
    if "radar" not in block.meta:
        raise NctrError(f"{file} holds images, and not pulses")
    if len(streams) > 1:
        read.warn(f"{len(streams)} sources saw the track, and only the bursts of {block.source} are imaged")
    block = block.take(np.flatnonzero(block.columns["x"].any(axis=1)))
    if len(block) < MIN_BURSTS:
        raise NctrError(
            f"{file}: an image needs {MIN_BURSTS} bursts with an echo and a time of their own, and it has {len(block)}"
        )
    return Dwell.of(block), not np.array_equal(data.block.t, np.arange(len(data.block)))
