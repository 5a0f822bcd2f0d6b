import numpy as np
import pytest

from nctr.engine.masses import Scores
from nctr.engine.tree import ClassTree
from nctr.tools.training.calibration import HeldOut, calibrate


@pytest.mark.parametrize(("shared", "least", "most"), [(0.0, 0, 0.15), (1.0, 0.7, 1)])
def test_calibration_finds_the_temperature_the_correlation_and_twins(shared, least, most):
    rng, classes = np.random.default_rng(0), ["a", "b", "twin1", "twin2"]
    truth, track = np.repeat(np.arange(400) % 4, 10), np.repeat(np.arange(400), 10)
    noise = np.sqrt(shared) * rng.standard_normal((400, 3))[track] + np.sqrt(1 - shared) * rng.standard_normal(
        (4000, 3)
    )
    logits = 3 * (np.eye(3)[np.minimum(truth, 2)] + noise)[:, [0, 1, 2, 2]] + 0.01 * rng.standard_normal((4000, 4))
    known = Scores(logits.astype("f4"), rng.standard_normal((4000, 8)), np.ones((4000, 1)))
    held_out = HeldOut(known, np.array(classes)[truth], list(map(str, track)), np.arange(4000) % 10 / 10)
    tree = ClassTree({"a": [], "b": [], "twins": ["twin1", "twin2"]})
    found = calibrate(tree, classes, held_out, known._replace(cues=-known.cues))
    assert found.temperature == pytest.approx(3, rel=0.2)
    assert least <= found.correlation <= most
    assert found.separability["twins"] < 0.2
