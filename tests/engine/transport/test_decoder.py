import itertools
from unittest.mock import Mock

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.engine.mixing import unmixed
from nctr.engine.recognizers.isar.imaging.waveforms import Radar
from nctr.engine.recognizers.kinematics.fixes import GEODETIC, LOCAL, OPTIONAL
from nctr.engine.storage.batches import decode_batch, encode_batch
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.transport import messages as checking
from nctr.engine.transport import wire
from nctr.engine.transport.decoder import Decoder
from support import KINDS, report

X = np.arange(8, dtype="<f4").reshape(2, 4)


def array(x):
    return {"dtype": x.dtype.str, "shape": list(x.shape), "data": x.tobytes()}


def message(**changes):
    fields = {"v": 1, "source": "radar", "seq": 0, "track": [1, "2"], "t": [0, 0.5], "columns": {"x": array(X)}}
    return msgpack.packb({key: value for key, value in (fields | changes).items() if value is not ...})


CONTEXT, PIPES = zmq.Context(), itertools.count()


def read(*messages, skim=False):
    """The decoder and what it reads from these messages: lists of frames, or payloads for `hrrp/`."""
    with CONTEXT.socket(zmq.PAIR) as engine, CONTEXT.socket(zmq.PAIR) as sensor:
        engine.bind(name := f"inproc://{next(PIPES)}")
        sensor.connect(name)
        for one in messages:
            sensor.send_multipart([b"hrrp/", one] if isinstance(one, bytes) else one)
        decoder = Decoder(engine, KINDS, lambda source, error: None)
        assert engine.poll(60_000)
        received = decoder.read(skim)
    return decoder, received if skim else received.batch


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"columns": {"x": X.tolist()}},
        {"columns": {"x": array(X.astype(">f8"))}},
        {"t": array(np.array([0, 0.5], ">f8")), "track": array(np.array([1, 2]))},
        {"meta": None, "seq": ..., "note": [1]},
        {"meta": [], "seq": None, "wait": None, "columns": {"x": array(X), "aspect_deg": None}},
        {
            "v": 1.0,
            "seq": 0.0,
            "rows_sent": 2.0,
            "track": [1.0, 2.0],
            "columns": {"x": array(X) | {"shape": [2.0, 4.0]}},
        },
        {"track": array(np.array([1.0, 2.0]))},
    ],
)
def test_every_spelling_of_a_message_gives_the_same_block(changes):
    (block,) = read(message(**changes))[1].blocks
    assert (block.kind, block.source, block.track, block.t.tolist()) == ("hrrp", "radar", ["1", "2"], [0, 0.5])
    assert np.array_equal(block.columns["x"], X)
    assert block.columns["x"].dtype.isnative


@pytest.mark.parametrize("absent", [None, []])
def test_nil_or_an_empty_list_stands_for_what_is_absent(absent):
    end = message(t=absent, columns=absent, meta=absent)
    decoder, batch = read([b"end/", end], message(track=absent, t=absent, columns=absent))
    assert (decoder.rejected, [(one.kind, one.track) for one in batch.blocks]) == ({}, [("end", ["1", "2"])])


def with_float32(t, track=(1, 2), **changes):
    return msgpack.packb(msgpack.unpackb(message(t=t, track=list(track), **changes)), use_single_float=True)


@pytest.mark.parametrize(
    ("payloads", "refused"),
    [
        ([with_float32([1.8e9, 1.8e9 + 0.1])] * 3, 3),
        ([with_float32([50_000.0, 50_000.001], track=(1, 1))], 1),  # steps of 4 ms cannot tell these pulses apart
        ([with_float32([50_000.0, 50_000.1], track=(1, 1)), with_float32([0.001, 0.002], track=(1, 1))], 0),
        ([message(t=[2.0**30, 2.0**30])], 0),
        ([message(t=[2.0**30 - 1, 2.0**30 - 1]), with_float32([2.0**30, 2.0**30])], 0),  # shortened with no loss
    ],
)
def test_float32_times_are_refused_where_they_cannot_resolve_the_rows(payloads, refused):
    decoder, batch = read(*payloads)
    assert (decoder.rejected["dtype"], len(batch)) == (refused, 2 * (len(payloads) - refused))


def test_thousands_of_sources_with_any_meta_are_one_block_unless_a_model_reads_the_difference():
    sent = [message(source=f"s{n}", meta={"cell_m": 0.1 + n / 1e4, "scan": f"no. {n}"}) for n in range(900)]
    _, batch = read(*sent, message(meta={"cell_m": 0.1, "scale": "db"}))
    assert [len(block) for block in batch.blocks] == [1800, 2]
    assert rows_of(batch)[1799][1:3] == ("s899", {"cell_m": 0.1 + 899 / 1e4, "scan": "no. 899"})


def test_two_senders_with_one_name_lose_nothing_and_a_real_gap_still_counts():
    sent = [
        message(sender=who, seq=start + n, rows_sent=2 * (start + n + 1))
        for n in range(50)
        for who, start in ((1, 0), (2, 900))
    ]
    assert not read(*sent)[0].losses.rows
    assert read(*sent[:40], *sent[41:])[0].losses.rows == {"radar": 2}


def test_a_skim_sheds_the_flood_and_counts_it_and_keeps_the_light_source_and_every_end():
    flood = [message(seq=n, rows_sent=2 * n + 2, track=array(np.arange(2))) for n in range(500)]
    light, end = message(source="light", columns={"x": [[1], [2]]}), [b"end/", message(source="tracker", columns=None)]
    decoder, received = read(light, end, *flood, skim=True)
    kept = [(row[0], row[1]) for row in rows_of(received.batch)]
    assert (kept.count(("hrrp", "light")), kept.count(("end", "tracker")), decoder.losses.rows) == (2, 2, {})
    assert received.shed == {("hrrp", "radar"): 1000 - kept.count(("hrrp", "radar"))} != {}


def test_like_messages_are_joined_and_the_order_of_arrival_is_kept():
    end = [b"end/", message(source="a", track=[1], t=..., columns=...)]
    _, batch = read(*(message(source=source) for source in "aba"), end)
    assert [len(block) for block in batch.blocks] == [6, 1]
    assert [len(block) for block in unmixed(batch).blocks] == [4, 2, 1]
    assert unmixed(batch).sequence().tolist() == [0, 1, 4, 5, 2, 3, 6]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"),
        (message()[:-3], "malformed"),
        (b"\x81\xa1a" + b"\x91" * 100_000 + b"\x00", "malformed"),
        (message(source=...), "malformed"),
        (message(track=[1.5, None]), "malformed"),
        (message(seq=0.5), "malformed"),
        (message(meta=[1]), "malformed"),
        (message(v=2), "version"),
        (message(t=[0]), "shape"),
        (message(t=array(np.zeros(2, "f4"))), "dtype"),
        (message(columns={"x": array(X) | {"dtype": "O"}}), "dtype"),
        (message(columns={"x": array(X) | {"data": b"12"}}), "shape"),
        (message(columns={"x": array(X) | {"shape": [2, 2**31, 2**31]}}), "shape"),
        (message(columns={"x": array(X[:1])}), "shape"),
        (message(columns={"x": [[1, 2], [3]]}), "shape"),
        (message(columns={"x": ["a", "b"]}), "dtype"),
        (message(columns={"x": np.zeros((2,) + (1,) * 8).tolist()}), "shape"),
        (message(columns={"x": array(X), "t": array(X)}), "shape"),
        (message(columns={"x": array(X), "t": [True, False]}), "dtype"),
        (message(meta={"deep": [[[[[[[[1]]]]]]]]}), "limit"),
        (message(meta={"pad": "x" * 2**19}), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_and_its_neighbours_are_untouched(payload, reason):
    decoder, batch = read(message(), payload, message())
    (block,) = batch.blocks
    assert np.array_equal(block.columns["x"], np.vstack([X, X]))
    assert decoder.rejected == {reason: 1}


def test_only_known_topics_and_two_frames_are_read():
    topics = (b"hrrp", b"lane/", b"clock/", b"\xff", b"hrrp/" * 100)
    decoder, batch = read(
        *([topic, message()] for topic in topics), [b"hrrp/"], [b"hrrp/", message(), *[b"x"] * 20_000]
    )
    assert (decoder.rejected, len(batch)) == ({"topic": 5, "frames": 2}, 0)


def test_a_gap_is_a_loss_a_restart_is_not_and_a_rejected_message_loses_only_its_rows():
    decoder, batch = read(
        message(seq=10, rows_sent=100),
        message(seq=13, rows_sent=107),
        message(seq=14, rows_sent=109, t=[]),
        [b"ir/", message(seq=16, rows_sent=110, track=[], t=[], columns={})],
        message(seq=0, rows_sent=2),
    )
    assert (decoder.losses.messages, decoder.losses.rows, len(batch)) == ({"radar": 3}, {"radar": 8}, 6)


def rows_of(batch):
    batch = unmixed(batch)
    rows = [
        (block.kind, block.source, block.meta, track, str(t), {k: v[row].tobytes() for k, v in block.columns.items()})
        for block in batch.blocks
        for row, (track, t) in enumerate(zip(block.track, block.t))
    ]
    return [rows[number] for number in batch.sequence()]


@st.composite
def nearly_alike(draw):
    rows = draw(st.integers(1, 2))
    ids = st.sampled_from([0, 7, 200, 70_000, 2**63 - 1, 2**64 - 1, -1, 7.0, 0.5, "", "7", "a" * 40, "\0", "é"])
    times = st.sampled_from([0, 1, 2**60 + 1, -1, 0.25, -0.0, float("nan"), float("inf"), "soon"])
    x = X[:rows] + draw(st.integers(0, 3))
    payload = bytearray(
        message(
            source=draw(st.sampled_from(["a", "a", "b"])),
            seq=draw(st.sampled_from([0, 1, 2, 300, ...])),
            track=[draw(ids) for _ in x],
            t=[draw(times) for _ in x],
            meta=draw(st.sampled_from([..., None, {}, {"cell_m": 0.1}, {"cell_m": 0.2}, {"scale": "db", "n": [1]}])),
            sender=draw(st.sampled_from([..., ..., 1, 2.0])),
            columns={"flag": array(x[:, 0] > 1), "x": draw(st.sampled_from([array(x), x.tolist(), x[:, :3].tolist()]))},
        )
    )
    if draw(st.integers(0, 4)) == 0:
        payload[draw(st.integers(0, len(payload) - 1))] = draw(st.integers(0, 255))
    return [draw(st.sampled_from([b"hrrp/", b"hrrp/", b"end/"])), bytes(payload)]


@pytest.mark.bounds
@settings(max_examples=200)
@given(st.lists(nearly_alike(), min_size=8, max_size=20))
def test_messages_read_together_give_what_each_gives_alone(messages):
    messages += messages[:5]
    decoder, batch = read(*messages)
    alone = [read(one) for one in messages]
    assert str(rows_of(batch)) == str([row for _, one in alone for row in rows_of(one)])
    assert decoder.rejected.total() == sum(one.rejected.total() for one, _ in alone)


def test_a_column_named_twice_is_its_last_value_however_many_such_messages_come():
    twice = message(columns={"x": array(X), "y": array(X + 1)}).replace(b"\xa1y", b"\xa1x")
    assert np.array_equal(read(twice, twice)[1].blocks[0].columns["x"], np.vstack([X + 1, X + 1]))


def test_an_unforeseen_error_in_decoding_costs_its_own_message(monkeypatch):
    monkeypatch.setattr(checking, "numbers", Mock(side_effect=ZeroDivisionError))
    decoder, batch = read(message(), message(columns={"x": X.tolist()}), message())
    assert (decoder.rejected, len(batch)) == ({"unexpected": 1}, 4)


WIRE_KEYS = ["v", "source", "seq", "rows_sent", "track", "t", "columns", "meta", "wait", "dtype", "shape", "data"]
COLUMNS = [
    "x",
    "mass",
    "look",
    "fix",
    "aspect_deg",
    "range_start_m",
    "depth_m",
    "identity",
    *GEODETIC,
    *LOCAL,
    *OPTIONAL,
]
META = ["classes", "cell_m", "scale", "band_um", "rate_hz", "wind_mps", "radar", "stretch", *Radar.__struct_fields__]
NUMBERS = st.sampled_from([0, 1, -1, 0.5, 3, 100, 1e9, 1e10, 1e-30, 1e38, 1e308, -1e308, np.nan, np.inf])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | NUMBERS
    | st.text(max_size=5)
    | st.sampled_from(["db", "bus", "lfm", msgpack.ExtType(1, b""), msgpack.Timestamp(2**62)])
    | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*WIRE_KEYS, "x", "mass"]), inner),
    max_leaves=8,
)
ENGINE = Engine(config={"site": [47, 8]})
EXAMPLES = [model.recognizer.example() for model in ENGINE.models] + [report("1", 0, bus=0.5), Block("end", "", "1")]


@st.composite
def columns_of(draw, rows):
    shape = draw(st.sampled_from([(), (), (1,), (2,), (9,), (256,), (16, 2), (2, 2, 2)]))
    dtype = draw(st.sampled_from(["<f8", "<f4", ">f4", "<f2", "<c8", "<i2", "|u1", "|b1"]))
    with np.errstate(all="ignore"):
        return array(np.resize(draw(st.lists(NUMBERS, min_size=1, max_size=3)), (rows, *shape)).astype(dtype))


@st.composite
def nearly_right(draw):
    """A message that a recognizer would take, with a few things changed."""
    block = draw(st.sampled_from(EXAMPLES))
    block = Block(block.kind, "radar", draw(st.sampled_from("12")), block.t + draw(NUMBERS), block.columns, block.meta)
    fields = {"v": 1} | msgpack.unpackb(wire.encode(wire.block_fields(block)))
    names = st.sampled_from(WIRE_KEYS) | st.sampled_from(COLUMNS)
    fields["columns"] |= draw(st.dictionaries(names, columns_of(len(block)), max_size=2))
    fields["meta"] |= draw(st.dictionaries(st.sampled_from(META + WIRE_KEYS), NUMBERS | VALUES, max_size=2))
    if draw(st.integers(0, 3)) == 3:
        fields[draw(st.sampled_from(WIRE_KEYS))] = draw(VALUES)
    payload = bytearray(msgpack.packb(fields))
    if draw(st.integers(0, 3)) == 3:
        payload[draw(st.integers(0, len(payload) - 1))] = draw(st.integers(0, 255))
    return [wire.topic(draw(st.sampled_from([block.kind] * 20 + list(KINDS)))), bytes(payload)]


@pytest.mark.bounds
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=600)
@given(st.lists(nearly_right(), min_size=1, max_size=3))
def test_no_message_can_raise_or_make_a_recognizer_fail(messages):
    decoder, batch = read(*messages * 2)
    counted = ENGINE.counts.observations.total()
    results = ENGINE.process(decode_batch(encode_batch(batch)))  # as a shard or a replay would get it
    assert ("unexpected" in decoder.rejected, results.faults) == (False, [])
    assert ENGINE.counts.observations.total() == counted + len(batch)
    assert np.isfinite(results.probability).all()
    assert sorted(Snapshot.decode(ENGINE.snapshot().encode()).ids) == ENGINE.flush().track


def test_a_large_message_must_have_arrays_and_not_lists():
    assert read(message(columns={"x": [[]] * 9_000_000}))[0].rejected == {"limit": 1}
    assert len(read(message(columns={"x": array(np.zeros((2, 1_200_000), "f4"))}))[1]) == 2
