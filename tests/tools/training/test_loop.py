import numpy as np
import pytest
import torch

from nctr import NctrError
from nctr.tools.training import loop


def fit(checkpoint=None, fail_after=None, validate=None):
    drawn = []

    def draw(rng):
        if len(drawn) == fail_after:
            raise KeyboardInterrupt
        drawn.append(x := rng.standard_normal((8, 2), np.float32))
        return {"input": x}, (x[:, 0] > 0).astype(int)

    def build():
        return torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(2, 2))

    network, budget = loop.fit(build, draw, loop.Plan(100, 0.1), checkpoint=checkpoint, validate=validate)
    return network[1].weight.tolist(), budget["steps"], len(drawn)


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    checkpoint = loop.Checkpoint(tmp_path / "run.pt", "data")
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint, fail_after=42)
    assert fit(checkpoint) == (fit()[0], 100, 60)
    with pytest.raises(NctrError, match="other data or options"):
        fit(checkpoint._replace(key="other"))


def test_training_stops_early_and_keeps_the_best_network():
    seen = []

    def validate(network):
        seen.append(network[1].weight.tolist())
        return abs(len(seen) - 3)

    weights, steps, _ = fit(validate=validate)
    assert (weights, steps < 100) == (seen[2], True)
