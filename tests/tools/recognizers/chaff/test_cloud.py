import numpy as np
import pytest
from scipy.integrate import quad

from nctr.tools.recognizers.chaff.cloud import CASES, TIMES_S, WAVELENGTH_M, dipole_rcs, shielded, simulate
from nctr.tools.recognizers.chaff.simulate import Watch, tracks


def cloud(case, **options):
    return simulate(np.array(case, float), TIMES_S, np.random.default_rng(0), **options)


def test_a_dipole_has_the_textbook_rcs():
    along, turn = np.meshgrid((np.arange(200) + 0.5) / 200, np.linspace(0, np.pi, 40, endpoint=False))
    rcs = np.vectorize(dipole_rcs)
    assert dipole_rcs(0.0, 1.0) == pytest.approx(0.857, abs=1e-3)
    assert dipole_rcs(1.0, 0.0) == dipole_rcs(0.0, 0.0) == 0
    assert rcs(along, np.sqrt(1 - along**2) * np.cos(turn)).mean() == pytest.approx(0.1515, abs=2e-4)
    assert rcs(np.cos(turn), np.sin(turn)).mean() == pytest.approx(0.279, abs=1e-3)


@pytest.mark.parametrize("depth", [1e-4, 0.5, 40])
def test_shielding_is_the_integral_over_a_gaussian_outline(depth):
    expected, _ = quad(lambda r: 2 * np.pi * r * -np.expm1(-depth * np.exp(-r * r / 2)), 0, 12)
    assert shielded(np.array(2 * np.pi * depth), np.array(2 * np.pi)) == pytest.approx(expected, rel=1e-6)


def test_a_sparse_cloud_is_the_sum_of_its_dipoles_and_a_dense_one_is_less():
    sparse, dense = (cloud((5, 45, 20), dipoles=count) for count in (100, 1e8))
    each_m2 = sparse.dipole[-1] * WAVELENGTH_M**2
    assert sparse.rcs_m2[-1] == pytest.approx(100 * each_m2, rel=0.02)
    assert dense.rcs_m2[-1] < 1e8 * each_m2 / 3


def test_fibres_settle_between_any_way_up_and_level():
    calm, windy = (cloud((wind_mps, 0, 0)).dipole[-10:].mean() for wind_mps in (0, 10))
    assert 0.1515 < windy < calm < 0.279


def test_a_cloud_blooms_goes_with_the_wind_and_falls_slowly():
    found = cloud((8, 90, 30))
    velocity = (found.centre_m[-1] - found.centre_m[-21]) / 2
    assert velocity[:2] == pytest.approx([0, 8], abs=0.3)
    assert -0.6 < velocity[2] < -0.2
    assert (np.diff(found.rcs_m2[::8]) > 0).all()


def test_the_grid_is_the_papers():
    assert (len(np.unique(CASES, axis=0)), len(TIMES_S)) == (1518, 50)


def test_a_clouds_echo_is_exponential_about_its_mean():
    def steady(age_s, wind, rng):
        return np.ones(len(age_s)), np.zeros((len(age_s), 3))

    rcs_m2 = tracks(["chaff"] * 200, Watch(), 0, steady).block.columns["rcs_m2"]
    assert rcs_m2.std() / rcs_m2.mean() == pytest.approx(1, abs=0.06)
    assert np.median(rcs_m2) / rcs_m2.mean() == pytest.approx(np.log(2), abs=0.03)
