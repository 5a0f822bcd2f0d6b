import numpy as np
import pytest

from infrared_support import PAPER
from nctr.tools.recognizers.ir.studies import bands, speed

pytestmark = pytest.mark.slow


def test_the_speed_benchmark_gets_every_result_and_its_baseline_agrees(tmp_path):
    window, service = speed.run(tmp_path, 0.02)
    assert len(window.rows) == 2
    assert [row[2] for row in service.rows] == [20 * 3] * len(speed.LOADS)


def test_on_the_papers_preset_each_method_gains_from_fusing_the_bands():
    trial = bands.Trial("paper", 0, scale=0.1)
    one, fused = trial.accuracies((1,)), trial.accuracies(bands.ALL)
    assert all(60 < alone < together for alone, together in zip(one, fused))
    assert trial.across(0, 2) > 60


@pytest.mark.parametrize("one_floor", [False, True])
def test_only_one_noise_floor_hides_how_bright_each_object_is(one_floor):
    x = bands._simulated(PAPER, 2, -20, one_floor, np.random.default_rng(0)).block.columns["x"][::3]
    assert (x.std(axis=1).max() < 1.3 * x.std(axis=1).min()) == one_floor
