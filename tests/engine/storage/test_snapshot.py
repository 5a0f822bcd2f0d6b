"""A snapshot holds the live tracks alone, goes on exactly, and is checked before any kernel sees it."""

import io

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import NonSeekingReader
from mcap.writer import Writer

from nctr import Block, Engine, NctrError
from nctr.engine.block import Batch
from nctr.engine.storage import format1
from nctr.engine.storage.recording import read_recording
from nctr.engine.storage.regrouping import merge, only
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import Share
from support import HRRP, RELEASED, by_track, json_rows, nctr, profiles, report

CONFIG = {"tracks": {"time_to_live_s": 12, "max_tracks": 6}}


def stream(seed, rows=80):
    """Tracks of three sources that expire, are crowded out, end and come back."""
    rng = np.random.default_rng(seed)
    for t in np.cumsum(rng.choice([0, 0.5, 1, -1, 9], rows)):
        track, source, mass = str(rng.integers(9)), f"s{rng.integers(3)}", rng.random(2) / 2
        ends = rng.random() < 0.05
        yield Block("end", source, track) if ends else report(track, t, source, bus=mass[0], b737=mass[1])


def rest(engine, blocks):
    return [*engine.process(Batch(blocks)), *engine.flush()]


def stored_state(path):
    with path.open("rb") as file:
        return next(one.data for _, topic, one in NonSeekingReader(file).iter_messages() if topic.topic == "state")


def with_state(path, out, change):
    """A copy of a recording whose state is changed, and whose checksums are right."""
    writer = Writer(file := io.BytesIO())
    writer.start()
    for _, channel, message in NonSeekingReader(io.BytesIO(path.read_bytes())).iter_messages(log_time_order=False):
        if channel.topic == "state":
            change(state := msgpack.unpackb(message.data))
            message.data = msgpack.packb(state)
        writer.add_message(writer.register_channel(channel.topic, "msgpack", 0), 0, message.data, 0)
    writer.finish()
    out.write_bytes(file.getvalue())
    return out


def test_a_snapshot_is_as_small_after_many_tracks_have_come_and_gone():
    busy, quiet = Engine([]), Engine([])
    busy.process(Block("evidence", "iff", range(50_000), 0, {"mass": np.full(50_000, 0.5)}, {"classes": ["bus"]}))
    busy.flush()
    for engine in (busy, quiet):
        engine.process(report("7", 0, airliner=0.8))
    assert len(busy.snapshot().encode()) == len(quiet.snapshot().encode()) < 4000


@pytest.mark.bounds
@given(st.integers(0, 10**6), st.integers(0, 80))
def test_a_restored_engine_goes_on_exactly_as_the_first(seed, cut):
    blocks, first, second = list(stream(seed)), Engine([], CONFIG, explain_finals=True), Engine([], CONFIG)
    first.process(Batch(blocks[: cut // 2]))
    second.restore(first.snapshot())
    for engine in (first, second):
        engine.process(Batch(blocks[cut // 2 : cut]))
    third = Engine([], CONFIG, explain_finals=True)
    third.restore(Snapshot.decode(second.snapshot().encode()))
    assert rest(third, blocks[cut:]) == rest(first, blocks[cut:])


def test_an_engine_with_more_classes_can_restore(simulated):
    first, wider = Engine(HRRP), Engine(HRRP, {"classes": {"aircraft": ["drone"]}})
    first.process(Batch([profiles(simulated.block.columns["x"][:10]), report("2", 0, aircraft=0.8)]))
    wider.restore(first.snapshot())
    assert [wider.explain(track)["channels"] for track in "12"] == [first.explain(track)["channels"] for track in "12"]


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_a_snapshot_that_is_divided_and_merged_keeps_every_track(seed, shards):
    whole = Engine([], CONFIG, explain_finals=True)
    whole.process(Batch(list(stream(seed))))
    snapshot, parts = whole.snapshot(), []
    for shard in range(shards):
        engine = Engine([], {"classes": {"aircraft": [f"only-in-{shard}"]}})
        engine.restore(only(snapshot, Share(shard, shards).holds))
        parts.append(engine.snapshot())
    again = Engine([], CONFIG, explain_finals=True)
    again.restore(merge(parts))
    kept = "track", "t", "label", "channels"
    found, expected = ([[row[key] for key in kept] for row in engine.flush()] for engine in (again, whole))
    assert found == expected


def test_an_altered_index_in_a_released_recording_is_an_error_and_its_rows_can_still_be_had(cli, tmp_path):
    def alter(state):
        head = state["table"]["arrays"]["tracks"]["head"]
        head["data"] = np.full(head["shape"], 2**30, head["dtype"]).tobytes()

    path = with_state(RELEASED / "one-track.mcap", tmp_path / "altered.mcap", alter)
    assert "record 2: its state cannot be right: a link leads to 1073741824" in nctr("replay", path, status=1).stderr
    assert by_track(json_rows(cli("replay", path, "--model", HRRP).out)).keys() == {"7"}


def test_an_unknown_field_is_named(tmp_path):
    def alter(state):
        state["table"]["arrays"]["tracks"]["colour"] = state["table"]["arrays"]["tracks"]["t"]

    with pytest.raises(NctrError, match=r"'tracks\.colour' is unknown"):
        list(read_recording(with_state(RELEASED / "one-track.mcap", tmp_path / "altered.mcap", alter), print))
    snapshot = Engine([]).snapshot()
    snapshot.tracks["colour"] = snapshot.tracks["t"]
    with pytest.raises(NctrError, match="tracks have an unknown field 'colour'"):
        Engine([]).restore(snapshot)


FORMAT_1 = stored_state(RELEASED / "snapshot/tracks-1-of-1.mcap")
FORMAT_2 = format1.snapshot(FORMAT_1).encode()
NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 5, 8, 33, 2**31 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e-320, 0.5, 1e17]
OTHERS = [None, "", "unknown", "1", -1, 2**40, 0.5, [], {}, b"", ["a"], "<f4", "<i8", ">i4", "|b1"]


def altered(data, value):
    """`value` with one thing changed, somewhere inside it."""
    if isinstance(value, dict) and "dtype" in value and value["data"] and data.draw(st.integers(0, 5)):
        array = np.frombuffer(value["data"], value["dtype"].replace("b1", "u1")).copy()
        given = data.draw(st.sampled_from(NUMBERS + FLOATS * (array.dtype.kind == "f")))
        with np.errstate(over="ignore"):
            array[data.draw(st.integers(0, min(len(array), 40) - 1))] = np.array(given).astype(array.dtype)
        return value | {"data": array.tobytes()}
    if not (isinstance(value, dict | list) and value):
        return data.draw(st.sampled_from(OTHERS))
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy, choice = value.copy(), data.draw(st.integers(0, 15))
    if choice == 15:
        del copy[key]
    elif choice == 14:
        copy = copy | {"more": value[key]} if isinstance(value, dict) else [*copy, value[key]]
    else:
        copy[key] = altered(data, value[key])
    return copy


@pytest.mark.bounds
@pytest.mark.parametrize(("stored", "read"), [(FORMAT_1, format1.snapshot), (FORMAT_2, Snapshot.decode)], ids="12")
@settings(max_examples=500)
@given(data=st.data())
def test_an_altered_snapshot_is_refused_or_else_works(stored, read, data):
    engine = Engine([], CONFIG, explain_finals=True)
    try:
        snapshot = read(msgpack.packb(altered(data, msgpack.unpackb(stored))))
        engine.restore(snapshot)
    except NctrError:
        assert not len(engine.tracks())
        return
    assert sorted(engine.tracks().track) == sorted(snapshot.ids)
    rows = rest(engine, [report("1", 30, "tracker", bus=0.5), *stream(0, 30)])
    assert all(0 <= row["belief"] <= 1 and sum(row["probability"].values()) == pytest.approx(1) for row in rows)
    assert not engine.snapshot().ids
