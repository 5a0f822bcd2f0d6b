import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError
from nctr.tools.cli import options

if TYPE_CHECKING:
    from nctr.adapters.replay import Replay, Summary
    from nctr.engine.config import Config
    from nctr.engine.results import Results
    from nctr.tools.console.history import History

MAX_WARNINGS = 20


@click.command("replay")
@click.option("--out", type=options.NEW_FILE, help="A .jsonl or .csv file.  [default: JSON lines on stdout]")
@click.option("--report", type=options.NEW_FILE, help="Also draw the tracks in one .html file.")
@options.cluster
@options.engine
@options.inputs
def command(
    inputs: list[Path | str],
    out: Path | None,
    report: Path | None,
    cluster: str | None,
    overrides: dict,
    config: "Config | None",
    read: ReadOptions,
) -> None:
    """Put files or a recording through the core, as fast as it goes."""
    from nctr.adapters.files.outputs import json_lines, require_other_file, require_suffix, write_results
    from nctr.adapters.replay import Replay
    from nctr.tools.console.history import History
    from nctr.tools.console.report import write_report

    if out:
        require_other_file(out, inputs)
    if report:
        require_suffix(report, ".html")
    if cluster:
        from nctr.tools import cluster_jobs

        if report or not out or not all(isinstance(one, Path) for one in inputs):
            raise click.UsageError("--cluster needs files and --out, all where the workers see them, and no --report")
        _summarise(cluster_jobs.replay(cluster, list(map(Path, inputs)), out, read, config, overrides), read)
        return
    replay = Replay(inputs, read, config, **overrides)
    history = History(replay.engine.config.site) if report else None
    stream = _reported(replay, read, history)
    if out:
        write_results(out, stream)
    else:
        for results in stream:
            sys.stdout.buffer.write(json_lines(results))
            sys.stdout.flush()
    if report and history:
        write_report(report, ", ".join(Path(one).name for one in inputs), history)


def _reported(replay: "Replay", read: ReadOptions, history: "History | None") -> Iterator["Results"]:
    for _, results in replay:
        if history:
            history.add(results, replay.engine.tree.names)
        for notice in results.notices:
            read.warn(notice)
        yield results
    _summarise(replay.summary(), read)


def _summarise(summary: "Summary", read: ReadOptions) -> None:
    """A word on what became of the rows. If all were rejected, that is an error."""
    from nctr.tools.terminal import note

    outcomes, causes, tracks = summary
    if causes and not outcomes["processed"]:
        raise NctrError(f"every row was rejected: {causes.most_common(1)[0][0]}")
    for cause, rows in causes.most_common(MAX_WARNINGS):
        read.warn(f"{rows:,} rejected from {cause}")
    counts = ", ".join(f"{rows:,} {outcome}" for outcome, rows in outcomes.most_common() if rows)
    note(f"rows: {counts or 'none'}; tracks: {tracks:,}")
