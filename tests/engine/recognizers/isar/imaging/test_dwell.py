import numpy as np
import pytest

from isar_support import BANDWIDTH_HZ, CELL_M, F0_HZ, LIGHT_MPS, META, echoes, entropy_of
from nctr.engine.errors import Rejected
from nctr.engine.recognizers.isar.imaging.chip import chip
from nctr.engine.recognizers.isar.imaging.dwell import Dwell
from nctr.engine.recognizers.isar.imaging.waveforms import Radar, spectra

RADAR = Radar(**META)


def likeness(first, second):
    return np.corrcoef(chip(first.focus()).ravel(), chip(second.focus()).ravel())[0, 1]


@pytest.mark.parametrize("sweep", [1, -1])
def test_an_lfm_echo_compresses_to_its_delay(sweep):
    radar = Radar("lfm", F0_HZ, BANDWIDTH_HZ, sample_rate_hz=1.25 * BANDWIDTH_HZ, pulse_s=4e-7, sweep=sweep)
    time_s = np.arange(640) / radar.sample_rate_hz - 2 * 100 * CELL_M / LIGHT_MPS - 2e-7
    echo = np.exp(1j * np.pi * sweep * BANDWIDTH_HZ / 4e-7 * time_s**2) * (np.abs(time_s) <= 2e-7)
    profile = np.abs(np.fft.ifft(spectra(echo[None].astype(np.complex64), radar)[0]))
    assert (len(profile), profile.argmax()) == (512, 100)
    assert np.delete(profile, 100).max() < 0.1 * profile.max()


def test_every_form_of_the_same_echoes_gives_the_same_image():
    x, t = echoes(), np.arange(128.0)
    stepped = Dwell(RADAR, x, t)
    assert likeness(stepped, Dwell(Radar("profiles", **META), np.fft.ifft(x), t)) > 0.999
    assert likeness(stepped, Dwell(Radar("dechirped", sweep=-1, **META), x[:, ::-1], t)) > 0.999


def test_a_moving_range_gate_is_undone():
    gate_cells = np.random.default_rng(0).uniform(-20, 20, 128)
    gated = spectra(echoes(walk_cells=-gate_cells), RADAR, 7000 + CELL_M * gate_cells)
    still = np.abs(np.fft.ifft(echoes(walk_cells=-gate_cells[0])))
    assert np.allclose(np.abs(np.fft.ifft(gated)), still, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", ["scattered", "block", "both"])
def test_missing_bursts_and_jittered_times_keep_the_image(seed, loss):
    rng = np.random.default_rng(seed)
    x = echoes(seed, bursts=256, walk_cells=1.3 * np.arange(256))
    t = 1.7e9 + 0.01 * (np.arange(256) + rng.uniform(-0.1, 0.1, 256))
    kept = rng.random(256) > (0.2 if loss != "block" else 0)
    kept[100:130] &= loss == "scattered"
    kept[[0, -1]] = True
    gappy = Dwell(RADAR, x[kept], t[kept])
    assert np.array_equal(gappy.spectra(), x * kept[:, None])
    ideal = echoes(seed, bursts=256) * kept[:, None]
    assert entropy_of(gappy.focus().picture(1)) < entropy_of(np.fft.fft2(ideal)) + 0.4


def test_a_long_silence_takes_no_memory():
    t = np.concatenate([np.arange(20), 1e12 + np.arange(108)])
    assert np.array_equal(Dwell(RADAR, echoes(), t).spectra(), echoes()[20:])


@pytest.mark.parametrize(
    ("radar", "samples", "cause"),
    [
        (Radar(), 4, "needs 8"),
        (Radar(), 100_000, "limit"),
        (Radar("lfm", bandwidth_hz=1e8), 64, "needs bandwidth_hz, sample_rate_hz and pulse_s"),
        (Radar("lfm", bandwidth_hz=1e8, sample_rate_hz=1e7, pulse_s=1e-7), 64, "dechirped"),
        (Radar("lfm", bandwidth_hz=1e8, sample_rate_hz=1e8, pulse_s=1e-5), 64, "does not fit"),
        (Radar(bandwidth_hz=384), 64, "hertz"),
        (Radar(f0_hz=3, bandwidth_hz=384e6), 64, "hertz"),
    ],
)
def test_an_impossible_radar_is_refused_by_its_cause(radar, samples, cause):
    with pytest.raises(Rejected, match=cause):
        radar.cells(samples)
