"""The shipped ISAR model beside the paper's cnn4, on simulated airframes, aspects and radars that none has seen."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.outputs import write_data_set
from nctr.engine.bundle import Bundle
from nctr.engine.core import Engine
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, percent
from nctr.tools.evaluation import evaluate
from nctr.tools.recognizers.isar import examples as isar_examples
from nctr.tools.recognizers.isar.examples import Examples
from nctr.tools.recognizers.isar.simulate.database import SETS, database
from nctr.tools.recognizers.isar.simulate.dwells import HAZARDS, draw_encounter, with_hazard
from nctr.tools.recognizers.isar.simulate.images import AIRLINERS, varied_pictures
from nctr.tools.recognizers.isar.simulate.pulses import pulses
from nctr.tools.recognizers.isar.train import Recipe, train
from nctr.tools.simulators.outlines import TYPES
from nctr.tools.terminal import note, progress
from nctr.tools.training.bundling import labels_of

TEST_SEED = 30_000
TEST_IMAGES = 4000
TRACKS = {
    "b737": 1500, "tu154": 1500, "airliner": 1000,
    "f15e": 300, "mig29": 300, "fighter": 500, "aircraft": 300, "unknown": 200,
}  # fmt: skip
HAZARD_TRACKS = 300
FIGHTERS = ("f15e", "mig29", "fighter")
ENDINGS = (*TYPES, "fighter", "airliner", "aircraft", "unknown")
EPOCHS = {False: 6, True: 12}  # of cnn4, by whether the images are augmented
VARIED_FRAMES = 200_000

_NO_META = "no meta"
_BY_IMAGE = ("% right", "% of airliners a fighter")
_SCORES = ("frames", "CPU s", "% right on its own held-out rows", *_BY_IMAGE)


def run(folder: Path, scale: float) -> Iterator[Figures]:
    """Data sets and bundles stay in `folder`, so a second run goes on from where the first stopped."""

    def scaled(count: float) -> int:
        return max(16, round(count * scale))

    def kept(name: str, make: Callable[[], DataSet]) -> DataSet:
        path = folder / f"isar-{name}-{scale:g}.npz"
        if not path.exists():
            write_data_set(path, make())
        return read_data_set(path, ReadOptions())

    def trained(name: str, recipe: Recipe, examples: Callable[[], Examples]) -> Bundle:
        out = folder / f"isar-{recipe.arch}-{name}-{recipe.frames}"
        if not (out / "model.json").exists():
            note(f"training {out.name}")
            train(examples(), out, recipe, resume=True)
        return Bundle.read(out)

    shipped = Bundle.read(FOLDER / "isar")
    test = kept(
        "test", partial(varied_pictures, scaled(TEST_IMAGES), "test", TEST_SEED, shares=dict.fromkeys(TYPES, 1))
    )
    paper = kept("database", partial(database, 0, every=max(1, min(101, round(1 / scale)) | 1)))
    sizeless = test.take(np.arange(len(test.block)))
    sizeless.block.columns["depth_m"][:] = np.nan
    tests = {
        "unseen airframes, aspects and radars": test,
        "the same, bandwidth not given": sizeless,
        "the paper's database": paper,
    }
    rows = [[name, len(data.block), *_by_image(shipped, data)] for name, data in tests.items()]
    yield Figures("Simulated: the shipped model by image", ["test", "images", *_BY_IMAGE], rows)
    yield from _tracks(shipped, scale)

    rows = []
    for augment, epochs in EPOCHS.items():
        for number, name in enumerate(SETS):
            part = paper.take(np.flatnonzero(paper.block.columns["set"] <= number))
            recipe = Recipe("cnn4", epochs * len(part.block), augment)
            bundle = trained(name, recipe, partial(isar_examples.split, part, "the paper's database", 0))
            rows.append([f"{'+ ' * bool(number)}{name}", "yes" if augment else "no", *_scored(bundle, test)])
    varied = partial(isar_examples.simulated, scaled(isar_examples.SHIPPED_IMAGES), 0)
    bundle = trained("varied", Recipe("cnn4", scaled(VARIED_FRAMES)), varied)
    rows.append(["the shipped model's", "yes", *_scored(bundle, test)])
    yield Figures("Simulated: the paper's steps with cnn4", ["images", "augmented", *_SCORES], rows)


def _scored(bundle: Bundle, test: DataSet) -> list[float]:
    training = bundle.manifest.training
    return [training["frames"], training["cpu_s"], percent(training["held_out"]["accuracy"]), *_by_image(bundle, test)]


def _by_image(bundle: Bundle, data: DataSet) -> list[float]:
    """The columns of _BY_IMAGE. An image that the engine would not have classified counts as wrong."""
    usable = np.flatnonzero(data.block.columns["usable"])
    scores = evaluate(bundle, data.take(usable))
    mistaken = sum(scores["confusion"].get(truth, {}).get(leaf, 0) for truth in AIRLINERS for leaf in FIGHTERS)
    airliners = max(1, np.isin(labels_of(data), AIRLINERS).sum())
    return [percent(scores["accuracy"] * len(usable) / len(data.block)), round(100 * float(mistaken / airliners), 2)]


def _tracks(bundle: Bundle, scale: float) -> Iterator[Figures]:
    """Each track is one dwell of pulses through the engine, with its own airframe, radar and conditions."""
    engine, headings = Engine([bundle]), ["tracks", *ENDINGS, "ever a fighter"]

    def row(kind: int, labels: Sequence[str], count: int, hazard: str | None = None) -> list[int]:
        count, ends, ever = max(1, round(count * scale)), Counter[str](), 0
        with progress(f"tracks, {hazard or labels[0]}", count) as advance:
            for number in range(count):
                rng = np.random.default_rng([TEST_SEED, 3, kind, number])
                encounter = draw_encounter(labels[number % len(labels)], "test", rng)
                block = pulses(with_hazard(encounter, hazard, rng) if hazard in HAZARDS else encounter, "1", rng)
                if hazard == _NO_META:
                    block.meta = {}
                ever += any(label in FIGHTERS for label in engine.process(block).label)
                ends.update(engine.flush().label)
                advance(1)
        return [count, *(ends[ending] for ending in ENDINGS), ever]

    names = {label: label if label in TYPES else f"other {label}" for label in TRACKS}
    names["unknown"] = "no aircraft, or smeared"
    rows = [[names[label], *row(kind, [label], count)] for kind, (label, count) in enumerate(TRACKS.items())]
    yield Figures("Simulated: how tracks of one dwell end", ["truth", *headings], rows)
    hazards = enumerate((_NO_META, *HAZARDS), len(TRACKS))
    rows = [[hazard, *row(kind, AIRLINERS, HAZARD_TRACKS, hazard)] for kind, hazard in hazards]
    yield Figures("Simulated: how airliners end in bad conditions", ["condition", *headings], rows)
