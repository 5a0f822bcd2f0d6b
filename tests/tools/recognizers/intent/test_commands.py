import json

import numpy as np
import pytest

from kinematics_support import CHAFF, INTENT, SITE, straight
from nctr.engine.bundle import Bundle
from support import json_rows

AT_SITE = ("--site", "{},{}".format(*SITE))


def write_tracks(path, seed, count):
    """A user's own labels, in a CSV of latitudes and longitudes."""
    rng, lines = np.random.default_rng(seed), ["time,id,lat,lon,alt_m,label"]
    for track in range(count):
        bearing, (label, way) = rng.uniform(0, 2 * np.pi), [("inbound", -1), ("outbound", 1)][track % 2]
        outward = np.array([np.sin(bearing), np.cos(bearing), 0])
        start = rng.uniform(50e3, 150e3) * outward + [0, 0, rng.uniform(1e3, 9e3)]
        block = straight(np.arange(0, 150, 5.0), start, way * rng.uniform(100, 250) * outward)
        lines += [
            f"{t},{track},{lat},{lon},{alt},{label}" for t, lat, lon, alt in zip(block.t, *block.columns.values())
        ]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def own(tmp_path):
    return write_tracks(tmp_path / "own.csv", 0, 30)


def test_simulated_flights_are_scored(cli, tmp_path):
    cli("simulate", "intent", "--tracks", 5, "--seed", 8, "--out", tmp_path / "flights.npz")
    scores = json.loads(cli("eval", INTENT, "--data", tmp_path / "flights.npz", "--json").out)
    assert scores["tracks"] == 40
    assert scores["accuracy"] > 0.85


def test_a_users_own_tracks_and_labels_train_a_bundle_that_replays(cli, own, tmp_path):
    out = tmp_path / "own"
    cli("train", "intent", "--data", own, *AT_SITE, "--ranking", "inbound,outbound", "--windows", 8000, "--out", out)
    assert Bundle.read(out).manifest.training["costs"][1:] == ["inbound,0,5", "outbound,1,0"]
    rows = json_rows(cli("replay", write_tracks(tmp_path / "new.csv", 1, 6), "--model", out, *AT_SITE).out)
    ends = {row["track"]: row["intent"] for row in rows if row["final"]}
    assert [ends[str(track)] for track in range(6)] == ["inbound", "outbound"] * 3


def test_the_shown_costs_can_be_edited_and_trained_with(cli, tmp_path):
    edited = cli("train", "intent", "--show-costs").out.replace("attack,0,5,", "attack,0,99,")
    (tmp_path / "costs.csv").write_text(edited)
    cli(
        "train",
        "intent",
        "--arch",
        "lstm",
        "--costs",
        tmp_path / "costs.csv",
        "--windows",
        640,
        "--out",
        tmp_path / "b",
    )
    heading, *rows = (line.split(",") for line in Bundle.read(tmp_path / "b").manifest.training["costs"])
    assert next(row for row in rows if row[0] == "attack")[heading.index("penetration")] == "99"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [((), "--site"), ((*AT_SITE, "--costs", "cair"), "leave out the label 'inbound'"),
     ((*AT_SITE, "--costs", "care"), "neither a file nor"), ((*AT_SITE, "--ranking", "inbound,inbound"), "twice")],
)  # fmt: skip
def test_a_mistake_in_training_gets_one_line(refused, own, tmp_path, arguments, said):
    assert said in refused("train", "intent", "--data", own, "--out", tmp_path / "b", *arguments)


def test_replay_without_a_site_says_once_that_intention_is_off(cli, own):
    assert cli("replay", own, "--model", INTENT, "--model", CHAFF).err.count("intention is off") == 1
