import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nctr import Engine
from nctr.engine.block import KINDS
from nctr.engine.intake import Intake

X = np.arange(8, dtype="<f4").reshape(2, 4)


def array(x):
    return {"dtype": x.dtype.str, "shape": list(x.shape), "data": x.tobytes()}


def message(**changes):
    fields = {"v": 1, "source": "radar", "seq": 0, "track": [1, "2"], "t": [0, 0.5], "columns": {"x": array(X)}}
    return msgpack.packb({key: value for key, value in (fields | changes).items() if value is not ...})


@pytest.fixture
def intake():
    return Intake(KINDS, lambda source, error: None)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"columns": {"x": X.tolist()}},
        {"columns": {"x": array(X.astype(">f8"))}},
        {"t": array(np.array([0, 0.5], ">f8")), "track": array(np.array([1, 2]))},
        {"meta": None, "seq": ..., "note": [1]},
    ],
)
def test_every_spelling_of_a_message_gives_the_same_block(intake, changes):
    intake.add(b"hrrp/", message(**changes))
    (block,) = intake.take().blocks
    assert (block.kind, block.source, block.track, block.t.tolist()) == ("hrrp", "radar", ["1", "2"], [0, 0.5])
    assert np.array_equal(block.columns["x"], X)
    assert block.columns["x"].dtype.isnative


def test_like_messages_are_joined_and_the_order_of_arrival_is_kept(intake):
    for source in "aba":
        intake.add(b"hrrp/", message(source=source))
    intake.add(b"end/", message(source="a", track=[1], t=..., columns=...))
    batch = intake.take()
    assert [len(block) for block in batch.blocks] == [4, 2, 1]
    assert batch.sequence().tolist() == [0, 1, 4, 5, 2, 3, 6]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"),
        (message()[:-3], "malformed"),
        (b"\x81\xa1a" + b"\x91" * 100_000 + b"\x00", "malformed"),
        (message(source=...), "malformed"),
        (message(track=[1.5, None]), "malformed"),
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
        (message(meta={"pad": "x" * 2**19}), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_and_its_neighbours_are_untouched(intake, payload, reason):
    for one in (message(), payload, message()):
        intake.add(b"hrrp/", one)
    (block,) = intake.take().blocks
    assert np.array_equal(block.columns["x"], np.vstack([X, X]))
    assert intake.rejected == {reason: 1}


def test_only_known_topics_are_read(intake):
    for topic in (b"hrrp", b"lane/", b"\xff"):
        intake.add(topic, message())
    assert (intake.rejected, intake.rows) == ({"topic": 3}, 0)


def test_a_gap_is_a_loss_and_a_restart_or_a_rejected_message_is_not(intake):
    intake.add(b"hrrp/", message(seq=10, rows_sent=100))
    intake.add(b"hrrp/", message(seq=13, rows_sent=107))
    intake.add(b"hrrp/", message(seq=14, rows_sent=109, t=[]))
    intake.add(b"ir/", message(seq=16, rows_sent=110, track=[], t=[], columns={}))
    intake.add(b"hrrp/", message(seq=0, rows_sent=2))
    assert (intake.lost, intake.rows_lost, intake.rows) == ({"radar": 3}, {"radar": 6}, 6)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["x", "mass", "classes", "cell_m", "dtype"]), inner)
    ),
    max_leaves=8,
)
ENGINE = Engine()


@settings(max_examples=400)
@given(
    st.sampled_from(KINDS),
    st.dictionaries(st.sampled_from(["seq", "track", "t", "columns", "meta"]), VALUES, max_size=2),
    st.data(),
)
def test_no_message_can_raise(kind, changes, data):
    payload = bytearray(message(**changes))
    for _ in range(data.draw(st.integers(0, 2))):
        payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    intake = Intake(KINDS, lambda source, error: None)
    intake.add(f"{kind}/".encode(), bytes(payload))
    assert not (intake.rows and intake.rejected)
    results = ENGINE.process(intake.take())
    assert np.isfinite(results.probability).all()
