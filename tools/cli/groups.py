"""Groups of commands that import a command's module only when it is asked for."""

import importlib
from typing import Any

import click

from nctr.engine.errors import suggest

RECOGNIZERS = ("hrrp", "isar", "ir", "intent", "chaff")


class LazyGroup(click.Group):
    """`modules` maps a command's name to `module` or `module:attribute`; the attribute is `command` by default."""

    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        module, _, attribute = self._modules[cmd_name].partition(":")
        return getattr(importlib.import_module(module), attribute or "command")

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self._modules and not args[0].startswith("-"):
            raise click.UsageError(f"no command {args[0]!r}; {suggest(args[0], self._modules)}")
        return super().resolve_command(ctx, args)


def verb(name: str, about: str, subjects: tuple[str, ...], group: type[LazyGroup] = LazyGroup) -> LazyGroup:
    """`nctr NAME SUBJECT` runs the command called NAME in the module called SUBJECT."""
    modules = {subject: f"{__package__}.{subject.replace('-', '_')}:{name}" for subject in subjects}
    return group(name, help=about, modules=modules)
