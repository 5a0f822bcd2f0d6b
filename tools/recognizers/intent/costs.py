"""What each mistake about an intention costs. The paper's equations are lost, so these are a reconstruction.

With d = rank(truth) - rank(answer), an answer costs K2 * d if d > 0, a high-cost error that underrates the
intention, and K1 * |d| otherwise. Training weighs errors with K1 and K2; scoring uses J1 and J2 in their place.
"""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nctr.adapters.files.csv.tables import Table, key
from nctr.engine.errors import NctrError

PRESETS = {"cair": 5.0, "cair-key": 12.5, "none": 0.0}  # K2; K1 is 1
J2 = 10.0  # J1 is 1
CORNER = "truth"  # the heading of a cost file's first column


class Costs(NamedTuple):
    """Matrices (truth, answer) over `names`."""

    names: list[str]
    scoring: np.ndarray
    training: np.ndarray  # all zero for plain cross-entropy

    def over(self, labels: Sequence[str]) -> "Costs":
        """The rows and columns of these labels. A file may spell them in another case."""
        places = {key(name): place for place, name in enumerate(self.names)}
        places |= {name: place for place, name in enumerate(self.names)}
        if strays := [name for name in labels if name not in places and key(name) not in places]:
            raise NctrError(f"the costs leave out the label {strays[0]!r}; give --ranking, or --costs with a file")
        kept = [places[name if name in places else key(name)] for name in labels]
        return Costs(list(labels), self.scoring[np.ix_(kept, kept)], self.training[np.ix_(kept, kept)])

    def score(self, truth: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        """Accuracy, mean cost and the numbers of errors. A high-cost error costs more than its reverse would."""
        cost, wrong = self.scoring[truth, answer], truth != answer
        high = int(np.sum(cost > self.scoring[answer, truth]))
        return {
            "accuracy": round(float(1 - wrong.mean()), 4),
            "cost": round(float(cost.mean()), 4),
            "high_cost_errors": high,
            "low_cost_errors": int(wrong.sum()) - high,
        }

    def as_csv(self) -> str:
        """The training costs, as `read_costs` reads them."""
        text = io.StringIO()
        rows = [[name, *(f"{cost:g}" for cost in row)] for name, row in zip(self.names, self.training)]
        csv.writer(text, lineterminator="\n").writerows([[CORNER, *self.names], *rows])
        return text.getvalue()


def ranked(gravest_first: Sequence[str], preset: str) -> Costs:
    if len(set(gravest_first)) < len(gravest_first):
        raise NctrError("the ranking names a label twice")
    place = np.arange(len(gravest_first), dtype=float)
    gap = place[None, :] - place[:, None]
    scoring, training = (np.where(gap > 0, high * gap, np.abs(gap)) for high in (J2, PRESETS[preset]))
    return Costs(list(gravest_first), scoring, training * (preset != "none"))


def uniform(names: Sequence[str]) -> Costs:
    """For labels with no known order: every error costs 1, and training is plain."""
    return Costs(list(names), 1 - np.eye(len(names)), np.zeros((len(names), len(names))))


def read_costs(path: Path, warn: Callable[[str], None]) -> Costs:
    """A table with a row for each true label, and a column for each answer. It serves for training and scoring."""
    try:
        table = Table(path, lambda keys: len(keys) > 2 and keys[0] in (CORNER, ""), warn)
    except NctrError as error:
        raise NctrError(f"{error}; a cost matrix starts as `nctr train intent --show-costs` shows") from None
    names, rows = table.headings[1:], {}
    for chunk in table:
        for line, name, row in zip(chunk.lines, chunk.text(0), chunk.matrix(range(1, table.width))):
            if key(name) in rows or not (np.isfinite(row) & (row >= 0)).all():
                raise NctrError(f"{path}, line {line}: each label needs one row, of costs that are 0 or more")
            rows[key(name)] = row
    if odd := sorted(rows.keys() ^ set(table.keys[1:])):
        raise NctrError(f"{path}: {odd[0]!r} needs both a row and a column")
    matrix = np.array([rows[name] for name in table.keys[1:]])
    if len(rows) < len(names) or matrix.diagonal().any() or not matrix.any():
        raise NctrError(f"{path}: each label needs one column, a right answer must cost 0, and some error more")
    return Costs(names, matrix, matrix)
