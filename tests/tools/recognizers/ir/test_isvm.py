import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.svm import OneClassSVM

from infrared_support import PAPER, WIDE, three_classes, tracks, two_classes
from nctr.adapters.files.datasets import DataSet
from nctr.engine.model import Model
from nctr.tools.evaluation import evaluate
from nctr.tools.recognizers.ir import graph, isvm
from nctr.tools.recognizers.ir import train as ir
from nctr.tools.recognizers.ir.isvm import Setting, Vectors
from nctr.tools.recognizers.ir.studies import updates as ir_updates


def blobs(count, classes, seed=0, features=4, apart=3.0):
    rng, label = np.random.default_rng(seed), np.arange(count) % classes
    x = rng.standard_normal((count, features)) + apart * np.eye(features)[label]
    return Vectors(x.astype(np.float32), label, np.ones(count, np.float32), np.arange(count), 0 * label, 0.0 * label)


def setting(kernel="rbf", features=4):
    return Setting(np.zeros(features), np.full(features, features**-0.5), np.ones(features), kernel, 0.5, 3.0)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("classes", "features"), [(2, 4), (4, 4), (3, 300)])
def test_the_graphs_margins_are_scikit_learns(kernel, classes, features, monkeypatch):
    chosen, seen = setting(kernel, features), np.ones(classes)
    vectors, x = blobs(120, classes, features=features), blobs(50, classes, seed=1, features=features).x
    found = graph.margins(chosen, isvm.fit_machine(chosen, vectors, seen), x)
    monkeypatch.setattr(isvm, "WIDE", 1000)
    expected = isvm.solver(chosen, vectors, seen).decision_function(chosen.scaled(x)).reshape(len(x), -1)
    np.testing.assert_allclose(
        found[:, *np.triu_indices(classes, 1)], expected * (-1 if classes == 2 else 1), atol=5e-3
    )
    np.testing.assert_allclose(found, -found.transpose(0, 2, 1))


def test_novelty_is_positive_outside_the_svdds_sphere():
    vectors, x = blobs(300, 1), 1.5 * blobs(200, 1, seed=1).x
    svdd = OneClassSVM(gamma=isvm.SHELL_GAMMA, nu=isvm.SHELL_SHARE).fit(setting().scaled(vectors.x))
    found = graph.novelty(setting(), isvm.fit_shells(setting(), vectors, 1), x)[:, 0]
    np.testing.assert_array_equal(found > 0, svdd.predict(setting().scaled(x)) < 0)


def test_leaving_out_windows_that_meet_the_kkt_conditions_changes_nothing():
    old, new, seen = blobs(300, 3), blobs(300, 3, seed=1), np.ones(3)
    before = graph.margins(setting(), isvm.fit_machine(setting(), old, seen), new.x)
    violators = isvm.violates_kkt(before, new.label)
    assert 10 < violators.sum() < 100
    unmoved, moved = (
        graph.margins(setting(), isvm.fit_machine(setting(), Vectors.concatenate([old, new.take(rows)]), seen), new.x)
        for rows in (~violators, violators)
    )
    assert np.abs(unmoved - before).max() < 0.01 < 0.1 < np.abs(moved - before).max()


def test_the_kept_set_is_the_support_vectors_and_the_shells():
    new, seen = blobs(600, 3), np.ones(3)
    kept, machine = isvm.absorb(setting(), new.take(slice(0)), new, np.ones(600, bool), seen)
    shell = set(isvm.fit_shells(setting(), new, 3).rows)
    assert set(kept.track) == shell | set(machine.rows)
    assert shell - set(machine.rows)


@settings(max_examples=15)
@given(st.integers(1, 250))
def test_merging_meets_its_limit_and_keeps_each_classs_weight_and_mean(limit):
    vectors = blobs(200, 3)
    merged = isvm.condensed(setting(), vectors, limit)
    assert merged.size == min(max(limit, 3), 200)
    for label in range(3):
        own, had = merged.take(merged.label == label), vectors.take(vectors.label == label)
        assert own.weight.sum() == had.size
        np.testing.assert_allclose(own.weight @ own.x, had.x.sum(axis=0), atol=1e-3)


def test_the_sigmoids_find_the_true_odds_and_that_noise_weakens_them():
    rng, vectors = np.random.default_rng(0), blobs(6000, 2, features=len(graph.NAMES))
    f, noise = rng.normal(0, 1.5, 6000), vectors.x[:, graph.CONDITIONS[0]]
    noise[:] = rng.standard_normal(6000)
    vectors = vectors._replace(label=(rng.random(6000) > expit(2 * f * np.exp(-0.4 * noise))).astype(int))
    margins = f[:, None, None] * np.array([[0, 1], [-1, 0]])
    found = graph.fit_sigmoids(setting(features=len(graph.NAMES)), margins, vectors)
    assert [found.slope[0, 1], found.offset[0, 1], *found.gain] == pytest.approx([2, 0, -0.4, 0], abs=0.12)


def test_few_good_windows_pass_for_strangers_where_a_raw_svdd_would_refuse_many():
    bundle, test = two_classes(), tracks(("warhead", "bus"), 60, seed=9)
    memory, x = ir.Memory.of(bundle), ir_updates._vectors(bundle, test).x
    shells = isvm.fit_shells(memory.setting, Vectors.concatenate([memory.kept, memory.check]), 2)
    assert np.mean(Model(bundle.onnx)({"x": x})[:, -1] > 0) < 0.02
    assert np.mean(graph.novelty(memory.setting, shells, x) > 0) > 0.1


def test_ten_updates_match_training_on_everything_with_half_the_windows():
    data, test = (tracks(PAPER.classes, objects, seed, PAPER, snr_db=10) for objects, seed in ((110, 0), (100, 1)))
    updated, _, plain = ir_updates.compare(data, np.array(data.block.track, int) // 50, test)
    assert updated[1] >= plain[1] - 1
    assert updated[2] <= 50


def test_a_new_class_is_learnt_and_the_old_ones_are_not_forgotten():
    taught = three_classes()
    confusion = evaluate(taught, tracks(("warhead", "bus", "fragment"), 30, seed=3))["confusion"]
    assert all(row[name] > 0.9 * sum(row.values()) for name, row in confusion.items())
    assert set(taught.manifest.tree["midcourse"]) == {"warhead", "bus", "fragment"}


def test_a_class_of_the_users_own_goes_under_its_configured_parent():
    data = tracks(("fragment",), 3, seed=2)
    data = DataSet(data.block, np.full(len(data.block), "panel"), data.sources)
    assert ir.update(two_classes(), data, "", "").manifest.tree["panel"] == []
    assert (
        "panel" in ir.update(two_classes(), data, "", "", parents={"midcourse": ["panel"]}).manifest.tree["midcourse"]
    )


def test_no_track_is_both_learnt_from_and_calibrated_on():
    memory = ir.Memory.of(ir.update(two_classes(), tracks(WIDE.classes[:2], 20, seed=4), "", ""))
    assert memory.kept.size
    assert not set(memory.kept.track) & set(memory.check.track)


def test_a_few_noisy_tracks_are_enough_to_find_the_features_that_matter():
    data, test = (tracks(PAPER.classes, objects, seed, PAPER, snr_db=10) for objects, seed in ((6, 2), (30, 3)))
    assert evaluate(ir.train(data, "", ""), test)["accuracy"] > 0.85
