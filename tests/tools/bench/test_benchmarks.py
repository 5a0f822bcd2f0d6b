"""Each benchmark measures all its contenders, its figures agree with each other, and a wrong answer stops it."""

from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pytest

from nctr import NctrError
from nctr.tools.bench import fusion, readers, socket
from nctr.tools.bench.load import some_profiles
from nctr.tools.simulators.feed_files import FILES
from support import json_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(cli):
    """A benchmark's tables, each with its rows by their first cell."""

    def run(name):
        tables = json_rows(cli("bench", name, "--scale", 0.005, "--json").out)
        return [{next(iter(row.values())): row for row in table["rows"]} for table in tables]

    return run


def test_socket(bench):
    peers = [name for name in socket.PEERS if find_spec(name)]
    one_row, many_rows, latency, papers, imaging = bench("socket")
    for table in (one_row, many_rows):
        assert list(table) == ["ONNX Runtime alone", "bare loop", "nctr", *peers]
        assert (table["bare loop"]["of the loop"], table["ONNX Runtime alone"]["us above ONNX Runtime"]) == ("100%", 0)
        assert all(row["frames/CPU s"] > 0 < row["frames/s, none lost"] for row in table.values())
    assert all(0 < row["p50 at 500/s"] <= row["p99 at 500/s"] for row in latency.values())
    assert (list(latency), list(imaging)) == (["bare loop", "nctr", *peers], ["none", "30"])
    ours = papers.pop("the shipped model on nctr")["frames/CPU s"]
    assert list(papers) == [f"AF-BiTCN on {name}" for name in peers]
    for row in papers.values():
        assert row["nctr is this many times as fast"] == pytest.approx(ours / row["frames/CPU s"], rel=0.02, abs=0.06)


def test_socket_stops_at_a_contender_that_gives_wrong_scores():
    scores = {"dtype": "<f4", "shape": (1, 14), "data": np.zeros(14, "f4").tobytes()}
    load = Mock(answer=lambda block: [{"track": block.track, "columns": {"scores": scores}}])
    with pytest.raises(NctrError, match="csp gave wrong answers"):
        socket._check("csp", load, some_profiles()[:1])


def test_recognizers(cli):
    (table,) = json_rows(cli("bench", "recognizers", "--scale", 0.005, "--json").out)
    names = "hrrp", "isar", "ir", "intent", "chaff"
    assert [(row["recognizer"], row["rows at a time"]) for row in table["rows"]] == [
        (name, size) for name in names for size in (1, 1024)
    ]
    for row, interface in ((row, one) for row in table["rows"] for one in ("socket", "replay", "Python")):
        rate, share = (float(part.strip("(%)").replace(",", "")) for part in row[interface].split())
        assert rate > 0
        assert share == pytest.approx(100 * rate / row["ONNX Runtime"], rel=0.01, abs=0.6)


def test_footprint(cli):
    starting, tracks = (table["rows"] for table in json_rows(cli("bench", "footprint", "--scale", 0.01, "--json").out))
    assert [row["median"] > 0 for row in starting] == [True] * 4
    assert 100 < starting[-1]["median"] < 1000  # megabytes
    assert [(row["live tracks"], row["bytes a track"] == "-") for row in tracks] == [
        ("10", True), ("500", True), ("1,000", False),
    ]  # fmt: skip
    assert 400 < tracks[-1]["bytes a track"] < 2000


def test_fusion_gives_the_ratio_of_its_rates_and_stops_at_a_wrong_answer(bench, refused, monkeypatch):
    (table,) = bench("fusion")
    ours, theirs = (table[name]["combinations/CPU s"] for name in ("nctr", "py_dempster_shafer"))
    assert table["nctr"]["times as fast"] == pytest.approx(ours / theirs, rel=0.01, abs=1)
    monkeypatch.setattr(fusion, "DEMPSTER", 1)
    assert "disagree" in refused("bench", "fusion", "--scale", 0.005)


def test_readers_time_every_format_and_stop_at_a_lost_row(bench, tmp_path):
    (table,) = bench("readers")
    assert (list(table), table["profiles.npy"]["rows"], table["tracks.ast"]["rows"]) == (list(FILES), 50, 20)
    assert all(row["rows/CPU s"] > 0 < row["at 10 times"] for row in table.values())
    FILES["tracks.csv"][0](path := tmp_path / "tracks.csv", 5)
    with pytest.raises(NctrError, match="gave 5 rows of 6"):
        readers._read(path, path, "kinematics", 6)


def test_reliability(bench):
    overload, cost, floods, memory, malformed, placements, agreement, soak = bench("reliability")
    assert [row["times one source's"] > 0 for row in cost.values()] == [True] * 5
    assert [0 < row["mean age, ms"] <= row["oldest, ms"] for row in floods.values()] == [True] * 7
    assert [row["most MB beyond that"] < row["bound"] for row in memory.values()] == [True] * 2
    assert [(row["results"] > 3000, row["tracks that differ"]) for row in agreement.values()] == [(True, 0)] * 6
    assert [overload["not accounted for"]["figure"], soak["reloads"]["figure"]] == [0, 1]
    assert [malformed[name]["figure"] for name in ("rejected", "tracks that differ")] == [500, 0]
    assert {(row["tracks that differ"], row["beliefs as before"]) for row in placements.values()} == {(0, "16 of 16")}
