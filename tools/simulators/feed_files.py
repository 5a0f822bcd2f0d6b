"""Made-up rows in other people's formats, for benchmarks and tests of the readers."""

import json
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from nctr.adapters.converting import convert
from nctr.adapters.files.options import ReadOptions

TRACKS = 50
CELLS = 256


def cat062(number: int, time_of_day_s: float, lat_deg: float, lon_deg: float, last: bool = False) -> bytes:
    """A data block with one system track of station 1-2, at 10,000 ft and flying east at 100 m/s."""
    position = (round(degrees * 2**25 / 180) for degrees in (lat_deg, lon_deg))
    status = b"\x01\x40" if last else b"\x00"
    record = b"\x9b\x0d\x10\x01\x02" + round(time_of_day_s * 128).to_bytes(3)
    record += struct.pack(">iihhH", *position, 400, 0, number) + status + struct.pack(">h", 1600)
    return struct.pack(">BH", 62, 3 + len(record)) + record


def basestation(address: str, second: float, lat_deg: float, lon_deg: float) -> bytes:
    """A position at 10,000 ft, so many seconds into 2026."""
    moment = f"2026/01/01,{second // 3600:02.0f}:{second // 60 % 60:02.0f}:{second % 60:06.3f}"
    return f"MSG,3,1,1,{address},1,{moment},{moment},,10000,,,{lat_deg:.5f},{lon_deg:.5f},,,0,0,0,0\r\n".encode()


def _profiles(rows: int) -> dict[str, np.ndarray]:
    x = np.random.default_rng(0).random((rows, CELLS), np.float32).round(4)
    return {"x": x, "track": np.arange(rows) % TRACKS, "t": np.arange(rows) / TRACKS}


def _places(rows: int) -> Iterable[tuple[int, float, float, float]]:
    return ((row % TRACKS, row // TRACKS, 50 + row % TRACKS / 50, row / 1e6) for row in range(rows))


def _matlab(path: Path, rows: int) -> None:
    import scipy.io

    scipy.io.savemat(path, _profiles(rows))


def _hdf5(path: Path, rows: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.update(_profiles(rows))


def _profile_csv(path: Path, rows: int) -> None:
    header = ",".join([*(f"x{cell}" for cell in range(CELLS)), "track", "t"])
    np.savetxt(path, np.column_stack(list(_profiles(rows).values())), "%.7g", ",", header=header, comments="")


def _track_csv(path: Path, rows: int) -> None:
    lines = (f"{track},{t},{lat:.5f},{lon:.5f},3048,100\n" for track, t, lat, lon in _places(rows))
    path.write_text("track_id,time,lat,lon,altitude_m,speed_mps\n" + "".join(lines))


def _converted(path: Path, rows: int) -> None:
    _hdf5(source := path.with_name("source.h5"), rows)
    convert([source], path, ReadOptions("hrrp"))


def _sigmf(path: Path, rows: int) -> None:
    about = {"core:datatype": "ci16_le", "core:version": "1.2.0", "nctr:samples": CELLS, "nctr:prf_hz": 2e4}
    path.write_text(json.dumps({"global": about, "captures": [{"core:sample_start": 0, "core:frequency": 1e10}]}))
    np.random.default_rng(0).integers(-999, 999, (rows, CELLS, 2), "<i2").tofile(path.with_suffix(".sigmf-data"))


# By file name: what writes it, and the kind of its rows.
FILES: dict[str, tuple[Callable[[Path, int], object], str]] = {
    "profiles.npy": (lambda path, rows: np.save(path, _profiles(rows)["x"]), "hrrp"),
    "profiles.npz": (_converted, "hrrp"),
    "profiles.mat": (_matlab, "hrrp"),
    "profiles.h5": (_hdf5, "hrrp"),
    "profiles.csv": (_profile_csv, "hrrp"),
    "profiles.jsonl": (_converted, "hrrp"),
    "profiles.mcap": (_converted, "hrrp"),
    "pulses.sigmf-meta": (_sigmf, "pulses"),
    "tracks.csv": (_track_csv, "kinematics"),
    "tracks.sbs": (
        lambda path, rows: path.write_bytes(b"".join(basestation(f"{n:06X}", *rest) for n, *rest in _places(rows))),
        "kinematics",
    ),
    "tracks.ast": (lambda path, rows: path.write_bytes(b"".join(cat062(*one) for one in _places(rows))), "kinematics"),
}
