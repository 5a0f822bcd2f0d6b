"""CSV of positions, or of samples: several to a row, or one for each band."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files.csv.columns import ANGLE, AREA, LENGTH, ROW_FIELDS, SPEED, Columns, Field, matches
from nctr.adapters.files.csv.tables import Chunk, Table, key
from nctr.adapters.files.datasets import DataSet, row_period_s
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers import kinematics
from nctr.engine.recognizers.installed import installed

SUFFIXES = (".csv", ".tsv", ".txt")

TRACK_FIELDS = {
    "lat_deg": Field("lat latitude", ANGLE, "deg"),
    "lon_deg": Field("lon longitude long lng", ANGLE, "deg"),
    "alt_m": Field("alt altitude geoaltitude geo_altitude alt_geom baroaltitude baro_altitude alt_baro height", LENGTH),
    "east_m": Field("east", LENGTH),
    "north_m": Field("north", LENGTH),
    "up_m": Field("up", LENGTH),
    "speed_mps": Field("speed groundspeed ground_speed velocity gs", SPEED),
    "heading_deg": Field("heading course true_track track hdg", ANGLE, "deg"),
    "climb_mps": Field("climb vertical_rate verticalrate vertrate vertical_speed climb_rate", SPEED),
    "rcs_m2": Field("rcs", AREA),
    "acceleration_mps2": Field("acceleration", {"mps2": 1.0, "m_s2": 1.0, "g": 9.80665}),
    "manoeuvre": Field("manoeuvre", {"code": 1.0}, "code"),
    "wind_mps": Field("wind wind_speed", SPEED),
    "wind_from_deg": Field("wind_from wind_direction", ANGLE, "deg"),
    "air_radar": Field("air_radar"),
    "ground_radar": Field("ground_radar"),
    "jamming": Field("jamming"),
    "fighter": Field("fighter"),  # for training, these two stand in for a fused identity
    "airliner": Field("airliner"),
}
# Exports that leave their units out, by headings that only they have together.
_SI = {"alt_m": "m", "speed_mps": "mps", "climb_mps": "mps"}
LAYOUTS = (
    ({"icao24", "velocity", "vertrate"}, _SI),  # OpenSky's history
    ({"icao24", "velocity", "true_track", "vertical_rate"}, _SI),  # OpenSky's live states
    (
        {"icao24", "timestamp", "groundspeed", "vertical_rate"},
        {"alt_m": "ft", "speed_mps": "kt", "climb_mps": "fpm"},
    ),  # traffic
)
SAMPLE_FIELDS = {
    "x": Field("x intensity radiant_intensity value", {"w_sr": 1.0}, "w_sr"),
    "aspect_deg": Field("aspect aspect_angle", ANGLE, "deg"),
    "band_um": Field("band_um band"),
    "cell_m": Field("cell cell_size", LENGTH),
    "rate_hz": Field("rate", {"hz": 1.0}),
    "scale": Field("scale"),
}
_BAND = re.compile(r"(\d+(?:[.,]\d+)?)\s*(?:-|_|to|\N{EN DASH}|\s)\s*(\d+(?:[.,]\d+)?)[\s_]*([uµμ]m)?", re.IGNORECASE)


def read_spreadsheet(path: Path, options: ReadOptions) -> Iterator[DataSet]:
    named = {key(text.partition(":")[0]) for text in options.columns.values()}

    def is_heading(keys: list[str]) -> bool:
        known = sum(bool(matches(field, keys)) for field in (ROW_FIELDS | TRACK_FIELDS | SAMPLE_FIELDS).values())
        return known + len(named.intersection(keys)) >= min(2, len(keys)) or len(_numbered(keys)) > 2

    table = Table(path, is_heading, options.bad_row, optional=True)
    positions = kinematics.TOPIC.main
    has_position = any(matches(TRACK_FIELDS[name], table.keys) for name in positions)
    is_tracks = (
        options.kind == kinematics.TOPIC.name or has_position or {"lat", "east", *positions} & options.columns.keys()
    )
    found = False
    for data in (_tracks if is_tracks else _samples)(table, options):
        found |= len(data.block) > 0
        yield data
    if not found:
        raise NctrError(f"{path} holds no rows that can be read")


def _tracks(table: Table, options: ReadOptions) -> Iterator[DataSet]:
    columns = Columns(table, TRACK_FIELDS, options.columns)
    columns.require_units(next((units for keys, units in LAYOUTS if keys <= set(table.keys)), {}))
    position = ("east_m", "north_m", "up_m") if "lat_deg" not in columns.found else ("lat_deg", "lon_deg", "alt_m")
    for name in ("t", *position):
        if name not in columns.found:
            raise NctrError(f"{table.path} has no column for {name}; name it with --column {name}=NAME[:UNIT]")
    for chunk in table:
        values = {name: columns.values(chunk, name) for name in TRACK_FIELDS if name in columns.found}
        for row in np.flatnonzero(np.isnan(values[position[0]] + values[position[1]])).tolist():
            chunk.drop(row, "it has no position")
        if (track := columns.text(chunk, "track")) is None:
            track = np.array(options.stand_in_tracks(table.path.stem, kinematics.TOPIC.name, (), chunk.lines))
        yield _data_set(table, chunk, columns, kinematics.TOPIC.name, track, None, values, options.meta)


def _samples(table: Table, options: ReadOptions) -> Iterator[DataSet]:
    columns = Columns(table, SAMPLE_FIELDS, options.columns)
    columns.require_units({})
    bands = {place: band for place, name in enumerate(table.headings) if (band := _band(name, unit_needed=True))}
    samples = _in_order(table, _numbered(table.keys)) if not bands else []
    signs = {*columns.found, *options.meta, *(["band_um"] if bands else [])}
    try:
        kind = options.kind_of(signs | ({"rate_hz"} if "x" in columns.found and not samples else set()))
    except NctrError as error:
        raise NctrError(f"{table.path}: {error}") from None
    if table.headings and not (samples or bands or "x" in columns.found):
        raise NctrError(f"{table.path} has no numbered columns of samples, such as x0, x1, ..., and no column x")

    done, meta = 0, dict[str, Any]()
    if options.transpose:
        yield _transposed(table, kind, options)
        return
    labelled = None
    for chunk in table:
        if not table.headings and not samples:
            labelled = _label_column(chunk, table.width)
            samples = [place for place in range(table.width) if place != labelled]
        label = None if labelled is None else _names(chunk.text(labelled))
        x = chunk.matrix(samples) if samples else chunk.matrix(list(bands) or [columns.found["x"].place])
        values = {"x": x.astype(np.float32) if len(samples) > 1 else x[:, 0]}
        if "aspect_deg" in columns.found:
            values["aspect_deg"] = columns.values(chunk, "aspect_deg")
        if "band_um" in columns.found:
            values["band_um"] = _bands(chunk, columns.found["band_um"].place)
        _read_meta(table, chunk, columns, meta)
        numbers, done = done + np.arange(len(x)), done + len(x)
        if (track := columns.text(chunk, "track")) is None:
            track = np.array(options.stand_in_tracks(table.path.stem, kind, values["x"].shape[1:], numbers.tolist()))
        t = numbers * row_period_s(kind, values["x"].shape, meta | options.meta)
        for place, band in enumerate(bands.values()):
            values |= {"x": x[:, place], "band_um": np.tile(band, (len(x), 1))}
            data = _data_set(table, chunk, columns, kind, track, t, values, meta | options.meta)
            yield data.take(np.flatnonzero(~np.isnan(data.block.columns[_main(kind)])))  # a band may miss a sample
        if not bands:
            data = _data_set(table, chunk, columns, kind, track, t, values, meta | options.meta)
            yield data if label is None else data._replace(label=label[chunk.good])


def _data_set(
    table: Table, chunk: Chunk, columns: Columns, kind: str, track: Any, t: np.ndarray | None,
    values: dict[str, np.ndarray], meta: dict[str, Any],
) -> DataSet:  # fmt: skip
    """The chunk's good rows. `t` stands in where the table has no times."""
    times, label, sources = columns.times(chunk), columns.text(chunk, "label"), columns.text(chunk, "source")
    values = {_main(kind) if name == "x" else name: column for name, column in values.items()}
    block = Block(kind, table.path.stem, track, t if times is None else times, values, meta)
    return DataSet(block, label, sources).take(np.flatnonzero(chunk.good))


def _main(kind: str) -> str:
    """What the table's samples are called in rows of this kind."""
    return installed().topic(kind).main[-1]


def _numbered(keys: list[str]) -> list[int]:
    """The columns of the commonest run of headings that differ only in a number: x0, x1, ..."""
    patterns = [re.sub(r"\d+(_\d+)?", "#", one) for one in keys]
    common = Counter(pattern for pattern in patterns if "#" in pattern).most_common(1)
    return [place for place, pattern in enumerate(patterns) if common and common[0][1] > 1 and pattern == common[0][0]]


def _in_order(table: Table, places: list[int]) -> list[int]:
    """By the number in each heading, since a sort by name puts x10 before x2."""

    def number(place: int) -> float:
        found = re.search(r"((?<!\w)-)?\d+([.,]\d+)?", table.headings[place])
        return float(found[0].replace(",", ".")) if found else 0.0

    return sorted(places, key=number)


def _label_column(chunk: Chunk, width: int) -> int | None:
    """Without headings: a column of names at either end, or of whole numbers beside a column of fractions."""
    ends = ((0, 1), (width - 1, width - 2)) if width > 2 else ()
    for place, _ in ends:
        if re.match(r"(?!nan$|inf$)[^\W\d]|\d+[^\W\de]", chunk.text(place)[0], re.IGNORECASE):
            return place
    for place, beside in ends:
        whole = np.mean(chunk.matrix([place, beside]) % 1 == 0, axis=0)
        if len(chunk.lines) > 4 and whole[0] == 1 and whole[1] < 0.1:
            return place
    return None


def _names(cells: list[str]) -> np.ndarray:
    """NumPy writes the label 3 as 3.000e+00."""
    return np.array([f"{float(one):.0f}" if re.fullmatch(r"-?\d+\.\d*(e[-+]\d+)?", one) else one for one in cells])


def _transposed(table: Table, kind: str, options: ReadOptions) -> DataSet:
    if table.headings:
        raise NctrError(f"{table.path} has headings, and --transpose is for a table of numbers alone")
    x = np.vstack([chunk.matrix(range(table.width)) for chunk in table]).T.astype(np.float32)
    track = options.stand_in_tracks(table.path.stem, kind, x.shape[1:], range(len(x)))
    t = np.arange(len(x)) * row_period_s(kind, x.shape, options.meta)
    return DataSet(Block(kind, table.path.stem, track, t, {_main(kind): x}, options.meta))


def _read_meta(table: Table, chunk: Chunk, columns: Columns, meta: dict[str, Any]) -> None:
    """Columns that repeat one meta value on every row."""
    for name in columns.found.keys() & {"cell_m", "rate_hz", "scale"}:
        cells = chunk.text(columns.found[name].place) if name == "scale" else columns.values(chunk, name).tolist()
        given = {one.lower() if name == "scale" else one for one in cells if one and one == one}
        if len(given := given | {meta.get(name)} - {None}) > 1:
            raise NctrError(f"{table.path}: {name} differs between rows; use a file for each value")
        meta.update(dict.fromkeys([name], *given) if given else {})


def _band(text: str, unit_needed: bool = False) -> tuple[float, float] | None:
    found = _BAND.search(text)
    if not found or (unit_needed and not found[3]):
        return None
    return float(found[1].replace(",", ".")), float(found[2].replace(",", "."))


def _bands(chunk: Chunk, place: int) -> np.ndarray:
    cells = chunk.text(place)
    known = {cell: _band(cell) for cell in set(cells)}
    for row, cell in enumerate(cells):
        if known[cell] is None:
            chunk.drop(row, f"{cell!r:.40} is not a band in micrometres, such as 8-12")
    return np.array([known[cell] or (np.nan, np.nan) for cell in cells])
