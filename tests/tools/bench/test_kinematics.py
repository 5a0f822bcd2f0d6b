import pytest

from support import json_rows

pytestmark = pytest.mark.slow


def test_the_speed_benchmark_gets_a_result_for_every_row(cli, monkeypatch):
    monkeypatch.setattr("nctr.tools.bench.kinematics.MESSAGE_ROWS", (10,))
    tracks, surrogate = json_rows(cli("bench", "kinematics", "--scale", 0.005, "--json").out)
    assert "50 tracks" in tracks["title"]
    assert (len(tracks["rows"]), len(surrogate["rows"])) == (3, 3)
