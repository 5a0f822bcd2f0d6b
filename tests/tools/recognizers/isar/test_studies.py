import numpy as np
import pytest

from isar_support import disturbed, echoes, entropy_of
from nctr.tools.recognizers.isar.studies import speed

pytestmark = pytest.mark.slow


def test_the_numpy_baseline_does_focus():
    x = echoes(turn_rad=0.02)
    assert entropy_of(speed.numpy_image(disturbed(x, 0))) < entropy_of(np.fft.fft2(x)) + 0.5


def test_the_live_chain_is_no_less_sharp_than_the_baseline():
    *_, (_, _, _, _, baseline, ours) = speed.imaging(0.25).rows
    assert ours <= baseline
