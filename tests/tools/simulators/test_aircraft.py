from dataclasses import replace

import numpy as np
import pytest

from nctr.engine.errors import NctrError
from nctr.tools.simulators.aircraft import NAMES, down_range, draw_airframe, nominal_airframe

PUBLISHED_M = {
    "f15e": (19.43, 13.05),
    "mig29": (17.32, 11.36),
    "b737": (39.47, 34.32),
    "tu154": (47.9, 37.55),
}


@pytest.mark.parametrize("name", PUBLISHED_M)
def test_a_type_has_its_published_length_and_span(name):
    airframe = nominal_airframe(name)
    length_m, span_m = PUBLISHED_M[name]
    assert np.ptp(airframe.seen_from(0)[0]) == pytest.approx(length_m, rel=0.04)
    assert np.ptp(airframe.seen_from(90)[0]) == pytest.approx(span_m, rel=0.02)


def test_shadowing_dims_the_far_wing():
    range_m, amplitude = replace(nominal_airframe("b737"), shadowing=1.0).seen_from(90)
    assert amplitude[range_m > 8].max() < 0.2 * amplitude[range_m < -8].min()


@pytest.mark.parametrize("name", NAMES)
def test_airframes_differ_but_follow_their_seed(name):
    first, again, other = (down_range(name, np.random.default_rng(seed), 30)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.ptp(first) != np.ptp(other)


def test_an_unknown_type_is_refused_with_the_nearest_name():
    with pytest.raises(NctrError, match="did you mean 'b737'"):
        draw_airframe("737", np.random.default_rng(0))
