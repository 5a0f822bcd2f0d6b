import dataclasses

import msgspec
import numpy as np
import pytest

from kinematics_support import CHAFF, INTENT, SITE, by_time, in_pieces, straight
from nctr import Block, Engine
from nctr.engine.bundle import Bundle
from nctr.tools.evaluation import evaluate
from nctr.tools.simulators import flights
from support import report

T = np.arange(90.0)
QUIET = {"air_radar": 0, "ground_radar": 0, "jamming": 0}


@pytest.fixture
def engine():
    return Engine([INTENT, CHAFF], {"site": SITE})


@pytest.mark.parametrize(
    ("intent", "start", "velocity", "fields"),
    [("attack", (0, 90e3, 7e3), (0, -330, -30), QUIET | {"ground_radar": 1, "rcs_m2": 2}),
     ("penetration", (-120e3, 0, 150), (280, 40, 0), {}),
     ("jamming", (0, 150e3, 8e3), (200, 0, 0), QUIET | {"jamming": 1}),
     ("retreat", (0, -40e3, 4e3), (0, -380, 15), {}),
     ("reconnaissance", (-8e3, 80e3, 18e3), (200, 0, 0), QUIET | {"ground_radar": 1}),
     ("transit", (0, 15e3, 11e3), (0, -235, 0), {})],
)  # fmt: skip
def test_a_plain_case_is_declared(engine, intent, start, velocity, fields):
    assert engine.process(straight(T, start, velocity, **fields)).intent[-1] == intent


@pytest.mark.parametrize(("sensor", "least"), [("clean", 0.9), ("noisy", 0.8), ("bare", 0.65)])
def test_unseen_flights_end_with_their_intention_likeliest(sensor, least):
    scores = evaluate(Bundle.read(INTENT), flights.flights(flights.evenly(25), sensor, 77))
    assert scores["track_accuracy"] >= least


def test_a_change_of_intention_is_followed(engine):
    assert engine.process(straight(T, (0, 150e3, 9.5e3), (230, 0, 0), **QUIET)).intent[-1] == "transit"
    assert engine.process(straight(T + 90, (0, 150e3, 9.5e3), (230, 0, 0), jamming=1)).intent[-1] == "jamming"


def test_without_a_site_intention_is_off_and_that_is_said_once():
    engine = Engine([INTENT, CHAFF])
    first, second = (engine.process(straight(t, rcs_m2=10)) for t in (T, T + 90))
    (notice,) = first.notices
    assert "--site" in notice
    assert second.notices == first.rejected == second.rejected == []
    assert set(first.intent + second.intent) == {"unknown"}


def test_metres_from_the_site_need_no_site():
    block = Block("kinematics", "radar", "1", T, {"east_m": 230 * T, "north_m": 0 * T + 5e4, "up_m": 0 * T + 11e3})
    assert Engine(INTENT).process(block).intent[-1] == "transit"


def test_the_aircrafts_type_is_the_tracks_fused_identity():
    def transit_probability(**identity):
        engine = Engine([INTENT], {"site": SITE, "sources": {"iff": {"half_life_s": 1000}}})
        engine.process(report("1", 0, **identity))
        found = engine.process(straight(T[:50], (0, 100e3, 7e3), (0, -250, -12))).intention
        return found.probability[-1, found.classes.index("transit")]

    assert transit_probability(b737=0.95) > transit_probability(mig29=0.95) + 0.2


def test_a_flight_like_none_it_knows_is_unknown(engine):
    assert engine.process(straight(T, (0, 300e3, 5e3), (0, -2500, 0))).intent[-1] == "unknown"


def test_results_do_not_depend_on_how_rows_are_cut():
    block = by_time(flights.flights(flights.evenly(1), "mixed", 3).block)
    whole, cut = (in_pieces(Engine([INTENT, CHAFF]), block, rows) for rows in (len(block), 7))
    assert whole == cut
    assert len({row["intent"] for row in whole}) > 3


def test_a_reloaded_model_keeps_each_tracks_window():
    bundle = Bundle.read(INTENT)
    renewed = dataclasses.replace(bundle, manifest=msgspec.structs.replace(bundle.manifest, training={}))
    reloaded, untouched = (Engine(bundle, {"site": SITE}) for _ in range(2))
    for engine in (reloaded, untouched):
        engine.process(straight(T))
    reloaded.reload(Engine(renewed, {"site": SITE}))
    found, expected = (engine.process(straight(T + 90)).intention for engine in (reloaded, untouched))
    np.testing.assert_array_equal(found.probability, expected.probability)
