import itertools

import matplotlib.image
import numpy as np
import pytest

from kinematics_support import CHAFF, INTENT
from nctr.engine.bundle import Bundle
from support import json_rows

HEADING = "wind_mps,wind_deg,cartridge_deg,time_s,rcs_m2"


def table(text):
    heading, *lines = text.splitlines()
    assert heading == HEADING
    return np.loadtxt(lines, delimiter=",", ndmin=2)


def another_solver(wind_mps, wind_deg, cartridge_deg, time_s):
    return (20 + wind_mps + cartridge_deg / 10) * time_s**2 / (9 + time_s**2)


def write_curves(path, winds_mps=range(0, 21, 2), solver=another_solver):
    grid = np.array(list(itertools.product(winds_mps, (0, 90), (0, 20, 40, 60), np.arange(1, 21) / 2)))
    np.savetxt(path, np.column_stack([grid, solver(*grid.T)]), delimiter=",", header=HEADING, comments="")
    return path


def test_a_curve_is_printed_and_grows_faster_in_wind(cli):
    calm, windy = (table(cli("chaff", "--wind", wind_mps, "--cartridge-angle", 30).out) for wind_mps in (0, 10))
    assert calm[[0, -1], :4].tolist() == [[0, 45, 30, 0.1], [0, 45, 30, 5]]
    assert windy[20, 4] > calm[20, 4] > 5 * calm[0, 4] > 0


def test_a_curve_is_plotted(cli, tmp_path):
    cli("chaff", "--out", tmp_path / "curve.png")
    red, _, blue, _ = np.moveaxis(matplotlib.image.imread(tmp_path / "curve.png"), 2, 0)
    assert np.sum(blue - red > 0.4) > 500


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(("--wind", 25), "wind_mps is 25, outside the 0 to 10"), (("--time", 9), "time_s is 9"),
     (("--model", INTENT), "not for chaff"), (("--out", "curve.gif"), ".png")],
)  # fmt: skip
def test_a_mistake_gets_one_line(refused, arguments, said):
    assert said in refused("chaff", *arguments)


def test_simulated_tracks_replay(cli, tmp_path):
    cli("simulate", "chaff", "--tracks", 8, "--wind", "--out", tmp_path / "tracks.npz")
    rows = json_rows(cli("replay", tmp_path / "tracks.npz", "--model", CHAFF).out)
    declared = {int(row["track"]) for row in rows if row["label"] == "chaff"}
    assert len(declared) >= 6
    assert max(declared) <= 8


def test_another_solvers_curves_train_a_surrogate_with_their_own_range(cli, tmp_path):
    cli("train", "chaff", "--data", write_curves(tmp_path / "solver.csv"), "--scale", 0.06, "--out", tmp_path / "own")
    assert Bundle.read(tmp_path / "own").manifest.training["surrogate"]["r2"] > 0.98
    (row,) = table(cli("chaff", "--model", tmp_path / "own", "--wind", 15, "--time", 8).out)
    assert row[4] == pytest.approx(another_solver(*row[:4]), rel=0.05)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"winds_mps": [3]}, "8 cases"), ({"solver": lambda *case: 0 * case[0] + 5}, "no RCS that changes")],
)
def test_curves_that_teach_nothing_are_refused(refused, tmp_path, options, said):
    assert said in refused(
        "train", "chaff", "--data", write_curves(tmp_path / "a.csv", **options), "--out", tmp_path / "b"
    )
