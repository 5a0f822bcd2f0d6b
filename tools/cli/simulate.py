import copy
from functools import partial
from typing import Any

import click

from nctr.tools.cli import options
from nctr.tools.cli.groups import LazyGroup, of_recognizers


class _Simulators(LazyGroup):
    """Gives `--cluster`, and `--config` for its security, to each simulator with `--out`, `--seed` and `--tracks`."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        plain = super().get_command(ctx, cmd_name)
        names = {one.name for one in plain.params} if plain else set()
        if plain is None or not names >= {"out", "seed", "tracks"} or names & {"cluster", "config"}:
            return plain

        def run(cluster: str | None, config: Any, **given: Any) -> None:
            if not cluster:
                return _run(cmd_name, **given)
            from nctr.tools import cluster_jobs
            from nctr.tools.terminal import note

            if not given["tracks"]:
                raise click.UsageError("--cluster spreads the work by track, so give --tracks")
            rows = cluster_jobs.simulate(cluster, config, partial(_run, cmd_name), **given)
            return note(f"wrote {rows:,} rows to {given['out']}")

        spread = copy.copy(plain)
        spread.params, spread.callback = list(plain.params), run
        return options.config(options.cluster(spread))


def _run(name: str, /, **given: Any) -> None:
    plain = LazyGroup.get_command(command, click.Context(command), name)
    assert plain is not None and plain.callback is not None  # noqa: PT018
    plain.callback(**given)


command = _Simulators(
    "simulate",
    help="Write a labelled data set for a recognizer, or a scene.",
    find=lambda: of_recognizers("simulate") | {"scene": "nctr.tools.cli.scene:simulate"},
)
