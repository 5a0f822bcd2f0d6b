"""What a benchmark yields, and how contenders are timed."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Figures(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]  # each starts with a name


def percent(share: float) -> float:
    return round(100 * share, 1)


def cpu_seconds(contenders: Sequence[Callable[[], object]], repeats: int = 7) -> np.ndarray:
    """Each contender's median CPU time. They take turns, after one run each to warm up."""
    seconds = np.empty((1 + repeats, len(contenders)))
    for repeat, number in np.ndindex(seconds.shape):
        start = time.process_time()
        contenders[number]()
        seconds[repeat, number] = time.process_time() - start
    return np.median(seconds[1:], axis=0)
