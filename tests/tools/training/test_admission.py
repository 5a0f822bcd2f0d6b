import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nctr import Block, Engine
from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.adapters.files.ordering import in_time_order
from nctr.engine.recognizers import Accepted, not_finite
from nctr.tools.training.admission import admitted


def accept(block):
    return Accepted(block, not_finite(block))


@given(st.integers(0, 10**6))
def test_training_gets_the_rows_that_the_engine_admits(seed):
    rng = np.random.default_rng(seed)
    track, t = rng.choice(["1", "2", "x" * 200], 60), rng.choice([*range(6), 70, 71, 200, np.nan], 60)
    mass = np.where(rng.random(60) < 0.1, np.nan, 0.5)
    block = Block("evidence", "a", track, t, {"mass": mass}, {"classes": ["bus"]})
    data, warnings = DataSet(block, None, rng.choice(["a", "b"], 60)), []
    rows = np.concatenate([one.rows for one in admitted(data, accept, warnings.append)])
    results = Engine([]).process(in_time_order(data_set_batch(data)))
    assert sorted(zip(track[rows], t[rows])) == sorted((row["track"], row["t"]) for row in results if not row["final"])
    assert sum(int(warning.split()[0]) for warning in warnings) == 60 - len(rows)


def test_a_channel_starts_afresh_after_the_time_to_live_and_an_id_may_be_a_track_for_each_label():
    block = Block("ir", "eo", ["2", "1", "1", "1", "1", "2"], [0, 1000, 1, 0, 0, 1], {"x": [0, 1, 2, 3, 3, 5]})
    data = DataSet(block, np.array(list("aaaaba")))
    ((found, rows, fresh),) = admitted(data, accept, print)
    assert (found.columns["x"].tolist(), rows.tolist()) == ([3, 2, 1, 0, 5], [3, 2, 1, 0, 5])
    assert fresh.tolist() == [True, False, True, True, False]
    assert admitted(data, accept, print, by_label=True)[0].rows.tolist() == [3, 2, 1, 4, 0, 5]
