"""Combining four sources on the shipped class tree, beside py_dempster_shafer."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nctr.engine.errors import NctrError
from nctr.engine.fusion.dempster import DEMPSTER, combine_masses
from nctr.engine.tree import ClassTree
from nctr.models_onnx import shipped_classes
from nctr.tools.bench.report import Figures, cpu_seconds
from nctr.tools.terminal import note

SOURCES = 4


def run(folder: Path, scale: float) -> Iterator[Figures]:
    if importlib.util.find_spec("pyds") is None:
        note("fusion: skipped, since its baseline needs the `bench` extra")
        return
    from pyds import MassFunction

    tree = ClassTree(shipped_classes())
    masses = np.random.default_rng(0).dirichlet(np.ones(len(tree)), (max(100, round(20_000 * scale)), SOURCES))
    sets = [frozenset(np.array(tree.leaves)[under].tolist()) for under in tree.leaves_under(tree.names)]
    few = [[MassFunction(dict(zip(sets, source))) for source in case] for case in masses[: len(masses) // 100].tolist()]

    def theirs() -> list:
        return [first.combine_conjunctive(rest) for first, *rest in few]

    def ours() -> np.ndarray:
        return combine_masses(tree.nodes, masses, DEMPSTER)[0]

    if not np.allclose([[case[one] for one in sets] for case in theirs()], ours()[: len(few)], atol=1e-9):
        raise NctrError("nctr and py_dempster_shafer disagree")
    rates = [len(masses), len(few)] / cpu_seconds([ours, theirs])
    rows = [[name, round(rate), round(rate / rates[1])] for name, rate in zip(("nctr", "py_dempster_shafer"), rates)]
    title = f"Dempster's rule on {SOURCES} sources, each with mass on all {len(tree)} nodes"
    yield Figures(title, ["combiner", "combinations/CPU s", "times as fast"], rows)
