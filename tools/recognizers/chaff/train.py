"""Train and bundle the chaff surrogate, and the small network that judges how well a track matches its curves."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import compose
from torch import Tensor, nn

from nctr.engine.bundle import Bundle, Calibration
from nctr.engine.errors import NctrError
from nctr.engine.recognizers.chaff import recognizer as chaff
from nctr.engine.recognizers.chaff.match import AGES, MATCH, Matcher
from nctr.engine.recognizers.chaff.surrogate import OUTPUT, Surrogate
from nctr.engine.recognizers.kinematics import fixes as kinematics
from nctr.tools.recognizers.chaff import simulate as chaff_tracks
from nctr.tools.recognizers.chaff.cloud import FALL_MPS, Curves
from nctr.tools.recognizers.chaff.curves import fit_surrogate
from nctr.tools.recognizers.chaff.simulate import CHAFF, OTHERS, Watch
from nctr.tools.simulators import flights
from nctr.tools.terminal import progress
from nctr.tools.training.bundling import tree_for
from nctr.tools.training.export import export
from nctr.tools.training.loop import Inputs, Plan, fit, predict
from nctr.tools.training.run import Run

FALSE_ALARMS = 0.003  # the share of the validation's other objects that are allowed to pass for chaff
TRACKS, TRACKS_AT_ONCE = 120_000, 500
WIND_KNOWN = MATCH.index("wind_known")
BATCH = 128  # tracks
OTHERS_WEIGHT = 5.0  # in the loss, which turns the judge to the few objects that look most like clouds


class Matches(NamedTuple):
    x: np.ndarray  # (rows, MATCH)
    is_chaff: np.ndarray
    track: np.ndarray  # rising


class Judge(nn.Module):
    """From a match to the scores of `chaff.CLASSES`. Only the first depends on it."""

    mean: Tensor
    gain: Tensor
    shifts: Tensor

    def __init__(self, matches: np.ndarray, width: int = 32) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(matches.mean(axis=0)))
        self.register_buffer("gain", torch.from_numpy(1 / np.maximum(matches.std(axis=0), 0.1)))
        self.hidden = nn.Sequential(nn.Linear(len(MATCH), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.out = nn.Linear(width, 1)
        self.register_buffer("shifts", torch.zeros(2))  # of the odds, without the wind and with it

    def forward(self, match: Tensor) -> Tensor:
        odds = self.out(self.hidden((match - self.mean) * self.gain))
        odds = odds + self.shifts[0] + (self.shifts[1] - self.shifts[0]) * match[:, WIND_KNOWN : WIND_KNOWN + 1]
        return torch.cat([odds, 0 * odds + chaff.NEVER, 0 * odds], dim=1)


def train(curves: Curves, out: Path, seed: int = 0, scale: float = 1.0) -> Bundle:
    """Write a bundle to `out`. `scale` multiplies the steps of training and the tracks that are simulated."""
    run = Run(out)
    domain = curves.domain()
    network, fitted = fit_surrogate(curves, max(200, round(12_000 * scale)), seed)
    middle = domain.spans().mean(axis=1, dtype=np.float32)[None]
    graph = _graph(
        export(network, {"conditions": curves.conditions[::37][:64].astype(np.float32)}), "surrogate/", OUTPUT
    )
    judge, judged = _fit_judge(Surrogate(graph.SerializeToString(), domain), seed, scale)
    examples = {"match": np.linspace(-1, 1, len(MATCH), dtype=np.float32)[None], "conditions": middle}
    both = compose.merge_models(_graph(export(judge, {"match": examples["match"]}), "judge/", "scores"), graph, [])
    del both.opset_import[1:]  # each brought the same one
    return run.finish(
        both.SerializeToString(),
        examples,
        recognizer="chaff",
        classes=chaff.CLASSES,
        tree=tree_for(chaff.CLASSES),
        accepts=domain,
        preprocessing=chaff.Preprocessing(),
        # Familiarity is the scores' own odds, and a held verdict does not add up.
        calibration=Calibration(novelty_bias=0.0, novelty_weights=[1.0], correlation=1.0),
        training={
            "data": curves.origin,
            "rows": len(curves.rcs_m2),
            "seed": seed,
            "surrogate": fitted,
            "judge": judged,
        },
    )


def _graph(exported: bytes, prefix: str, output: str) -> onnx.ModelProto:
    """An exported network, with names that leave room for another in the same model."""
    model = compose.add_prefix(onnx.load_from_string(exported), prefix, rename_inputs=False, rename_outputs=False)
    model.graph.node[-1].output[0] = model.graph.output[0].name = output
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"{prefix}rows"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = f"{prefix}rows"
    return model


def _learnt_bloom(
    surrogate: Surrogate, age_s: np.ndarray, wind: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One of the surrogate's curves, a little faster or slower and steeper or flatter, as another size would be."""
    spans = surrogate.domain.spans()
    case = rng.uniform(*spans[:-1].T)
    case[0] = np.clip(np.hypot(*wind), *spans[0])
    rcs_m2 = surrogate.curves(case[None], (age_s * 1.3 ** rng.uniform(-1, 1)).clip(*spans[-1]))[0]
    thrown = np.outer(1 - np.exp(-age_s / 0.4), rng.normal(0, (4, 4, 2)))
    return (rcs_m2 + 1e-3 * rcs_m2.max()) ** rng.uniform(0.85, 1.15), thrown + np.outer(age_s, [*wind, -FALL_MPS])


def _matches(surrogate: Surrogate, watches: list[Watch], labels: list[str], tracks: int, seed: list[int]) -> Matches:
    """What the engine would make of simulated tracks. The rows of a cloud's launcher are left out."""
    labels, parts = flights.evenly(TRACKS_AT_ONCE // len(labels), labels), []
    starts = range(0, tracks, len(labels))
    with progress("tracks", len(starts)) as advance:
        for number, start in enumerate(starts):
            watch, bloom = watches[number % len(watches)], partial(_learnt_bloom, surrogate)
            block, label, _ = chaff_tracks.tracks(labels[: tracks - start], watch, [*seed, number], bloom)
            track = np.array(block.track, np.int32)
            fixes = kinematics.fixes(kinematics.accept(block, None).block)
            rows, x, _ = Matcher(surrogate).push(fixes, track, np.zeros(len(track), bool))
            rows, x = rows[block.t[rows] >= 0], x[block.t[rows] >= 0]
            assert label is not None
            parts.append(Matches(x, label[rows] == CHAFF, start + track[rows]))
            advance(1)
    return Matches._make(map(np.concatenate, zip(*parts)))


def _track_loss(scores: Tensor, truth: Tensor) -> Tensor:
    """One row is enough to declare a track, so each is judged by its best. `truth` is the track's place in the batch,
    and whether it is a cloud."""
    best = torch.zeros(BATCH).scatter_reduce(0, truth[:, 0], scores[:, 0], "amax", include_self=False)
    is_chaff = torch.zeros(BATCH).scatter(0, truth[:, 0], truth[:, 1].float())
    return nn.functional.binary_cross_entropy_with_logits(best, is_chaff, OTHERS_WEIGHT ** (1 - is_chaff))


def _fit_judge(surrogate: Surrogate, seed: int, scale: float) -> tuple[nn.Module, dict[str, Any]]:
    """Trained on many sensors and winds. The sensor with the most false alarms then sets its thresholds."""
    step_s = surrogate.domain.time_s[1] / AGES
    single = Watch(30.5 * step_s, 120 * step_s, (step_s, 5 * step_s), (step_s,), wind_given=0.3, midway=0.15)
    averaged = single._replace(looks=(2, 4, 4, 16, 1e4))
    varied = single._replace(
        cloud_s=50 * step_s,
        first_age_s=(step_s, 10 * step_s),
        periods_s=step_s * np.array([1, 1, 2, 5, 10]),
        looks=(1, 1, 2, 4, 16, 1e4),
        wind_mps=35.0,
    )
    tracks = max(1500, round(TRACKS * scale))
    learnt = _matches(surrogate, [single, averaged, varied], [CHAFF] * 3 + list(OTHERS), tracks, [seed, 3])
    if learnt.is_chaff.sum() < 100:
        raise NctrError("these curves hardly change with time, so a cloud cannot be told from a steady object by them")
    _, first, count = np.unique(learnt.track, return_index=True, return_counts=True)

    def draw(rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        drawn = rng.integers(len(first), size=BATCH)
        place = np.repeat(np.arange(BATCH), count[drawn])
        rows = np.arange(len(place)) + (first[drawn] + count[drawn] - np.cumsum(count[drawn]))[place]
        return {"match": learnt.x[rows]}, np.column_stack([place, learnt.is_chaff[rows]])

    plan = Plan(max(500, round(8000 * scale)), 1e-2, seed=seed)
    judge, budget = fit(lambda: Judge(learnt.x), draw, plan, loss=_track_loss, description="judge")

    def threshold_for(watch: Watch) -> float:
        others = tracks // 20
        held = _matches(surrogate, [watch._replace(other_s=300 * step_s)], list(OTHERS), others, [seed, 4])
        best = np.full(others + 1, chaff.NEVER)
        np.maximum.at(best, held.track, predict(judge, {"match": held.x}, 4096)[:, 0])
        return float(np.sort(best)[-1 - int(FALSE_ALARMS * others)])

    thresholds = [
        max(0.0, *(threshold_for(watch._replace(wind_given=given)) for watch in (single, averaged))) for given in (0, 1)
    ]
    assert isinstance(judge, Judge)
    judge.shifts += chaff.SPEAKS - torch.tensor(thresholds)
    return judge, budget | {"tracks": tracks, "thresholds": np.round(thresholds, 2).tolist()}
