"""ASTERIX system tracks (CAT062), radar tracks (CAT048) and ADS-B (CAT021), as kinematics."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from nctr.adapters.files.csv.columns import FOOT_M, NAUTICAL_MILE_M
from nctr.adapters.files.csv.times import nearest_day
from nctr.adapters.rows import Row
from nctr.engine.block import END
from nctr.engine.errors import NctrError, suggest

EDITIONS = {21: "2.6", 48: "1.32", 62: "1.20"}  # each also reads the earlier editions that are in use
EARTH_RADIUS_M = 6_371_000.0
MAX_ADDRESSES = 2**17  # remembered, to notice a track number that passes to another aircraft


class Decoder:
    """Holds what links one record to the next: the day, and which aircraft has which track number.

    `editions` may hold `cat021`, `cat048` or `cat062`. `bad` is told of each record that is of no use.
    """

    def __init__(self, editions: dict[str, Any], bad: Callable[[str], None]) -> None:
        from asterix import generated

        self._bad = bad
        self._specifications = {}
        for category, usual in EDITIONS.items():
            prefix = f"Cat_{category:03}_"
            known = {
                k.removeprefix(prefix).replace("_", "."): v for k, v in vars(generated).items() if k.startswith(prefix)
            }
            edition = str(editions.get(f"cat{category:03}", usual))
            edition = edition if edition in known else f"{edition}0"  # 1.20 arrives as the number 1.2
            if edition not in known:
                raise NctrError(f"CAT{category:03} has no such edition; {suggest(edition, known)}")
            self._specifications[category] = known[edition]
        self._latest: float | None = None
        self._addresses: dict[str, float] = {}

    def rows(self, data: bytes, where: Callable[[int], str], now: float | None = None) -> Iterator[Row]:
        """The rows of whole data blocks. `now` gives the date; without it, times count from the first midnight."""
        from asterix.base import Bits

        start = 0
        while start < len(data):
            category, length = data[start], int.from_bytes(data[start + 1 : start + 3])
            if length < 3 or start + length > len(data):
                self._bad(f"{where(start)}: not a whole ASTERIX data block")
                return
            if category in self._specifications:
                try:
                    body = Bits.from_bytes(data[start + 3 : start + length])
                    records = self._specifications[category].cv_uap.parse(body)
                except Exception as error:  # libasterix returns most of its errors, and raises a few
                    records = error
                if isinstance(records, Exception):
                    self._bad(f"{where(start)}: CAT{category:03} cannot be read ({records}); is it another edition?")
                    records = []
                for record in records:
                    yield from self._record(category, _Items(record), where(start), now)
            start += length

    def _record(self, category: int, items: "_Items", where: str, now: float | None) -> Iterator[Row]:
        number, time_of_day, address, is_last, columns = _CATEGORIES[category](items)
        if math.isnan(number + time_of_day):
            self._bad(f"{where}: a CAT{category:03} record has no track number or no time")
            return
        near = self._latest if now is None else now
        t = self._latest = time_of_day if near is None else nearest_day(time_of_day, near)
        station = "-".join(f"{items['010', part]:.0f}" for part in ("SAC", "SIC"))
        source = f"cat{category:03}-{station}"
        track = f"{int(number):06x}" if category == 21 else f"{station}-{number:.0f}"  # each station counts for itself
        if not math.isnan(address):
            if self._addresses.pop(track, address) != address:
                yield Row(END, source, track, t)
            if len(self._addresses) >= MAX_ADDRESSES:
                del self._addresses[next(iter(self._addresses))]
            self._addresses[track] = address
        if not math.isnan(next(iter(columns.values()))):
            yield Row("kinematics", source, track, t, columns)
        elif not is_last:
            self._bad(f"{where}: a CAT{category:03} record has no position or no height")
        if is_last:
            self._addresses.pop(track, None)
            yield Row(END, source, track, t)


class _Items:
    """A record's values in the specification's units, by item and subitem; NaN where one is absent."""

    def __init__(self, record: Any) -> None:
        self._record = record

    def __getitem__(self, path: str | tuple[str, ...]) -> float:
        value = self._record
        for name in (path,) if isinstance(path, str) else path:
            try:
                item = value.get_item(name)
            except (KeyError, AttributeError):  # not in this edition
                return math.nan
            if item is None:
                return math.nan
            value = item.variation
        content: Any = getattr(value, "content", None)
        return content.as_quantity() if hasattr(content, "as_quantity") else value.as_uint()


def _first(*values: float) -> float:
    return next((value for value in values if not math.isnan(value)), math.nan)


# The track's number, the time of day, the aircraft's address, whether the track ends, and the columns.
_Record = tuple[float, float, float, bool, dict[str, float]]


def _cat048(items: _Items) -> _Record:
    """The radar is taken to be at the site, and at sea level. Up is from its horizontal plane."""
    range_m, azimuth_deg = items["040", "RHO"] * NAUTICAL_MILE_M, items["040", "THETA"]
    alt_m = _first(items["090", "FL"] * 100, items["110", "3DH"]) * FOOT_M
    up_m = min((alt_m**2 - range_m**2) / (2 * EARTH_RADIUS_M) + alt_m, range_m)
    level_m = math.sqrt(max(range_m**2 - up_m**2, 0))
    columns = {
        "east_m": level_m * math.sin(math.radians(azimuth_deg)),
        "north_m": level_m * math.cos(math.radians(azimuth_deg)),
        "up_m": up_m,
        "speed_mps": items["200", "GSP"] * NAUTICAL_MILE_M,
        "heading_deg": items["200", "HDG"],
        "range_m": range_m,
        "azimuth_deg": azimuth_deg,
        "alt_m": alt_m,
    }
    return items["161", "TRN"], items["140"], items["220"], items["170", "TRE"] == 1, columns


def _cat062(items: _Items) -> _Record:
    east_mps, north_mps = items["185", "VX"], items["185", "VY"]
    alt_m = _first(items["130"], items["135", "CTB"] * 100, items["136"] * 100) * FOOT_M
    if math.isnan(items["105", "LAT"]):  # on the system's own plane, whose centre is taken to be the site
        east_m, north_m = items["100", "X"], items["100", "Y"]
        up_m = alt_m - (east_m**2 + north_m**2) / (2 * EARTH_RADIUS_M)
        position = {"up_m": up_m, "east_m": east_m, "north_m": north_m}
    else:
        position = {"alt_m": alt_m, "lat_deg": items["105", "LAT"], "lon_deg": items["105", "LON"]}
    columns = position | {
        "speed_mps": math.hypot(east_mps, north_mps),
        "heading_deg": math.degrees(math.atan2(east_mps, north_mps)) % 360,
        "climb_mps": items["220"] * FOOT_M / 60,
    }
    return items["040"], items["070"], items["380", "ADR"], items["080", "TSE"] == 1, columns


def _cat021(items: _Items) -> _Record:
    lat_deg, lon_deg = (_first(items["131", part], items["130", part]) for part in ("LAT", "LON"))
    columns = {
        "lat_deg": lat_deg,
        "lon_deg": lon_deg,
        "alt_m": _first(items["140"], items["145"] * 100, 0 if items["040", "GBS"] == 1 else math.nan) * FOOT_M,
        "speed_mps": items["160", "GS"] * NAUTICAL_MILE_M,
        "heading_deg": items["160", "TA"],
        "climb_mps": _first(items["157", "GVR"], items["155", "BVR"]) * FOOT_M / 60,
    }
    return items["080"], _first(items["071"], items["073"], items["077"], items["030"]), math.nan, False, columns


_CATEGORIES = {21: _cat021, 48: _cat048, 62: _cat062}
