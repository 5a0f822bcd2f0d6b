import numpy as np
import pytest

from kinematics_support import CHAFF, INTENT, by_time, in_pieces, straight
from nctr import Engine
from nctr.engine.bundle import Bundle
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.chaff.recognizer import surrogate_of
from nctr.tools.recognizers.chaff import cloud as chaff_cloud
from nctr.tools.recognizers.chaff.curves import r2
from nctr.tools.recognizers.chaff.simulate import OTHERS, Watch, tracks
from nctr.tools.recognizers.chaff.studies import declared_at
from nctr.tools.simulators import flights

T = np.arange(1, 51) / 10
PLACE = (20e3, 30e3, 4e3)


@pytest.fixture(scope="module")
def bundle():
    return Bundle.read(CHAFF)


@pytest.fixture(scope="module")
def bloom_m2():
    """One cloud in a wind of 6 m/s, with four echoes to a row."""
    rng = np.random.default_rng(0)
    return chaff_cloud.simulate(np.array([6, 30, 20]), T, rng).rcs_m2 * rng.gamma(4, 1 / 4, len(T))


def labels(bundle, *blocks):
    engine = Engine(bundle)
    return [label for block in blocks for label in engine.process(block).label]


def test_the_surrogate_matches_the_cloud_model_between_its_grid_points(bundle):
    cases = np.random.default_rng(1).uniform(0, (10, 90, 45), (12, 3))
    truth = chaff_cloud.solved(5, cases)
    assert r2(surrogate_of(bundle)(truth.conditions), truth.rcs_m2) > 0.98


@pytest.mark.parametrize("row", [[10.5, 0, 0, 1], [5, -1, 0, 1], [5, 0, 46, 1], [5, 0, 0, 5.1], [np.nan, 0, 0, 1]])
def test_the_surrogate_refuses_what_it_was_not_trained_on(bundle, row):
    with pytest.raises(NctrError, match="outside the"):
        surrogate_of(bundle)(np.array([row], float))


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_a_cloud_of_any_size_is_declared(bundle, bloom_m2, size):
    assert labels(bundle, straight(T, PLACE, (6, 0, -0.3), rcs_m2=size * bloom_m2))[-1] == "chaff"


@pytest.mark.parametrize("velocity", [(200, 0, 0), (0, 0, 25)])
def test_a_bloom_that_does_not_drift_is_not_chaff(bundle, bloom_m2, velocity):
    assert "chaff" not in labels(bundle, straight(T, PLACE, velocity, rcs_m2=bloom_m2))


def test_a_drifting_echo_that_shrinks_is_not_chaff(bundle, bloom_m2):
    assert "chaff" not in labels(bundle, straight(T, PLACE, (6, 0, -0.3), rcs_m2=bloom_m2[::-1]))


@pytest.mark.parametrize(("wind_from_deg", "found"), [(270, True), (90, False)])
def test_a_cloud_must_go_with_a_known_wind(bundle, bloom_m2, wind_from_deg, found):
    block = straight(T, PLACE, (15, 0, -0.3), rcs_m2=bloom_m2)
    block.meta = {"wind_mps": 15, "wind_from_deg": wind_from_deg}
    assert ("chaff" in labels(bundle, block)) == found


@pytest.mark.parametrize(("level", "speed_mps", "label"), [(1, 6, "chaff"), (1e-3, 6, "unknown"), (1, 200, "unknown")])
def test_the_verdict_lasts_while_the_echo_stays_and_drifts(bundle, bloom_m2, level, speed_mps, label):
    later = np.arange(5.1, 60, 0.1)
    echo_m2 = level * bloom_m2[-5:].mean() * np.random.default_rng(2).exponential(size=len(later))
    bloom = straight(T, PLACE, (6, 0, -0.3), rcs_m2=bloom_m2)
    assert labels(bundle, bloom, straight(later, PLACE, (speed_mps, 0, -0.3), rcs_m2=echo_m2))[-1] == label


def test_chaff_has_no_intention(bloom_m2):
    t = np.arange(1, 400) / 10
    block = straight(t, PLACE, (6, 0, -0.3), rcs_m2=np.interp(t, T, bloom_m2))
    results = Engine([CHAFF, INTENT], {"site": (47, 8)}).process(block)
    assert (results.label[-1], set(results.intent)) == ("chaff", {"unknown"})


@pytest.mark.parametrize(
    ("watch", "least"),
    [(Watch(first_age_s=(0.1, 0.1)), 0.85), (Watch(), 0.6), (Watch(looks=(4,)), 0.8), (Watch(midway=1), 0.6)],
)
def test_simulated_clouds_are_declared_within_3_s(bundle, watch, least):
    assert np.mean(declared_at(bundle, tracks(["chaff"] * 100, watch, 11)) <= 3) >= least


def test_other_objects_are_seldom_chaff(bundle):
    assert np.isfinite(declared_at(bundle, tracks(flights.evenly(50, OTHERS), Watch(), 12))).sum() <= 3


def test_results_do_not_depend_on_how_rows_are_cut(bundle):
    block = by_time(tracks(["chaff", "balloon", "chaff"], Watch(other_s=6, looks=(4,)), 13).block)
    whole, cut = (in_pieces(Engine(bundle), block, rows) for rows in (len(block), 1))
    assert whole == cut
    assert {row["track"] for row in whole if row["label"] == "chaff"} == {"1", "3"}
