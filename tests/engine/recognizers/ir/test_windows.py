import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrared_support import series
from nctr.engine.recognizers.ir import windows as ir_windows
from nctr.engine.recognizers.ir.features import NAMES, describe
from nctr.engine.recognizers.ir.patterns import PATTERNS, pattern_features
from nctr.engine.recognizers.ir.windows import Grid, Windows
from nctr.tools.recognizers.ir.studies.baseline import numpy_features
from nctr.tools.simulators.midcourse import CLASSES

GRID = Grid(rate_hz=100.0, window=40, hop=10, least=10, stuck=8)
RAMP = np.arange(200, dtype=np.float32)


def windows_of(x, t, rate_hz=100.0, windows=None, fresh=True):
    first = (np.arange(len(t)) == 0) & fresh
    parts = (windows or Windows(GRID)).add(np.reshape(x, (len(t), -1)), t, rate_hz, np.zeros(len(t), np.int32), first)
    return np.vstack([np.empty((0, (windows.grid if windows else GRID).window)), *(part for part, _ in parts)])


@given(st.sampled_from([1, 2, 5, 8, 25, 200]), st.sampled_from([0.0, -3.3, 1_767_225_600.123]))
def test_a_window_falls_due_at_each_hop_however_the_samples_are_sent(run, start_s):
    padded = np.append(np.full(30, np.nan), RAMP)
    expected = np.lib.stride_tricks.sliding_window_view(padded, 40)[::10]
    np.testing.assert_array_equal(windows_of(RAMP, start_s + np.arange(0, 200, run) / 100), expected)


def test_a_run_with_more_windows_than_fit_at_once_loses_none(monkeypatch):
    expected = windows_of(RAMP, np.array([0.0, 1.0]))
    monkeypatch.setattr(ir_windows, "CHUNK", 3 * GRID.window)
    np.testing.assert_array_equal(windows_of(RAMP, np.array([0.0, 1.0])), expected)


def test_faster_samples_are_averaged_and_slower_ones_leave_holes():
    np.testing.assert_array_equal(windows_of(RAMP, np.zeros(1), 200.0)[-1, :-1], RAMP[120:198:2] + 0.5)
    slow = windows_of(RAMP[:50], np.zeros(1), 25.0)
    np.testing.assert_array_equal(slow[-1, 3::4], RAMP[40:50])
    assert np.isnan(slow[-1]).sum() == 30


def test_a_gap_stays_a_gap_and_a_longer_one_empties_the_window():
    t = np.append(np.arange(0, 50, 10), [70, 500]) / 100
    *_, short, long = windows_of(RAMP[:70], t)
    np.testing.assert_array_equal(short, np.hstack([RAMP[40:50], np.full(20, np.nan), RAMP[50:60]]))
    np.testing.assert_array_equal(long, np.hstack([np.full(30, np.nan), RAMP[60:70]]))


def test_the_overlap_of_two_runs_is_used_once():
    found = windows_of([RAMP[:30], RAMP[20:50]], np.array([0, 0.2]))
    np.testing.assert_array_equal(found[-1], RAMP[10:50])


def test_a_stuck_stretch_becomes_a_gap_and_the_channel_recovers():
    x = np.where((RAMP > 50) & (RAMP < 120), 50, RAMP)
    found = windows_of(x, np.arange(200) / 100)
    assert len(found) == 5 + 8
    assert (found == 50).sum() == 0
    np.testing.assert_array_equal(found[-1], RAMP[160:])


def test_a_window_of_another_length_inherits_the_latest_samples():
    old, new = Windows(GRID), Windows(Grid(100.0, 64, 10, 10, 8))
    windows_of(RAMP[:100], np.zeros(1), windows=old)
    new.inherit(old)
    (found,) = windows_of(RAMP[100:110], np.ones(1), windows=new, fresh=False)
    np.testing.assert_array_equal(found, np.append(np.full(14, np.nan), RAMP[60:110]))


@given(st.sampled_from(CLASSES), st.integers(0, 999), st.floats(-10, 40))
def test_the_features_are_those_that_numpy_gives(label, seed, snr_db):
    x = series(label, seed, 4, snr_db)[:1]
    np.testing.assert_allclose(describe(x, (5, 7))[0][0], numpy_features(x[0], (5, 7)), atol=5e-3)


@pytest.mark.parametrize("lost", ["none", "half at random", "three in four", "a stretch"])
def test_level_rate_and_depth_are_measured_through_gaps(lost):
    rng, tick = np.random.default_rng(0), np.arange(400)
    x = 20 * (1 + 0.2 * np.sin(2 * np.pi * 1.5 * tick / 100) + 0.03 * rng.standard_normal(400))
    missing = {"none": tick < 0, "half at random": rng.random(400) < 0.5, "three in four": tick % 4 > 0}
    x[missing.get(lost, (tick > 100) & (tick < 234))] = np.nan
    found = dict(zip(NAMES, describe(x[None].astype(np.float32), None)[0][0]))
    assert np.exp(found["level"]) == pytest.approx(20, rel=0.02)
    assert np.exp(found["peak_frequency"]) * np.sqrt(200) / 8 == pytest.approx(1.5, rel=0.05)
    assert np.expm1(found["peak_depth"]) / 100 == pytest.approx(0.2 / np.sqrt(2), rel=0.1)


@given(st.lists(st.floats(width=32, allow_infinity=False), min_size=40, max_size=40))
def test_any_samples_give_finite_features(x):
    windows = windows_of(np.array(x, np.float32), np.zeros(1)).astype(np.float32)
    assert np.isfinite(describe(windows, (8, 12))[0]).all()


def test_a_pattern_feature_is_the_share_of_a_dilated_convolution_above_its_threshold():
    rng = np.random.default_rng(0)
    curve, thresholds = rng.standard_normal(90, np.float32), rng.standard_normal((1, len(PATTERNS), 2), np.float32)
    found = pattern_features(curve[None], np.array([3]), thresholds).reshape(-1, 2)
    for number, pattern in enumerate(PATTERNS):
        taps = np.zeros(25)
        taps[::3], taps[3 * pattern] = -1, 2
        response = np.correlate(curve / np.sqrt(np.mean(curve**2)), taps, "valid" if number % 2 else "same")
        np.testing.assert_allclose(found[number], (response[:, None] > thresholds[0, number]).mean(axis=0), atol=1e-6)
