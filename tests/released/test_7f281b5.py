"""What users stored with commit 7f281b5 opens whole. `7f281b5/make.py` says how the files were made."""

import gzip
import json
import shutil

import pytest

from support import RELEASED, json_rows, tracks_of


def as_released(name):
    text = gzip.decompress((RELEASED / f"{name}.gz").read_bytes()).decode()
    return json_rows(text) if name.endswith(".jsonl") else sorted(json.loads(text), key=lambda row: row["track"])


def near(value):
    """Processors differ in the last digits."""
    if isinstance(value, dict):
        return {key: near(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(near, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


@pytest.mark.parametrize(("name", "rows"), [("live", "210 processed"), ("sharded", "21 processed")])
def test_a_recording_replays_every_row(cli, name, rows):
    replayed = cli("replay", *sorted(RELEASED.glob(f"{name}*.mcap")))
    found, released = json_rows(replayed.out), as_released(f"{name}.jsonl")
    # Its sources sent one after another, and a channel now ages by what the others' clocks have run since.
    kept = "track", "t", "final"
    assert [[row[key] for key in kept] for row in found] == [[row[key] for key in kept] for row in released]
    assert [row for row in found if row["track"] in "25"] == near([row for row in released if row["track"] in "25"])
    assert f"rows: {rows}, 1 rejected, 1 duplicate;" in replayed.err


def test_a_recording_gives_up_its_rows_of_all_five_kinds(cli, tmp_path):
    cli("convert", RELEASED / "live.mcap", "--out", tmp_path / "rows.jsonl")
    kinds = [row["kind"] for row in json_rows((tmp_path / "rows.jsonl").read_text())]
    assert set(kinds) == {"hrrp", "pulses", "ir", "kinematics", "evidence", "end"}
    assert (kinds.count("hrrp"), kinds.count("pulses"), kinds.count("evidence")) == (12, 128, 3)


def test_the_smallest_recording_replays(cli):
    """A setup, a state with one track, and one more row for it."""
    rows = json_rows(cli("replay", RELEASED / "one-track.mcap").out)
    assert [(row["track"], row["label"], row["belief"], row["final"]) for row in rows] == [
        ("7", "airliner", pytest.approx(0.9), False),
        ("7", "airliner", pytest.approx(0.9), True),
    ]


@pytest.mark.parametrize(("name", "shards"), [("snapshot", 1), ("snapshot", 2), ("two-shards", 2), ("two-shards", 1)])
def test_a_service_resumes_from_a_snapshot(serve, tmp_path, name, shards):
    state = shutil.copytree(RELEASED / name, tmp_path / "state", copy_function=shutil.copyfile)  # so they are new
    found = tracks_of(serve("--state", state, "--shards", shards, "--site", "47,8"))
    kept = "track", "t", "label", "intent", "belief", "plausibility", "conflict"
    assert [[row[key] for key in kept] for row in found] == near(
        [[row[key] for key in kept] for row in as_released(f"{name}.json")]
    )


def test_a_trained_bundle_gives_the_same_answers_and_can_be_updated(cli, tmp_path):
    data = RELEASED / "bundle-data.npz"
    assert json_rows(cli("replay", data, "--model", RELEASED / "bundle").out) == near(as_released("bundle.jsonl"))
    cli("simulate", "ir", "--class", "fragment", "--tracks", 8, "--seed", 1, "--out", tmp_path / "more.npz")
    cli("train", "ir", "--update", RELEASED / "bundle", "--data", tmp_path / "more.npz", "--out", tmp_path / "newer")
    assert json.loads(cli("eval", tmp_path / "newer", "--data", data, "--json").out)["track_accuracy"] > 0.8
