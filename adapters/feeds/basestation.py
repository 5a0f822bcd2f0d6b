"""BaseStation (SBS-1) text, as ADS-B receivers serve it on port 30003, as kinematics."""

import math

from nctr.adapters.files.csv.columns import FOOT_M, KNOT_MPS
from nctr.adapters.iso_times import parse_iso
from nctr.adapters.rows import Row
from nctr.engine.errors import NctrError

VELOCITY_LASTS_S = 10.0
MAX_AIRCRAFT = 2**16
_NO_VELOCITY = dict.fromkeys(("speed_mps", "heading_deg", "climb_mps"), math.nan)


class Decoder:
    """Position and velocity come in separate messages. Each position is a row, with the latest velocity."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._velocities: dict[str, tuple[float, dict[str, float]]] = {}

    def row(self, line: str, now: float | None = None) -> Row | None:
        """Receivers write their local time. Given the true time `now`, their offset from UTC is taken out."""
        fields = [field.strip() for field in line.split(",")]
        if fields[0].upper() in ("", "SEL", "ID", "AIR", "STA", "CLK"):
            return None
        if fields[0].upper() != "MSG" or len(fields) < 17 or not fields[4]:
            raise NctrError("it is not a BaseStation message")
        try:
            t = parse_iso(f"{fields[6].replace('/', '-')}T{fields[7]}").timestamp()
            feet, knots, heading_deg, lat_deg, lon_deg, fpm = (float(one.rstrip("H") or "nan") for one in fields[11:17])
        except ValueError as error:
            raise NctrError(str(error)) from None
        track = fields[4].lower()
        if now is not None and abs(now - t) < 15 * 3600:
            t += 900 * round((now - t) / 900)
        if not math.isnan(knots):
            self._velocities.pop(track, None)
            if len(self._velocities) >= MAX_AIRCRAFT:
                del self._velocities[next(iter(self._velocities))]
            self._velocities[track] = t, dict(zip(_NO_VELOCITY, (knots * KNOT_MPS, heading_deg, fpm * FOOT_M / 60)))
        if math.isnan(lat_deg + lon_deg):
            return None
        then, velocity = self._velocities.get(track, (t, _NO_VELOCITY))
        on_ground = fields[1] == "2" and math.isnan(feet)
        position = {"lat_deg": lat_deg, "lon_deg": lon_deg, "alt_m": 0.0 if on_ground else feet * FOOT_M}
        return Row(
            "kinematics",
            self._source,
            track,
            t,
            position | (velocity if t - then <= VELOCITY_LASTS_S else _NO_VELOCITY),
        )
