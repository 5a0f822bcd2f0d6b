import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nctr.adapters.files.options import ReadOptions
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.engine.config import Config

MAX_MATRIX = 30  # classes; beyond this the confusion matrix is only in the JSON


@click.command("eval")
@click.argument("bundle", metavar="DIR", type=options.FOLDER)
@click.option("--data", type=options.FILE, required=True, help="A labelled data set that it was not trained on.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--report", "page", type=options.NEW_FILE, help="Also draw the scores and tracks in one .html file.")
@options.site
@options.config
@options.reading
def command(
    bundle: Path,
    data: Path,
    as_json: bool,
    page: Path | None,
    site: tuple[float, float] | None,
    config: "Config | None",
    read: ReadOptions,
) -> None:
    """Score a bundle by row and by track."""
    from msgspec.structs import replace

    from nctr.adapters.files.inputs import read_data_set
    from nctr.adapters.files.outputs import require_suffix
    from nctr.engine.bundle import Bundle
    from nctr.engine.config import Config
    from nctr.engine.recognizers.installed import declaration
    from nctr.tools.console.history import History
    from nctr.tools.console.report import write_report
    from nctr.tools.evaluation import evaluate

    if page:
        require_suffix(page, ".html")
    loaded = Bundle.read(bundle)
    read = dataclasses.replace(read, model_kind=declaration(loaded.manifest.recognizer).topic.name)
    config = replace(config or Config(), **({"site": site} if site else {}))
    given, history = read_data_set(data, read), History(config.site)
    report = evaluate(loaded, given, config, history.add if page else None)
    if page and given.label is not None:
        truth = dict(zip(given.block.track, given.label.tolist()))
        write_report(page, f"{loaded.version} on {data.name}", history, truth, report)
    if report["rows_skipped"]:
        read.warn(f"{report['rows_skipped']:,} rows were rejected, late or duplicate, and are not scored")
    if "outside" in report:
        read.warn(f"not classes of the model, and scored apart: {', '.join(report['outside']['labels'])}")
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        _show(report)


def _show(report: dict[str, Any]) -> None:
    from nctr.tools.terminal import show, table

    scores = [
        [
            f"{report[count]:,} {count}",
            *(f"{report[by + key]:.1%}" for key in ("accuracy", "mean_confidence", "calibration_error")),
        ]
        for count, by in (("rows", ""), ("tracks", "track_"))
    ]
    ends = [f"{report[key]:.1%}" for key in ("declared_right", "declared_parent", "declared_wrong", "undeclared")]
    wait = "never" if report["time_to_declare_s"] is None else f"{report['time_to_declare_s']:.2f} s"
    show(
        table(["", "accuracy", "mean confidence", "calibration error"], scores, "The likeliest class"),
        table(
            ["right", "a parent", "wrong", "unknown", "median time to right"],
            [[*ends, wait]],
            "Final labels",
            0,
        ),
    )
    confusion = report["confusion"]
    if len(leaves := list(next(iter(confusion.values())))) <= MAX_MATRIX:
        show(table(["truth", *leaves], [[name, *row.values()] for name, row in confusion.items()], "Rows"))
    if "outside" in report:
        show(table(["final label", "tracks"], report["outside"]["tracks_ending_as"].items(), "Other classes"))
