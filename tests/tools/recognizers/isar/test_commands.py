import json

import numpy as np
import pytest
import scipy.io
from matplotlib.image import imread

from isar_support import ISAR, META, disturbed, echoes, entropy_of, noise
from nctr.engine.bundle import Bundle
from support import json_rows, public_data


def test_every_kind_of_file_gives_the_same_image(cli, tmp_path):
    x = disturbed(echoes(), 0)
    np.save(tmp_path / "a.npy", x)
    np.savez(tmp_path / "b.npz", x=np.fft.ifft(x))
    scipy.io.savemat(tmp_path / "c.mat", {"echo": x.T, "other": np.eye(3)})
    images = []
    for name, *options in (
        ["a.npy"],
        ["b.npz", "--set", "waveform=profiles"],
        ["c.mat", "--var", "echo", "--transpose"],
    ):
        cli("isar", tmp_path / name, "--out", tmp_path / "image.npy", *options)
        images.append(np.abs(np.load(tmp_path / "image.npy")))
    assert entropy_of(images[0]) < entropy_of(np.fft.fft2(x)) - 2
    assert np.allclose(images[1:], images[0], atol=0.01 * images[0].max())


@pytest.mark.parametrize("options", [[], ["--plain"]])
def test_a_picture_is_drawn(cli, tmp_path, options):
    np.savez(tmp_path / "in.npz", x=echoes(), prf_hz=1e4, **META)
    assert "entropy" in cli("isar", tmp_path / "in.npz", "--out", tmp_path / "out.png", *options).out
    assert imread(tmp_path / "out.png").std() > 0.1


def test_the_long_public_rotation_shows_its_scatterers(cli, tmp_path):
    path = public_data("isar/scat_field.mat")
    cli("isar", path, "--var", "Es", "--transpose", "--out", tmp_path / "out.npy")
    # It has 95 scatterers, and a plain transform's entropy is 9.6.
    assert entropy_of(np.load(tmp_path / "out.npy")) < np.log(95) + 2.5


def test_noise_is_imaged_with_a_warning(cli, tmp_path):
    np.save(tmp_path / "in.npy", noise((64, 64)))
    assert "badly focused" in cli("isar", tmp_path / "in.npy", "--out", tmp_path / "out.png").err


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((64, 32))}, "must be complex"),
        ({"x": noise((8, 32))}, "needs 16 bursts"),
        ({"x": np.zeros((64, 32), complex)}, "needs 16 bursts"),
        ({"x": noise((64, 32)), "track": np.arange(64) // 32}, "--track"),
        ({"x": np.ones((20, 64, 64), np.uint8)}, "holds images"),
    ],
)
def test_a_file_that_cannot_be_imaged_is_refused(refused, tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    assert cause in refused("isar", tmp_path / "in.npz", "--out", tmp_path / "out.png")
    assert not (tmp_path / "out.png").exists()


def test_the_shipped_model_scores_well_on_new_images(cli, tmp_path):
    cli("simulate", "isar", "--varied", 150, "--seed", 9, "--out", tmp_path / "test.npz")
    assert json.loads(cli("eval", ISAR, "--data", tmp_path / "test.npz", "--json").out)["accuracy"] > 0.92


def test_a_model_trained_on_pulses_replays_them(cli, tmp_path):
    data, model = tmp_path / "pulses.npz", tmp_path / "model"
    cli("simulate", "isar", "--tracks", 16, "--out", data)
    cli("train", "isar", "--data", data, "--arch", "cnn4", "--frames", 640, "--bursts", 256, "--out", model)
    assert Bundle.read(model).manifest.accepts == {"bursts": 256}
    assert sum(row["final"] for row in json_rows(cli("replay", data, "--model", model).out)) == 16


def test_an_added_aircraft_is_learnt(cli, tmp_path):
    angle = np.linspace(0, 2 * np.pi, 40)
    ring = np.column_stack([15 * np.cos(angle), 15 * np.sin(angle)])
    np.savetxt(tmp_path / "ring.csv", ring, delimiter=",", header="x_m,y_m", comments="")
    for name, seed in (("train.npz", 0), ("test.npz", 1)):
        cli(
            "simulate",
            "isar",
            "--varied",
            120,
            "--seed",
            seed,
            "--aircraft",
            tmp_path / "ring.csv",
            "--out",
            tmp_path / name,
        )
    cli("train", "isar", "--data", tmp_path / "train.npz", "--frames", 3200, "--out", tmp_path / "model")
    assert "ring" in Bundle.read(tmp_path / "model").manifest.tree["aircraft"]
    named = json.loads(cli("eval", tmp_path / "model", "--data", tmp_path / "test.npz", "--json").out)["confusion"][
        "ring"
    ]
    assert named["ring"] > 0.7 * sum(named.values())


@pytest.mark.usefixtures("torchvision")
@pytest.mark.parametrize("arch", ["vgg16", "vgg19", "resnet50"])
def test_the_papers_large_networks_train_and_export(cli, tmp_path, arch):
    cli("simulate", "isar", "--every", 300, "--out", tmp_path / "few.npz")
    options = ("--arch", arch, "--pixels", 32, "--frames", 16)
    cli("train", "isar", "--data", tmp_path / "few.npz", *options, "--out", tmp_path / "model")
    assert Bundle.read(tmp_path / "model").manifest.training["parameters"] > 14e6
