import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nctr.engine.recognizers.hrrp.profiles import LAGS, prepare


def pulse(cells, centre, width):
    return (np.exp(-(((np.arange(cells) - centre) / width) ** 2)) + 0.01).astype(np.float32)[None]


@given(st.integers(0, 255))
def test_a_target_is_centred_and_scaled_to_unit_power_wherever_it_lies(shift):
    x = np.roll(pulse(256, 128, 3), shift, axis=1)
    expected = np.sqrt(pulse(256, 128, 3) / np.sqrt(np.mean(x**2)))
    assert prepare(7 * x, 256).x == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("cells", "stretch"), [(1024, 4), (640, 2.5), (128, 0.5), (200, 1), (400, 1)])
def test_other_cell_sizes_and_windows_give_the_same_target(cells, stretch):
    found, expected = prepare(pulse(cells, cells // 2, 6 * stretch), 256, stretch).x, prepare(pulse(256, 128, 6), 256).x
    assert np.corrcoef(found, expected)[0, 1] > 0.99


def test_no_scatterer_is_skipped_on_the_way_to_wider_cells():
    assert (prepare(np.eye(512, dtype=np.float32), 128, 4).x.max(axis=1) > 3).all()


def test_the_look_is_the_circular_autocorrelation():
    x = np.random.default_rng(0).random((3, 100), np.float32)
    lags = np.fft.irfft(np.abs(np.fft.rfft(x - x.mean(axis=1, keepdims=True))) ** 2)
    assert prepare(x, 100).look == pytest.approx(lags[:, 1 : LAGS + 1] / lags[:, :1], abs=1e-4)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0.3, 1, 3]), st.sampled_from([0, 1e-42, 1, 3e38]))
def test_any_finite_profile_gives_finite_numbers(cells, width, stretch, level):
    x = np.random.default_rng(cells).random((2, cells), np.float32) * np.float32(level)
    assert all(np.isfinite(part).all() for part in prepare(x, width, stretch))
