import numpy as np
import pytest

from isar_support import BANDWIDTH_HZ, F0_HZ, disturbed, echoes, entropy_of, noise, public_record
from nctr.engine.recognizers.isar.imaging.alignment import walks
from nctr.engine.recognizers.isar.imaging.chip import SIZE, chip
from nctr.engine.recognizers.isar.imaging.focus import focus
from nctr.engine.recognizers.isar.imaging.phasors import centred_axis, rotate
from nctr.engine.recognizers.isar.imaging.plain import plain_image
from nctr.engine.recognizers.isar.imaging.quality import locate
from nctr.engine.recognizers.isar.imaging.rotation import keystone

BAND = BANDWIDTH_HZ / F0_HZ


def sharpness(x, **options):
    return entropy_of(focus(x, **{"relative_band": BAND} | options).picture(2))


def test_rotate_matches_the_exponential():
    x, (a, b, c) = noise((5, 37)), np.random.default_rng(0).uniform(-40, 40, (3, 5))
    u = centred_axis(37)
    expected = x * np.exp(2j * np.pi * (a[:, None] + b[:, None] * u + c[:, None] * u**2))
    assert np.abs(rotate(x, a, b, c) - expected).max() < 3e-4


@pytest.mark.parametrize("seed", range(6))
def test_a_walk_across_many_windows_is_found_to_a_fraction_of_a_cell(seed):
    rng = np.random.default_rng(seed)
    walk = np.polyval([rng.uniform(-100, 100), rng.uniform(-800, 800), 0], centred_axis(256))
    x = echoes(seed, bursts=256, turn_rad=0.02, walk_cells=walk) + noise((256, 64), seed)
    assert np.ptp(walks(x)[0] - walk) < 0.7


@pytest.mark.parametrize("seed", range(4))
def test_walk_and_random_phase_leave_the_image_as_sharp(seed):
    x = echoes(seed)
    assert sharpness(disturbed(x, seed)) < sharpness(x) + 0.1


def test_a_range_gate_that_jumps_is_followed():
    jumps = np.random.default_rng(0).uniform(-6, 6, 128)
    assert sharpness(echoes(walk_cells=jumps)) < sharpness(echoes()) + 0.15


def test_motion_within_a_burst_is_compensated_only_where_it_is_there():
    walk, still = 4.0 * np.arange(128), sharpness(echoes())
    moving = echoes(walk_cells=walk, within_cells=4.0)
    assert sharpness(moving, duty=0) > still + 0.8
    assert sharpness(moving, duty=1) < still + 0.3
    assert sharpness(echoes(walk_cells=walk), duty=1) < still + 0.1


def test_keystone_stops_the_walk_through_range_cells():
    u, time = centred_axis(64), centred_axis(256)[:, None]
    x = np.exp(2j * np.pi * 50 * time * (1 + 0.15 * u)).astype(np.complex64)
    inner = keystone(x, 0.15)[32:-32] * np.exp(-2j * np.pi * 50 * time[32:-32])
    assert np.abs(inner - 1).max() < 0.05


@pytest.mark.parametrize("band", [BAND, None])
def test_a_long_rotation_is_cut_short_and_gives_points(band):
    x = echoes(bursts=512, turn_rad=0.6)
    image = focus(x, band)
    assert image.interval.stop - image.interval.start < 256
    # Fourteen points, each over a few tapered cells.
    assert entropy_of(image.picture(1)) < np.log(14) + 1.7 < entropy_of(np.fft.fft2(x)) - 2


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_chip_does_not_depend_on_the_units(scale):
    x = echoes() + noise((128, 64))
    first, second = (chip(focus(x * np.float32(by), BAND)).astype(int) for by in (1, scale))
    assert first.shape == (SIZE, SIZE)
    assert np.abs(first - second).max() <= 2


@pytest.mark.parametrize("shape", [(16, 8), (32, 16), (64, 64), (128, 64), (512, 128), (64, 500)])
def test_noise_is_never_usable(shape):
    assert not any(focus(noise(shape, seed), BAND, 1).usable for seed in range(8))


def test_weak_lines_strewn_over_the_image_are_not_taken_for_the_target():
    rng = np.random.default_rng(0)
    image = 0.3 * (rng.random((128, 128), np.float32) < 0.03).astype(np.float32) + np.float32(1e-4)
    image[50:70, 30:54] = 3 * (rng.random((20, 24)) < 0.5)
    doppler, along = locate(image)
    assert (doppler.centre, along.centre) == pytest.approx((60, 42), abs=2)
    assert (doppler.width, along.width) == pytest.approx((19, 22), abs=3)


def test_a_target_that_does_not_turn_is_not_usable():
    assert focus(echoes(), BAND).usable
    assert not focus(echoes(turn_rad=0) + noise((128, 64)), BAND).usable


@pytest.mark.parametrize("seed", range(40))
def test_any_dwell_gives_a_finite_image(seed):
    rng = np.random.default_rng(seed)
    x = noise((rng.integers(16, 90), rng.integers(8, 70)), seed)
    x = [x, x[:1] + 0 * x, x[:, :1] + 0 * x, 1 + 0 * x, x * (rng.random(x.shape) < 0.01)][seed % 5]
    x = x * (rng.random((len(x), 1)) < rng.choice([0.1, 0.6, 1]))
    image = focus(x, rng.choice([None, 0.01, 1.9]), rng.random())
    assert np.isfinite(image.spectra).all()
    assert np.isfinite(image.contrast)
    assert chip(image).shape == (SIZE, SIZE)


def test_the_plain_image_only_shifts_and_turns_each_burst():
    x = disturbed(echoes(bursts=64, steps=32), 0)
    ratio = np.fft.fft(np.fft.ifft(plain_image(x), axis=0)) / x
    assert np.allclose(np.abs(ratio), 1, atol=0.02)
    assert np.abs(np.angle(ratio[:, 2:] * ratio[:, :-2] / ratio[:, 1:-1] ** 2)).max() < 0.05


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("record", [None, ("mig25.mat", "X"), ("turntable_airplane.mat", "Sig")])
def test_the_plain_image_of_a_disturbed_record_is_as_sharp_as_the_untouched_one(record, seed):
    x = public_record(*record) if record else echoes(seed)
    assert entropy_of(plain_image(disturbed(x, seed))) <= entropy_of(np.fft.fft2(x)) + 0.05
