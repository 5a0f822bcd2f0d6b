"""Times as files spell them, in seconds. A time with no zone is UTC."""

import re
from datetime import datetime

import numpy as np

from nctr.adapters.files.csv.tables import BLANKS, Chunk, Table
from nctr.adapters.iso_times import parse_iso, zoned
from nctr.engine.errors import NctrError

DAY_S = 86_400.0
LATEST_S = 1e11  # the year 5138: a later time is in a smaller unit
UNITS_S = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": DAY_S}

_NUMBER = re.compile(r"[-+]?[\d.,' ]+(e[-+]?\d+)?", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}\b")
_EPOCH = datetime(1970, 1, 1)


def nearest_day(time_of_day_s: float, near_s: float) -> float:
    """The moment with that time of day that is closest to `near_s`. This carries a clock over midnight."""
    return time_of_day_s + DAY_S * round((near_s - time_of_day_s) / DAY_S)


class TimeColumn:
    """A table's times: numbers, or dates and times in one column or two."""

    def __init__(self, table: Table, column: int, unit: str | None = None, date_column: int | None = None) -> None:
        self._table, self._column, self._unit, self._date_column = table, column, unit, date_column
        self._day_first: bool | None = None
        self._latest: float | None = None

    def read(self, chunk: Chunk) -> np.ndarray:
        cells = chunk.text(self._column)
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) and not _NUMERIC_DATE.match(cell) for cell in cells[:50]) > len(
            cells[:50]
        ):
            t = self._numbers(chunk)
        else:
            t = np.array([self._parsed(chunk, row, cell) for row, cell in enumerate(self._spelled(chunk))])
        for row in np.flatnonzero(~np.isfinite(t)).tolist():
            chunk.drop(row, "it has no time")
        return t

    def _numbers(self, chunk: Chunk) -> np.ndarray:
        t = chunk.numbers(self._column)
        if self._unit is None and len(known := t[np.isfinite(t)]):
            middle, name = np.median(known), self._table.name(self._column)
            days = 30_000 < middle < 60_000 and 0 < np.ptp(known) < 1 and np.median(np.abs(np.diff(known))) < 1e-3
            if middle > LATEST_S or days:
                raise NctrError(
                    f"{self._table.path}: {name} of {middle:.15g} does not look like seconds; "
                    f"give its unit, as in --column 't={name}:{'days' if days else 'ms'}'"
                )
        return t * UNITS_S[self._unit or "s"]

    def _spelled(self, chunk: Chunk) -> list[str]:
        cells = chunk.text(self._column)
        if self._date_column is None:
            return cells
        return [f"{date} {cell}" for date, cell in zip(chunk.text(self._date_column), cells)]

    def _parsed(self, chunk: Chunk, row: int, cell: str) -> float:
        if cell.lower() in BLANKS:
            return np.nan
        try:
            moment = parse_iso(cell)
        except ValueError:
            from dateutil import parser

            day_first = self._is_day_first(cell, chunk.lines[row]) if _NUMERIC_DATE.match(cell) else False
            try:
                moment = zoned(parser.parse(cell, default=_EPOCH, dayfirst=day_first))
            except (ValueError, OverflowError):
                chunk.drop(row, f"{cell!r:.40} is not a time")
                return np.nan
        t = moment.timestamp()
        if moment.date() == _EPOCH.date():  # a time of day alone
            t = self._latest = t if self._latest is None else nearest_day(t, self._latest)
        return t

    def _is_day_first(self, cell: str, line: int) -> bool:
        """Settled by `--column`, or by any date in the file that can be read only one way."""
        if self._day_first is None and self._unit in ("dmy", "mdy"):
            self._day_first = self._unit == "dmy"
        if self._day_first is None:
            quiet = self._table.quietly()
            dates = (_NUMERIC_DATE.match(one) for chunk in quiet for one in self._spelled(chunk))
            pairs = {(int(date[1]), int(date[2])) for date in dates if date}
            first, second = (max(numbers) > 12 for numbers in zip(*pairs))
            if first == second and any(a != b for a, b in pairs):
                name = self._table.name(self._column)
                raise NctrError(
                    f"{self._table.path}, line {line}: is {cell!r} day first or month first? "
                    f"Say --column 't={name}:dmy' or --column 't={name}:mdy'"
                )
            self._day_first = first
        return self._day_first
