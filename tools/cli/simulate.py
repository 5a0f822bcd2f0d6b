import copy
from typing import Any

import click

from nctr.tools.cli import options
from nctr.tools.cli.groups import RECOGNIZERS, LazyGroup, verb


class _Simulators(LazyGroup):
    """Gives `--cluster` to each simulator that makes a number of tracks."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        plain = super().get_command(ctx, cmd_name)
        if plain is None or cmd_name not in RECOGNIZERS:
            return plain

        def run(cluster: str | None, **given: Any) -> None:
            if not cluster:
                return _run(cmd_name, **given)
            from functools import partial

            from nctr.tools import spreading
            from nctr.tools.terminal import note

            if not given["tracks"]:
                raise click.UsageError("--cluster spreads the work by track, so give --tracks")
            return note(
                f"wrote {spreading.simulate(cluster, partial(_run, cmd_name), **given):,} rows to {given['out']}"
            )

        spread = copy.copy(plain)
        spread.params, spread.callback = list(plain.params), run
        return options.cluster(spread)


def _run(name: str, **given: Any) -> None:
    plain = LazyGroup.get_command(command, click.Context(command), name)
    assert plain is not None and plain.callback is not None  # noqa: PT018
    plain.callback(**given)


command = verb(
    "simulate", "Write a labelled data set for a recognizer, or a scene.", (*RECOGNIZERS, "scene"), _Simulators
)
