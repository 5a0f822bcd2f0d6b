import numpy as np
import pytest

from nctr.tools.recognizers.hrrp import simulate as hrrp
from nctr.tools.recognizers.hrrp.scattering import CELL_M, CELLS, WAVELENGTH_M, add_noise, centres, profiles
from nctr.tools.simulators import midcourse
from nctr.tools.simulators.midcourse import Motion, Shape


def seen(shape, aspect_deg):
    aspect = np.radians(np.atleast_1d(aspect_deg))
    return np.abs(profiles(*centres(shape, np.column_stack([np.sin(aspect), 0 * aspect, np.cos(aspect)]))))


def test_a_sphere_has_its_optical_cross_section_at_its_near_side_from_any_direction():
    x = seen(Shape(np.zeros((1, 2)), nose_radius_m=0.6), [0, 70, 180])
    assert x.max(axis=1) ** 2 == pytest.approx(np.pi * 0.6**2, rel=1e-3)
    assert (x.argmax(axis=1) == CELLS // 2 - 4).all()


def test_two_points_lie_where_they_should_and_interfere_within_a_cell():
    (x,) = np.abs(profiles(np.array([[-10 * CELL_M, 5 * CELL_M]]), np.array([[1, 0.5]])))
    assert x[[118, 133]] == pytest.approx([1, 0.5], abs=0.005)
    together = np.abs(profiles(np.array([[0, WAVELENGTH_M / 2], [0, WAVELENGTH_M / 4]]), np.ones((2, 2)))).max(axis=1)
    assert together == pytest.approx([2, 0], abs=0.1)


def test_a_cylinder_flashes_as_physical_optics_says():
    radius, length = 0.6, 3.0
    broadside, end_on = seen(Shape(np.array([[length / 2, radius], [-length / 2, radius]])), [90, 0]).max(axis=1) ** 2
    assert broadside == pytest.approx(2 * np.pi * radius * length**2 / WAVELENGTH_M, rel=0.05)
    assert end_on == pytest.approx(4 * np.pi * (np.pi * radius**2 / WAVELENGTH_M) ** 2, rel=0.1)


def test_a_cone_hides_its_nose_from_behind_and_its_far_rim_from_the_side():
    cone = midcourse.draw_shape("simple_decoy", np.random.default_rng(0))
    lit = [
        np.count_nonzero(centres(cone, np.array([[np.sin(a), 0, np.cos(a)]]))[1] > 1e-4)
        for a in np.radians([5, 45, 150])
    ]
    assert lit == [3, 2, 2]  # the nose and both sides of the rim; the nose and the near side; the rim alone


def test_precession_swings_the_aspect_by_its_cone_angle():
    direction = Motion(8, 0.5, 3, 0, 0).line_of_sight(np.linspace(0, 2, 201), view_deg=40)
    aspect_deg = np.degrees(np.arccos(direction[:, 2]))
    assert (aspect_deg.min(), aspect_deg.max()) == pytest.approx((32, 48))
    assert np.linalg.norm(direction, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("snr_db", [-10, 20])
def test_noise_has_the_stated_ratio(snr_db):
    rng = np.random.default_rng(0)
    clean = hrrp.track_profiles("bus", np.arange(200) / 10, rng)
    ratio = np.mean(np.abs(add_noise(clean, snr_db, rng) - clean) ** 2, axis=1) / np.mean(np.abs(clean) ** 2, axis=1)
    assert -10 * np.log10(ratio.mean()) == pytest.approx(snr_db, abs=0.1)


def test_a_seed_repeats_and_another_differs(cli, tmp_path):
    made = []
    for seed in (1, 1, 2):
        cli("simulate", "hrrp", "--out", tmp_path / "x.npz", "--seed", seed, "--tracks", 1, "--frames", 3)
        made.append(dict(np.load(tmp_path / "x.npz")))
    assert (made[0]["x"].shape, set(made[0]["label"])) == ((18, 256), set(midcourse.CLASSES))
    assert np.array_equal(made[0]["x"], made[1]["x"])
    assert not np.array_equal(made[0]["x"], made[2]["x"])
