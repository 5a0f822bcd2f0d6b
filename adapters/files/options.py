"""What the user says about files, and what is assumed where neither they nor the file does."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from nctr.engine.errors import NctrError

MAX_WARNINGS = 50

# Keys that show what kind of rows a file holds. The meta keys are never columns, whatever their size.
_COLUMNS = {"evidence": ("mass",), "kinematics": ("lat_deg", "east_m"), "hrrp": ("aspect_deg",)}
_META = {
    "pulses": ("waveform", "f0_hz", "bandwidth_hz", "prf_hz", "sample_rate_hz", "pulse_s", "sweep"),
    "ir": ("band_um", "rate_hz"),
    "hrrp": ("cell_m", "scale"),
    "evidence": ("classes",),
    "kinematics": ("frequency_hz",),
}
META_KEYS = frozenset(key for keys in _META.values() for key in keys)

SETTABLE = META_KEYS | {"wind_mps", "wind_from_deg", "samples", "track", "port", "cat021", "cat048", "cat062"}


def _to_stderr(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@dataclass(frozen=True)
class ReadOptions:
    kind: str | None = None
    var: str | None = None  # the array that holds the observations
    transpose: bool = False
    meta: dict[str, Any] = field(default_factory=dict)  # replaces the file's own
    model_kind: str | None = None  # what a sole model reads
    warn: Callable[[str], None] = _to_stderr
    labels: str | None = None  # the array or the file that holds the labels
    columns: dict[str, str] = field(default_factory=dict)  # of a table: a field, and NAME or NAME:UNIT
    counts: Counter[str] = field(default_factory=Counter)  # "unreadable": the rows that were left out
    stop: threading.Event = field(default_factory=threading.Event)  # set it to end live feeds
    among_others: str | None = None  # a name for this file that no other input has, if there are others

    def stand_in_tracks(self, stem: str, kind: str, row_shape: tuple[int, ...], numbers: Iterable[int]) -> list[str]:
        """Ids for rows that have none. Rows that mean nothing alone are one track, and others each their own."""
        if kind in ("pulses", "kinematics") or (kind == "ir" and not row_shape):
            return [self.among_others or stem for _ in numbers]
        prefix = f"{self.among_others}:" if self.among_others else ""
        return [f"{prefix}{number}" for number in numbers]

    def bad_row(self, message: str) -> None:
        """Count a row that cannot be read. The first few are reported, each with its place in the file."""
        self.counts["unreadable"] += 1
        if self.counts["unreadable"] <= MAX_WARNINGS:
            self.warn(message)

    def kind_of(self, keys: Collection[str]) -> str:
        """The kind of rows that do not name one."""
        if self.kind:
            return self.kind
        keys = set(keys) - {"classes"}  # labels have those too
        if self.model_kind == "hrrp":  # and profiles may state their radar's band
            keys -= {"f0_hz", "bandwidth_hz"}
        tables = (_COLUMNS, _META)
        shown = {kind for table in tables for kind, signs in table.items() if any(key in keys for key in signs)}
        if len(shown) == 1:
            return shown.pop()
        if self.model_kind and (not shown or self.model_kind in shown):
            return self.model_kind
        raise NctrError("it does not say what kind of rows it holds; add --kind, such as --kind hrrp")
