"""Labelled tracks as the windows that the engine would make of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers import Accepted
from nctr.engine.recognizers.intent import recognizer as intent
from nctr.engine.recognizers.intent.features import BEARINGS, FEATURES, FRAMES, HEIGHT, SPEED, STEP, TYPES, Windows
from nctr.engine.recognizers.kinematics import fixes as kinematics
from nctr.tools.simulators import flights
from nctr.tools.training.admission import admitted
from nctr.tools.training.bundling import labels_of

BEARING_PLACES = [FEATURES.index(name) for name in BEARINGS]
FLIGHTS_AT_ONCE = 2000


class Examples(NamedTuple):
    """One entry for each window."""

    x: np.ndarray
    label: np.ndarray
    track: np.ndarray
    t: np.ndarray
    frames: np.ndarray  # how many its track had had by then

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples._make(field[rows] for field in self)

    @classmethod
    def concatenate(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls._make(map(np.concatenate, zip(*parts)))


def frame_period_s(block: Block) -> float:
    """The usual period; or less, down to the time between rows, where tracks are too short to fill a window."""
    _, track, rows = np.unique(block.track, return_inverse=True, return_counts=True)
    first, last = np.full(len(rows), np.inf), np.full(len(rows), -np.inf)
    np.fmin.at(first, track, block.t)
    np.fmax.at(last, track, block.t)
    if not (moving := last > first).any():
        raise NctrError("intention is learnt from tracks, and no track has rows at two times; give `track` and `t`")
    periods = (last - first)[moving] / np.minimum(rows[moving] - 1, 2 * FRAMES)
    return float(f"{min(np.median(periods), intent.Preprocessing().frame_s):.3g}")


def windows_of(
    data: DataSet,
    frame_s: float,
    site: kinematics.Site | None = None,
    *,
    most: float = np.inf,
    optional: bool = True,
    warn: Callable[[str], None] = lambda _: None,
) -> Examples:
    """About `most` windows at the most, chosen at random. Without `optional`, from the positions alone."""
    block, label = data.block, labels_of(data)
    if not optional:
        columns = {name: x for name, x in block.columns.items() if name in kinematics.GEODETIC | kinematics.LOCAL}
        block = Block(block.kind, block.source, block.track, block.t, columns)

    def accept(sent: Block) -> Accepted:
        accepted = kinematics.accept(sent, site)
        intent.require_site(accepted.block)
        return accepted

    streams = admitted(data._replace(block=block), accept, warn, times=intent.IntentRecognizer.times)
    order, fresh = (np.concatenate([getattr(one, name) for one in streams]) for name in ("rows", "fresh"))
    fixes = np.concatenate([kinematics.fixes(one.block) for one in streams])
    share = most / max(1.0, np.minimum(np.diff(fixes["t"])[~fresh[1:]] / frame_s, 1).sum())

    track, types = np.array(block.track), np.zeros((len(block), len(TYPES)))
    for place, name in enumerate(TYPES):
        types[:, place] = np.nan_to_num(block.columns.get(name, 0.0)).clip(0, 1)
    state, rng, parts = Windows(frame_s), np.random.default_rng(0), []
    for start in range(0, len(order), intent.CHUNK_ROWS):
        some = slice(start, start + intent.CHUNK_ROWS)
        rows = order[some]
        due, x, frames = state.push(fixes[some], types[rows], np.zeros(len(rows), np.int32), fresh[some])
        rows = rows[due]
        parts.append(Examples(x, label[rows], track[rows], block.t[rows], frames).take(rng.random(len(x)) < share))
    return Examples.concatenate(parts)


def simulated(labels: Sequence[str], sensor: str, seed: Sequence[int], each: float = np.inf) -> Examples:
    """About `each` windows of a flight for each label. Flights come from every side, so bearings are left out."""
    parts = []
    for start in range(0, len(labels), FLIGHTS_AT_ONCE):
        some = labels[start : start + FLIGHTS_AT_ONCE]
        data = flights.flights(some, sensor, [*seed, start])
        part = windows_of(data, intent.Preprocessing().frame_s, most=each * len(some))
        part.x[..., BEARING_PLACES] = 0
        parts.append(part._replace(track=(part.track.astype(int) + start).astype("U7")))
    return Examples.concatenate(parts)


def outsiders(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Windows of no flight like those of `x`: far faster or higher than any, or made of many tracks' frames."""
    made = x[rng.integers(len(x), size=count)]
    kind = rng.integers(3, size=count)
    for number, place in enumerate((SPEED, HEIGHT)):
        beyond = (np.quantile(x[:, -1, place], 0.999) + 0.2) * rng.uniform(1.3, 4, (count, 1))
        chosen = (kind == number) | (rng.random(count) < 0.2)
        made[chosen, :, place] = (beyond * (made[..., STEP] > 0))[chosen]
    made[kind == 2] = x[rng.integers(len(x), size=(np.count_nonzero(kind == 2), FRAMES)), -1]
    return made
