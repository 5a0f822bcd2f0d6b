import json

import numpy as np
import pytest

from infrared_support import two_classes
from nctr.tools.training.bundling import write_bundle
from support import HRRP, json_rows, public_data


@pytest.fixture
def old(tmp_path):
    write_bundle(tmp_path / "old", two_classes())
    return tmp_path / "old"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def waves(rng, count, samples):
    label = np.arange(count) % 2
    phase = np.outer(0.1 + 0.2 * label, np.arange(samples)) + rng.uniform(0, 6, (count, 1))
    return 5 + np.sin(phase) + 0.1 * rng.standard_normal(phase.shape), np.array(["slow", "fast"])[label]


def test_an_update_learns_a_new_class_and_leaves_the_old_bundle_as_it_was(cli, old, tmp_path):
    before, new, test = contents(old), tmp_path / "new.npz", tmp_path / "test.npz"
    cli("simulate", "ir", "--class", "fragment", "--tracks", 6, "--out", new)
    cli("simulate", "ir", "--class", "fragment", "--class", "bus", "--tracks", 10, "--seed", 1, "--out", test)
    cli("train", "ir", "--update", old, "--data", new, "--out", tmp_path / "taught")
    assert json.loads(cli("eval", tmp_path / "taught", "--data", test, "--json").out)["track_accuracy"] >= 0.9
    assert contents(old) == before


def test_an_update_that_cannot_be_done_says_why_and_harms_nothing(refused, old, tmp_path):
    before, new, out = contents(old), tmp_path / "new.npz", tmp_path / "out"
    np.savez(new, x=np.random.default_rng(0).random((4, 30)), label=list("aabb"), band_um=[8, 12])
    (tmp_path / "link").symlink_to(old)
    assert "add --data" in refused("train", "ir", "--update", old, "--out", out)
    assert "never overwritten" in refused("train", "ir", "--update", old, "--data", new, "--out", tmp_path / "link")
    assert "only ir bundles" in refused("train", "ir", "--update", HRRP, "--data", new, "--out", out)
    assert "needs 100 samples" in refused("train", "ir", "--update", old, "--data", new, "--out", out)
    assert contents(old) == before


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.eye(20)}, "no `label`"),
        ({"x": np.eye(20), "label": ["a"] * 20}, "two classes"),
        ({"x": np.eye(20), "label": ["a"] * 19 + ["b"]}, "needs at least two"),
        ({"x": np.arange(20.0), "label": list("ab" * 10)}, "give `track` and `t`"),
        ({"x": np.ones((20, 50)), "label": list("ab" * 10)}, "alike"),
        ({"x": np.eye(20), "label": list("ab" * 10), "cell_m": 1}, "not ir rows"),
    ],
)
def test_data_that_cannot_be_learnt_from_is_refused(refused, tmp_path, arrays, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    assert cause in refused("train", "ir", "--data", tmp_path / "data.npz", "--out", tmp_path / "out")


def test_training_takes_single_samples_in_any_order_and_finds_their_rate(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("train", "test"):
        (x, label), order = waves(rng, 12, 300), rng.permutation(3600)
        t = order % 300 / 30 + rng.uniform(0, 0.004, 3600)
        np.savez(tmp_path / name, x=x.flat[order], track=order // 300, t=t, label=label[order // 300])
    cli("train", "ir", "--data", tmp_path / "train.npz", "--out", tmp_path / "model")
    grid = json.loads((tmp_path / "model" / "model.json").read_text())["preprocessing"]["grid"]
    assert grid["rate_hz"] == pytest.approx(30, rel=0.01)
    assert json.loads(cli("eval", tmp_path / "model", "--data", tmp_path / "test.npz", "--json").out)["accuracy"] > 0.95


def test_the_same_seed_gives_the_same_bundle(cli, tmp_path):
    x, label = waves(np.random.default_rng(0), 12, 40)
    np.savez(tmp_path / "data", x=x, label=label)
    for name in "ab":
        cli("train", "ir", "--data", tmp_path / "data.npz", "--out", tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize(("name", "accuracy"), [("GunPoint", 0.97), ("ArrowHead", 0.83)])
def test_series_that_are_not_infrared_need_no_band_or_rate(cli, tmp_path, name, accuracy):
    train, test = (public_data(f"series/{name}/{part}.npz") for part in ("train", "test"))
    cli("train", "ir", "--data", train, "--out", tmp_path)
    assert json.loads(cli("eval", tmp_path, "--data", test, "--json").out)["accuracy"] >= accuracy


def test_replay_ends_most_such_series_with_the_right_label(cli, tmp_path):
    train, test = (public_data(f"series/GunPoint/{part}.npz") for part in ("train", "test"))
    cli("train", "ir", "--data", train, "--out", tmp_path)
    truth, rows = np.load(test)["label"], json_rows(cli("replay", test, "--model", tmp_path).out)
    assert sum(row["label"] == truth[int(row["track"])] for row in rows if row["final"]) >= 0.8 * len(truth)


def test_the_simulator_refuses_what_it_cannot_make(refused, tmp_path):
    out = tmp_path / "data.npz"
    assert "did you mean 'warhead'" in refused("simulate", "ir", "--class", "warheads", "--out", out)
    assert "several files" in refused("simulate", "ir", "--tracks", 10_000, "--duration-s", 3600, "--out", out)
