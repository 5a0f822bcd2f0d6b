"""Arrays in every container give the same rows and labels."""

import json

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from nctr import NctrError
from nctr.adapters.files.inputs import read_batches, read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.ordering import chain, row_times
from nctr.tools.simulators.feed_files import FILES
from support import public_data

X = np.arange(1, 25, dtype="f4").reshape(4, 6)
NAMES = ["tank", "jeep", "jeep", "tank"]


def read(path, **options):
    return read_data_set(path, ReadOptions(**{"kind": "hrrp"} | options))


def save_v73(path):
    """As MATLAB does it: a text header, then HDF5 with columns first and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file["profiles"] = X.T
        file["profiles"].attrs["MATLAB_class"] = np.bytes_("single")
        for number, name in enumerate(NAMES):
            file[f"#refs#/{number}"] = np.array([[ord(letter)] for letter in name], "u2")
            file[f"#refs#/{number}"].attrs["MATLAB_class"] = np.bytes_("char")
        cells = file.create_dataset("label", (1, 4), h5py.ref_dtype)
        cells[0] = [file[f"#refs#/{number}"].ref for number in range(4)]
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/X"], file["run/Labels"] = X.astype(">f8"), np.array(NAMES, "S")


def save_beside(path):
    np.save(path, X)
    path.with_name("a_labels.txt").write_text("label\r\n" + "\r\n".join(NAMES) + "\r\n\r\n")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda path: np.savez(path, x=X, label=NAMES)),
        ("a.npz", lambda path: np.savez(path, x=X, y=[2, 1, 1, 2], classes=["jeep", "tank"])),
        ("a.npz", lambda path: np.savez(path, x=X, label=np.eye(2)[[1, 0, 0, 1]], class_names=["jeep", "tank"])),
        ("a.mat", lambda path: scipy.io.savemat(path, {"data": {"hrrp": X, "label": np.array(NAMES, object)}})),
        ("a.mat", save_v73),
        ("a.h5", save_hdf5),
        ("a.npy", save_beside),
    ],
)
def test_every_container_and_spelling_of_labels_gives_the_same_data(tmp_path, name, save):
    save(tmp_path / name)
    data = read(tmp_path / name)
    assert (data.block.columns["x"].tolist(), data.label.tolist()) == (X.tolist(), NAMES)
    assert (data.block.source, data.block.track, data.block.t.tolist()) == ("a", list("0123"), [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": X, "b": X}, "--var: a, b"),
        ({"x": X.T, "label": NAMES}, "add --transpose"),
        ({"x": X, "label": [1, 1, 1, 1], "classes": ["a", "b"]}, "from 0 or from 1"),
        ({"x": X, "label": np.array(NAMES, object)}, "Python objects"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(NctrError, match=cause):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("datatype", "dtype", "offset"), [("cf32_le", "<f4", 0), ("ci16_be", ">i2", 0), ("cu8", "u1", 127.5)]
)
def test_sigmf_pulses_in_any_sample_type(tmp_path, datatype, dtype, offset):
    X.astype(dtype).tofile(tmp_path / "a.sigmf-data")
    marks = [{"core:sample_start": 3 * pulse, "core:sample_count": 3} for pulse in range(4)]
    about = {"global": {"core:datatype": datatype, "core:sample_rate": 6}, "captures": [{"core:frequency": 1e10}]}
    (tmp_path / "a.sigmf-meta").write_text(json.dumps(about | {"annotations": marks}))
    block = read(tmp_path / "a.sigmf-meta", kind=None).block
    assert np.array_equal(block.columns["x"], (X - np.float32(offset)).view("c8"))
    assert (block.kind, block.meta["f0_hz"], block.t.tolist()) == ("pulses", 1e10, [0, 0.5, 1, 1.5])


def test_sigmf_audio_is_refused_as_pulses(refused, tmp_path):
    logo = next(public_data("sigmf").glob("*.sigmf-meta"))
    assert "valid SigMF" in refused("convert", logo, "--out", tmp_path / "a.jsonl")


def test_files_merge_by_time_stably(tmp_path):
    for name, t in (("a", [3, 1, 2, 1]), ("b", [0, 1, 9, 2])):
        np.savez(tmp_path / name, x=X, t=t, track=[f"{name}{row}" for row in range(4)])
    batch = chain(read_batches([tmp_path / "a.npz", tmp_path / "b.npz"], ReadOptions("hrrp")))
    tracks = np.concatenate([block.track for block in batch.blocks])[batch.sequence()]
    assert (tracks.tolist(), row_times(batch).tolist()) == (
        ["b0", "a1", "a3", "b1", "a2", "b3", "a0", "b2"],
        [0, 1, 1, 1, 2, 2, 3, 9],
    )


@pytest.mark.parametrize("suffix", [".jsonl", ".npz", ".mcap"])
def test_a_converted_file_replays_as_its_source_does(cli, simulated, tmp_path, suffix):
    block = simulated.block
    np.savez(source := tmp_path / "radar.npz", x=block.columns["x"], t=block.t, track=block.track, cell_m=0.15)
    cli("convert", source, "--out", out := tmp_path / "out" / f"radar{suffix}")
    assert cli("replay", out).out == cli("replay", source).out


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_rows_or_a_clear_error(name, tmp_path):
    write, kind = FILES[name]
    write(path := tmp_path / name, 3)
    whole, options = path.read_bytes(), ReadOptions(kind, warn=lambda message: None)
    assert sum(map(len, read_batches([path], options))) == 3

    @given(st.integers(0, len(whole)), st.integers(0, 400), st.binary(max_size=3), st.sampled_from([0, 1, 10**9]))
    def damage(anywhere, early, inserted, removed):
        at = anywhere if anywhere % 2 else min(early, len(whole))
        path.write_bytes(whole[:at] + inserted + whole[at + (len(inserted) if removed == 1 else removed) :])
        try:
            rows = sum(map(len, read_batches([path], options)))
        except NctrError as error:
            assert name in str(error)  # noqa: PT017
        else:
            assert rows < 1000

    damage()
