"""Shards on this machine and on a Dask cluster."""

import json

import numpy as np
import psutil
import pytest

from nctr import Block, Engine, NctrError, Sensor, Subscriber
from nctr.adapters.files.inputs import read_batches
from nctr.adapters.files.options import ReadOptions
from nctr.engine.block import Batch
from nctr.engine.tracks.sharding import shard_of
from nctr.tools.local import saved_tracks, wait_for
from support import HRRP, by_track, divided, finals, json_rows, receive_until, report, tracks_of

TRACKS = [str(number) for number in range(8)]


def stream(seed):
    """Two sources whose tracks fall silent, expire, end and come back."""
    rng = np.random.default_rng(seed)
    for t in np.cumsum(rng.exponential(9, 150)):
        track, source = rng.choice(TRACKS), rng.choice(["a", "b"])
        ends = rng.random() < 0.05
        yield Block("end", source, track) if ends else report(track, t, source, bus=rng.random() / 2, b737=0.4)


def recorded_tracks(folder):
    try:
        batches = list(read_batches(sorted(folder.glob("live*.mcap")), ReadOptions(warn=print)))
    except NctrError:  # nothing has been flushed yet
        return set()
    return {track for batch in batches for block in batch.blocks for track in block.track}


def test_the_hash_is_stable():
    assert shard_of(["0", "4", "a", "é"], 4).tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize("seed", range(5))
def test_each_shard_gives_its_tracks_what_one_engine_would(seed):
    def rows(batch):
        engine = Engine([])
        return [*engine.process(batch), *engine.flush()]

    batch = Batch(list(stream(seed)))
    assert by_track(row for part in divided(batch, 3) for row in rows(part)) == by_track(rows(batch))


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_shards_give_the_same_rows_and_resume_after_kill_9(where, request, serve, cli, simulated, tmp_path):
    cluster = request.getfixturevalue("cluster") if where == "cluster" else None
    placing = ("--cluster", cluster.address) if cluster else ("--shards", 2)
    service = serve("--model", HRRP, "--state", tmp_path / "state", "--record", tmp_path / "live.mcap", *placing)
    blocks = [simulated.block, *stream(0), Block("end", "a", [*simulated.block.track, *TRACKS])]
    expected = list(Engine(HRRP).process(Batch(blocks)))
    with Subscriber(service.output) as subscriber, Sensor("", service.input, wait=True) as sensor:
        for block in blocks:
            sensor.send_block(block)
        assert by_track(receive_until(subscriber, lambda rows: len(rows) >= len(expected))) == by_track(expected)
        wait_for(lambda: service.metric("nctr_observations_total", kind="hrrp", outcome="processed") == 480)

        names = [f"kept-{track}" for track in TRACKS]
        sensor.send("evidence", names, 0, {"classes": ["airliner"]}, mass=[0.8] * 8)
        before = sorted(receive_until(subscriber, lambda rows: len(rows) == 8), key=lambda row: row["track"])
        assert json.loads(service.get("/tracks/kept-4")[1])["channels"][0]["mass"]["airliner"] == 0.8
        wait_for(lambda: saved_tracks(tmp_path / "state") == set(names))
        wait_for(lambda: set(names) <= recorded_tracks(tmp_path))
        victim = cluster.workers[0] if cluster else psutil.Process(service.process.pid).children()[0]
        victim.kill()
        wait_for(lambda: service.metric("nctr_shard_restarts_total"))
        assert tracks_of(service) == before
        assert service.metric("nctr_observations_total", kind="hrrp", outcome="processed") == 480
        assert service.stop() == 0
        last = receive_until(subscriber, finals(8))
        assert (by_track(last), subscriber.messages_lost) == (by_track(row | {"final": True} for row in before), 0)
    replayed = by_track(json_rows(cli("replay", *sorted(tmp_path.glob("live*.mcap"))).out))
    assert {track: replayed[track] for track in by_track(expected)} == by_track(expected)
    if cluster:
        cluster.fill()


def test_a_shard_that_cannot_start_is_a_one_line_error(serve, tmp_path):
    with pytest.raises(NctrError, match=r"error: .*is not a bundle"):
        serve("--shards", 2, "--model", tmp_path)


def test_a_cluster_beyond_loopback_must_use_tls(serve):
    with pytest.raises(NctrError, match="neither on loopback nor tls"):
        serve("--cluster", "tcp://scheduler.invalid:8786")
