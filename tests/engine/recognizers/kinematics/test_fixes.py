import numpy as np
import pymap3d
import pytest

from kinematics_support import CHAFF, INTENT, SITE, straight
from nctr import Block, Engine
from nctr.engine.recognizers.kinematics import fixes as kinematics

T = np.arange(20.0)


@pytest.fixture
def engine():
    return Engine([INTENT, CHAFF], {"site": SITE})


def test_both_forms_of_position_give_the_same_fix():
    geodetic = straight(T, (-200e3, 150e3, 9e3))
    local = dict(zip(kinematics.LOCAL, pymap3d.geodetic2enu(*geodetic.columns.values(), *SITE, 0)))
    tables = [kinematics.accept(one, SITE).block.columns["fix"] for one in (geodetic, Block("", "", "1", T, local))]
    np.testing.assert_allclose(*tables, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [("lat_deg", 91, "lat_deg must be from -90 to 90"), ("alt_m", np.nan, "alt_m is missing"),
     ("rcs_m2", -12, "not dBsm"), ("speed_mps", np.inf, "speed_mps must be"), ("jamming", 2, "from 0 to 1")],
)  # fmt: skip
def test_a_bad_value_loses_only_its_own_row(engine, name, value, said):
    block = straight(T, rcs_m2=5.0, speed_mps=230.0, jamming=0.0)
    block.columns[name] = np.where(T == 7, value, block.columns[name])
    results = engine.process(block)
    (rejection,) = results.rejected
    assert said in rejection.message
    assert results.t.tolist() == T[T != 7].tolist()


def test_rows_with_no_whole_position_are_told_what_they_lack(engine):
    (rejection,) = engine.process(Block("kinematics", "radar", "1", T, {"east_m": T, "north_m": T})).rejected
    assert rejection.message.endswith("these lack up_m")


@pytest.mark.parametrize(
    ("height_m", "speed_mps", "label"),
    [(400e3, 3000, "midcourse"), (90e3, 300, "midcourse"), (40e3, 2500, "midcourse"),
     (25e3, 1000, "unknown"), (38e3, 10, "unknown"), (11e3, 250, "unknown")],
)  # fmt: skip
def test_midcourse_is_where_no_aircraft_or_balloon_could_be(engine, height_m, speed_mps, label):
    results = engine.process(straight(T, (0, 100e3, height_m), (speed_mps, 0, 0)))
    assert results.label[-1] == label
    assert label == "unknown" or set(results.intent) == {"unknown"}


def test_one_wild_height_is_not_midcourse(engine):
    block = straight(T)
    block.columns["alt_m"][9] = 120e3
    assert set(engine.process(block).label) == {"unknown"}


def test_positions_give_a_track_its_range_rate(engine):
    engine.process(straight(T, (0, 100e3, 0), (0, -200, 0)))
    assert engine.table.tracks["range_rate_mps"][engine.table.slots["1"]] == pytest.approx(-200, abs=0.2)
