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
from nctr.engine.recognizers import chaff, kinematics
from nctr.engine.recognizers.chaff_match import AGES, MATCH, Matcher
from nctr.engine.recognizers.chaff_surrogate import OUTPUT, Surrogate
from nctr.tools.simulators import chaff_tracks, flights
from nctr.tools.simulators.chaff_cloud import FALL_MPS, Curves
from nctr.tools.simulators.chaff_tracks import CHAFF, OTHERS, Watch
from nctr.tools.terminal import progress
from nctr.tools.training.bundling import check_destination, make_bundle, tree_for, write_bundle
from nctr.tools.training.chaff_curves import fit_surrogate
from nctr.tools.training.export import export
from nctr.tools.training.loop import Inputs, Plan, fit, predict

FALSE_ALARMS = 0.0025  # the share of the validation's other objects that are allowed to pass for chaff
TRACKS_AT_ONCE = 1000
BATCH = 512


class Matches(NamedTuple):
    x: np.ndarray  # (rows, MATCH)
    is_chaff: np.ndarray
    track: np.ndarray
    t: np.ndarray


class Judge(nn.Module):
    """From a match to the scores of `chaff.CLASSES`. Only the first depends on it."""

    mean: Tensor
    gain: Tensor

    def __init__(self, matches: np.ndarray, width: int = 32) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(matches.mean(axis=0)))
        self.register_buffer("gain", torch.from_numpy(1 / np.maximum(matches.std(axis=0), 0.1)))
        self.hidden = nn.Sequential(nn.Linear(len(MATCH), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.out = nn.Linear(width, 1)

    def forward(self, match: Tensor) -> Tensor:
        odds = self.out(self.hidden((match - self.mean) * self.gain))
        return torch.cat([odds, 0 * odds + chaff.NEVER, 0 * odds], dim=1)


def train(curves: Curves, out: Path, seed: int = 0, scale: float = 1.0) -> Bundle:
    """Write a bundle to `out`. `scale` multiplies the steps of training and the tracks that are simulated."""
    torch.set_num_threads(1)
    check_destination(out)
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
    bundle = make_bundle(
        out.resolve().name,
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
    write_bundle(out, bundle)
    return bundle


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


def _matches(surrogate: Surrogate, watches: list[Watch], tracks: int, seed: list[int], name: str) -> Matches:
    """What the engine would make of simulated tracks, a third of them clouds."""
    labels, parts = flights.evenly(TRACKS_AT_ONCE // 12, [CHAFF] * 4 + list(OTHERS)), []
    starts = range(0, tracks, len(labels))
    with progress(name, len(starts)) as advance:
        for number, start in enumerate(starts):
            watch, bloom = watches[number % len(watches)], partial(_learnt_bloom, surrogate)
            block, label, _ = chaff_tracks.tracks(labels[: tracks - start], watch, [*seed, number], bloom)
            track = np.array(block.track, np.int32)
            fixes = kinematics.fixes(kinematics.accept(block, None).block)
            rows, x, _ = Matcher(surrogate).push(fixes, track, np.zeros(len(track), bool))
            assert label is not None
            parts.append(Matches(x, label[rows] == CHAFF, start + track[rows], block.t[rows]))
            advance(1)
    return Matches._make(map(np.concatenate, zip(*parts)))


def _fit_judge(surrogate: Surrogate, seed: int, scale: float) -> tuple[nn.Module, dict[str, Any]]:
    """Trained on many sensors and winds. Its threshold is then set on single looks at the highest rate."""
    step_s = surrogate.domain.time_s[1] / AGES
    plain = Watch(60 * step_s, 300 * step_s, (step_s, 5 * step_s), (step_s,), wind_given=0.3)
    varied = plain._replace(
        cloud_s=35 * step_s,
        first_age_s=(step_s, 10 * step_s),
        periods_s=step_s * np.array([1, 1, 1, 2, 5, 10]),
        looks=(1, 1, 2, 4, 16, 1e4),
        wind_mps=35.0,
        midway=0.15,
    )
    tracks = max(1500, round(24_000 * scale))
    learnt = _matches(
        surrogate, [varied, plain._replace(cloud_s=35 * step_s)], tracks, [seed, 3], "tracks to learn from"
    )
    if learnt.is_chaff.sum() < 100:
        raise NctrError("these curves hardly change with time, so a cloud cannot be told from a steady object by them")

    def draw(rng: np.random.Generator) -> tuple[Inputs, np.ndarray]:
        rows = rng.integers(len(learnt.x), size=BATCH)
        return {"match": learnt.x[rows]}, learnt.is_chaff[rows].astype(np.float32)

    def loss(scores: Tensor, truth: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(scores[:, 0], truth)

    plan = Plan(max(500, round(8000 * scale)), 1e-2, seed=seed)
    judge, budget = fit(lambda: Judge(learnt.x), draw, plan, loss=loss, description="judge")

    held = _matches(surrogate, [plain], tracks // 2, [seed, 4], "tracks to validate on")
    best = np.full(tracks // 2 + 1, chaff.NEVER)
    np.maximum.at(best, held.track[~held.is_chaff], predict(judge, {"match": held.x[~held.is_chaff]}, 4096)[:, 0])
    threshold = max(chaff.SPEAKS, float(np.sort(best)[-1 - int(FALSE_ALARMS * len(best) * 2 / 3)]))
    assert isinstance(judge, Judge)
    judge.out.bias.data += chaff.SPEAKS - threshold
    return judge, budget | {"tracks": tracks, "threshold": round(threshold, 2)}
