"""Score a bundle on labelled data, through the same core that runs it live."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.adapters.files.inputs import BATCH_ROWS
from nctr.adapters.files.ordering import in_time_order
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError
from nctr.engine.results import Results
from nctr.engine.tree import UNKNOWN, ClassTree

Watch = Callable[[Results, list[str]], None]  # is shown each batch's results and the tree's nodes

VERDICTS = {
    "right": "declared_right",
    "a parent": "declared_parent",
    "undeclared": "undeclared",
    "wrong": "declared_wrong",
}
BINS = 10  # of confidence, for the calibration error
_ROW = "nctr.row"  # a column that follows each row through the sort


def evaluate(bundle: Bundle, data: DataSet, config: Config | None = None, watch: Watch | None = None) -> dict[str, Any]:
    """The scores that docs/training.md defines. Labels that the model lacks are scored apart, as `outside`."""
    if data.label is None:
        raise NctrError("the data has no `label` array")
    engine = Engine([bundle], config)
    frame = engine.models[0].recognizer.frame
    tree, block = engine.registry.trees[frame], data.block.take(slice(None))
    block.columns[_ROW] = np.arange(len(block))
    batch = in_time_order(data_set_batch(data._replace(block=block)))
    numbers, alone, fused, declared, causes = [], [], [], [], []
    for piece in batch.cut(range(0, len(batch), BATCH_ROWS)):
        rows = np.concatenate([one.columns.pop(_ROW) for one in piece.blocks])
        results = engine.process(piece)
        if watch:
            watch(results, engine.tree.names)
        causes += [one.message for one in results.rejected]
        results = results.intention or results
        assert results.origin is not None
        scored = results.origin.has_evidence
        kept = results.origin.row[scored]
        numbers.append(rows[kept])
        alone.append(pignistic(tree, results.origin.mass[kept]))
        fused.append(results.probability[scored])
        declared.append(np.array(results.label, str)[scored])
    scored = np.concatenate(numbers)
    if not len(scored):
        raise NctrError(f"no row gave evidence{': ' + causes[0] if causes else ''}")
    label, track, t = data.label[scored], np.array(block.track)[scored], block.t[scored]
    inside = np.isin(label, tree.names[1:])
    if not inside.any():
        raise NctrError(f"none of the data's labels, such as {str(label[0])!r}, is a class of the model")

    columns = [label, track, t, *map(np.concatenate, (alone, fused, declared))]
    report = _scores(tree, _starts(data), *(column[inside] for column in columns))
    report["rows_skipped"] = sum(
        count for (_, what), count in engine.counts.observations.items() if what != "processed"
    )
    if not inside.all():
        ends = Counter(columns[-1][~inside][_last_rows(track[~inside])].tolist())
        report["outside"] = {
            "labels": np.unique(label[~inside]).tolist(),
            "tracks_ending_as": dict(ends.most_common()),
        }
    return report


def verdict(tree: ClassTree, truth: str, declared: str) -> str:
    """One of VERDICTS. An ancestor of the truth is true but vague; anything else claims what is not so."""
    if declared == truth:
        return "right"
    if declared == UNKNOWN:
        return "undeclared"
    return "a parent" if declared in tree.lineage(truth) else "wrong"


def pignistic(tree: ClassTree, mass: np.ndarray) -> np.ndarray:
    """Each node's mass (rows, nodes) shared evenly among its leaves."""
    return mass @ (tree.leaves_under(tree.names) * tree.nodes["per_leaf"][:, None])


def _starts(data: DataSet) -> dict[str, float]:
    order = np.argsort(data.block.t)[::-1]
    return dict(zip(np.array(data.block.track)[order].tolist(), data.block.t[order].tolist()))


def _last_rows(track: np.ndarray) -> np.ndarray:
    return len(track) - 1 - np.unique(track[::-1], return_index=True)[1]


def _scores(
    tree: ClassTree, starts: dict[str, float], label: np.ndarray, track: np.ndarray, t: np.ndarray,
    alone: np.ndarray, fused: np.ndarray, declared: np.ndarray,
) -> dict[str, Any]:  # fmt: skip
    truth, rows, last = tree.leaves_under(label), np.arange(len(label)), _last_rows(track)
    right_alone, right_fused = (truth[rows, p.argmax(axis=1)] for p in (alone, fused))
    exact = declared == label
    ends = Counter(verdict(tree, *pair) for pair in zip(label[last].tolist(), declared[last].tolist()))
    right_tracks, first = np.unique(track[exact], return_index=True)
    waits = t[exact][first] - [starts[one] for one in right_tracks.tolist()]
    likeliest = np.array(tree.leaves)[alone.argmax(axis=1)]
    pairs = Counter(zip(label.tolist(), likeliest.tolist()))
    return {
        "rows": len(label),
        "accuracy": float(right_alone.mean()),
        "mean_confidence": float(alone.max(axis=1).mean()),
        "calibration_error": _calibration_error(alone.max(axis=1), right_alone),
        "tracks": len(last),
        "track_accuracy": float(right_fused[last].mean()),
        "track_mean_confidence": float(fused[last].max(axis=1).mean()),
        "track_calibration_error": _calibration_error(fused[last].max(axis=1), right_fused[last]),
        **{key: ends[name] / len(last) for name, key in VERDICTS.items()},
        "time_to_declare_s": float(np.median(waits)) if len(waits) else None,
        "reliability": _reliability(alone.max(axis=1), right_alone),
        "confusion": {name: {leaf: pairs[name, leaf] for leaf in tree.leaves} for name in tree.names if name in label},
    }


def _reliability(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, Any]]:
    """Mean confidence and accuracy in each bin of confidence that has rows."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    members = (bins == number for number in np.unique(bins))
    return [
        {"rows": int(m.sum()), "confidence": float(confidence[m].mean()), "accuracy": float(right[m].mean())}
        for m in members
    ]


def _calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy over those bins."""
    return sum(one["rows"] * abs(one["confidence"] - one["accuracy"]) for one in _reliability(confidence, right)) / len(
        right
    )
