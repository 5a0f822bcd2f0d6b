from support import json_rows


def test_the_comparison_of_intention_networks_scores_each_strategy(cli, tmp_path):
    clean, *_ = json_rows(cli("bench", "intent-models", "--scale", 0.0001, "--work", tmp_path, "--json").out)
    rows = {row["network"]: row for row in clean["rows"]}
    assert {"LSTM", "GRU-FCN", "GRU-FCN, C-CE alone", "GRU-FCN, C-ACC alone", "GRU-FCN, CAIR-key"} < rows.keys()
    assert rows["shipped"]["% right"] > 75 > rows["LSTM"]["% right"]


def test_the_speed_benchmark_gets_a_result_for_every_row(cli, monkeypatch):
    monkeypatch.setattr("nctr.tools.bench.kinematics.MESSAGE_ROWS", (10,))
    tracks, surrogate = json_rows(cli("bench", "kinematics", "--scale", 0.005, "--json").out)
    assert "50 tracks" in tracks["title"]
    assert (len(tracks["rows"]), len(surrogate["rows"])) == (3, 3)
