"""Several parts of a recording: their order, their damage, and tracks that pass from one to another."""

import shutil
import threading
import time
from collections import Counter

import pytest

from nctr.engine.storage.recording import Recorder
from recording_support import Recorded
from support import HRRP, RELEASED, by_track, json_rows, report, without_channels


def reports(times, tracks=8):
    return [report(str(t % tracks), t / 10, bus=0.3 + t % 5 / 10) for t in times]


@pytest.fixture
def parts(tmp_path):
    """Four parts of ten rows each."""
    with Recorded(tmp_path, recording_mb=3000 / 2**20) as run:
        run.feed(reports(range(40)))
    found = sorted(tmp_path.glob("live*.mcap"))
    assert len(found) == 4
    return found


@pytest.fixture
def converted(cli, tmp_path):
    def convert(*paths):
        said = cli("convert", *paths, "--out", tmp_path / "rows.jsonl").err
        return [round(10 * row["t"]) for row in json_rows((tmp_path / "rows.jsonl").read_text())], said

    return convert


DAMAGE = {
    "empty": lambda whole: b"",
    "cut in its setup": lambda whole: whole[:200],
    "a flipped bit": lambda whole: whole[:200] + bytes([whole[200] ^ 1]) + whole[201:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("bad", [0, 2, 3])
def test_a_bad_part_is_passed_over_and_its_rows_are_counted(parts, bad, damage, cli, converted):
    parts[bad].write_bytes(DAMAGE[damage](parts[bad].read_bytes()))
    expected = [t for t in range(40) if t // 10 != bad]
    found = [converted(*parts)]
    for options in ((), ("--model", HRRP)):
        rows = json_rows((printed := cli("replay", *parts, *options)).out)
        found.append(([round(10 * row["t"]) for row in rows if not row["final"]], printed.err))
        assert sorted(row["track"] for row in rows if row["final"]) == list("01234567")
    for times, said in found:
        assert times == expected
        assert said.count(f"{parts[bad]} is not an nctr recording") == 1
        missing = [line for line in said.splitlines() if "rows missing" in line]
        assert missing == [f"warning: rows missing from the recording before {one}: 10" for one in parts[bad + 1 :][:1]]


def test_with_no_good_part_it_is_an_error(parts, refused):
    for part in parts:
        part.write_bytes(part.read_bytes()[:200])
    assert "not an nctr recording" in refused("replay", parts[0])
    assert "not an nctr recording" in refused("replay", *parts)


def test_a_record_that_cannot_be_applied_costs_only_its_own_part(tmp_path, cli, monkeypatch):
    for times in (range(5), range(5, 10)):
        with monkeypatch.context() as patch:
            if not times[0]:
                patch.setattr("nctr.engine.storage.snapshot.Snapshot.encode", lambda _: b"\x80")
            with Recorded(tmp_path) as run:
                run.feed(reports(times))
    printed = cli("replay", *tmp_path.glob("live*.mcap"))
    assert "its state cannot be right" in printed.err
    assert without_channels(json_rows(printed.out))[:5] == run.rows


def test_a_part_that_is_given_twice_is_read_once(parts, converted, tmp_path):
    times, said = converted(*parts, parts[1], shutil.copy(parts[2], tmp_path / "copy.mcap"))
    assert (times, said.count("repeats")) == (list(range(40)), 2)


@pytest.mark.parametrize("shards", [(2, 2), (1, 3, 2, 1), (3, 1, 2)])
def test_killed_runs_with_any_shards_replay_in_their_order_and_each_track_ends_once(shards, tmp_path, cli, converted):
    live = []
    for number, count in enumerate(shards):
        with Recorded(tmp_path, count, state=str(tmp_path / "state"), recording_mb=0.004) as run:
            run.feed(reports(range(30 * number, 30 * number + 30)))
            run.save()
        live += run.rows
    files = sorted(tmp_path.glob("live*.mcap"), reverse=True)
    printed = cli("replay", *files)
    rows = json_rows(printed.out)
    assert {track: some[:-1] for track, some in by_track(rows).items()} == by_track(live)
    assert Counter(row["track"] for row in rows if row["final"]) == Counter("01234567")
    assert "warning" not in printed.err
    assert converted(*files)[0] == list(range(30 * len(shards)))


def test_a_track_that_was_not_resumed_ends_although_a_later_run_resumes_its_id(tmp_path, cli):
    for number, state in enumerate([None, str(tmp_path / "state"), str(tmp_path / "state")]):
        with Recorded(tmp_path, 2, state=state) as run:
            run.feed([report("7", number, bus=0.5)])
            if state:
                run.save()
    rows = json_rows(cli("replay", *tmp_path.glob("live*.mcap")).out)
    assert [(row["t"], row["final"]) for row in rows] == [(0, False), (0, True), (1, False), (2, False), (2, True)]


def test_clean_stops_replay_as_they_were_published(tmp_path, cli):
    live = []
    for number, count in enumerate([2, 1, 3]):
        with Recorded(tmp_path, count, state=str(tmp_path / "state")) as run:
            run.feed(reports(range(10 * number, 10 * number + 10)))
            run.finish()
        live += run.rows
    assert by_track(json_rows(cli("replay", *sorted(tmp_path.glob("live*.mcap"))).out)) == by_track(live)


def test_runs_keep_their_order_when_the_clock_steps_back(tmp_path, converted, monkeypatch):
    now_ns = time.time_ns
    for number in range(3):
        monkeypatch.setattr(time, "time_ns", lambda number=number: now_ns() - number * 10**12)
        with Recorded(tmp_path) as run:
            run.feed(reports(range(5 * number, 5 * number + 5)))
    assert converted(*tmp_path.glob("live*.mcap"))[0] == list(range(15))


def test_shards_merge_as_they_were_applied_however_late_they_are_written(tmp_path, converted, monkeypatch):
    go, write = threading.Event(), Recorder.write
    monkeypatch.setattr(Recorder, "write", lambda *arguments: go.wait(60) and write(*arguments))
    times = list(range(40))[::-1]
    with Recorded(tmp_path, 3) as run:
        run.feed(reports(times, tracks=40))
        go.set()
    assert converted(*tmp_path.glob("live*.mcap"))[0] == times


def test_released_shards_replay_the_same_in_any_order_and_beside_a_stub(cli, tmp_path):
    first, second = sorted(RELEASED.glob("sharded.*.mcap"))
    (tmp_path / "stub.mcap").write_bytes(first.read_bytes()[:500])
    printed = cli("replay", tmp_path / "stub.mcap", second, first)
    assert printed.out == cli("replay", first, second).out
    assert "missing" not in printed.err
