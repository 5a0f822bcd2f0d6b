"""A whole plug-in: rotorcraft from the flashes of their blades. It simulates, trains, runs and draws.

Its entry point is `rotor = rotor:DECLARATION`.
"""

import click
import numpy as np

from nctr import Block
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import Accepted, Declaration, Observed, Recognizer, Topic, not_finite
from nctr.tools.cli import options
from nctr.tools.console.views import Thinned, View, curve

FLASH_HZ = {"helicopter": 20.0, "drone": 150.0}


def accept(block):
    """Where meta says that several `rotors` make the flashes, the rate of one is used."""
    flash_hz = block.scalars("flash_hz") / block.meta.get("rotors", 1)
    rows = Block(block.kind, block.source, block.track, block.t, {"x": flash_hz.astype("f4")[:, None] / 100})
    return Accepted(rows, not_finite(rows))


def scores(model, block):
    x = block.columns["x"]
    return Scores(model({"x": x}), look=10 * x, cues=np.zeros((len(x), 0), "f4"))


class RotorRecognizer(Recognizer):
    kind, from_echoes = "rotor", True

    def __init__(self, bundle, config):
        self.model = Model.checked(bundle)

    def accept(self, block):
        return accept(block)

    def observe(self, block, channel, fresh):
        return Observed(scores(self.model, block))

    def example(self):
        return Block(self.kind, "", "", 0, {"flash_hz": [20.0]})


class Flashes(View):
    def __init__(self):
        self.points = Thinned(100)

    def add(self, block, row):
        self.points.add((block.t[row], block.scalars("flash_hz")[row]))

    def drawn(self):
        return curve(*zip(*self.points.all()), title="Blade flashes", unit="Hz")


@click.command()
@click.option("--out", type=options.NEW_FILE, required=True, help="An .npz file.")
@click.option("--tracks", type=int, default=20, help="Of ten rows each.")
@options.seed
def simulate(out, tracks, seed):
    """Helicopters and drones, by turns."""
    from nctr.adapters.files.datasets import DataSet
    from nctr.adapters.files.outputs import write_data_set

    track = np.arange(tracks).repeat(10)
    label = np.array(list(FLASH_HZ))[track % 2]
    flash_hz = np.array([FLASH_HZ[one] for one in label]) * np.random.default_rng(seed).lognormal(0, 0.2, len(track))
    block = Block("rotor", "simulator", track, np.arange(len(track)) % 10, {"flash_hz": flash_hz})
    write_data_set(out, DataSet(block, label))


@click.command()
@options.training
def train(data, out, seed, parents, read):
    """A linear classifier of the rate of flashes."""
    import torch

    from nctr.adapters.files.inputs import read_data_set
    from nctr.tools.training.admission import admitted
    from nctr.tools.training.bundling import class_numbers, labels_of, tree_for
    from nctr.tools.training.calibration import HeldOut, calibrate
    from nctr.tools.training.export import export
    from nctr.tools.training.loop import Plan, fit
    from nctr.tools.training.run import Run
    from nctr.tools.training.splits import folds_by_track

    class Network(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x)

    run, given = Run(out), read_data_set(data, read)
    ((block, rows, _),) = admitted(given, accept, read.warn)
    x, label = block.columns["x"], labels_of(given)[rows]
    tree, is_held = tree_for(label, parents), folds_by_track(block.track, label, 4, np.random.default_rng(seed)) == 0
    batch = {"x": x[~is_held]}, class_numbers(label[~is_held], tree.leaves)
    network, budget = fit(lambda: Network(1, len(tree.leaves)), lambda rng: batch, Plan(200, 0.2, seed=seed))

    checks = {"x": np.linspace(0, 2, 8, dtype="f4")[:, None]}
    onnx, held = export(network, checks), block.take(np.flatnonzero(is_held))
    held_out = HeldOut(scores(Model(onnx), held), label[is_held], held.track, held.t)
    run.finish(
        onnx, checks, recognizer="rotor", classes=tree.leaves, tree=tree, accepts={}, preprocessing={},
        calibration=calibrate(tree, tree.leaves, held_out, None), training=budget,
    )  # fmt: skip


@click.command()
def rates():
    """The rate of flashes that each class has."""
    print(FLASH_HZ)


DECLARATION = Declaration(
    RotorRecognizer,
    Topic("rotor", main=("flash_hz",), meta=("rotors",), is_series=lambda row_shape: True),
    train=train,
    simulate=simulate,
    commands={"rotor-rates": rates},
    view=Flashes,
)
