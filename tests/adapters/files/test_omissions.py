"""What stands in for things that a file leaves out, and files that hold more than one thing."""

import json

import numpy as np
import pytest
import scipy.io

from nctr import Engine, NctrError
from nctr.adapters.files.inputs import read_batches, read_data_set
from nctr.adapters.files.options import ReadOptions
from support import HRRP, profiles

X = np.random.default_rng(0).random((6, 4)).astype("f4")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    return lambda name, **options: read_data_set(tmp_path / name, ReadOptions(**{"kind": "hrrp"} | options))


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_files_without_tracks_share_none(tmp_path):
    np.save("a.npy", X)
    np.savetxt("a.csv", X, delimiter=",")
    write_lines(tmp_path / "b.jsonl", [{"x": row} for row in X.tolist()])
    batches = read_batches([tmp_path / name for name in ("a.npy", "a.csv", "b.jsonl")], ReadOptions("hrrp"))
    assert len({track for batch in batches for block in batch.blocks for track in block.track}) == 18


def test_a_series_is_one_track_and_is_timed_by_its_rate(read, tmp_path):
    np.savez("a.npz", x=X[:, 0], rate_hz=100)
    write_lines(tmp_path / "a.jsonl", [{"x": x, "rate_hz": 100} for x in X[:, 0].tolist()])
    np.savetxt("a.csv", X[:, 0])
    for name in ("a.npz", "a.jsonl", "a.csv"):
        block = read(name, kind="ir", meta={"rate_hz": 100}).block
        assert (set(block.track), block.t[-1], block.columns["x"].shape) == ({"a"}, 0.05, (6,))


def test_shuffled_tracks_count_their_own_rows_and_milliseconds_are_refused(read):
    np.savez("a.npz", x=np.ones((90, 2)), track=np.tile(range(30), 3))
    assert read("a.npz").block.t.tolist() == np.repeat([0, 1, 2], 30).tolist()
    np.savez("a.npz", x=X, t=1.7e12 + np.arange(6))
    with pytest.raises(NctrError, match="does not look like seconds"):
        read("a.npz")


def test_two_structs_must_be_chosen_between_and_each_keeps_its_own_arrays(read):
    parts = {"train": {"x": X, "track": range(6)}, "test": {"x": X[:2], "track": [7, 7]}}
    scipy.io.savemat("a.mat", parts | {"notes": np.array([{"by": "me"}, np.ones(3)], object)})
    with pytest.raises(NctrError, match="--var: train/x, test/x"):
        read("a.mat")
    assert [read("a.mat", var=var).block.track for var in ("test/x", "test.x", "test")] == [["7", "7"]] * 3


def test_an_array_of_structs_has_a_row_in_each(read):
    scipy.io.savemat("a.mat", {"data": np.array([(row, "car") for row in X], [("x", object), ("label", object)])})
    assert (read("a.mat").block.columns["x"].tolist(), read("a.mat").label[5]) == (X.tolist(), "car")


def test_tables_of_numbers_transposed_spaced_or_with_labels(read, tmp_path):
    np.savetxt("columns.txt", X.T)
    assert np.array_equal(read("columns.txt", transpose=True).block.columns["x"], X)
    np.savetxt("last.csv", np.c_[X, [3, 4] * 3], delimiter=",")
    np.savetxt("beside.csv", X, delimiter=",")
    (tmp_path / "beside_labels.txt").write_text("3\n4\n" * 3)
    for data in (read("last.csv"), read("beside.csv")):
        assert (data.block.columns["x"].tolist(), data.label.tolist()) == (X.tolist(), ["3", "4"] * 3)


def test_a_value_for_every_row_and_one_for_all_mean_the_same(read):
    np.savez("a.npz", x=X, cell_m=[0.3] * 6, scale="dB", kind=[])
    assert read("a.npz").block.meta == {"cell_m": 0.3, "scale": "db"}
    np.savez("a.npz", east_m=X[:, 0], jamming=1)
    assert read("a.npz", kind=None).block.columns["jamming"].tolist() == [1] * 6


def test_converting_keeps_a_sole_source_and_missing_values(cli, read, tmp_path):
    row = {"source": "adsb", "east_m": 1, "file": "NaN.bin", "more": {}}
    write_lines(tmp_path / "a.jsonl", [row, row | {"rcs_m2": np.nan}, row | {"rcs_m2": 2}])
    cli("convert", "a.jsonl", "--out", "b.npz")
    block = read("b.npz", kind=None).block
    assert (block.source, str(block.columns["rcs_m2"].tolist())) == ("adsb", "[nan, nan, 2.0]")


def test_replay_ignores_labels_and_a_mistyped_meta_is_refused(cli, refused):
    np.savez("a.npz", x=np.ones((2, 256)), label=[1, 2], classes=list("abcd"), f0_hz=1e10)
    assert "2 processed" in cli("replay", "a.npz", "--model", HRRP).err
    assert "did you mean 'waveform'" in refused("replay", "a.npz", "--set", "wavefrom=profiles", status=2)


def test_a_cell_of_minus_infinity_db_is_an_empty_one(simulated):
    x = simulated.block.columns["x"][:1] * (np.arange(256) > 9)
    with np.errstate(divide="ignore"):
        in_db = Engine(HRRP).process(profiles(20 * np.log10(x), scale="db"))
    assert in_db.probability == pytest.approx(Engine(HRRP).process(profiles(x)).probability, abs=1e-4)


def test_quoted_numbers_in_json_are_numbers(read, tmp_path):
    write_lines(tmp_path / "a.jsonl", [{"t": "1.5", "x": ["1", "2.5"], "aspect_deg": "30", "label": "7"}])
    data = read("a.jsonl")
    assert {name: column.tolist() for name, column in data.block.columns.items()} == {
        "x": [[1, 2.5]],
        "aspect_deg": [30],
    }
    assert (data.block.t[0], data.label[0]) == (1.5, "7")
