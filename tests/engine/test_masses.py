import numpy as np
import pytest

from nctr.engine.bundle import Calibration
from nctr.engine.masses import MassFunction, Scores
from nctr.engine.tree import ClassTree

TREE = ClassTree({"airliner": ["b737", "tu154"], "bus": []})
CLASSES = ["b737", "tu154", "bus", "unknown"]


def mass(probabilities, **calibration):
    scores = Scores(np.log([probabilities], dtype=np.float32), np.zeros((1, 1)), np.zeros((1, 0)))
    function = MassFunction(TREE, CLASSES, Calibration(**{"novelty_bias": 50} | calibration))
    return {name: m for name, m in zip(TREE.names, function(scores).mass[0].round(6)) if m}


def test_temperature_softens():
    assert mass([0.64, 0.16, 0.04, 1], temperature=2) == pytest.approx(
        {"b737": 4 / 7, "tu154": 2 / 7, "bus": 1 / 7}, abs=1e-5
    )


def test_siblings_that_cannot_be_told_apart_give_their_mass_to_their_parent():
    assert mass([0.6, 0.2, 0.2, 1], separability={"airliner": 0}) == {"airliner": 0.8, "bus": 0.2}


def test_what_is_unfamiliar_is_ignorance():
    found = mass([0.1, 0.05, 0.05, 0.8], novelty_bias=0, novelty_weights=[1, 0])
    assert found == {"unknown": 0.8, "b737": 0.1, "tu154": 0.05, "bus": 0.05}


def test_a_model_that_fails_knows_nothing():
    assert mass([np.nan, 0.1, 0.1, 0.1]) == {"unknown": 1}
