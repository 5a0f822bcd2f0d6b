"""CSV files as people and spreadsheets save them: any usual separator, a title, empty rows, decimal commas."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nctr.engine.errors import NctrError
from nctr.engine.text import lines, utf8

SEPARATORS = ",;\t|"
LOOK_LINES = 60  # within which the headings must be
CHUNK_CELLS = 2**17
BLANKS = frozenset(("", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))

_GROUPING = str.maketrans("\N{MINUS SIGN}", "-", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
# A mark is surely the decimal one unless one to three digits come before it and exactly three after.
_SURELY = r"[-+]?(\d*M\d{1,2}|\d*M\d{4,}|(0|\d{4,})?M\d+|\d+M\d+e[-+]?\d+|\d{1,3}(G\d{3})+M\d+)"
_DECIMAL = {
    mark: re.compile(_SURELY.replace("M", re.escape(mark)).replace("G", re.escape(other)), re.IGNORECASE)
    for mark, other in (".,", ",.")
}
_GROUPED = {
    ".": re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?"),
}


def key(heading: str) -> str:
    """A heading without its case and punctuation: `Altitude (ft)` is `altitude_ft`."""
    heading = heading.lower().replace("\N{DEGREE SIGN}", " deg").replace("\N{SUPERSCRIPT TWO}", "2")
    return "_".join(re.findall(r"[^\W_]+", heading))


def text_lines(path: Path) -> Iterator[str]:
    """A table in another encoding is refused whole: only its rows with accents would be lost, unnoticed."""
    try:
        yield from map(utf8, lines(path))
    except NctrError as error:
        raise NctrError(f"{path}: {error}; save it as CSV UTF-8") from None


class Chunk:
    """Some rows of a table. A cell that cannot be read drops its row, with a warning that gives the line."""

    def __init__(self, table: "Table", lines: list[int], rows: list[list[str]]) -> None:
        self.lines, self._rows, self._table = lines, rows, table
        self.good = np.ones(len(rows), bool)

    def text(self, column: int) -> list[str]:
        return [row[column].strip() for row in self._rows]

    def drop(self, row: int, cause: str) -> None:
        if self.good[row]:
            self.good[row] = False
            self._table.warn(f"{self._table.path}, line {self.lines[row]}: {cause}")

    def numbers(self, column: int) -> np.ndarray:
        """One column, with NaN for a blank."""
        return self.matrix([column])[:, 0]

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        cells = [[row[column] for column in columns] for row in self._rows]
        if self._table.decimal == ".":
            try:
                return np.array(cells, float)
            except ValueError:
                pass
        values = np.full((len(cells), len(columns)), np.nan)
        for row, place in np.ndindex(values.shape):
            try:
                values[row, place] = self._table.number(cells[row][place], self.lines[row])
            except NctrError:
                raise
            except ValueError:
                self.drop(row, f"{self._table.name(columns[place])} is {cells[row][place]!r:.40}, not a number")
        return values


class _Layout(NamedTuple):
    separator: str
    first: int  # the number of rows above the headings, or above the data where there are none
    cells: list[str]


class Table:
    """`is_heading` picks the row of headings by its keys. Iterate for the rows under it, in chunks.

    With `optional`, a table that starts with a row of numbers has no headings, and `headings` is empty.
    """

    def __init__(
        self, path: Path, is_heading: Callable[[list[str]], bool], warn: Callable[[str], None], optional: bool = False
    ) -> None:
        self.path, self.warn = path, warn
        top = list(itertools.islice(text_lines(self.path), LOOK_LINES))
        found = [layout for separator in SEPARATORS if (layout := _layout(top, separator, is_heading, optional))]
        if not any(len(one.cells) > 1 for one in found):
            found += filter(None, [_layout(top, " ", is_heading, optional)])
        if not found:
            raise NctrError(f"{path}: no row of headings that nctr knows is in its first {LOOK_LINES} lines")
        # A decimal comma cuts a line into more pieces than its real separator does, but leaves that in them.
        headed = [one for one in found if len(one.cells) > 1 and not _is_data(one.cells)]
        best = max(headed or found, key=lambda one: (len(one.cells) > 1 and one.separator != ",", len(one.cells)))
        has_headings = not (optional and _is_data(best.cells))
        self.headings = [cell.strip() for cell in best.cells] if has_headings else []
        self.keys, self.width = list(map(key, self.headings)), len(best.cells)
        self._separator, self._skip = best.separator, best.first + has_headings
        self.decimal = self._decimal_mark()

    def name(self, column: int) -> str:
        return self.headings[column] if self.headings else f"column {column + 1}"

    def number(self, cell: str, line: int) -> float:
        text = unicodedata.normalize("NFKC", cell).strip().translate(_GROUPING)
        if text.lower() in BLANKS:
            return np.nan
        if self.decimal is None and "," in text:
            raise NctrError(f"{self.path}, line {line}: is {cell!r} decimal or in thousands? Save plain numbers")
        if _GROUPED[self.decimal or "."].fullmatch(text):
            text = text.replace("." if self.decimal == "," else ",", "")
        return float(text.replace(",", ".") if self.decimal == "," else text)

    def __iter__(self) -> Iterator[Chunk]:
        return self._chunks(self.warn)

    def quietly(self) -> Iterator[Chunk]:
        """The rows once more, without reporting the bad ones again."""
        return self._chunks(lambda _: None)

    def _chunks(self, warn: Callable[[str], None]) -> Iterator[Chunk]:
        rows = self._rows(warn)
        while some := list(itertools.islice(rows, max(16, CHUNK_CELLS // self.width))):
            yield Chunk(self, [line for line, _ in some], [row for _, row in some])

    def _rows(self, warn: Callable[[str], None]) -> Iterator[tuple[int, list[str]]]:
        """Each line is read by itself, so that a stray quote costs one row and not all that follow."""
        for number, line in itertools.islice(enumerate(text_lines(self.path), 1), self._skip, None):
            row = _cells(line, self._separator)
            if not any(map(str.strip, row)) or row[0].startswith("#"):
                continue
            if len(row) < self.width or any(map(str.strip, row[self.width :])):
                warn(f"{self.path}, line {number}: it has {len(row)} cells, and the table has {self.width}")
            elif (
                not self.headings
                or row[0].strip() != self.headings[0]
                or list(map(key, row[: self.width])) != self.keys
            ):
                yield number, row

    def _decimal_mark(self) -> str | None:
        """What the first rows show to be the decimal mark; None if they leave it open."""
        rows = itertools.islice(self._rows(lambda _: None), 1 + 20_000 // self.width)
        cells = [cell.strip().translate(_GROUPING) for _, row in rows for cell in row]
        points, commas = (sum(bool(_DECIMAL[mark].fullmatch(cell)) for cell in cells) for mark in ".,")
        if points != commas:
            return "." if points > commas else ","
        return None if any("," in cell for cell in cells) else "."


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split() or [""]
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _layout(top: list[str], separator: str, is_heading: Callable[[list[str]], bool], optional: bool) -> _Layout | None:
    rows = [_cells(line, separator) for line in top]
    widths = [len(_trimmed(row)) for row in rows]
    for number, row in enumerate(map(_trimmed, rows)):
        below = max(widths[number + 1 :], key=lambda width: (width > 0, widths.count(width)), default=0)
        if row and len(row) >= below and (is_heading(list(map(key, row))) or (optional and _is_data(row))):
            return _Layout(separator, number, row)
    return None


def _trimmed(row: list[str]) -> list[str]:
    while row and not row[-1].strip():
        row = row[:-1]
    return row


def _is_data(cells: list[str]) -> bool:
    """Numbers, but for a label at one end; and not the column numbers that pandas writes as headings."""
    numeric = [cell.strip() for cell in cells if re.fullmatch(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", cell, re.IGNORECASE)]
    counting = any(numeric == list(map(str, range(start, start + len(numeric)))) for start in (0, 1))
    return len(numeric) >= max(1, len(cells) - 1) and not (counting and len(numeric) > 2)
