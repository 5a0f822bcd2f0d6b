"""`nctr chaff`, `nctr simulate chaff` and `nctr train chaff`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options

if TYPE_CHECKING:
    import numpy as np

POINTS = 50


@click.command("chaff")
@click.option("--wind", "--wind-mps", "wind_mps", type=float, help="The wind's speed in m/s.")
@click.option("--wind-angle", "--wind-deg", "wind_deg", type=float, help="In degrees from the line of sight.")
@click.option("--cartridge-angle", "--cartridge-deg", "cartridge_deg", type=float, help="In degrees of elevation.")
@click.option("--time", "time_s", type=float, multiple=True, help="Seconds after release; repeatable.")
@click.option("--model", type=options.FOLDER, metavar="DIR", help="A chaff bundle.  [default: the shipped one]")
@click.option("--out", type=options.NEW_FILE, help="A .png or .csv file.  [default: CSV on standard output]")
def command(time_s: tuple[float, ...], model: Path | None, out: Path | None, **given: float | None) -> None:
    """A chaff cloud's mean RCS over time, from the surrogate.

    A condition that is left out is the middle of what the surrogate was trained on. One outside that is refused.
    """
    import numpy as np

    from nctr.adapters.files.outputs import require_suffix
    from nctr.engine.bundle import Bundle
    from nctr.engine.recognizers.chaff.recognizer import surrogate_of
    from nctr.engine.recognizers.chaff.surrogate import CONDITIONS, at_times
    from nctr.engine.storage.atomic import whole_file
    from nctr.models_onnx import FOLDER

    plotted = out and require_suffix(out, ".png", ".csv") == ".png"
    surrogate = surrogate_of(Bundle.read(model or FOLDER / "chaff"))
    spans = surrogate.domain.spans()
    case = [span.mean() if given[name] is None else given[name] for name, span in zip(CONDITIONS, spans[:-1])]
    first_s, last_s = spans[-1]
    conditions = at_times(np.array([case]), np.array(time_s) if time_s else np.linspace(first_s, last_s, POINTS))
    rcs_m2 = surrogate(conditions)
    if not out:
        sys.stdout.write(_csv(conditions, rcs_m2))
    elif plotted:
        _plot(out, conditions, rcs_m2)
    else:
        with whole_file(out) as file:
            file.write(_csv(conditions, rcs_m2).encode())


def _csv(conditions: "np.ndarray", rcs_m2: "np.ndarray") -> str:
    """The table that `nctr train chaff --data` reads."""
    from nctr.engine.recognizers.chaff.surrogate import CONDITIONS, OUTPUT

    lines = [
        ",".join(f"{value:.6g}" for value in (*row, rcs)) for row, rcs in zip(conditions.tolist(), rcs_m2.tolist())
    ]
    return "\n".join([",".join([*CONDITIONS, OUTPUT]), *lines, ""])


def _plot(out: Path, conditions: "np.ndarray", rcs_m2: "np.ndarray") -> None:
    from matplotlib.figure import Figure

    from nctr.engine.storage.atomic import whole_file

    figure, order = Figure(figsize=(7, 4.5), layout="constrained"), conditions[:, -1].argsort()
    axes = figure.subplots()
    axes.plot(conditions[order, -1], rcs_m2[order], ".-")
    title = "Chaff in a wind of {:g} m/s at {:g}°, from a cartridge at {:g}°".format(*conditions[0])
    axes.set(title=title, xlabel="time after release (s)", ylabel="mean RCS (m²)", xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    with whole_file(out) as file:
        figure.savefig(file, format="png", dpi=110)


@click.command("chaff")
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz of tracks, or a .csv of the paper's grid.")
@click.option("--tracks", type=click.IntRange(1, 5000), default=80, help="Clouds, and as many other objects.")
@click.option("--wind", is_flag=True, help="The tracks come with the wind.")
@options.seed
def simulate(out: Path, tracks: int, wind: bool, seed: int) -> None:
    """Tracks of clouds and of slow objects at 10 rows a second; or the cloud model's curves."""
    from nctr.adapters.files.outputs import require_suffix, write_data_set
    from nctr.engine.storage.atomic import whole_file
    from nctr.tools.recognizers.chaff import cloud as chaff_cloud
    from nctr.tools.recognizers.chaff import simulate as chaff_tracks
    from nctr.tools.simulators import flights
    from nctr.tools.terminal import note

    if require_suffix(out, ".npz", ".csv") == ".csv":
        curves = chaff_cloud.solved(seed)
        with whole_file(out) as file:
            file.write(_csv(curves.conditions, curves.rcs_m2).encode())
        note(f"wrote {len(chaff_cloud.CASES):,} curves to {out}")
        return
    labels = [chaff_tracks.CHAFF] * tracks + flights.evenly(tracks, chaff_tracks.OTHERS)[:tracks]
    write_data_set(out, chaff_tracks.tracks(labels, chaff_tracks.Watch(wind_given=wind), seed))
    note(f"wrote {tracks:,} clouds and as many other objects to {out}")


@click.command("chaff")
@click.option("--scale", type=click.FloatRange(0, 10, min_open=True), default=1.0, help="Multiplies the training.")
@options.training
def train(data: Path | None, out: Path, seed: int, parents: dict | None, read: ReadOptions, scale: float) -> None:
    """The RCS surrogate, and the recognizer that uses it. With no options, the shipped one.

    --data is a CSV of another solver's wind_mps, wind_deg, cartridge_deg, time_s, and rcs_m2 or rcs_dbsm.
    """
    from nctr.tools.recognizers.chaff import cloud as chaff_cloud
    from nctr.tools.recognizers.chaff import train as chaff
    from nctr.tools.recognizers.chaff.curves import read_curves
    from nctr.tools.terminal import note
    from nctr.tools.training.bundling import check_destination

    check_destination(out)
    curves = read_curves(data, read) if data else chaff_cloud.solved(seed)
    fitted = chaff.train(curves, out, seed, scale).manifest.training["surrogate"]
    note(f"wrote {out}: R2 is {fitted['r2']:.4f} on {fitted['unseen_cases']:,} unseen cases")
