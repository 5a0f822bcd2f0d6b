import numpy as np
import pytest

from nctr.tools.simulators import flights
from nctr.tools.simulators.flight_paths import STEP_S, Leg, Route, fly, turn_dps
from nctr.tools.simulators.flight_profiles import PROFILES, TRANSITS


def flown(route, count=60):
    """(flights, steps, STATE)."""
    rng = np.random.default_rng(0)
    return np.array([fly(route(rng), 150, rng) for _ in range(count)])


def distance_m(states):
    return np.hypot(states[..., 0], states[..., 1])


@pytest.mark.parametrize("name", PROFILES)
def test_the_velocity_is_that_of_the_positions(name):
    states = flown(PROFILES[name].route, 10)
    speed, heading, climb = np.moveaxis(states[:, :-1, 3:], 2, 0)
    velocity = np.stack([speed * np.sin(np.radians(heading)), speed * np.cos(np.radians(heading)), climb], axis=2)
    np.testing.assert_allclose(np.diff(states[..., :3], axis=1) / STEP_S, velocity, atol=1e-6)


def test_a_banked_turn_has_the_standard_rate():
    assert turn_dps(120 * 0.5144, 18.3) == pytest.approx(3, abs=0.02)
    (states,) = flown(lambda _: Route(1e5, 3e3, 0, [Leg(1e3, 100, 0, 3)]), 1)
    assert states[round(130 / STEP_S), 4] - states[round(10 / STEP_S), 4] == pytest.approx(360, abs=1)


def test_an_attack_closes_and_a_retreat_opens():
    attack, retreat = (distance_m(flown(PROFILES[name].route)) for name in ("attack", "retreat"))
    assert (attack[:, -1] < attack[:, 0]).all()
    assert (retreat[:, -1] > retreat[:, 0]).all()


@pytest.mark.parametrize("name", TRANSITS)
def test_every_kind_of_transit_also_passes_over_the_site(name):
    assert distance_m(flown(TRANSITS[name][0], 100)).min() < 2e3


def test_no_intention_has_its_heights_and_speeds_to_itself():
    def cells(name):
        return set(map(tuple, flown(PROFILES[name].route, 300)[:, 150, 2:4] // (2000, 40)))

    found = {name: cells(name) for name in flights.INTENTIONS}
    assert all(sum(bool(one & other) for other in found.values()) > 2 for one in found.values())


def test_every_sensor_sees_the_same_flights():
    clean, noisy, bare = (flights.flights(flights.evenly(2), name, 4).block for name in ("clean", "noisy", "bare"))
    np.testing.assert_array_equal(clean.columns["east_m"], bare.columns["east_m"])
    assert not {"speed_mps", "rcs_m2", "jamming"} & bare.columns.keys()
    assert len(noisy) / len(clean) == pytest.approx(0.8, abs=0.05)
    error_m = noisy.columns["east_m"][noisy.t == 0] - clean.columns["east_m"][clean.t == 0]
    assert 20 < np.median(np.abs(error_m)) < 400
