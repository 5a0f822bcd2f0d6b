"""`nctr simulate intent` and `nctr train intent`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.tools.recognizers.intent.costs import Costs

ARCHS = ("compact", "gru-fcn", "lstm")
SENSORS = ("clean", "noisy", "bare", "mixed")
WINDOWS = {"compact": 4_000_000, "gru-fcn": 2_000_000, "lstm": 4_000_000}  # from the simulator, by default
WINDOWS_A_FLIGHT, MOST_FLIGHTS = 25, 160_000


@click.command("intent")
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz file.")
@click.option("--tracks", type=click.IntRange(1, 2000), default=50, help="Flights of each intention.")
@click.option("--sensor", type=click.Choice(SENSORS), default="clean", help="`bare` gives only positions.")
@options.seed
def simulate(out: Path, tracks: int, sensor: str, seed: int) -> None:
    """Flights of 150 s with each intention, in metres from the site."""
    from nctr.adapters.files.outputs import require_suffix, write_data_set
    from nctr.tools.simulators import flights
    from nctr.tools.terminal import note

    require_suffix(out, ".npz")
    data = flights.flights(flights.evenly(tracks), sensor, seed)
    write_data_set(out, data)
    note(f"wrote {len(data.block):,} rows of {tracks * len(flights.INTENTIONS):,} flights to {out}")


def _show_costs(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if wanted:
        from nctr.tools.recognizers.intent.costs import ranked
        from nctr.tools.simulators.flights import INTENTIONS

        print(ranked(INTENTIONS, "cair").as_csv(), end="")
        context.exit()


@click.command("intent")
@click.option("--arch", type=click.Choice(ARCHS, case_sensitive=False), default="compact", help="The network.")
@click.option("--costs", metavar="cair|cair-key|none|FILE", help="A preset, or a CSV matrix.  [default: cair]")
@click.option("--ranking", metavar="LABEL,...", help="Your own labels, the gravest first, for a preset's costs.")
@click.option(
    "--show-costs", is_flag=True, is_eager=True, expose_value=False, callback=_show_costs,
    help="Print CAIR's matrix, to edit for --costs.",
)  # fmt: skip
@click.option("--windows", type=click.IntRange(1), help="Windows to show it.  [default: by the data's size]")
@options.site
@options.resume
@options.training
def train(
    data: Path | None, out: Path, seed: int, parents: dict | None, read: ReadOptions,
    arch: str, costs: str | None, ranking: str | None, windows: int | None, site: tuple[float, float] | None,
    resume: bool,
) -> None:  # fmt: skip
    """A classifier of intention from tracks. With no options, the shipped one."""
    from nctr.adapters.files.inputs import read_data_set
    from nctr.tools.recognizers.intent import train as intent
    from nctr.tools.simulators.flights import INTENTIONS
    from nctr.tools.training.bundling import announce, check_destination

    check_destination(out)
    if data:
        given = read_data_set(data, dataclasses.replace(read, model_kind="kinematics"))
        lessons = intent.measured_lessons(given, data.name, site, seed, read.warn)
        matrix = _costs(sorted(set(lessons.training.label.tolist())), costs, ranking, read)
    else:
        matrix, windows = _costs(list(INTENTIONS), costs, ranking, read), windows or WINDOWS[arch]
        lessons = intent.simulated_lessons(min(max(400, windows // WINDOWS_A_FLIGHT), MOST_FLIGHTS), seed)
    announce(out, intent.train(lessons, matrix, out, arch, windows=windows, seed=seed, resume=resume, parents=parents))


def _costs(labels: list[str], costs: str | None, ranking: str | None, read: ReadOptions) -> "Costs":
    from nctr.tools.recognizers.intent.costs import PRESETS, ranked, read_costs, uniform
    from nctr.tools.simulators.flights import INTENTIONS

    preset = (costs or "cair").lower()
    if costs and preset not in PRESETS:
        if not Path(costs).is_file():
            raise NctrError(f"--costs: {costs!r} is neither a file nor one of {', '.join(PRESETS)}")
        if ranking:
            raise NctrError("--ranking is for a preset, and a file of costs needs none")
        return read_costs(Path(costs), read.warn).over(labels)
    if ranking:
        return ranked([name.strip() for name in ranking.split(",")], preset).over(labels)
    if not {name.lower() for name in labels} <= set(INTENTIONS) and (not costs or preset == "none"):
        if not costs:
            read.warn("these labels have no known order, so all errors cost the same; see --ranking and --costs")
        return uniform(labels)
    return ranked(INTENTIONS, preset).over(labels)
