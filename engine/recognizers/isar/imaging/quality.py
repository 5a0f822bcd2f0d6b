"""How well an image is focused, and where in it the target lies. Images are (Doppler, range) power."""

from dataclasses import dataclass

import numpy as np

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.phasors import Floats

_ABOVE_MEDIAN_NOISE = 8.0  # noise alone passes this in one pixel of 250
_LIT_SHARE = 0.015  # of the brightness: weaker pixels are sidelobes and engine lines as often as target
_ABOVE_STRIPE = 25.0  # times a range cell's own floor, which engines and missing bursts raise
_TARGET_SHARE = 0.93  # of what is lit
# Stepped-frequency bursts strew engine lines over range as well as Doppler. If what is lit fills this much of each
# axis, and its brighter pixels lie in much less of that area, then those alone are the target. Asking for less of
# range would sometimes cut an airliner down to its bright engines, which are the size of a fighter.
_FILLED_DOPPLER, _FILLED_RANGE = 0.35, 0.65
_CORE_SHARE = 0.15  # of the brightness
_CORE_AREA = 0.6


def entropy(power: Floats) -> float:
    """-sum p ln p, with p the power normalised to sum to 1. Lower is sharper."""
    share = power * np.float32(1 / max(power.sum(), 1e-30)) + np.float32(1e-30)
    return -float((share * np.log(share)).sum())


def doppler_contrast(power: Floats) -> float:
    """How much sharper than noise the image is along Doppler, in nats: 0 if its bursts are incoherent.

    Noise has an entropy of ln n - (1 - Euler's constant) over n cells.
    """
    return entropy(power.sum(axis=0)) + float(np.log(len(power))) - (1 - np.euler_gamma) - entropy(power)


@dataclass(frozen=True)
class Span:
    """A stretch of a circular axis, in cells."""

    centre: float
    width: float


def brightness(power: Floats) -> float:
    """The power of the target's bright parts."""
    return _levels(np.ascontiguousarray(power))[1]


def locate(power: Floats) -> tuple[Span, Span]:
    """The target's place along Doppler and along range."""
    power = np.ascontiguousarray(power)
    noise, bright = _levels(power)
    some = np.sort(power[:: max(1, len(power) // 24)], axis=0)
    stripe = np.minimum(_ABOVE_STRIPE * some[3 * len(some) // 10], 0.15 * bright)

    def lit_above(share: float) -> tuple[Span, Span]:
        doppler, along = _marginals(power, np.maximum(stripe, max(noise, share * bright)))
        return Span(*_shortest_arc(doppler, _TARGET_SHARE)), Span(*_shortest_arc(along, _TARGET_SHARE))

    doppler, along = lit_above(_LIT_SHARE)
    if doppler.width > _FILLED_DOPPLER * power.shape[0] and along.width > _FILLED_RANGE * power.shape[1]:
        core = lit_above(_CORE_SHARE)
        if core[0].width * core[1].width < _CORE_AREA * doppler.width * along.width:
            return core
    return doppler, along


def _levels(power: Floats) -> tuple[float, float]:
    """The power that noise seldom passes, and the brightness."""
    sample, peak = np.sort(power.ravel()[:: 1 + 2 * (power.size // 2048)]), float(power.max())
    noise = _ABOVE_MEDIAN_NOISE * float(sample[len(sample) // 2])
    # The geometric mean weighted by amplitude, which one glint does not carry away.
    lit = np.sqrt(power[power >= min(max(noise, 1e-4 * peak), peak)]) + 1e-18
    return noise, 4 * float(np.exp(2 * (lit * np.log(lit)).sum() / lit.sum()))


@kernel
def _marginals(power: Floats, threshold: Floats) -> tuple[Floats, Floats]:
    """How much is lit in each row and each column, leaving out blobs that lie apart from the target.

    These are square roots, so that a thin wing counts beside a fuselage.
    """
    rows, columns = power.shape
    lit = np.empty((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            above = np.sqrt(power[row, column] / threshold[column]) - np.float32(1)
            lit[row, column] = min(max(above, np.float32(0)), np.float32(2))
    by_row, by_column = np.ones(rows, np.float32), np.ones(columns, np.float32)
    for _ in range(2):
        inside = (by_column > 0).astype(np.float32)
        for row in range(rows):
            total = np.float32(0)
            for column in range(columns):
                total += lit[row, column] * inside[column]
            by_row[row] = np.sqrt(total)
        _keep_main_run(by_row)
        by_column[:] = 0
        for row in range(rows):
            if by_row[row] > 0:
                for column in range(columns):
                    by_column[column] += lit[row, column]
        by_column[:] = np.sqrt(by_column)
        _keep_main_run(by_column)
    return by_row, by_column


@kernel
def _keep_main_run(weight: Floats) -> None:
    """Zero all but the circular run that most exceeds a quarter of the typical weight."""
    count = len(weight)
    toll = 0.27 * np.sum(weight * weight) / (weight.sum() + 1e-30)
    # Starting from the far side of the emptiest stretch, no run needs to wrap.
    least, running, origin = 0.0, 0.0, 0
    for k in range(2 * count):
        running = min(running, 0.0) + weight[k % count] - toll
        if running < least:
            least, origin = running, k + 1
    best, running, start, first, last = 0.0, 0.0, 0, 0, count
    for k in range(count):
        if running <= 0:
            running, start = 0.0, k
        running += weight[(origin + k) % count] - toll
        if running > best:
            best, first, last = running, start, k
    for k in range(count):
        if not first <= k <= last:
            weight[(origin + k) % count] = 0


@kernel
def _shortest_arc(weight: Floats, share: float) -> tuple[float, float]:
    """The centre and width of the shortest circular run of cells that holds `share` of the weight."""
    count, wanted = len(weight), share * np.float64(weight.sum())
    best, centre = float(count), 0.0
    stop, held = 0, 0.0
    for start in range(count if wanted > 0 else 0):
        while held < wanted:
            held += weight[stop % count]
            stop += 1
        width = stop - start - (held - wanted) / weight[(stop - 1) % count]
        if width < best:
            best, centre = width, (start - 0.5 + width / 2) % count
        held -= weight[start]
    return centre, best
