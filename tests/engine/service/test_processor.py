"""Recordings and snapshots: rotation, kill -9, and disks that are slow or full."""

import errno
import os
import threading
from contextlib import ExitStack

import msgpack
import numpy as np
import pytest

from nctr import Block, Config, Engine, Sensor, Subscriber
from nctr.engine.block import Batch
from nctr.engine.service import recorder
from nctr.engine.service.logs import json_logger
from nctr.engine.service.processor import Processor
from nctr.engine.service.snapshots import Snapshots
from nctr.engine.storage.recording import Recorder, read_recording
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import WHOLE, Share
from nctr.engine.transport import wire
from nctr.tools.local import saved_tracks, wait_for
from support import HRRP, finals, json_rows, receive_until, report, tracks_of, without_channels


@pytest.fixture
def processor(tmp_path):
    """Makes a processor that records, with the rows that it publishes and the stack that closes it."""
    with ExitStack() as stacks:

        def make(**service):
            rows, stack = [], stacks.enter_context(ExitStack())
            config = Config.parse({"models": [], "service": service | {"state": str(tmp_path / "state")}})

            def publish(encoded):
                rows.extend(wire.decode_results(wire.numbered(encoded, 0))[1])

            return (
                Processor(stack, config, tmp_path / "live.mcap", WHOLE, json_logger(), publish, lambda: None),
                rows,
                stack,
            )

        yield make


def feed(processor, times):
    for t in times:
        processor.process(Batch([report(str(t % 3), t, f"source-{t % 2}", bus=0.3 + t % 5 / 10)]))


def test_a_recording_rotates_overwrites_nothing_and_each_file_replays_by_itself(processor, cli, tmp_path):
    (tmp_path / "live.mcap").write_bytes(b"precious")
    one, live, stack = processor(recording_mb=0.002)
    feed(one, range(40))
    one.finish()
    stack.close()
    files = sorted(tmp_path.glob("live.part*.mcap"))
    assert (len(files), (tmp_path / "live.mcap").read_bytes()) == (6, b"precious")
    assert without_channels(json_rows(cli("replay", *files).out)) == live
    tail = without_channels(json_rows(cli("replay", *files[2:]).out))
    assert 10 < len(tail) < len(live)
    assert tail == live[-len(tail) :]


def test_a_full_disk_stops_nothing_is_counted_and_the_recording_goes_on_after_it(processor, cli, tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    one, live, stack = processor()
    monkeypatch.setattr(recorder, "RETRY_S", 0)
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "write", no_space)
        feed(one, range(10))
        one.tick(0)
        wait_for(lambda: one.tally()["rows_not_recorded",] == 10 and one.tally()["disk_errors", "snapshot"])
    feed(one, range(10, 20))
    one.finish()
    stack.close()
    assert len(live) == 23
    assert without_channels(json_rows(cli("replay", max(tmp_path.glob("live*.mcap"))).out)) == live[10:]


def test_a_slow_disk_stops_nothing_and_its_queue_is_bounded(processor, monkeypatch):
    go, write = threading.Event(), Recorder.write
    monkeypatch.setattr(recorder, "MAX_QUEUED_BYTES", 20_000)
    monkeypatch.setattr(Recorder, "write", lambda *arguments: go.wait(60) and write(*arguments))
    one, live, _ = processor()
    feed(one, range(100))
    go.set()
    assert len(live) == 100
    assert 80 < one.tally()["rows_not_recorded",] < 100


def test_a_damaged_snapshot_is_set_aside(processor, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "tracks-1-of-1.mcap").write_bytes(b"damaged")
    one, _, _ = processor()
    assert (one.tally()["disk_errors", "snapshot"], one.tally()["tracks",]) == (1, 0)
    assert [path.read_bytes() for path in (tmp_path / "state").iterdir()] == [b"damaged"]


def test_a_snapshot_with_an_unknown_field_is_set_aside_and_the_next_start_is_clean(processor, tmp_path, monkeypatch):
    one, _, stack = processor()
    feed(one, range(3))
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "encode", lambda _: msgpack.packb({"colour": 1}))
        one.finish()
        stack.close()
    assert [processor()[0].tally()["disk_errors", "snapshot"] for _ in range(2)] == [1, 0]
    assert len(list(tmp_path.glob("state/*.unused-*.mcap"))) == 1


def test_tracks_are_kept_through_any_changes_in_the_number_of_shards(tmp_path):
    """Some runs are cut short, so that only some of their shards have saved."""
    rng, expected = np.random.default_rng(0), {}
    for run, shards in enumerate([1, 2, 3, 2, 1, 4, 3, 3, 5, 2, 2]):
        cut_short, found = run in (2, 5, 6), {}
        for share in (Share(shard, shards) for shard in rng.permutation(shards).tolist()):
            engine, snapshots = Engine([]), Snapshots(tmp_path, share)
            snapshots.resume(engine.restore)
            found |= {row["track"]: row["belief"] for row in engine.tracks()}
            assert {k: v for k, v in found.items() if share.holds([k])} == {
                k: v for k, v in expected.items() if share.holds([k])
            }
            if cut_short and share.shard:
                continue
            ends = Block("end", "tracker", engine.tracks().track[:2])
            new = [report(f"{run}-{n}", 0, bus=rng.uniform(0.8, 0.99)) for n in range(12)]
            for row in engine.process(share.of(Batch([ends, *new]), {})):
                expected[row["track"]] = row["belief"]
                if row["final"]:
                    del expected[row["track"]]
            snapshots.save(engine.snapshot)
            snapshots.wait()
            assert not snapshots.errors
        if run == 3:  # the clock then steps back
            for path in tmp_path.iterdir():
                os.utime(path, (path.stat().st_mtime + 300,) * 2)
    assert len(expected) > 50
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tracks-1-of-2.mcap", "tracks-2-of-2.mcap"]


def test_the_recorder_survives_any_error_and_keeps_what_came_before_it(processor, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "RETRY_S", 0)
    one, live, stack = processor()
    feed(one, range(5))
    odd = report("0", 5, bus=0.5)
    odd.meta["note"] = 2**70  # too large for MessagePack
    one.process(Batch([odd]))
    wait_for(lambda: one.tally()["rows_not_recorded",])
    feed(one, range(6, 10))
    one.finish()
    stack.close()
    assert (one.tally()["disk_errors", "recording"], one.tally()["rows_not_recorded",]) == (1, 1)
    assert without_channels(json_rows(cli("replay", *sorted(tmp_path.glob("live*.mcap"))).out)) == live[:5] + live[6:]


def test_after_kill_9_the_recording_replays_and_a_restart_resumes_for_the_same_peers(serve, cli, tmp_path):
    arguments = "--model", HRRP, "--state", tmp_path / "state", "--record", tmp_path / "live.mcap"
    service = serve(*arguments)
    with Subscriber(service.output) as subscriber, Sensor("iff", service.input) as sensor:
        sensor.send_block(report("7", 0, airliner=0.8))
        before = receive_until(subscriber, len)
        wait_for(lambda: saved_tracks(tmp_path / "state"))
        wait_for(lambda: any(isinstance(one, Batch) for one in read_recording(tmp_path / "live.mcap", print)))
        service.process.kill()
        service.stop()
        replayed = cli("replay", tmp_path / "live.mcap")
        assert (json_rows(replayed.out)[:1], "it was not closed" in replayed.err) == (before, True)

        service = serve(*arguments, *service.endpoints)
        assert tracks_of(service) == before
        wait_for(lambda: sensor.send_block(report(f"new-{sensor.rows_sent}", 0, bus=0.9)) and subscriber.receive(0.1))
        sensor.send_block(report("7", 0, "esm", b737=0.5))
        sensor.end("7")
        last = receive_until(subscriber, finals(1))[-1]
    assert (last["label"], last["belief"]) == ("airliner", pytest.approx(0.9))
    service.stop()
    assert last in without_channels(json_rows(cli("replay", *sorted(tmp_path.glob("live*.mcap"))).out))


@pytest.mark.parametrize("shards", [1, 2, 3])
def test_a_track_that_began_away_from_its_hash_is_resumed_once(tmp_path, shards):
    ids = [str(number) for number in range(12)]
    for share in (Share(0, 2), Share(1, 2)):
        engine, snapshots = Engine([]), Snapshots(tmp_path, share)
        engine.process(Batch([report(track, 0, bus=0.9) for track in ids[share.shard :: 2]]))
        snapshots.save(engine.snapshot)
        snapshots.wait()
    found = []
    for shard in range(shards):
        Snapshots(tmp_path, Share(shard, shards)).resume((engine := Engine([])).restore)
        found += engine.tracks().track
    assert sorted(found) == sorted(ids)
