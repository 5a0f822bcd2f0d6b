"""Default HRRP training on measured data: train.npz and test.npz in the work folder, with tracks and labels."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.adapters.files.inputs import read_data_set
from nctr.adapters.files.options import ReadOptions
from nctr.engine.bundle import Bundle
from nctr.tools.bench.report import Figures, percent
from nctr.tools.evaluation import VERDICTS, evaluate
from nctr.tools.recognizers.hrrp.examples import Measured
from nctr.tools.recognizers.hrrp.train import train
from nctr.tools.terminal import note
from nctr.tools.training.bundling import labels_of
from nctr.tools.training.splits import folds_by_track

FOLDS = 4
SCORES = ("accuracy", "mean_confidence", "track_accuracy", "track_mean_confidence")


def run(folder: Path, scale: float) -> Iterator[Figures]:
    learn, test = (read_data_set(folder / f"{name}.npz", ReadOptions("hrrp")) for name in ("train", "test"))

    def trained(name: str, data: DataSet, aspect: bool = True) -> Bundle:
        examples = Measured(data, "train.npz", note, use_aspect=aspect)
        return train(examples, folder / name, frames=None if scale == 1 else round(64 + 60 * scale * len(data.block)))

    rows = []
    for name, aspect in (("defaults", True), ("no-aspect", False)):
        start = time.process_time()
        bundle = trained(name, learn, aspect)
        rows.append([name, round(time.process_time() - start), *_scores([evaluate(bundle, test)])])
    test.block.track = [f"test-{track}" for track in test.block.track]
    whole = DataSet.concatenate([learn, test])
    block, label = whole.block, labels_of(whole)
    fold = folds_by_track(block.track, label, FOLDS, np.random.default_rng(0), block.columns.get("aspect_deg"))
    parts = [(whole.take(np.flatnonzero(fold != n)), whole.take(np.flatnonzero(fold == n))) for n in np.unique(fold)]
    reports = [evaluate(trained(f"fold-{n}", rest), held) for n, (rest, held) in enumerate(parts)]
    rows.append([f"{len(parts)} folds of all tracks", "-", *_scores(reports)])
    headings = ["training", "CPU s", "% frames", "confidence", "% tracks", "confidence of tracks", *VERDICTS]
    yield Figures("The likeliest class, and the number of final labels of each sort", headings, rows)

    rows, names = [], np.unique(label)
    for left_out in (names[:2], names[-2:]):
        bundle = trained("without-two", learn.take(np.flatnonzero(~np.isin(labels_of(learn), left_out))))
        strangers = whole.take(np.flatnonzero(np.isin(label, left_out) | (np.arange(len(label)) >= len(learn.block))))
        ends = evaluate(bundle, strangers)["outside"]["tracks_ending_as"]
        rows.append([" and ".join(left_out), ", ".join(f"{count} {name}" for name, count in ends.items())])
    yield Figures("Two classes left out of training", ["classes", "their tracks' final labels"], rows)


def _scores(reports: list[dict[str, Any]]) -> list[float]:
    def mean(key: str, count: str) -> float:
        return float(np.average([one[key] for one in reports], weights=[one[count] for one in reports]))

    shares = [percent(mean(key, "tracks" if key.startswith("track") else "rows")) for key in SCORES]
    return [*shares, *(round(sum(one[key] * one["tracks"] for one in reports)) for key in VERDICTS.values())]
