"""The paper's intention networks and cost strategies beside the default, on flights that none has seen."""

import copy
import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

from nctr.engine.bundle import Bundle
from nctr.engine.model import Model
from nctr.engine.recognizers.intent.features import FRAMES
from nctr.models_onnx import FOLDER
from nctr.tools.bench.report import Figures, cpu_seconds, percent
from nctr.tools.recognizers.intent.costs import ranked
from nctr.tools.recognizers.intent.train import Lessons, fit_network, simulated_lessons
from nctr.tools.recognizers.intent.windows import Examples, simulated
from nctr.tools.simulators.flights import INTENTIONS, evenly
from nctr.tools.training.bundling import class_numbers
from nctr.tools.training.export import export

TEST_SEED = 20_004
FLIGHTS, WINDOWS, TEST_FLIGHTS = 120_000, 1_000_000, 1000  # to train on, shown in training, and of each intention
SENSORS = {"clean": "clean", "noisy": "with noise", "bare": "from positions alone"}
NAMES = list(INTENTIONS)
# Each run gives two networks: the checkpoint of best validation accuracy, and that of least validation cost.
CONTENDERS = {
    "LSTM": ("lstm", "none", "accuracy"),
    "GRU-FCN": ("gru-fcn", "none", "accuracy"),
    "GRU-FCN, C-CE alone": ("gru-fcn", "cair", "accuracy"),
    "GRU-FCN, C-ACC alone": ("gru-fcn", "none", "cost"),
    "GRU-FCN, CAIR": ("gru-fcn", "cair", "cost"),
    "GRU-FCN, CAIR-key": ("gru-fcn", "cair-key", "cost"),
    "compact": ("compact", "none", "accuracy"),
    "compact, CAIR": ("compact", "cair", "cost"),
}


def run(folder: Path, scale: float) -> Iterator[Figures]:
    """Finished networks stay in `folder`, so a second run trains only the others."""
    windows, costs = round(WINDOWS * scale), ranked(NAMES, "cair")
    lessons = cache(lambda: simulated_lessons(max(160, round(FLIGHTS * scale)), 0, 1 / len(NAMES)))
    models, budgets, columns = {}, {}, dict.fromkeys(CONTENDERS, np.arange(len(NAMES)))
    for name, (arch, preset, choice) in CONTENDERS.items():
        out = folder / f"intent-{arch}-{preset}-{windows}"
        if not (out / "budget.json").exists():
            _train(lessons(), arch, preset, windows, out)
        models[name] = Model((out / f"{choice}.onnx").read_bytes())
        budgets[name] = json.loads((out / "budget.json").read_text())
    shipped = Bundle.read(FOLDER / "intent")
    models["shipped"], budgets["shipped"] = Model.checked(shipped), shipped.manifest.training
    columns["shipped"] = np.array([shipped.manifest.classes.index(name) for name in NAMES])

    for sensor, seen in SENSORS.items():
        test = _one_window_each(max(2, round(TEST_FLIGHTS * scale)), sensor)
        logits = {name: model({"x": test.x})[:, columns[name]] for name, model in models.items()}
        logits["GRU-FCN, least expected cost"] = -softmax(logits["GRU-FCN"], axis=1) @ costs.scoring
        scores = {
            name: costs.score(class_numbers(test.label, NAMES), one.argmax(axis=1)) for name, one in logits.items()
        }
        rows = [[name, percent(one.pop("accuracy")), *one.values()] for name, one in scores.items()]
        headings = ["network", "% right", "mean cost", "high-cost errors", "low-cost errors"]
        yield Figures(f"A full window of each of {len(test.x):,} simulated flights, {seen}", headings, rows)

    kinds = ("LSTM", "GRU-FCN", "compact", "shipped")
    seconds = cpu_seconds([partial(models[name], {"x": test.x[:512]}) for name in kinds]) / len(test.x[:512])
    rows = [
        [name, *(budgets[name][key] for key in ("parameters", "frames", "cpu_s")), round(1e6 * one, 1)]
        for name, one in zip(kinds, seconds.tolist())
    ]
    yield Figures("Cost", ["network", "parameters", "training windows", "training CPU s", "CPU us a window"], rows)


def _train(lessons: Lessons, arch: str, preset: str, windows: int, out: Path) -> None:
    """Of checkpoints that score alike, the later is kept."""
    losses: dict[str, Callable[[dict[str, Any]], float]] = {
        "accuracy": lambda score: -score["accuracy"],
        "cost": lambda score: score["cost"],
    }
    best: dict[str, tuple[float, nn.Module]] = {}

    def keep(network: nn.Module, score: dict[str, Any]) -> None:
        for choice, loss in losses.items():
            if choice not in best or loss(score) <= best[choice][0]:
                best[choice] = loss(score), copy.deepcopy(network)

    torch.set_num_threads(1)
    _, budget = fit_network(lessons, ranked(NAMES, preset), arch, windows, 0, watch=keep)
    out.mkdir(parents=True, exist_ok=True)
    for choice, (_, network) in best.items():
        (out / f"{choice}.onnx").write_bytes(export(network, {"x": lessons.validation.x[:64]}))
    (out / "budget.json").write_text(json.dumps(budget))


def _one_window_each(flights: int, sensor: str) -> Examples:
    """Windows of one flight are alike, so more of them would add little but false precision."""
    windows = simulated(evenly(flights), sensor, [TEST_SEED])
    full = np.random.default_rng(TEST_SEED).permutation(np.flatnonzero(windows.frames >= FRAMES))
    return windows.take(full[np.unique(windows.track[full], return_index=True)[1]])
