"""The example that labels a Stone Soup tracker's tracks."""

import os
import runpy
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from nctr import Engine
from support import ROOT

pytestmark = pytest.mark.slow
PATH = ROOT / "examples/stone_soup.py"
FAMILY = {"f15e": "fighter", "mig29": "fighter", "b737": "airliner", "tu154": "airliner"}


@pytest.fixture(scope="module")
def example():
    if not find_spec("stonesoup"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("stonesoup is not installed; it is in the `dev` extra")
    return SimpleNamespace(**runpy.run_path(str(PATH)))


def test_it_prints_labels_and_intentions_that_match_the_truth_and_opens_no_connection(example):
    audit = "sys.addaudithook(lambda event, _: event.startswith('socket.') and print(event, file=sys.stderr))"
    code = f"import runpy, sys; {audit}; runpy.run_path(sys.argv[1], run_name='__main__')"
    done = subprocess.run([sys.executable, "-P", "-c", code, PATH], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [row[:2] for row in rows] == sorted([label, intention] for label, intention, _ in example.FLIGHTS)
    for truth, intention, label, belief, intent in rows:
        assert label in (truth, FAMILY[truth])
        assert 0.6 < float(belief) < 1
        assert intent == intention
    assert sum(row[0] == row[2] for row in rows) >= 2


@pytest.mark.parametrize("seed", range(3))
def test_answers_outlast_misses_and_other_metadata_and_deleted_tracks_end(example, seed):
    scans = example.scans(np.random.default_rng(seed))
    for _, detections in scans:
        for detection in detections:
            detection.metadata["label"] = "plot"
    engine, every = Engine(), set()
    labeller = example.Labeller(engine, example.CELL_M)
    for now, tracks in example.tracker(scans):
        for track in tracks:
            track[0] = track[0]  # as a smoother would; Stone Soup then rebuilds the metadata
        labeller.update(now, tracks)
        every |= tracks
        said = {row["track"]: (row["label"], row["belief"], row["intent"]) for row in engine.tracks()}
        assert said.keys() == {track.id for track in tracks}
        for track in tracks:
            label, belief, intent = said[track.id]
            assert (track.metadata["label"], track.metadata["intent"]) == (label, intent)
            assert track.metadata["belief"] == pytest.approx(belief)
    assert [track.metadata["truth"] for track in every - tracks] == ["tu154 transit"]
    for track in every:
        assert track.metadata["label"] in (truth := track.metadata["truth"].split()[0], FAMILY[truth])


def test_a_state_vector_is_read_in_stone_soups_order(example):
    from stonesoup.types.detection import Detection
    from stonesoup.types.hypothesis import SingleHypothesis
    from stonesoup.types.update import StateUpdate

    hypothesis = SingleHypothesis(None, Detection([0, 0, 0]))
    track = example.Track([StateUpdate([1000, -30, 2000, 0, 3000, 5], hypothesis, timestamp=datetime(1970, 1, 2))])
    (block,) = example.Labeller(Engine(), 0.15)._blocks(track.timestamp, {track})
    assert block.t.tolist() == [86_400]
    expected = {"east_m": 1000, "north_m": 2000, "up_m": 3000, "speed_mps": 30, "heading_deg": 270, "climb_mps": 5}
    assert {name: column.item() for name, column in block.columns.items()} == expected


def test_times_do_not_depend_on_the_machines_zone(example, monkeypatch):
    try:
        with monkeypatch.context() as patched:
            patched.setenv("TZ", "XST-9")
            time.tzset()
            assert example.seconds(datetime(1970, 1, 1, 1)) == 3600
            assert example.seconds(datetime(1970, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))) == 0
    finally:
        time.tzset()
