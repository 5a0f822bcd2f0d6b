import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.constants import Stefan_Boltzmann
from scipy.spatial import ConvexHull

from nctr.engine.recognizers.ir.radiance import band_radiance
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir.simulate import Body
from nctr.tools.simulators import midcourse
from nctr.tools.simulators.midcourse import Motion, Shape

EVERYTHING_UM = (0.1, 10_000)
T = np.arange(400) / 100


@given(st.floats(150, 2000))
def test_all_wavelengths_together_obey_stefan_boltzmann(temperature_k):
    exitance = np.pi * band_radiance(EVERYTHING_UM, temperature_k)
    assert exitance == pytest.approx(Stefan_Boltzmann * temperature_k**4, rel=1e-6)


def test_a_quarter_of_the_radiance_lies_below_wiens_peak():
    share = band_radiance((0.1, 2897.77 / 300), 300) / band_radiance(EVERYTHING_UM, 300)
    assert share == pytest.approx(0.25005, abs=1e-4)


def test_a_tumbling_sphere_sends_its_whole_power_evenly_in_all_directions():
    sphere = Body(Shape(np.zeros((1, 2)), nose_radius_m=0.7), Motion(90, 1, 2, 0, 0), 280, 0.5)
    power_w = 0.5 * Stefan_Boltzmann * 280**4 * 4 * np.pi * 0.7**2
    found = infrared.intensities(sphere, T, [20, 90], [EVERYTHING_UM] * 2)
    np.testing.assert_allclose(found, power_w / (4 * np.pi), rtol=2e-3)


@given(st.sampled_from(["warhead", "simple_decoy", "bus", "fragment"]), st.integers(0, 99), st.floats(0, np.pi))
def test_the_projected_area_is_that_of_the_silhouette(label, seed, aspect):
    shape = midcourse.draw_shape(label, np.random.default_rng(seed))
    cap = np.linspace(0, np.pi / 2, 12)
    nose = np.column_stack([np.cos(cap), np.sin(cap)]) * shape.nose_radius_m + [shape.outline_m[0, 0], 0]
    (z, radius), around = np.vstack([nose, shape.outline_m]).T[..., None], np.linspace(0, 2 * np.pi, 200)
    seen = radius * np.sin(around), radius * np.cos(around) * np.cos(aspect) - z * np.sin(aspect)
    silhouette = ConvexHull(np.reshape(seen, (2, -1)).T).volume
    assert infrared.projected_area(shape, np.array([aspect]))[0] == pytest.approx(silhouette, rel=0.01)


@pytest.mark.parametrize(("label", "line_hz", "depths"), [("warhead", 3.5, (0.01, 0.2)), ("fragment", 10, (0.3, 1))])
def test_the_papers_precession_and_tumble_show_at_their_rates(label, line_hz, depths):
    (x,) = infrared.intensities(infrared.paper_body(label, np.random.default_rng(0)), T, [50], [(8, 12)])
    assert np.fft.rfftfreq(len(T), 0.01)[np.abs(np.fft.rfft(x - x.mean())).argmax()] == pytest.approx(line_hz)
    assert depths[0] < x.std() / x.mean() < depths[1]


def test_the_noise_has_the_stated_snr():
    body = infrared.wide_body("simple_decoy", np.random.default_rng(0))
    clean, noisy = (infrared.sensed(body, 100, snr_db, 0, np.random.default_rng(1)) for snr_db in (200, 7))
    np.testing.assert_allclose(10 * np.log10(np.mean(clean**2, 1) / np.var(noisy - clean, 1)), 7, atol=0.2)


@pytest.mark.parametrize(
    "measure",
    [lambda body: body.temperature_k, lambda body: body.motion.cone_hz, lambda body: body.shape.outline_m[-1, 1]],
    ids=["temperature", "rate", "size"],
)
@pytest.mark.parametrize("other", ["replica_decoy", "simple_decoy"])
def test_in_the_wide_setting_decoys_overlap_the_warhead(measure, other):
    rng = np.random.default_rng(0)
    warheads, others = ([measure(infrared.wide_body(label, rng)) for _ in range(200)] for label in ("warhead", other))
    assert np.mean((min(warheads) < np.array(others)) & (np.array(others) < max(warheads))) > 0.15
