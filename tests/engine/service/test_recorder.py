"""The recording on a disk that fails or fills."""

import resource
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from nctr import Block
from nctr.adapters.files.inputs import read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.engine.service import disk_space, recorder
from nctr.engine.service.disk_space import MB
from nctr.engine.storage.parts import numbered
from nctr.engine.storage.recording import sent_rows
from nctr.tools.local import wait_for
from recording_support import Recorded


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(recorder, "RETRY_S", 0)


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """The folder is taken for a disk of `total` bytes, of which others use `taken`."""
    disk = SimpleNamespace(total=MB, taken=0)

    def size(path):
        try:
            return path.stat().st_size
        except FileNotFoundError:
            return 0

    def usage(_=None):
        return SimpleNamespace(
            total=disk.total, free=disk.total - disk.taken - sum(map(size, tmp_path.rglob("*.mcap")))
        )

    monkeypatch.setattr(shutil, "disk_usage", usage)
    disk.usage = usage
    return disk


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def feed(run, times, tracks=10):
    """Blocks of about 1 kB for each track. Each is with the writers before the next is given."""
    columns = {"mass": np.full(tracks, 0.5), "filler": np.zeros((tracks, 125))}
    for t in times:
        run.feed([Block("evidence", "iff", range(tracks), t, columns, {"classes": ["bus"]})])
        for recording in (shard._recording for shard in run.shards):
            while recording._writer.taken_bytes < recording._given_bytes:
                recording._writer.join(0.0005)


def recorded(folder, warn=lambda _: None):
    paths = list(folder.glob("live*.mcap"))
    return list(read_batches(paths, ReadOptions(warn=warn))) if paths else []


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("limit", [10, 300, 4000, 60_000, 100_000])
def test_each_row_is_replayed_or_counted_when_writes_fail(limit, shards, tmp_path, monkeypatch):
    monkeypatch.setattr(disk_space, "FLUSH_BYTES", 25_000)
    with file_size_limit(limit), Recorded(tmp_path, shards) as run:
        feed(run, range(40))
    kept, lost = sum(map(sent_rows, recorded(tmp_path, (said := []).append))), run.count("rows_not_recorded")
    assert (kept + lost, kept > 0, lost > 0) == (400, limit > 4000, True)
    assert all(list(read_batches([path], ReadOptions(warn=print))) for path in tmp_path.iterdir())  # no stubs
    assert not [one for one in said if "damaged" in one]


def test_a_failure_at_any_byte_of_the_last_flush_or_the_index_is_counted_exactly(tmp_path):
    def record(folder, limit):
        with file_size_limit(limit), Recorded(folder) as run:
            feed(run, range(2), tracks=1)
        return sum(map(sent_rows, recorded(folder))), run.count("rows_not_recorded")

    record(tmp_path, MB)
    size = (tmp_path / "live.mcap").stat().st_size
    found = [record(tmp_path / str(limit), limit) for limit in range(size - 900, size, 29)]
    assert {kept + lost for kept, lost in found} == {2}
    assert {(0, 2), (2, 0)} <= set(found)


def test_it_pauses_short_of_a_full_disk_says_so_and_goes_on_when_there_is_room(disk, tmp_path):
    with Recorded(tmp_path, 2, state=str(tmp_path / "state")) as run:
        feed(run, range(120))
        run.save()
        lost = run.count("rows_not_recorded")
        assert (run.events().count("recording paused") >= 2, lost > 100) == (True, True)
        assert 0.1 * MB < disk.usage().free < 0.2 * MB
        disk.total *= 2
        feed(run, range(120, 125))
        wait_for(lambda: run.events().count("recording resumed") == run.events().count("recording paused"))
    assert (run.count("rows_not_recorded"), run.count("disk_errors", "recording")) == (lost, 0)
    assert sum(map(sent_rows, recorded(tmp_path, (said := []).append))) == 1250 - lost
    assert sum(int(one.rpartition(" ")[2].replace(",", "")) for one in said) == lost


def test_the_reserve_grows_with_the_snapshots(disk, tmp_path):
    disk.total = 8 * MB
    with Recorded(tmp_path, 2, state=str(tmp_path / "state"), recording_reserve_mb=0) as run:
        feed(run, [0], tracks=2000)
        run.save()
        feed(run, range(1, 40), tracks=200)
    snapshots = sum(path.stat().st_size for path in (tmp_path / "state").iterdir())
    assert run.count("rows_not_recorded") > 0
    assert disk.usage().free > 2 * snapshots > MB


def test_a_start_on_a_full_disk_leaves_no_file_and_deletes_none(disk, tmp_path):
    (tmp_path / "live.mcap").write_bytes(bytes(MB))
    with Recorded(tmp_path) as run:
        feed(run, range(5))
    assert (run.count("rows_not_recorded"), run.events()) == (50, ["recording paused", "recording incomplete"])
    assert list(tmp_path.iterdir()) == [tmp_path / "live.mcap"]


@pytest.mark.parametrize("shards", [1, 2])
def test_the_oldest_parts_are_deleted_and_numbers_keep_rising(shards, tmp_path):
    others = ["live2.mcap", "live.old.mcap", "alive.part000002.mcap", "live.part000002.mcap.bak", "live.part2.mcap"]
    for name in others:
        (tmp_path / name).write_bytes(b"precious")
    highest = 0
    for start in (0, 50):
        with Recorded(tmp_path, shards, recording_keep_mb=0.3) as run:
            feed(run, range(start, start + 50))
        parts = [path for path in tmp_path.iterdir() if path.name not in others]
        assert 0.15 * MB < sum(path.stat().st_size for path in parts) < 0.35 * MB
        numbers = [numbered(path)[1] for path in parts]
        assert min(numbers) > max(highest, 1)
        assert run.count("rows_not_recorded") == 0
        highest = max(numbers)
    times = [block.t[0] for batch in read_batches(parts, ReadOptions(warn=print)) for block in batch.blocks]
    assert (times == sorted(times), times[-1]) == (True, 99)
    assert all((tmp_path / name).exists() for name in others)


def test_old_parts_make_room_on_a_small_disk_unless_that_would_not_help(disk, tmp_path):
    with Recorded(tmp_path, recording_mb=0.1, recording_keep_mb=100) as run:
        feed(run, range(150))
        assert (run.count("rows_not_recorded"), (tmp_path / "live.mcap").exists()) == (0, False)
        before, disk.taken = set(tmp_path.iterdir()), MB
        feed(run, range(150, 180))
    assert run.count("rows_not_recorded") > 0
    assert set(tmp_path.iterdir()) >= before
