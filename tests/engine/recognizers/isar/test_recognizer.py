import numpy as np
import pytest

from isar_support import ISAR, META, echoes, noise, public_record
from nctr import Block, Engine
from nctr.engine.recognizers.isar.dwells import DwellBuffers
from nctr.engine.recognizers.isar.imaging.waveforms import Radar
from nctr.tools.recognizers.isar.simulate.dwells import Conditions, Encounter
from nctr.tools.recognizers.isar.simulate.echoes import AIRLINER_ROTOR, Flight, Sounding
from nctr.tools.recognizers.isar.simulate.pulses import paper_radar_tracks, pulses
from nctr.tools.simulators.aircraft import draw_airframe, nominal_airframe

FIGHTERS = ("fighter", "f15e", "mig29")


@pytest.fixture
def engine():
    return Engine([ISAR])


def track_of(name, seed=0, dwells=1, **conditions):
    rng = np.random.default_rng(seed)
    encounter = Encounter(draw_airframe(name, rng), Sounding(), Flight(42, 0.07), Conditions(snr_db=15, **conditions))
    return pulses(encounter, name, rng, dwells)


def stream(x, **meta):
    return Block("pulses", "radar", "1", np.arange(len(x)) / 150, {"x": x}, meta)


def ending(engine, block):
    assert not engine.process(block).rejected
    return engine.flush().label[0]


@pytest.mark.parametrize("name", ["f15e", "mig29", "b737", "tu154"])
@pytest.mark.parametrize("missing", [0, 0.15])
def test_a_clear_dwell_ends_as_its_type(engine, name, missing):
    assert ending(engine, track_of(name, missing=missing)) == name


@pytest.mark.parametrize("meta", [{}, {"f0_hz": 9e9, "bandwidth_hz": 512e6, "prf_hz": 15e3}])
def test_the_public_mig25_ends_as_a_fighter(engine, meta):
    assert ending(engine, stream(public_record("mig25.mat", "X"), **meta)) in FIGHTERS


def test_an_airliner_needs_no_meta_and_no_whole_dwell(engine):
    assert ending(engine, stream(track_of("b737").columns["x"][:300])) in ("airliner", "b737")


def test_half_an_airliner_among_engine_lines_is_mostly_an_airliner_and_never_a_fighter(engine):
    conditions, ends = Conditions(lost="rear", rotor=AIRLINER_ROTOR, jem_db=-8), []
    for name in ("b737", "tu154"):
        for aspect_deg in (50, 100, 280):
            encounter = Encounter(nominal_airframe(name), Sounding(), Flight(aspect_deg, 0.07), conditions)
            ends.append(ending(engine, pulses(encounter, name, np.random.default_rng(0))))
    assert not set(ends) & set(FIGHTERS)
    assert sum(end in ("airliner", "b737", "tu154") for end in ends) > len(ends) / 2


@pytest.mark.parametrize("x", [noise((512, 64)), np.zeros((512, 64), complex), echoes(bursts=512, turn_rad=0)])
def test_a_dwell_with_no_image_gives_one_row_of_ignorance(engine, x):
    (row,) = engine.process(stream(x, **META))
    assert (row["label"], row["t"]) == ("unknown", 511 / 150)
    assert set(row["probability"].values()) == {0.25}


def test_results_do_not_depend_on_how_rows_are_cut():
    block = paper_radar_tracks(3, seed=1).block
    block = block.take(np.argsort(block.t, kind="stable"))

    def results(size):
        engine = Engine([ISAR])
        return [row for at in range(0, len(block), size) for row in engine.process(block.take(slice(at, at + size)))]

    whole = results(len(block))
    assert len(whole) >= 3
    assert results(37) == whole


def test_imaging_waits_for_the_lane_and_owns_its_data():
    block, engine = track_of("b737", dwells=2), Engine(ISAR, defer_jobs=True)
    in_line = list(Engine([ISAR]).process(block))
    assert len(results := engine.process(block)) == 0
    block.columns["x"][:] = 0
    assert [row for job in results.jobs for row in engine.process(job.run())] == in_line


def test_a_bad_burst_is_counted_and_the_dwell_survives(engine):
    block = track_of("tu154")
    block.columns["x"][100, 5] = np.nan
    assert [(one.reason, one.rows) for one in engine.process(block).rejected] == [("not_finite", 1)]
    assert engine.flush().label == ["tu154"]


@pytest.mark.parametrize(
    ("columns", "meta", "cause"),
    [
        ({"x": np.ones((2, 64))}, {}, "must be complex"),
        ({"x": noise((2, 64))}, {"waveform": "chirp"}, "waveform"),
        ({"x": noise((2, 64))}, {"bandwidth_hz": -1}, "bandwidth_hz"),
        ({"x": noise((2, 64)), "range_start_m": [1, 2]}, {}, "needs bandwidth_hz"),
        ({"x": np.full((2, 64, 64), 0.5)}, {}, "grey levels"),
    ],
)
def test_rows_that_cannot_be_imaged_are_refused_by_their_cause(engine, columns, meta, cause):
    (rejection,) = engine.process(Block("pulses", "radar", "1", [0, 1], columns, meta)).rejected
    assert cause in rejection.message


def add(buffers, rows, channel=0, radar=None, fresh=False):
    first = np.arange(rows) < fresh
    due = buffers.add(
        radar or Radar(), noise((rows, 8)), np.arange(rows), np.zeros(rows), np.full(rows, channel), first
    )
    return [(one.row + 1, len(one.dwell().x), one.whole) for one in due]


def test_only_the_first_dwell_has_early_looks():
    assert add(DwellBuffers(200), 450) == [(64, 64, False), (128, 128, False), (200, 200, True), (400, 200, True)]


@pytest.mark.parametrize("change", [{"fresh": True}, {"radar": Radar("profiles")}])
def test_a_new_track_or_waveform_starts_a_new_dwell(change):
    buffers = DwellBuffers(64)
    add(buffers, 40)
    assert add(buffers, 70, **change) == [(64, 64, True)]


def test_beyond_the_memory_limit_the_quietest_channel_starts_again():
    buffers = DwellBuffers(64, max_bytes=40_000)
    for channel in range(50):
        add(buffers, 50, channel)
        assert buffers.bytes <= 40_000
    assert add(buffers, 14, channel=49) == [(14, 64, True)]
    assert add(buffers, 14, channel=0) == []
