import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyds import MassFunction

from nctr import Block, Engine
from nctr.engine.errors import NctrError
from nctr.engine.fusion import dempster
from nctr.engine.tree import ClassTree
from support import public_data


def summary(tree, mass):
    belief, plausibility, pignistic = np.empty(len(tree)), np.empty(len(tree)), np.empty(len(tree.leaves))
    dempster.summarise(tree.nodes, mass, belief, plausibility, pignistic)
    return belief, plausibility, pignistic


def tree_of(case):
    """The tree whose nodes are a case's focal sets, and the node of each set."""
    whole = "".join(case["frame"])
    sets = sorted({*case["frame"], *(name for source in case["sources"] for name in source)} - {whole}, key=len)
    table = {name: [] for name in sets}
    for name in sets:
        if parent := next((other for other in sets if set(name) < set(other)), None):
            table[parent].append(name)
    tree = ClassTree(table)
    return tree, tree.index | {whole: 0}


def test_the_reference_vectors_are_met():
    cases = json.loads(public_data("evidence/vectors.json").read_text())["cases"]
    assert len(cases) > 30
    for case in cases:
        tree, node = tree_of(case)

        def vector(masses):
            dense = np.zeros(len(tree))  # noqa: B023
            dense[[node[name] for name in masses]] = list(masses.values())  # noqa: B023
            return dense

        sources = np.array([[vector(source) for source in case["sources"]]])
        for rule, name in enumerate(dempster.RULES):
            (mass,), (conflict,) = dempster.combine_masses(tree.nodes, sources, rule)
            assert conflict == pytest.approx(case["conflict"], abs=1e-9), case["name"]
            if case[name] is not None:
                assert mass == pytest.approx(vector(case[name]), abs=1e-9), (case["name"], name)
        if case["dempster"] is not None:
            belief, plausibility, pignistic = summary(tree, vector(case["dempster"]))
            for name in node.keys() & case["bel"].keys():
                expected = case["bel"][name], case["pl"][name]
                assert (belief[node[name]], plausibility[node[name]]) == pytest.approx(expected, abs=1e-9)
            assert pignistic == pytest.approx([case["pignistic"].get(leaf, 0) for leaf in tree.leaves], abs=1e-9)

        discounted = np.array([[vector(source) for source in case["discounted"]["sources"]]])
        (mass,), _ = dempster.combine_masses(tree.nodes, discounted, dempster.DEMPSTER)
        assert mass == pytest.approx(vector(case["discounted"]["dempster"]), abs=1e-9), case["name"]

        # The engine's own discounting and fusion give the same, wherever its floor does not apply.
        if sources[0, :, 0].min() >= 0.001:
            trust = {str(n): {"reliability": r} for n, r in enumerate(case["discounted"]["reliability"])}
            engine = Engine([], {"classes": tree.table(), "sources": trust})
            for number, source in enumerate(sources[0]):
                results = engine.process(
                    Block("evidence", str(number), 1, 0, {"mass": [source]}, {"classes": tree.names})
                )
            assert results.probability[0] == pytest.approx(summary(tree, mass)[2], abs=1e-9), case["name"]


def random_tree(rng):
    """Every parent has at least two children, so that no two nodes are the same set."""
    table, leaves = {"n0": [], "n1": []}, ["n0", "n1"]
    for _ in range(rng.integers(0, 7)):
        parent = leaves.pop(rng.integers(len(leaves)))
        table[parent] = [f"{parent}.{number}" for number in range(rng.integers(2, 4))]
        leaves += table[parent]
    return ClassTree(table)


def random_sources(rng, tree, count):
    masses = rng.random((count, len(tree))) ** 3 * (rng.random((count, len(tree))) < 0.6)
    masses[:, 0] += 0.02
    return masses / masses.sum(axis=1, keepdims=True)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_random_trees_agree_with_py_dempster_shafer(seed, count):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    masses = random_sources(rng, tree, count)
    sets = [frozenset(np.array(tree.leaves)[under].tolist()) for under in tree.leaves_under(tree.names)]
    first, *rest = (MassFunction({one: m for one, m in zip(sets, source) if m}) for source in masses)
    expected = first.combine_conjunctive(rest)

    (mass,), (conflict,) = dempster.combine_masses(tree.nodes, masses[None], dempster.DEMPSTER)
    belief, plausibility, pignistic = summary(tree, mass)
    assert mass == pytest.approx([expected[one] for one in sets], abs=1e-9)
    assert conflict == pytest.approx(first.combine_conjunctive(rest, normalization=False)[frozenset()], abs=1e-9)
    assert belief == pytest.approx([expected.bel(one) for one in sets], abs=1e-9)
    assert plausibility == pytest.approx([expected.pl(one) for one in sets], abs=1e-9)
    assert pignistic == pytest.approx([expected.pignistic()[frozenset([leaf])] for leaf in tree.leaves], abs=1e-9)


@given(st.integers(0, 10**6), st.sampled_from(range(3)))
def test_no_rule_minds_the_order_of_sources(seed, rule):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    masses = random_sources(rng, tree, 4)
    combined, _ = dempster.combine_masses(tree.nodes, np.array([masses, rng.permutation(masses)]), rule)
    assert combined[0] == pytest.approx(combined[1], abs=1e-12)
    assert combined[0].sum() == pytest.approx(1)


def test_total_conflict_is_ignorance():
    tree = ClassTree({"a": [], "b": []})
    (mass,), (conflict,) = dempster.combine_masses(tree.nodes, np.array([[[0.0, 1, 0], [0, 0, 1]]]), dempster.DEMPSTER)
    assert (mass.tolist(), conflict) == ([1, 0, 0], 1)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([{"a": ["c"]}, {"b": ["c"]}], "under both"),
        ([{"a": ["b"], "b": ["a"]}], "loop"),
        ([{"a": ["unknown"]}], "cannot be the name"),
        ([{}], "no classes"),
    ],
)
def test_a_tree_that_is_none_is_refused(tables, cause):
    with pytest.raises(NctrError, match=cause):
        ClassTree(*tables)


@given(st.integers(0, 10**6))
def test_a_tree_is_rebuilt_from_its_table(seed):
    tree = random_tree(np.random.default_rng(seed))
    assert ClassTree(tree.table()).names == tree.names
