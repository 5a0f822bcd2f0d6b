"""Groups of commands that import a command's module only when it is asked for."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from nctr.engine.errors import NctrError, described, suggest
from nctr.engine.recognizers.installed import declaration, installed, resolved


class LazyGroup(click.Group):
    """`find` gives each command's name, and the command or its "module:name". It is asked anew for each use."""

    def __init__(self, *args: Any, find: Callable[[], Mapping[str, Any]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._find = find

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._find())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """A command that cannot be imported says so when it is run, and keeps no other from being listed."""
        try:
            if isinstance(command := resolved(self._find().get(cmd_name)), click.Command | None):
                return command
            raise NctrError("it is not a click command")
        except Exception as error:
            return _broken(cmd_name, error)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self._find() and not args[0].startswith("-"):
            if args[0] in installed().broken:
                declaration(args[0])
            raise click.UsageError(f"no command {args[0]!r}; {suggest(args[0], self._find())}")
        return super().resolve_command(ctx, args)


def _broken(name: str, error: Exception) -> click.Command:
    def fail(arguments: tuple[str, ...]) -> None:
        raise NctrError(f"the command {name!r} cannot be loaded: {described(error)}")

    anything = click.Argument(["arguments"], nargs=-1)
    return click.Command(name, {"ignore_unknown_options": True}, fail, [anything], "It cannot be loaded.")


def of_recognizers(member: str) -> dict[str, Any]:
    """What each installed recognizer has declared as `member`, by the recognizer's name."""
    declared = {name: getattr(one, member) for name, one in installed().declarations.items()}
    return {name: value for name, value in declared.items() if value}


def with_recognizers(own: Mapping[str, Any], member: str) -> dict[str, Any]:
    """nctr's own entries, and those of each recognizer's mapping `member`. The first to take a name keeps it."""
    entries = dict(own)
    for more in of_recognizers(member).values():
        entries |= {name: value for name, value in more.items() if name not in entries}
    return entries
