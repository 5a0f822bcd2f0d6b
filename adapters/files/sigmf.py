"""SigMF recordings of pulses: raw complex samples, and a JSON file that describes them.

The format's own library is under the LGPL and would add nothing to `numpy.fromfile`, so it is not used.
"""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nctr.adapters.files.arrays.containers import Stored
from nctr.adapters.files.datasets import row_period_s
from nctr.adapters.iso_times import parse_iso
from nctr.engine.errors import NctrError

SUFFIXES = (".sigmf-meta", ".sigmf-data")
_DATATYPE = re.compile(r"([rc])(f32|f64|[iu]32|[iu]16|[iu]8)(_le|_be)?")


class _Segment(msgspec.Struct, rename=lambda name: f"core:{name}"):
    sample_start: int = 0
    sample_count: int | None = None
    frequency: float | None = None
    datetime: str | None = None
    header_bytes: int = 0


class _Description(msgspec.Struct, rename={"about": "global"}):
    about: dict[str, Any]
    captures: list[_Segment] = []
    annotations: list[_Segment] = []


def open_sigmf(path: Path, given: dict[str, Any]) -> dict[str, Stored]:
    """The recording as arrays, a pulse to a row. `given` is the user's meta, which may hold `samples`."""
    try:
        description = msgspec.json.decode(path.with_suffix(".sigmf-meta").read_text("utf-8-sig"), type=_Description)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NctrError(f"its metadata is not SigMF: {error}") from None
    about, captures, data = description.about, description.captures or [_Segment()], path.with_suffix(".sigmf-data")
    if not (datatype := _DATATYPE.fullmatch(str(about.get("core:datatype")))):
        raise NctrError(f"{about.get('core:datatype')!r} is not a SigMF datatype")
    if datatype[1] == "r" or about.get("core:num_channels", 1) != 1:
        holds = f"{about.get('core:num_channels', 1)} channel(s) of {'real' if datatype[1] == 'r' else 'complex'}"
        raise NctrError(f"it is valid SigMF, with {holds} samples, but radar pulses are one channel of complex I/Q")
    if any(capture.header_bytes for capture in captures):
        raise NctrError("its samples have headers between them, which nctr does not read")
    part = np.dtype(f"{'>' if datatype[3] == '_be' else '<'}{datatype[2][0]}{int(datatype[2][1:]) // 8}")
    total = data.stat().st_size // (2 * part.itemsize)

    meta = {"kind": "pulses", "sample_rate_hz": about.get("core:sample_rate"), "f0_hz": captures[0].frequency}
    meta |= {key.removeprefix("nctr:"): value for key, value in about.items() if key.startswith("nctr:")}
    first = about.get("core:offset", 0)
    starts, samples = _pulses(description, meta | given, total, first)

    def read(rows: Any) -> np.ndarray:
        with data.open("rb") as file:
            pulses = [
                (file.seek(start * 2 * part.itemsize), np.fromfile(file, part, 2 * samples))[1]
                for start in starts[rows]
            ]
        iq = np.array(pulses, np.float32) - (np.iinfo(part).max / 2 if part.kind == "u" else 0)
        return iq.astype(np.float32).view(np.complex64)

    arrays = {name: Stored.of(value) for name, value in meta.items() if value is not None and name != "samples"}
    if (t := _times(captures, starts + first, meta | given, samples)) is not None:
        arrays["t"] = Stored.of(t)
    return arrays | {"x": Stored((len(starts), samples), read)}


def _pulses(description: _Description, meta: dict[str, Any], total: int, first: int) -> tuple[np.ndarray, int]:
    """Where each pulse starts in the file, and their length."""
    marked = {one.sample_count for one in description.annotations}
    starts = np.array([one.sample_start - first for one in description.captures], int)
    if (samples := meta.get("samples")) is not None:
        if not isinstance(samples, int) or samples < 1:
            raise NctrError("samples must be a positive whole number")
        starts = np.arange(0, total, samples)
    elif len(description.annotations) > 1 and len(marked) == 1 and (samples := marked.pop()):
        starts = np.array([one.sample_start - first for one in description.annotations], int)
    elif len(starts) > 1 and len(set(np.diff(starts).tolist())) == 1 and starts[1] > starts[0]:
        samples = int(starts[1] - starts[0])
    else:
        raise NctrError("it does not mark its pulses by annotations or captures of one length; add --set samples=N")
    return starts[(starts >= 0) & (starts + samples <= total)], samples


def _times(captures: list[_Segment], starts: np.ndarray, meta: dict[str, Any], samples: int) -> np.ndarray | None:
    """By each pulse's own capture if all have a time, else by the PRF, else by the sample rate."""
    try:
        moments = [parse_iso(one.datetime).timestamp() for one in captures if one.datetime]
    except ValueError as error:
        raise NctrError(f"core:datetime: {error}") from None
    if len(moments) >= len(starts) > 1:
        return np.array(moments)[
            np.searchsorted([one.sample_start for one in captures if one.datetime], starts, "right") - 1
        ]
    origin = moments[0] if moments else 0.0
    if "prf_hz" in meta:
        return origin + np.arange(len(starts)) * row_period_s("pulses", (len(starts), samples), meta)
    rate_hz = meta.get("sample_rate_hz")
    return (
        origin + (starts - captures[0].sample_start) / rate_hz
        if isinstance(rate_hz, int | float) and rate_hz > 0
        else None
    )
