import numpy as np
import pymap3d
import pytest

from kinematics_support import SITE, straight
from nctr import Block
from nctr.engine.recognizers.intent.features import FEATURES, FRAMES, Windows
from nctr.engine.recognizers.kinematics import fixes as kinematics

EVERY_5_S = np.arange(0, 100, 5.0)


def pushed(block, fresh_at=0, site=SITE):
    fixes, rows = kinematics.fixes(kinematics.accept(block, site).block), len(block)
    return Windows(5.0).push(fixes, np.zeros((rows, 2)), np.zeros(rows, np.int32), np.arange(rows) == fresh_at)


def newest(block, site=SITE):
    return dict(zip(FEATURES, pushed(block, site=site)[1][-1, -1].tolist()))


def heading_deg(frame):
    return np.degrees(np.arctan2(frame["heading_sin"], frame["heading_cos"]))


def test_speed_heading_and_climb_are_derived_from_uneven_rows():
    t = np.cumsum(np.random.default_rng(0).uniform(0.2, 9, 30))
    frame = newest(straight(t, (0, 20e3, 3e3), (-150, -150, 8)))
    assert 250 * frame["speed"] == pytest.approx(150 * np.sqrt(2), rel=0.01)
    assert heading_deg(frame) == pytest.approx(-135, abs=0.5)
    assert 2 * np.sinh(frame["climb_rate"]) == pytest.approx(8)
    assert frame["derived"] == frame["climb"] == 1
    assert abs(frame["turning"]) + abs(frame["acceleration"]) < 0.05


def test_distance_and_azimuth_are_the_geodesy_librarys():
    block = straight(EVERY_5_S, (-150e3, 80e3, 9e3))
    azimuth, _, range_m = pymap3d.geodetic2aer(*(column[-1] for column in block.columns.values()), *SITE, 0)
    frame = newest(block)
    assert 1e5 * frame["distance"] ** 2 == pytest.approx(range_m, rel=1e-5)
    assert np.degrees(np.arctan2(frame["azimuth_sin"], frame["azimuth_cos"])) % 360 == pytest.approx(azimuth, abs=1e-3)


def test_what_is_reported_outranks_what_is_derived():
    frame = newest(straight(EVERY_5_S, speed_mps=100, heading_deg=400, acceleration_mps2=2, manoeuvre=4))
    assert (250 * frame["speed"], heading_deg(frame), np.sinh(frame["acceleration"]) / 2) == pytest.approx((100, 40, 2))
    assert (frame["derived"], frame["dive"], frame["level"]) == (0, 1, 0)


@pytest.mark.parametrize(("rate_dps", "manoeuvre"), [(0.1, "level"), (-1, "turn"), (5, "hard_turn")])
def test_a_turn_through_north_is_as_gentle_as_it_is(rate_dps, manoeuvre):
    heading = rate_dps * (EVERY_5_S - 92) % 360
    frame = newest(straight(EVERY_5_S, speed_mps=200, heading_deg=heading))
    assert np.sinh(frame["turning"]) == pytest.approx(200 * np.radians(rate_dps), rel=1e-4)
    assert frame[manoeuvre] == 1


def test_crossing_the_date_line_is_no_jump():
    lon = (179.9 + 0.002 * EVERY_5_S + 180) % 360 - 180
    columns = {"lat_deg": 0 * lon, "lon_deg": lon, "alt_m": 0 * lon}
    windows = pushed(Block("kinematics", "radar", "1", EVERY_5_S, columns), site=(0, 180))[1]
    assert 250 * windows[:, -1, FEATURES.index("speed")] == pytest.approx(0.002 * 111_319, rel=1e-3)


def test_rows_between_frames_are_averaged_and_missing_values_are_not():
    t = np.arange(11.0)
    block = straight(t, rcs_m2=[1] * 6 + [4, np.nan, 16, np.nan, 10], jamming=[0] * 6 + [1, 1, 1, 1, 0], air_radar=0)
    frame = newest(block)
    assert pushed(block)[0].tolist() == [5, 10]
    found = [frame[name] for name in ("rcs", "jamming", "air_radar", "ground_radar")]
    assert found == pytest.approx([1, 0.6, -1, 0])


def test_the_window_slides_and_starts_afresh():
    rows, windows, frames = pushed(straight(EVERY_5_S), fresh_at=16)
    assert rows.tolist() == [*range(1, 16), 17, 18, 19]
    assert frames.tolist() == [*range(1, 16), 1, 2, 3]
    np.testing.assert_array_equal(windows[14, :-1], windows[13, 1:])
    assert windows.any(axis=2).sum(axis=1).tolist() == np.minimum(frames, FRAMES).tolist()


def test_an_object_that_rests_on_the_site_has_finite_features():
    assert np.isfinite(pushed(straight(EVERY_5_S, (0, 0, 0), (0, 0, 0), rcs_m2=0))[1]).all()
