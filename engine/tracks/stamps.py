"""Stamps that repeat, jitter or are coarse: which rows are duplicates, and when the others were really taken."""

from collections.abc import Iterable

import numpy as np

from nctr.engine.kernel import inlined, kernel, record

SEEN = (2**16, 8)  # buckets of fingerprints: a row is still known after 100,000 others
CALM_ROWS = 50  # in order, after which a channel's stamps are trusted again
LEAST_MEMORY, MEMORY_SCATTERS = 32, 16  # the line is fitted to so many rows, or to so many times their scatter
MAX_TIE_S = 1.0  # the coarsest stamps
ON_GRID, EXACTLY_ON_GRID = 0.05, 0.005  # of a step, and of a twelfth of one
LEAST_STEP_S = 1e-6

# `fit` and `period_s` are a least-squares line through the stamps. `scatter_s` is 0 while they are in order.
PACE = record(
    rows="f8", fit="f8", period_s="f8", scatter_s="f8", calm="i8", grid_s="f8", rising_t="f8", is_tied="?"
)  # fmt: skip


def fingerprint(rows: np.ndarray, columns: Iterable[np.ndarray]) -> None:
    """Mix each column's bytes into the rows' `content`."""
    for column in columns:
        if column.size:
            if column.dtype == np.int64:  # a plain list of whole numbers may have been read with others, as doubles
                column = column.astype(np.float64)
            data = np.frombuffer(np.ascontiguousarray(column), np.uint8)
            data.flags.writeable = False  # numba would compile it again for each kind
            _mix(rows, data)


@inlined
def _scrambled(value: np.uint32) -> np.uint32:
    value = np.uint32(value * np.uint32(0x7FEB352D))
    return np.uint32(np.uint32(value ^ np.uint32(value >> np.uint32(15))) * np.uint32(0x846CA68B))


@kernel
def _mix(rows: np.ndarray, data: np.ndarray) -> None:
    width = len(data) // len(rows)
    whole = width - width % 4
    for row in range(len(rows)):
        start, total = row * width, _scrambled(rows[row].content)
        words = data[start : start + whole].view(np.uint32)
        for place in range(len(words)):
            total = np.uint32(total + _scrambled(np.uint32(words[place] ^ np.uint32(place * 0x9E3779B1))))
        for place in range(start + whole, start + width):
            total = _scrambled(np.uint32(total + data[place] + 1))
        rows[row].content = total


@inlined
def identity(row: np.recarray, life: int) -> np.uint64:
    """Equal for rows with the same channel, stamp and content."""
    value = np.uint64(row.content)
    for part in (np.int64(row.track), np.int64(life), np.int64(row.stream), np.float64(row.t + 0.0).view(np.int64)):
        value = (value ^ np.uint64(part)) * np.uint64(0xBF58476D1CE4E5B9)
        value ^= value >> np.uint64(31)
    return value * np.uint64(0x94D049BB133111EB)


@inlined
def is_repeat(seen: np.ndarray, row: np.uint64) -> bool:
    found = False
    for held in seen[row >> np.uint64(48)]:
        found |= held == np.uint32(row >> np.uint64(16)) | 1
    return found


@inlined
def remember(seen: np.ndarray, row: np.uint64) -> None:
    bucket = seen[row >> np.uint64(48)]
    for place in range(len(bucket) - 1, 0, -1):
        bucket[place] = bucket[place - 1]
    bucket[0] = np.uint32(row >> np.uint64(16)) | 1


@inlined
def _is_on_grid(late_s: float, grid_s: float) -> bool:
    """The shortest step so far may itself be several places on the grid."""
    steps = max(late_s, grid_s) / min(late_s, grid_s)
    is_on_grid = steps < 1 / ON_GRID and abs(steps - np.rint(steps)) < ON_GRID
    return is_on_grid or grid_s == np.inf or abs(12 * steps - np.rint(12 * steps)) < EXACTLY_ON_GRID


@inlined
def even(pace: np.recarray, row: np.recarray, step_s: float, is_first: bool) -> None:
    """Fill in the row's `evened_t`, `rising_t` and `period_s`. `step_s` is from its channel's latest stamp.

    Stamps that rise are right. So is a late one that fills a place on their grid: its row was held up. Any other
    disorder shows that the stamps are rough and the order is right, and times are then taken from a line through them.
    Its slope is `period_s`, which is NaN while the stamps are trusted.
    """
    t = row.evened_t = row.rising_t = row.t
    row.period_s = np.nan
    if is_first:
        pace.rows, pace.fit, pace.period_s, pace.scatter_s, pace.rising_t = 1.0, t, 0.0, 0.0, t
        pace.grid_s, pace.is_tied = np.inf, False
        return
    if step_s > 0:
        pace.grid_s, pace.calm = min(pace.grid_s, step_s), pace.calm + 1
        pace.scatter_s = max(pace.scatter_s, min(step_s, MAX_TIE_S) * pace.is_tied) * (pace.calm < CALM_ROWS)
    elif not pace.scatter_s and step_s < 0 and _is_on_grid(-step_s, pace.grid_s):
        pace.grid_s = min(pace.grid_s, -step_s)
    else:
        pace.scatter_s, pace.calm = max(pace.scatter_s, -2 * step_s, pace.period_s, LEAST_STEP_S), 0
    pace.is_tied = step_s == 0

    error_s = t - pace.fit - pace.period_s
    if pace.rows > 1 and abs(error_s) > 3 * (pace.scatter_s + pace.period_s):  # a gap, or another rate
        pace.fit, pace.rows = t, pace.rows if error_s > 0 and pace.scatter_s else 1.0
    else:
        memory = MEMORY_SCATTERS * pace.scatter_s / pace.period_s if pace.period_s > 0 else np.inf
        n = pace.rows = min(pace.rows + 1, max(LEAST_MEMORY, memory))
        pace.fit += pace.period_s + error_s * 2 * (2 * n - 1) / (n * (n + 1))
        pace.period_s = max(pace.period_s + error_s * 6 / (n * (n + 1)), 0.0)

    if pace.scatter_s:
        t = max(pace.fit, pace.rising_t + pace.period_s / 4)
    if t <= pace.rising_t:
        t = pace.rising_t + max(LEAST_STEP_S, 1e-15 * abs(pace.rising_t))
    row.rising_t = pace.rising_t = t
    if pace.scatter_s:
        row.evened_t, row.period_s = t, pace.period_s
