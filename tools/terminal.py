"""What commands show a person: progress on standard error, and tables in which all text stays text."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text


def printable(text: object) -> str:
    """A sensor chooses its ids, so control characters in them are spelled out."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in str(text))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", left: int = 1) -> Table:
    """The first `left` columns are names, and the rest are figures."""
    drawn = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for number, heading in enumerate(headings):
        drawn.add_column(Text(printable(heading)), justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn


def show(*tables: Table) -> None:
    """Print to standard output. In a file or a pipe no line is folded."""
    console = Console(width=None if sys.stdout.isatty() else 1000)
    for one in tables:
        console.print(one)


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar. In a log there is a line for each quarter instead."""
    if sys.stderr.isatty():
        with Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(description, total=total, completed=done)
            yield lambda steps: bar.advance(task, steps)
        return

    def advance(steps: int) -> None:
        nonlocal done
        if 4 * (done + steps) // total > 4 * done // total:
            note(f"{description}: {(done + steps) / total:.0%}")
        done += steps

    yield advance
