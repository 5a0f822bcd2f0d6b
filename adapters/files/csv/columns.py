"""Which column of a table holds which field, and in what unit. A unit is never guessed."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.csv.tables import BLANKS, Chunk, Table, key
from nctr.adapters.files.csv.times import UNITS_S, TimeColumn
from nctr.engine.errors import NctrError, suggest

Units = Mapping[str, float | Callable[[np.ndarray], np.ndarray]]  # by key: the factor to SI, or a function

FOOT_M, NAUTICAL_MILE_M = 0.3048, 1852.0
KNOT_MPS = NAUTICAL_MILE_M / 3600


def _spellings(*groups: tuple[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in groups for name in names.split()}


LENGTH = _spellings(
    ("m metres meters", 1), ("ft feet", FOOT_M), ("km", 1000), ("nm nmi", NAUTICAL_MILE_M), ("fl", 100 * FOOT_M)
)
SPEED = _spellings(
    ("mps m_s", 1), ("kt kts kn knots", KNOT_MPS), ("kmh km_h kph", 1 / 3.6), ("mph", 0.44704),
    ("fpm ft_min", FOOT_M / 60), ("fps ft_s", FOOT_M),
)  # fmt: skip
ANGLE = _spellings(("deg degrees", 1), ("rad radians", 180 / np.pi))
AREA: Units = {"m2": 1, "m_2": 1, "sqm": 1, "dbsm": lambda db: 10 ** (db / 10)}
TIME = UNITS_S | {"dmy": 1, "mdy": 1, "utc": 1}

_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "1", "1.0"), 1.0) | dict.fromkeys(
    ("false", "no", "off", "n", "0", "0.0"), 0.0
)


class Field(NamedTuple):
    names: str  # its headings' keys without their units, the preferred first
    units: Units = MappingProxyType({})
    usual: str | None = None  # the unit that goes without saying, if there is one


class Column(NamedTuple):
    place: int
    unit: str | None


ROW_FIELDS = {
    "t": Field("t time timestamp time_stamp datetime date_time utc epoch date", TIME),
    "track": Field("track_id trackid track_number icao24 icao hex hexident flight_id track id callsign"),
    "source": Field("source"),
    "label": Field("label labels class intent intention"),
}


def matches(field: Field, keys: Sequence[str]) -> list[Column]:
    """The columns whose heading is one of the field's names, with or without one of its units."""
    return [
        Column(place, unit or None)
        for name in field.names.split()
        for place, heading in enumerate(keys)
        if heading == name + (f"_{unit}" if (unit := heading[len(name) + 1 :]) in field.units else "")
    ]


class Columns:
    """A table's fields. `given` are the user's own `--column FIELD=NAME[:UNIT]`, which come first."""

    def __init__(self, table: Table, fields: Mapping[str, Field], given: Mapping[str, str]) -> None:
        self._table, self._fields = table, {**ROW_FIELDS, **fields}
        chosen = dict(self._given(name, text) for name, text in given.items())
        taken = {column.place for column in chosen.values() if column}
        self.found: dict[str, Column] = {name: column for name, column in chosen.items() if column}
        for name, field in self._fields.items():
            options = [one for one in matches(field, table.keys) if one.place not in taken]
            if name not in chosen and options:
                if table.keys.count(table.keys[options[0].place]) > 1:
                    raise NctrError(f"{table.path}: two columns are called {table.name(options[0].place)!r}")
                self.found[name] = options[0]
                taken.add(options[0].place)
        self._time = None
        if time := self.found.get("t"):
            date = table.keys.index("date") if "date" in table.keys and table.keys[time.place] == "time" else None
            self._time = TimeColumn(table, time.place, None if time.unit == "utc" else time.unit, date)

    def _given(self, name: str, text: str) -> tuple[str, Column | None]:
        known = {alias: one for one, field in self._fields.items() for alias in (one, *field.names.split()[:2])}
        if name not in known:
            raise NctrError(f"--column: no field {name!r}; {suggest(name, self._fields)}")
        name, table = known[name], self._table
        if not text:
            return name, None
        heading, _, unit = (text, "", "") if key(text) in table.keys or ":" not in text else text.rpartition(":")
        if key(heading) not in table.keys:
            raise NctrError(f"{table.path} has no column {heading!r}; {suggest(heading, table.headings)}")
        units = self._fields[name].units
        if unit and key(unit) not in units:
            raise NctrError(f"--column: {name} cannot be in {unit!r}; {suggest(key(unit), units)}")
        named = max((one for one in units if key(heading).endswith(f"_{one}")), key=len, default=None)
        return name, Column(table.keys.index(key(heading)), key(unit) or named)

    def require_units(self, layout: Mapping[str, str]) -> None:
        """Settle each unit, from the layout's where a heading has none."""
        for name, column in self.found.items():
            field, heading = self._fields[name], self._table.name(column.place)
            unit = column.unit or layout.get(name) or field.usual
            if field.units and unit is None and name != "t":
                example = f"--column '{name}={heading}:{next(iter(field.units))}'"
                raise NctrError(f"{self._table.path}: {heading} does not say its unit; give it, as in {example}")
            self.found[name] = column._replace(unit=unit)

    def times(self, chunk: Chunk) -> np.ndarray | None:
        return self._time.read(chunk) if self._time else None

    def text(self, chunk: Chunk, name: str) -> np.ndarray | None:
        if name not in self.found:
            return None
        cells = chunk.text(self.found[name].place)
        if name != "label" and "" in cells:
            for row in [row for row, cell in enumerate(cells) if not cell]:
                chunk.drop(row, f"it has no {name}")
        return np.array(cells, str)

    def values(self, chunk: Chunk, name: str) -> np.ndarray:
        """A field in SI units, or as 0 and 1 where it has no units. NaN is a blank."""
        place, unit = self.found[name]
        if unit is not None:
            convert = self._fields[name].units[unit]
            return convert(chunk.numbers(place)) if callable(convert) else chunk.numbers(place) * convert
        cells = [cell.lower() for cell in chunk.text(place)]
        for row, cell in enumerate(cells):
            if cell not in _FLAGS and cell not in BLANKS:
                chunk.drop(row, f"{self._table.name(place)} is {cell!r:.40}, not true or false")
        return np.array([_FLAGS.get(cell, np.nan) for cell in cells])
