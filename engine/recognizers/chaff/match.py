"""Sets a track's recent RCS against the surrogate's curves, for every release time, and measures its drift.

A cloud's echo power x is exponential about size * f(age). With the size fitted, the log likelihood ratio of a
curve f against a steady mean, over the n samples since the release, is
    n ln mean(x) - n ln mean(x / f) - sum ln f,
which does not change when x is scaled. The best curve and release are described in the numbers of MATCH.
"""

import itertools

import numpy as np

from nctr.engine.kernel import inlined, kernel, record
from nctr.engine.recognizers.chaff.surrogate import Surrogate
from nctr.engine.recognizers.kinematics.fixes import distance_m, local
from nctr.engine.tracks.slots import grown

AGES = 50  # steps of a curve, and the most samples that a channel keeps
WINDS, SHAPES = 3, 4  # the curves: at each of some wind speeds, two wind angles by two cartridge angles
CURVES = WINDS * SHAPES
MATCH = (
    "ratio", "ratio_in_spread", "samples", "first_age", "age", "midway", "level_before",
    "spread", "roughness", "correlation", "unevenness", "speed", "climb", "velocity_error", "wind_known", "wind_error",
)  # fmt: skip
MIN_SAMPLES = 5
CLOSEST = 0.8  # of a step, between two samples that are kept
MIN_RATIO, MIN_IN_SPREAD = 0.8, 3.3  # a worse match is not worth weighing
MIDWAY_PENALTY = 2.0  # on a release after the track began, since there are many such times to choose from
MAX_DRIFT_MPS = 60.0
POSITION_SLACK_M = 150.0
LEAST_RCS_M2 = 1e-12

_SAMPLE = record(t="f8", x="f4", y="f4", z="f4", rcs_m2="f4", row="i8")
_HISTORY = record(samples="i8", rows="i8", began_t="f8")  # began_t: when the object was first seen to drift


class Matcher:
    """Each channel's samples over the span of the curves, back to when it last moved too fast to be drifting."""

    def __init__(self, surrogate: Surrogate) -> None:
        spans = surrogate.domain.spans()
        self.span_s = float(spans[-1, 1])
        shares = itertools.product((np.arange(WINDS) + 0.5) / WINDS, (0.15, 0.85), (0.15, 0.85))
        cases = spans[:-1, 0] + np.array(list(shares)) * np.ptp(spans[:-1], axis=1)
        curves = surrogate.curves(cases, (np.arange(1, AGES + 1) * self.span_s / AGES).clip(*spans[-1])).T.astype(float)
        curves = np.maximum(curves / np.maximum(curves.max(axis=0), LEAST_RCS_M2), 1e-3)
        self._curves = np.array([1 / curves.ravel(), np.log(curves.ravel())], np.float32)  # (2, AGES * CURVES)
        self._winds_mps = cases[::SHAPES, 0].copy()
        self._histories, self._samples = np.zeros(0, _HISTORY), np.zeros((0, AGES), _SAMPLE)

    def inherit(self, older: "Matcher") -> None:
        self._histories, self._samples = older._histories, older._samples

    def push(
        self, fixes: np.ndarray, channel: np.ndarray, fresh: np.ndarray, period_s: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """Returns the rows with a match worth weighing, those matches (rows, MATCH), and for every row the recent
        mean RCS: 0 where the object is not drifting, and NaN where the row adds nothing."""
        self._histories = grown(self._histories, channel.max(initial=0) + 1)
        self._samples = grown(self._samples, channel[~np.isnan(fixes["rcs_m2"])].max(initial=0) + 1)
        matches, level_m2 = np.zeros((len(fixes), len(MATCH)), np.float32), np.full(len(fixes), np.nan)
        _push(
            self._histories, self._samples, self._curves, self._winds_mps, self.span_s / AGES,
            fixes, channel, fresh, np.full(len(fixes), np.nan) if period_s is None else period_s, matches, level_m2,
        )  # fmt: skip
        rows = np.flatnonzero(matches[:, MATCH.index("samples")])
        return rows, matches[rows], level_m2


@kernel
def _push(
    histories: np.ndarray, samples: np.ndarray, curves: np.ndarray, winds_mps: np.ndarray, step_s: float,
    fixes: np.ndarray, channel: np.ndarray, fresh: np.ndarray, period_s: np.ndarray,
    matches: np.ndarray, level_m2: np.ndarray,
) -> None:  # fmt: skip
    lags, sums, residuals = np.empty(AGES, np.int64), np.empty_like(curves), np.empty(AGES)
    for row in range(len(fixes)):
        fix, history = fixes[row], histories[channel[row]]
        too_fast = fix.speed_mps > MAX_DRIFT_MPS or abs(fix.climb_mps) > MAX_DRIFT_MPS
        history.rows = 0 if fresh[row] else history.rows + 1
        if fresh[row] or too_fast:
            history.samples, level_m2[row] = 0, 0.0
        if too_fast or np.isnan(fix.rcs_m2):
            continue
        kept = samples[channel[row]]
        is_young = (
            period_s[row] >= 0 and history.rows < AGES
        )  # its rows are all kept, since they may be far enough apart
        if period_s[row] >= 0 and history.rows * period_s[row] < AGES * step_s:
            _retime(history, kept, fix.t, period_s[row])
        if history.samples and not is_young and fix.t - kept[history.samples - 1].t < CLOSEST * step_s:
            _insert(history, kept, fix, step_s)
            continue
        drifting = _add(history, kept, fix, step_s)
        recent = kept[: history.samples]
        level_m2[row] = _mean_rcs(recent) if drifting else 0.0
        if len(recent) < MIN_SAMPLES or period_s[row] == 0:
            continue
        for number in range(len(recent)):
            lags[number] = round((fix.t - recent[number].t) / step_s)
        low, high = 0, CURVES
        if not np.isnan(fix.wind_mps):
            low = SHAPES * np.abs(winds_mps - fix.wind_mps).argmin()
            high = low + SHAPES
        _sum_along_curves(recent, lags, curves, sums)
        ratio, age, curve, first = _best(recent, lags, history.began_t, low, high, sums)
        if ratio < MIN_RATIO:
            continue
        since, match = recent[first:], matches[row]
        for number in range(len(since)):
            residuals[number] = since[number].rcs_m2 * curves[0, (age - lags[first + number]) * CURVES + curve]
        spread, roughness, correlation = _scatter(residuals[: len(since)])
        if ratio < MIN_IN_SPREAD * spread:
            continue
        match[0], match[1] = np.log(ratio), np.log(ratio / spread)
        match[2], match[3], match[4] = np.log(len(since)), np.log1p(age - lags[first]), np.log1p(age)
        match[5] = since[0].t > history.began_t
        match[6] = np.log(_mean_rcs(recent[:first]) / _mean_rcs(since)) if first else 0.0
        match[7], match[8], match[9], match[10] = np.log(spread), roughness, correlation, _unevenness(since)
        _describe_drift(since, fix, match[11:])


@inlined
def _add(history: np.recarray, kept: np.ndarray, fix: np.recarray, step_s: float) -> bool:
    """Keep a sample, and drop those too old or too far away. Returns whether the last one was near enough."""
    first, moved = int(history.samples == AGES), False
    while first < history.samples:
        age_s = fix.t - kept[first].t
        if distance_m(fix, kept[first]) > MAX_DRIFT_MPS * age_s + POSITION_SLACK_M:
            moved = True
        elif age_s < (AGES - 0.5) * step_s:
            break
        first += 1
    began = moved or not history.samples
    history.samples -= first
    if first:
        for number in range(history.samples):
            kept[number] = kept[number + first]
    _keep(history, kept[history.samples], fix)
    if began:
        history.began_t = kept[0].t
    return not began


@inlined
def _insert(history: np.recarray, kept: np.ndarray, fix: np.recarray, step_s: float) -> None:
    """A sample that is late takes its place among the others, if that is free."""
    place = history.samples
    while place and kept[place - 1].t > fix.t:
        place -= 1
    if 0 < place < history.samples < AGES and min(fix.t - kept[place - 1].t, kept[place].t - fix.t) >= CLOSEST * step_s:
        for number in range(history.samples, place, -1):
            kept[number] = kept[number - 1]
        _keep(history, kept[place], fix)


@inlined
def _keep(history: np.recarray, new: np.recarray, fix: np.recarray) -> None:
    new.t, new.x, new.y, new.z, new.rcs_m2 = fix.t, fix.x, fix.y, fix.z, max(fix.rcs_m2, LEAST_RCS_M2)
    new.row = history.rows
    history.samples += 1


@inlined
def _retime(history: np.recarray, kept: np.ndarray, t: float, period_s: float) -> None:
    """A bloom begins with its track, before rough stamps have shown their period. So its first times are revised."""
    for number in range(history.samples):
        kept[number].t = t - (history.rows - kept[number].row) * period_s
    if history.samples:
        history.began_t = kept[0].t


@inlined
def _mean_rcs(samples: np.ndarray) -> float:
    total = 0.0
    for number in range(len(samples)):
        total += samples[number].rcs_m2
    return total / len(samples)


@inlined
def _sum_along_curves(recent: np.ndarray, lags: np.ndarray, curves: np.ndarray, sums: np.ndarray) -> None:
    """The sums of x / f and of ln f (2, AGES * CURVES), for each step of age now and each curve."""
    sums[:] = 0
    for number in range(len(recent)):
        rcs_m2, start = recent[number].rcs_m2, lags[number] * CURVES
        ratios, logs = sums[0, start:], sums[1, start:]
        for place in range(len(ratios)):
            ratios[place] += rcs_m2 * curves[0, place]
            logs[place] += curves[1, place]


@inlined
def _best(
    recent: np.ndarray, lags: np.ndarray, began_t: float, low: int, high: int, sums: np.ndarray
) -> tuple[float, int, int, int]:
    """The best ratio; and its step of age now, its curve and its first sample. Earlier samples are of no account."""
    best, found, first, total = -np.inf, (0.0, 0, 0, 0), len(recent), 0.0
    for age in range(AGES):
        while first and lags[first - 1] <= age:
            first -= 1
            total += recent[first].rcs_m2
        count = len(recent) - first
        if count < MIN_SAMPLES:
            continue
        penalty = MIDWAY_PENALTY * (recent[first].t > began_t)
        ratios, logs = sums[0, age * CURVES :], sums[1, age * CURVES :]
        tangent = np.log(total / ratios[low]) - 1  # ln y <= y - 1 spares most curves their logarithm
        for curve in range(low, high):
            if count * (tangent + ratios[low] / ratios[curve]) - logs[curve] - penalty > best:
                ratio = count * np.log(total / ratios[curve]) - logs[curve]
                if ratio - penalty > best:
                    best, found = ratio - penalty, (ratio, age, curve, first)
    return found


@inlined
def _unevenness(since: np.ndarray) -> float:
    """ln of the amplitude's mean squared step over the geometric mean power. This is the likelihood of a Rayleigh fade,
    whose steps are of one size at any level, where a cloud's grow with it."""
    steps, mean_log = 1e-3 * since[0].rcs_m2, np.log(since[0].rcs_m2) / len(since)
    for number in range(1, len(since)):
        steps += (np.sqrt(since[number].rcs_m2) - np.sqrt(since[number - 1].rcs_m2)) ** 2 / (len(since) - 1)
        mean_log += np.log(since[number].rcs_m2) / len(since)
    return np.log(steps) - mean_log


@inlined
def _scatter(residuals: np.ndarray) -> tuple[float, float, float]:
    """How samples lie about a curve: ln mean - mean ln, which is 0.58 if they are exponential; and of their
    logarithms, ln of the mean squared step and the correlation of neighbours. A slow fade is smooth, and chaff is not.
    """
    mean = residuals.mean()
    for number in range(len(residuals)):
        residuals[number] = np.log(max(residuals[number] / mean, 1e-4))
    centre, steps, variance = residuals.mean(), 0.0, 1e-3
    for number in range(len(residuals)):
        variance += (residuals[number] - centre) ** 2 / len(residuals)
        steps += (residuals[number] - residuals[max(number - 1, 0)]) ** 2 / (len(residuals) - 1)
    return max(-centre, 0.0) + 0.02, np.log(steps + 0.05), 1 - (steps + 0.05) / (2 * variance + 0.05)


@inlined
def _describe_drift(since: np.ndarray, fix: np.recarray, match: np.ndarray) -> None:
    """The velocity of a line through the positions, its standard error, and how far it is from the wind's."""
    count, mean_s = len(since), 0.0
    for number in range(count):
        mean_s += (since[number].t - fix.t) / count
    tt = tx = ty = tz = sx = sy = sz = squares = 0.0
    for number in range(count):
        one = since[number]
        t, x, y, z = one.t - fix.t - mean_s, one.x - fix.x, one.y - fix.y, one.z - fix.z
        tt, tx, ty, tz = tt + t * t, tx + t * x, ty + t * y, tz + t * z
        sx, sy, sz, squares = sx + x, sy + y, sz + z, squares + x * x + y * y + z * z
    unexplained = squares - (sx * sx + sy * sy + sz * sz) / count - (tx * tx + ty * ty + tz * tz) / tt
    east, north, up = local(fix, tx / tt, ty / tt, tz / tt)
    match[0], match[1] = np.arcsinh(np.hypot(east, north) / 5), np.arcsinh(up / 2)
    match[2] = np.arcsinh(np.sqrt(max(unexplained, 0.0) / (3 * (count - 2) * tt)))
    if not np.isnan(fix.wind_mps):
        towards = np.arctan2(east, north) if np.isnan(fix.wind_from_deg) else np.radians(fix.wind_from_deg + 180)
        error = np.hypot(east - fix.wind_mps * np.sin(towards), north - fix.wind_mps * np.cos(towards))
        match[3], match[4] = 1, np.arcsinh(error / 3)
