"""The default HRRP network beside the paper's, trained alike and scored on objects that none has seen."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.model import Model
from nctr.engine.recognizers.hrrp.profiles import prepare
from nctr.tools.bench.report import Figures, cpu_seconds, percent
from nctr.tools.evaluation import evaluate
from nctr.tools.recognizers.hrrp import simulate as simulator
from nctr.tools.recognizers.hrrp.examples import Simulated
from nctr.tools.recognizers.hrrp.scattering import CELLS
from nctr.tools.recognizers.hrrp.train import train
from nctr.tools.simulators.midcourse import CLASSES
from nctr.tools.terminal import note

TEST_SEED = 20_002
SNRS_DB = (-10, -5, 0, 5, 10, 20)
VARIANTS_SNR_DB = 10
LONG, SHORT = 1_500_000, 250_000  # training frames
CURVES = (
    ("compact", 4 * LONG), ("compact", LONG), ("af-bitcn", LONG),  # the first has the default budget
    ("compact", SHORT), ("af-bitcn", SHORT), ("bigru", SHORT), ("cnn-bigru", SHORT),
)  # fmt: skip
VARIANTS = ("af-bitcn", "af-bitcn-concat", "af-bitcn-product", "tcn-forward", "tcn-backward")


def run(folder: Path, scale: float) -> Iterator[Figures]:
    """Bundles and checkpoints stay in `folder`, so a second run goes on from where the first stopped."""
    objects = cache(lambda: Simulated.of(CLASSES, max(4, round(2500 * scale)), seed=0))

    def trained(arch: str, frames: int, examples: Any = objects, name: str = "") -> Bundle:
        frames = round(frames * scale)
        out = folder / f"{arch}-{frames}{name}"
        if not (out / "model.json").exists():
            note(f"training {out.name}")
            train(examples(), out, arch, frames=frames, resume=True)
        return Bundle.read(out)

    curves = [trained(*one) for one in CURVES]
    variants = [trained(arch, SHORT) for arch in VARIANTS]
    sweep = cache(lambda: simulator.aspect_sweep(0.05 / min(1, scale * 10), np.random.default_rng(0)))
    is_test = np.random.default_rng(1).random(len(sweep().block)) < 1 / 3
    by_row = [
        trained(arch, SHORT, lambda: Simulated(sweep().take(np.flatnonzero(~is_test))), "-by-row")
        for arch in ("compact", "af-bitcn")
    ]

    rng = np.random.default_rng(TEST_SEED)
    clean = simulator.clean_tracks(CLASSES, max(2, round(300 * scale)), 10, rng)
    tests = {snr: simulator.noisy(clean, (snr, snr), rng) for snr in SNRS_DB}
    reports = [[evaluate(bundle, test) for test in tests.values()] for bundle in curves]
    for key, title in (("accuracy", "frame"), ("track_accuracy", "track of 10 frames")):
        rows = [[*_named(bundle), *(percent(one[key]) for one in found)] for bundle, found in zip(curves, reports)]
        yield Figures(
            f"Simulated, unseen objects: % right by {title}",
            [*_NAMES, *(f"{snr} dB" for snr in SNRS_DB)],
            rows,
        )

    speeds = _frames_per_second(curves, tests[VARIANTS_SNR_DB])
    rows = [
        [*_named(bundle), *(bundle.manifest.training[key] for key in ("parameters", "cpu_s")), round(speed)]
        for bundle, speed in zip(curves, speeds)
    ]
    yield Figures("Cost, on one thread in batches of 32", [*_NAMES, "parameters", "training CPU s", "frames/s"], rows)

    found = [evaluate(bundle, tests[VARIANTS_SNR_DB]) for bundle in variants]
    rows = [[*_named(one), percent(r["accuracy"]), percent(r["track_accuracy"])] for one, r in zip(variants, found)]
    yield Figures(f"The paper's variants at {VARIANTS_SNR_DB} dB", [*_NAMES, "% frames", "% tracks"], rows)

    same = simulator.noisy(sweep().take(np.flatnonzero(is_test)), (VARIANTS_SNR_DB, VARIANTS_SNR_DB), rng)
    rows = [
        [
            *_named(one),
            *(percent(evaluate(one, test)["accuracy"]) for test in (same, tests[VARIANTS_SNR_DB])),
        ]
        for one in by_row
    ]
    title = f"The paper's split at {VARIANTS_SNR_DB} dB: five objects, rows drawn at random"
    yield Figures(title, [*_NAMES, "% of their other rows", "% on unseen objects"], rows)


_NAMES = ("network", "training frames")


def _named(bundle: Bundle) -> list[Any]:
    return [bundle.manifest.training["arch"], bundle.manifest.training["frames"]]


def _frames_per_second(bundles: list[Bundle], test: DataSet) -> np.ndarray:
    batches = np.split(prepare(np.resize(test.block.columns["x"], (512, CELLS)), CELLS).x, 512 // 32)

    def through(model: Model) -> list[np.ndarray]:
        return [model({"x": x}) for x in batches]

    return 512 / cpu_seconds([partial(through, Model.checked(bundle)) for bundle in bundles])
