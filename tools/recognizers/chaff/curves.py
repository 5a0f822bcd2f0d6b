"""Another solver's curves from a table, and the paper's network that learns to stand in for a solver."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nctr.adapters.files.csv.columns import ANGLE, AREA, SPEED, Columns, Field, matches
from nctr.adapters.files.csv.tables import Table, key
from nctr.adapters.files.options import ReadOptions
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.chaff.surrogate import CONDITIONS, OUTPUT
from nctr.tools.recognizers.chaff.cloud import Curves
from nctr.tools.training.loop import Inputs, Plan, fit, predict

FIELDS = {
    "wind_mps": Field("wind wind_speed wind_velocity wv", SPEED, "mps"),
    "wind_deg": Field("wind_angle wind_direction wind wa", ANGLE, "deg"),
    "cartridge_deg": Field("cartridge_angle cartridge ca", ANGLE, "deg"),
    OUTPUT: Field("rcs", AREA),
}
MIN_CASES = 10
BATCH = 256


def read_curves(path: Path, options: ReadOptions) -> Curves:
    """A table with a row for each case and time."""
    named = {key(text.partition(":")[0]) for text in options.columns.values()}

    def is_heading(keys: list[str]) -> bool:
        return sum(bool(matches(field, keys)) for field in FIELDS.values()) + len(named.intersection(keys)) >= 2

    try:
        table = Table(path, is_heading, options.bad_row)
    except NctrError as error:
        raise NctrError(f"{error}; curves are a CSV of {', '.join(CONDITIONS)} and {OUTPUT}") from None
    columns = Columns(table, FIELDS, options.columns)
    if lacking := [name for name in (*FIELDS, "t") if name not in columns.found]:
        raise NctrError(f"{path} has no column for {lacking[0]}; name it with --column {lacking[0]}=NAME[:UNIT]")
    columns.require_units({})
    parts = [np.zeros((0, len(FIELDS) + 1))]
    for chunk in table:
        *case, rcs_m2 = (columns.values(chunk, name) for name in FIELDS)
        rows = np.column_stack([*case, np.asarray(columns.times(chunk)), rcs_m2])
        for row in np.flatnonzero(~np.isfinite(rows).all(axis=1) | (rows[:, -2] < 0)).tolist():
            chunk.drop(row, "a value is missing or infinite, or the time is before the release")
        for row in np.flatnonzero(rcs_m2 < 0).tolist():
            chunk.drop(row, "the RCS is negative; if it is in dBsm, call its column rcs_dbsm")
        parts.append(rows[chunk.good])
    rows = np.concatenate(parts)
    if len(np.unique(rows[:, -2])) < 2 or not np.ptp(rows[:, -1]):
        raise NctrError(f"{path} holds no RCS that changes over time")
    return Curves(rows[:, :-1], rows[:, -1], path.name)


class SkipMlp(nn.Module):
    """The paper's network, y = W_skip [x; 1] + W_out f(W_h [x; 1]), with a second hidden layer.

    It starts as the linear regression of y (rows,) on x (rows, inputs), with W_out at 0.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, width: int = 48) -> None:
        super().__init__()
        self.skip = nn.Linear(x.shape[1], 1)
        self.hidden = nn.Sequential(nn.Linear(x.shape[1], width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
        self.out = nn.Linear(width, 1, bias=False)
        line = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y, rcond=1e-6)[0]
        self.skip.load_state_dict({"weight": torch.tensor(line[None, :-1]), "bias": torch.tensor(line[-1:])})
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.out(self.hidden(x))


class Scaled(nn.Module):
    """From conditions to square metres. A cloud grows through decades in its first second, so the network works on
    ln(RCS + 1% of the largest), and on the root of the time.

    An input with few values gets a narrow range, so that the network stays nearly straight between them.
    """

    low: Tensor
    gain: Tensor
    width: Tensor

    def __init__(self, conditions: np.ndarray, rcs_m2: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(conditions.min(axis=0), dtype=torch.float32))
        spans, gaps = np.ptp(conditions, axis=0), np.array([len(np.unique(one)) - 1 for one in conditions.T])
        self.register_buffer("gain", torch.tensor(1 / np.maximum(spans, 1e-3), dtype=torch.float32))
        self.register_buffer("width", torch.tensor(np.minimum(0.3 * gaps, 3), dtype=torch.float32))
        self.floor_m2 = float(rcs_m2.max()) / 100
        x = self._inputs(torch.tensor(conditions, dtype=torch.float32)).numpy()
        self.mlp = SkipMlp(x, np.log1p(rcs_m2 / self.floor_m2))

    def _inputs(self, conditions: Tensor) -> Tensor:
        x = ((conditions - self.low) * self.gain).clamp(0, 1)
        return self.width * (torch.cat([x[:, :-1], x[:, -1:].sqrt()], dim=1) - 0.5)

    def forward(self, conditions: Tensor) -> Tensor:
        rcs_m2 = self.floor_m2 * (self.mlp(self._inputs(conditions)).exp() - 1)
        return rcs_m2 if self.training else rcs_m2.clamp(min=0)


def r2(found: np.ndarray, truth: np.ndarray) -> float:
    """1 - SSE / SST. The paper's own formula is 0 for a perfect fit."""
    return float(1 - np.sum((found - truth) ** 2) / max(np.sum((truth - truth.mean()) ** 2), 1e-300))


def split_by_case(conditions: np.ndarray, seed: int) -> np.ndarray:
    """For each row: 0 for the tenth of cases that are tested on, 1 for the tenth that validate, or more."""
    cases, case = np.unique(conditions[:, :-1], axis=0, return_inverse=True)
    if len(cases) < MIN_CASES:
        raise NctrError(f"the data has {len(cases)} cases of wind and cartridge, and {MIN_CASES} are needed")
    return np.random.default_rng([seed, 2]).permutation(len(cases))[case] % 10


def fit_surrogate(curves: Curves, steps: int, seed: int) -> tuple[nn.Module, dict[str, Any]]:
    part = split_by_case(curves.conditions, seed)
    x, y = curves.conditions.astype(np.float32), curves.rcs_m2.astype(np.float32)[:, None]
    floor_m2, learnt = float(y[part > 1].max()) / 100, np.flatnonzero(part > 1)

    def draw(rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        rows = learnt[rng.integers(len(learnt), size=BATCH)]
        return {"conditions": x[rows]}, y[rows]

    def loss(found: Tensor, truth: Tensor) -> Tensor:
        return nn.functional.mse_loss((found + floor_m2).clamp(min=floor_m2 / 1e3).log(), (truth + floor_m2).log())

    def found(network: nn.Module, number: int) -> tuple[np.ndarray, np.ndarray]:
        return predict(network, {"conditions": x[part == number]}, 4096).astype(float), y[part == number]

    def validate(network: nn.Module) -> float:
        return loss(*map(torch.from_numpy, found(network, 1))).item()

    plan = Plan(steps, 1e-2, weight_decay=0.0, seed=seed)
    network, budget = fit(
        lambda: Scaled(x[learnt], y[learnt, 0]), draw, plan, validate=validate, loss=loss, description="surrogate"
    )
    tested = found(network, 0)
    return network, budget | {
        "unseen_cases": len(np.unique(x[part == 0, :-1], axis=0)),
        "r2": round(r2(*tested), 5),
        "r2_db": round(r2(*(np.log(np.maximum(one, floor_m2 / 10)) for one in tested)), 5),
    }
