from collections import Counter

import numpy as np
import pytest

from isar_support import LIGHT_MPS
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.isar.imaging.phasors import centred_axis
from nctr.tools.recognizers.isar.simulate.database import database, grid
from nctr.tools.recognizers.isar.simulate.dwells import HAZARDS, PARTS, Encounter, draw_encounter, with_hazard
from nctr.tools.recognizers.isar.simulate.echoes import FIGHTER_ROTOR, Flight, Rotor, Sounding, blade_echo, rotor_echo
from nctr.tools.recognizers.isar.simulate.images import varied_pictures
from nctr.tools.recognizers.isar.simulate.scatterer_files import read_aircraft
from nctr.tools.simulators.aircraft import nominal_airframe, towards_radar
from nctr.tools.simulators.outlines import TYPES


def test_echoes_match_the_radar_equation_pulse_by_pulse():
    airframe, sounding, flight = nominal_airframe("mig29"), Sounding(bursts=16), Flight(30, 0.05)
    u = centred_axis(sounding.steps)
    time_s = sounding.dwell_s * centred_axis(16)[:, None] + sounding.burst_s * u
    towards = towards_radar(30 + np.degrees(0.05 * time_s))
    range_m = 7500 - 200 * time_s - 5 * time_s**2 - np.einsum("pk,kbs->pbs", airframe.position_m, towards)
    expected = np.exp(-4j * np.pi * (3e9 + 384e6 * u) * range_m / LIGHT_MPS).sum(0) / np.sqrt(len(range_m))
    found = Encounter(airframe, sounding, flight).echoes(np.random.default_rng(0))
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_a_flat_blade_is_the_integral_along_its_length():
    rotor, angle, off_plane = Rotor(6000, 30, 0, 0.3, 1.2), np.linspace(0, 6, 50), 0.6
    radius_m = 0.3 + 0.9 * (np.arange(4000) + 0.5) / 4000
    line = np.exp(-4j * np.pi / 0.1 * np.cos(off_plane) * np.outer(np.sin(angle), radius_m)).mean(axis=1)
    assert np.allclose(blade_echo(rotor, angle, 0.1, off_plane), 2 * np.sin(off_plane) * line, atol=1e-4)


def test_equal_blades_give_lines_at_the_blade_rate_up_to_the_tips_doppler():
    spectrum = np.abs(np.fft.fft(rotor_echo(FIGHTER_ROTOR, 0.03, 0.5, np.ones(32))))
    lines = np.fft.fftfreq(len(spectrum), 1 / len(spectrum))[spectrum > 0.01 * spectrum.max()]
    assert set(lines % 32) == {0}
    assert np.abs(lines).max() == pytest.approx(4 * np.pi * FIGHTER_ROTOR.tip_m * np.cos(0.5) / 0.03, abs=32)


def test_the_grid_has_the_papers_counts():
    assert [2 * count for count in Counter(case.set for case in grid(list(TYPES))).values()] == [4608, 4320, 5760]


def test_a_noisy_image_shares_its_twins_track():
    data = database(0, every=400)
    clean, noisy = data.block.columns["x"][::2], data.block.columns["x"][1::2]
    assert data.block.track[::2] == data.block.track[1::2]
    assert 0.005 < np.mean(clean != noisy) < 0.025
    assert set(noisy[clean != noisy]) == {0, 255}


def test_training_never_sees_a_test_aspect_even_mirrored():
    rng = np.random.default_rng(0)
    aspects = ([draw_encounter("b737", part, rng).flight.aspect_deg for _ in range(150)] for part in PARTS)
    blocks = [{abs((aspect + 90) % 180 - 90) // 5 for aspect in part} for part in aspects]
    assert sum(map(len, blocks)) == len(set.union(*blocks)) == 18


@pytest.mark.parametrize("seed", range(5))
def test_a_folded_airliner_is_deeper_than_the_range_window(seed):
    rng = np.random.default_rng(seed)
    clear = draw_encounter("tu154", "train", rng)
    depth_m = np.ptp(clear.airframe.seen_from(clear.flight.aspect_deg)[0])
    folded = with_hazard(clear, "folded in range", rng).sounding
    assert folded.steps * folded.radar.cell_m < depth_m < clear.sounding.steps * clear.sounding.radar.cell_m


@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_changes_the_dwell_and_not_the_aircraft(hazard):
    rng = np.random.default_rng(0)
    clear = draw_encounter("b737", "train", rng)
    bad = with_hazard(clear, hazard, rng)
    assert bad.airframe is clear.airframe
    assert (bad.sounding, bad.flight, bad.conditions) != (clear.sounding, clear.flight, clear.conditions)


def test_an_image_follows_from_its_seed_and_number():
    few, more, other = (
        varied_pictures(count, "test", seed).block.columns["x"] for count, seed in ((2, 1), (3, 1), (2, 2))
    )
    assert np.array_equal(few, more[:2])
    assert not np.array_equal(few, other)


CLEAN = "x_m,y_m,amplitude,engine\n5.5,0,1,0\n-1,4,0.5,0\n-1,-4,0.5,0\n-5.5,0,2,1\n"


def read(tmp_path, text):
    (tmp_path / "jet.csv").write_text(text)
    return read_aircraft([tmp_path / "jet.csv"], print)["jet"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy jet\n\n" + CLEAN.upper().replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("x_m,y_m", "X (m), Y (m)").replace(",", "\t"),
    ],
)
def test_a_csv_of_scatterers_reads_the_same_however_it_was_saved(tmp_path, text):
    airframe = read(tmp_path, text)
    assert airframe.position_m.tolist() == [[5.5, 0, 0], [-1, 4, 0], [-1, -4, 0], [-5.5, 0, 0]]
    assert airframe.amplitude.tolist() == [0.5, 0.25, 0.25, 1]
    assert airframe.engines_m.tolist() == [[-5.5, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("x_m", "x_ft", "x_m"), ("-1,4", "-1,four", "has 3 scatterers"), ("5.5", "5500", "metres"), ("0.5", "-6", "dB")],
)
def test_a_wrong_csv_is_refused_by_its_cause(tmp_path, old, new, cause):
    with pytest.raises(NctrError, match=cause):
        read(tmp_path, CLEAN.replace(old, new))
