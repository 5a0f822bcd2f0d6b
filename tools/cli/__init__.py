"""The `nctr` command. Each module here gives one `command`, and imports what is heavy only when run."""

import os
import sys

import click

from nctr.engine.errors import NctrError
from nctr.tools.cli.groups import LazyGroup, with_recognizers

COMMANDS = ("demo", "run", "send", "watch", "replay", "convert", "simulate", "train", "eval", "keygen", "bench")
EXTRAS = {
    "torch": "train",
    "onnx": "train",
    "sklearn": "train",
    "timm": "train",
    "pyds": "bench",
    "distributed": "cluster",
    "csp": "bench",
}


@click.group(
    cls=LazyGroup,
    find=lambda: with_recognizers({name: f"{__name__}.{name}:command" for name in COMMANDS}, "commands"),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="nctr")
def nctr() -> None:
    """Say what each tracked object is, how sure that is, and why."""


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends with one line that names the cause."""
    try:
        sys.exit(nctr.main(arguments, "nctr", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        sys.exit(130)
    except NctrError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get((error.name or "").split(".")[0])) is None:
            raise
        _fail(f"this needs {error.name}; in nctr's folder, run: pip install '.[{extra}]'")
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str, status: int = 1) -> None:
    from nctr.tools.terminal import note

    note(f"error: {' '.join(message.split())}")
    sys.exit(status)
