import pytest

from support import json_rows

pytestmark = pytest.mark.slow


def test_the_comparison_of_intention_networks_scores_each_strategy(cli, tmp_path):
    clean, *_ = json_rows(cli("bench", "intent-models", "--scale", 0.0001, "--work", tmp_path, "--json").out)
    rows = {row["network"]: row for row in clean["rows"]}
    assert {"LSTM", "GRU-FCN", "GRU-FCN, C-CE alone", "GRU-FCN, C-ACC alone", "GRU-FCN, CAIR-key"} < rows.keys()
    assert rows["shipped"]["% right"] > 75 > rows["LSTM"]["% right"]
