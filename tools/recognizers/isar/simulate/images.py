"""Labelled chips: simulated dwells put through the engine's own imaging."""

import functools
import multiprocessing
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.recognizers.isar.imaging.chip import chip, depth_m
from nctr.engine.recognizers.isar.imaging.focus import focus
from nctr.tools.recognizers.isar.simulate.dwells import (
    HAZARDS,
    PARTS,
    Encounter,
    Part,
    draw_encounter,
    nearby_aspect_deg,
    with_hazard,
)
from nctr.tools.simulators.aircraft import Airframe
from nctr.tools.terminal import progress

T = TypeVar("T")
R = TypeVar("R")

# How often each answer is drawn. An inner node stands for some other type of its kind.
SHARES = {
    "f15e": 0.2, "mig29": 0.2, "b737": 0.12, "tu154": 0.1,
    "fighter": 0.16, "airliner": 0.11, "aircraft": 0.07, "unknown": 0.04,
}  # fmt: skip
_ADDED_SHARE = 0.15
AIRLINERS = ("b737", "tu154", "airliner")
# Of training tracks. Airliners get more, so that a wrecked image is not taken for a fighter.
_HAZARD_SHARE, _AIRLINER_HAZARD_SHARE = 0.06, 0.2
LOOK_PERIOD_S = 3.3


class Picture(NamedTuple):
    x: NDArray[np.uint8]
    depth_m: float  # of the chip, along range
    usable: bool  # otherwise the engine would not have classified it
    label: str


def picture(encounter: Encounter, label: str, rng: np.random.Generator) -> Picture:
    sounding, radar = encounter.sounding, encounter.sounding.radar
    image = focus(encounter.echoes(rng), radar.relative_band, radar.duty(sounding.steps, 1 / sounding.burst_rate_hz))
    return Picture(chip(image), depth_m(image, radar.cell_m), image.usable, label)


def data_set(pictures: Iterable[Picture], looks: int) -> DataSet:
    """Each `looks` pictures in a row are one track."""
    columns = {name: np.array(column) for name, column in zip(Picture._fields, zip(*pictures))}
    label = columns.pop("label")
    track, look = np.divmod(np.arange(len(label)), looks)
    return DataSet(Block("pulses", "simulator", track, LOOK_PERIOD_S * look, columns), label)


def in_parallel(work: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """`work` on every item, on all the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ExitStack() as stack:
        advance, results = stack.enter_context(progress(description, len(items))), []
        each: Callable = map
        if cores > 1 and len(items) > 1000:
            pool = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            each = functools.partial(pool.map, chunksize=32)
        for result in each(work, items):
            results.append(result)
            advance(1)
        return results


def varied_pictures(
    tracks: int,
    part: Part,
    seed: int,
    *,
    looks: int = 1,
    shares: Mapping[str, float] = SHARES,
    added: Mapping[str, Airframe] | None = None,
) -> DataSet:
    """Tracks of `looks` chips, each track with its own airframe, radar and flight. `added` are the user's aircraft."""
    shares = {**shares, **{name: _ADDED_SHARE for name in added or () if name not in shares}}
    work = functools.partial(_track, seed, part, looks, shares, added or {})
    return data_set((one for track in in_parallel(work, range(tracks), f"{part} images") for one in track), looks)


def _track(
    seed: int, part: Part, looks: int, shares: Mapping[str, float], added: Mapping[str, Airframe], number: int
) -> list[Picture]:
    rng = np.random.default_rng([seed, PARTS.index(part), number])
    label = str(rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values())))
    encounter = draw_encounter(label, part, rng, added.get(label))
    if part == "train" and rng.random() < (_AIRLINER_HAZARD_SHARE if label in AIRLINERS else _HAZARD_SHARE):
        encounter = with_hazard(encounter, rng.choice(HAZARDS), rng)
    flights = [
        replace(encounter.flight, aspect_deg=nearby_aspect_deg(encounter.flight.aspect_deg, rng)) for _ in range(looks)
    ]
    return [picture(replace(encounter, flight=flight), label, rng) for flight in flights]
