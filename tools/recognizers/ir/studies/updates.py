"""Ten updates, each from its own new tracks alone, beside training on everything at once."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.bundle import Bundle
from nctr.engine.model import Model
from nctr.engine.recognizers import declared
from nctr.engine.recognizers.ir.recognizer import Accepts, Features, Preprocessing
from nctr.tools.bench.report import Figures, percent
from nctr.tools.recognizers.ir import simulate as infrared
from nctr.tools.recognizers.ir import train as ir
from nctr.tools.recognizers.ir.examples import examples_of, streams_of
from nctr.tools.recognizers.ir.isvm import Vectors, solver
from nctr.tools.terminal import note

TRAINING_SEED, TEST_SEED = 60_004, 60_005
UPDATES = 10
OBJECTS, TEST_OBJECTS = 40, 1000  # of each class: in one batch, and for scoring
DURATION_S = 4
# The preset, the SNR in dB, and a class that no batch has before the fifth update.
CASES = (("paper", 10, None), ("paper", 0, None), ("wide", 20, None), ("wide", 20, "simple_decoy"))


def run(folder: Path, scale: float) -> Iterator[Figures]:
    for name, snr_db, late_class in CASES:
        preset, objects = infrared.PRESETS[name]._replace(run_s=DURATION_S), max(4, round(OBJECTS * scale))
        data, test = (
            infrared.tracks(preset, count, (snr_db, snr_db), np.random.default_rng(seed), DURATION_S)
            for count, seed in ((objects * (UPDATES + 1), TRAINING_SEED), (round(TEST_OBJECTS * scale) + 1, TEST_SEED))
        )
        batch = np.array(data.block.track, int) // (objects * len(preset.classes))
        given = np.flatnonzero((data.label != late_class) | (batch >= UPDATES // 2))
        title = f"Simulated, {name} preset, {snr_db} dB" + (f", {late_class} new at update 5" if late_class else "")
        headings = ["training", "% of windows right", "% of windows kept", "CPU s", "CPU s an update"]
        yield Figures(f"{title}: {len(given):,} windows", headings, compare(data.take(given), batch[given], test))


def compare(data: DataSet, batch: np.ndarray, test: DataSet) -> list[list]:
    clock = [time.process_time()]
    updated = ir.train(data.take(np.flatnonzero(batch == 0)), "ir", "simulation")
    clock.append(time.process_time())
    for number in range(1, UPDATES + 1):
        updated = ir.update(updated, data.take(np.flatnonzero(batch == number)), "ir", "simulation")
    clock.append(time.process_time())
    whole = ir.train(data, "ir", "simulation")
    clock.append(time.process_time())
    memory, everything, tested = ir.Memory.of(whole), _vectors(whole, data), _vectors(whole, test)
    svc = solver(memory.setting, everything, memory.seen)
    first_s, updates_s, whole_s, plain_s = np.diff([*clock, time.process_time()]).tolist()
    right = svc.predict(memory.setting.scaled(tested.x)) == tested.label
    return [
        [f"{UPDATES} updates", *_scored(updated, test), round(first_s + updates_s, 1), round(updates_s / UPDATES, 2)],
        ["everything at once", *_scored(whole, test), round(whole_s, 1), ""],
        ["one SVM on every window, no validation", percent(float(right.mean())), 100, round(plain_s, 1), ""],
    ]


def _vectors(bundle: Bundle, data: DataSet) -> Vectors:
    preprocessing, rng = declared(bundle, "preprocessing", Preprocessing), np.random.default_rng(0)
    examples = examples_of(streams_of(data, note), preprocessing.grid, declared(bundle, "accepts", Accepts), rng)
    return examples.vectors(Features(preprocessing), bundle.manifest.classes, rng)


def _scored(bundle: Bundle, test: DataSet) -> list[float]:
    tested, training = _vectors(bundle, test), bundle.manifest.training
    right = Model(bundle.onnx)({"x": tested.x})[:, :-1].argmax(axis=1) == tested.label
    return [percent(float(right.mean())), percent(training["kept"] / training["windows"])]
