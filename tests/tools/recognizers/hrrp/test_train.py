import json

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from nctr import Engine
from nctr.engine.bundle import Bundle
from nctr.tools.recognizers.hrrp.commands import ARCHS
from nctr.tools.recognizers.hrrp.networks import NETWORKS, CausalConvolution, Standardise
from nctr.tools.training.export import export
from nctr.tools.training.splits import folds_by_track
from support import json_rows, profiles

NAMES = ["one", "three", "two"]


def peaks(seed, cells=50, tracks=12, frames=5):
    """Profiles with one, three or two peaks, as arrays to save."""
    rng = np.random.default_rng(seed)
    x = rng.rayleigh(0.05, (tracks * frames, cells))
    track = np.repeat(np.arange(tracks), frames)
    for row, kind in zip(x, track % 3):
        row[cells // 2 + np.array([[0], [-6, 0, 6], [-3, 3]][kind])] += 1
    return {"x": x, "label": np.array(NAMES)[track % 3], "track": track, "t": np.arange(len(x)) % frames / 10}


def test_a_users_data_trains_scores_and_replays(cli, tmp_path):
    train, test = peaks(0), peaks(1)
    for data in (train, test):
        data["x"] = 20 * np.log10(data["x"])
    train["x"][3, 3] = np.nan
    np.savez(tmp_path / "train.npz", **train)
    np.savez(tmp_path / "test.npz", **test)
    (tmp_path / "tree.toml").write_text('[classes]\nseveral = ["two", "three"]')
    arguments = ("--data", tmp_path / "train.npz", "--frames", 5000, "--config", tmp_path / "tree.toml")
    printed = cli("train", "hrrp", *arguments, "--out", tmp_path / "mine").err
    assert "taken to be in dB" in printed
    assert "the first being row 3" in printed
    assert sorted(path.name for path in (tmp_path / "mine").iterdir()) == ["model.json", "model.onnx"]
    assert Bundle.read(tmp_path / "mine").manifest.tree == {"several": ["two", "three"], "one": []}

    scores = json.loads(cli("eval", tmp_path / "mine", "--data", tmp_path / "test.npz", "--json").out)
    assert (scores["accuracy"] > 0.95, scores["declared_right"], scores["time_to_declare_s"]) == (True, 1, 0)
    assert sum(scores["confusion"]["two"].values()) == 20
    rows = json_rows(cli("replay", tmp_path / "test.npz", "--model", tmp_path / "mine").out)
    assert {row["track"]: row["label"] for row in rows if row["final"]} == {str(n): NAMES[n % 3] for n in range(12)}
    noise = 20 * np.log10(np.random.default_rng(0).rayleigh(1, (100, 50)))
    assert Engine(tmp_path / "mine").process(profiles(noise)).label[-1] == "unknown"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": None}, "no `label`"),
        ({"label": np.zeros(60)}, "two classes"),
        ({"label": np.arange(60)}, "has one row"),
    ],
)
def test_data_that_cannot_be_learnt_from_is_refused(refused, tmp_path, change, cause):
    np.savez(tmp_path / "x.npz", **{name: array for name, array in (peaks(0) | change).items() if array is not None})
    assert cause in refused("train", "hrrp", "--data", tmp_path / "x.npz", "--out", tmp_path / "mine")


def test_af_bitcn_has_the_papers_size():
    assert sum(p.numel() for p in NETWORKS["af-bitcn"](256, 5, Standardise(0, 1)).parameters()) == 1_164_869


@pytest.mark.parametrize("dilation", [1, 8, 16])
def test_the_causal_convolution_is_pytorchs(dilation):
    layer, x = CausalConvolution(4, 6, dilation), torch.randn(2, 15, 4, generator=torch.Generator().manual_seed(0))
    kernel = layer.taps.weight.unflatten(1, (3, 4)).permute(0, 2, 1).flip(2)
    padded = torch.nn.functional.pad(x.transpose(1, 2), (2 * dilation, 0))
    expected = torch.nn.functional.conv1d(padded, kernel, layer.taps.bias, dilation=dilation).transpose(1, 2)
    assert torch.allclose(layer(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arch", "cells"), [*((arch, 70) for arch in ARCHS), *(("compact", n) for n in (5, 129, 3000))]
)
def test_every_network_exports(arch, cells):
    examples = {"x": np.random.default_rng(0).random((4, cells), np.float32)}
    assert onnx.load_from_string(export(NETWORKS[arch](cells, 3, Standardise(0, 1)), examples)).graph.node


def test_a_split_keeps_tracks_whole_and_every_class_in_every_fold():
    data = peaks(0, tracks=24)
    fold = folds_by_track(list(map(str, data["track"])), data["label"], 4, np.random.default_rng(0))
    assert len(set(zip(data["track"], fold))) == 24
    assert len(set(zip(data["label"], fold))) == 12


def their_model(path, order=(0, 1, 2), batch="n", mixes_rows=False):
    """A matched filter for `peaks`, which takes (n, 1, 50) and gives probabilities."""
    data = peaks(5)
    means = np.array([data["x"][data["label"] == name].mean(axis=0) for name in NAMES], "f4")[list(order)]
    weights = [numpy_helper.from_array(8 * means.T, "w"), numpy_helper.from_array(-4 * (means**2).sum(axis=1), "b")]
    nodes = [helper.make_node("Flatten", ["profile"], ["flat"]), helper.make_node("Gemm", ["flat", "w", "b"], ["z"])]
    if mixes_rows:
        nodes += [helper.make_node("ReduceMax", ["z"], ["top"]), helper.make_node("Div", ["z", "top"], ["p"])]
    else:
        nodes.append(helper.make_node("Softmax", ["z"], ["p"]))
    ends = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
        for n, s in (("profile", [batch, 1, 50]), ("p", [batch, 3]))
    )
    graph = helper.make_graph(nodes, "theirs", [next(ends)], [next(ends)], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    np.savez(path.with_suffix(".npz"), **peaks(6))
    return "wrap", path, "--data", path.with_suffix(".npz"), "--out", path.parent / "wrapped"


@pytest.mark.parametrize("batch", ["n", 1])
def test_someone_elses_model_is_wrapped_and_calibrated(cli, tmp_path, batch):
    cli(*their_model(tmp_path / "theirs.onnx", batch=batch))
    engine, data = Engine(tmp_path / "wrapped"), peaks(7)
    engine.process(profiles(data["x"], data["track"], data["t"]))
    engine.process(profiles(np.random.default_rng(0).rayleigh(0.3, (50, 50)), "noise"))
    results = engine.flush()
    assert dict(zip(results.track, results.label)) == {str(n): NAMES[n % 3] for n in range(12)} | {"noise": "unknown"}


def test_a_wrapped_model_must_have_its_classes_in_order_and_keep_rows_apart(cli, refused, tmp_path):
    arguments = their_model(tmp_path / "theirs.onnx", order=(2, 0, 1))
    assert refused(*arguments).endswith("--classes two,one,three")
    cli(*arguments, "--classes", "two,one,three")
    assert "depend on the others" in refused(*their_model(tmp_path / "theirs.onnx", mixes_rows=True))
