"""`--time-offset`."""

import json

import numpy as np
import pytest

from nctr import NctrError, Subscriber
from nctr.adapters.files.inputs import read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.tools.simulators.feed_files import cat062
from recording_support import Recorded
from support import HRRP, by_track, finals, json_rows, receive_until, report

ROWS = [("Radar", 0), ("iff", 1), ("Radar", 2), ("iff", 3)]


def offsets(*pairs):
    return [word for pair in pairs for word in ("--time-offset", pair)]


def write_lines(path, rows=ROWS):
    said = {"kind": "evidence", "track": "7", "classes": ["bus"], "mass": [0.5]}
    path.write_text("".join(json.dumps(said | {"source": source, "t": t}) + "\n" for source, t in rows))
    return path


@pytest.fixture
def converted(cli, tmp_path):
    def convert(*arguments):
        cli("convert", *arguments, "--out", tmp_path / "out.jsonl")
        return [(row["source"], row["t"]) for row in json_rows((tmp_path / "out.jsonl").read_text())]

    return convert


@pytest.fixture(params=["jsonl", "npz", "csv", "converted", "recorded"])
def files(request, tmp_path, cli):
    """`ROWS` in each format that can hold several sources, under the name `live`."""
    if request.param == "npz":
        np.savez(tmp_path / "live", kind="hrrp", x=np.ones((4, 8)), t=range(4), source=[one for one, _ in ROWS])
    elif request.param == "csv":
        lines = "".join(f"7,{source},{t},50,8,900\n" for source, t in ROWS)
        (tmp_path / "live.csv").write_text(f"track,source,t,lat_deg,lon_deg,alt_m\n{lines}")
    elif request.param == "converted":
        cli("convert", write_lines(tmp_path / "a.jsonl"), "--out", tmp_path / "live.mcap")
    elif request.param == "recorded":
        with Recorded(tmp_path, recording_mb=0.0004) as run:
            run.feed(report("7", t, source, bus=0.5) for source, t in ROWS)
    else:
        write_lines(tmp_path / "live.jsonl")
    return sorted(tmp_path.glob("live*"))


def test_a_source_or_a_file_is_moved_before_files_merge(files, converted, tmp_path):
    other = write_lines(tmp_path / "other.jsonl", [("esm", 1.5), ("iff", 4)])
    found = converted(*files, other, *offsets("iff=-2.5"))
    assert found == [("iff", -1.5), ("Radar", 0), ("iff", 0.5), ("esm", 1.5), ("iff", 1.5), ("Radar", 2)]
    for name in ("live", files[0].name, files[0]):
        found = converted(*files, other, *offsets(f"{name}=10", "Radar=1e2"))
        assert found == [("esm", 1.5), ("iff", 4), ("iff", 11), ("iff", 13), ("Radar", 110), ("Radar", 112)]
    assert sorted(converted(*files, *offsets("Radar=5"))) == [("Radar", 5), ("Radar", 7), ("iff", 1), ("iff", 3)]


def test_files_with_no_times_or_no_source_are_moved(converted, tmp_path):
    np.save(tmp_path / "radar.npy", np.ones((2, 8)))
    (tmp_path / "tracks.ast").write_bytes(cat062(7, 100, 45, 16))
    found = converted(
        tmp_path / "radar.npy", tmp_path / "tracks.ast", "--kind=hrrp", *offsets("radar=50", "tracks=-49.5")
    )
    assert [t for _, t in found] == [50, 50.5, 51]


def test_a_source_that_is_named_as_its_file_is_moved_alone(converted, tmp_path):
    found = converted(write_lines(tmp_path / "iff.jsonl"), *offsets("iff=10"))
    assert found == [("Radar", 0), ("Radar", 2), ("iff", 11), ("iff", 13)]


def test_a_bad_row_is_reported_once(cli, tmp_path):
    path = write_lines(tmp_path / "a.jsonl")
    path.write_text(f"{{\n{path.read_text()}")
    assert cli("replay", path, "--model", HRRP, *offsets("a=1")).err == cli("replay", path, "--model", HRRP).err


@pytest.mark.parametrize(
    ("given", "status", "cause"),
    [
        (["radar=1"], 1, "no source or file is called 'radar'; known: Radar, iff, a.jsonl"),
        (["a=1", "a.jsonl=2"], 1, "given twice"),
        (["iff=1", "iff=1"], 2, "'iff' is given twice"),
        (["iff"], 2, "is not NAME=SECONDS"),
        *(([f"iff={value}"], 2, "not a finite number") for value in ("nan", "-inf", "1e999", "2s", "")),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_written(given, status, cause, refused, tmp_path):
    path, out = write_lines(tmp_path / "a.jsonl"), tmp_path / "out.jsonl"
    assert cause in refused("convert", path, "--out", out, *offsets(*given), status=status)
    assert not out.exists()


def test_it_is_refused_for_an_exact_replay_and_for_a_live_feed(cli, refused, tmp_path):
    with Recorded(tmp_path) as run:
        run.feed([report("7", 1, bus=0.5)])
    command = "replay", tmp_path / "live.mcap", *offsets("iff=2")
    assert "needs --model" in refused(*command)
    assert [row["t"] for row in json_rows(cli(*command, "--model", HRRP).out)] == [3, 3]
    with pytest.raises(NctrError, match="is for files"):
        read_batches(["udp://127.0.0.1:8600"], ReadOptions(time_offsets={"iff": 2}))


def test_replay_a_cluster_and_send_agree(cli, cluster, serve, tmp_path):
    given = write_lines(tmp_path / "a.jsonl"), *offsets("iff=-2.5", "a=10")
    here = by_track(json_rows(cli("replay", *given, "--model", HRRP).out))
    assert [row["t"] for row in here["7"]] == [8.5, 10, 10.5, 12, 12]
    cli("replay", *given, "--model", HRRP, "--cluster", cluster.address, "--out", tmp_path / "spread.jsonl")
    assert by_track(json_rows((tmp_path / "spread.jsonl").read_text())) == here
    service = serve("--model", HRRP)
    with Subscriber(service.output) as subscriber:
        cli("send", *given, "--to", service.input, "--speed", 0)
        assert by_track(receive_until(subscriber, finals(1))) == here
