"""Each channel's latest samples, on an even grid of ticks at the model's rate.

Samples that share a tick are averaged, and a tick without one is NaN. So any rate, jitter or gap has one form.
Where the rate is given and the stamps are too rough for it, each run is taken to follow the last.
"""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.kernel import inlined, kernel, record
from nctr.engine.tracks.slots import grown

MIN_WINDOW, MAX_WINDOW = 8, 4096  # ticks
MAX_BRIDGE = 10  # ticks from one sample to the next; anything longer is a gap, and is not interpolated
MIN_FROZEN_RUN = 8  # samples: a shorter run may equal the one before it by chance
CHUNK = 2**17  # ticks of windows handed on at once, which then stay in the processor's cache
SLIP = 1.5  # ticks by which a run may miss its place, and its stamp still be right
ROUGH_S, ROUGH_SLIP_S = 60.0, 1.5  # after one that is not right: for how long stamps may be wrong, and by how much
_MAX_TICK = 2.0**52

_Ticks = Annotated[int, Meta(ge=1, le=2 * MAX_WINDOW)]
# tick: the latest one filled, by `count` samples. The value `last` has not changed since the tick `flat_from`.
_STATE = record(
    origin_s="f8", tick="i8", count="i8", due="i8", last="f8", flat_from="i8", samples="i8", checksum="u8",
    start="f8", stop="f8", tail="f4", rough="f8",  # the latest run's ticks and last sample; and see ROUGH_S
)  # fmt: skip


class Grid(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rate_hz: Annotated[float, Meta(gt=0, le=1e9)] | None  # without one, each sample is a tick, whatever its time
    window: Annotated[int, Meta(ge=MIN_WINDOW, le=MAX_WINDOW)]
    hop: _Ticks  # from one window to the next
    least: _Ticks  # of a window that must be covered
    stuck: _Ticks  # a value that lasts this long is a stuck sensor's, and becomes a gap


class Windows:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._states = np.zeros(0, _STATE)
        self._rings = np.zeros((0, grid.window), np.float32)

    def add(
        self, x: np.ndarray, t: np.ndarray, rate_hz: np.ndarray | float | None, channel: np.ndarray,
        fresh: np.ndarray, period_s: np.ndarray | float = np.nan,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:  # fmt: skip
        """Take runs (rows, samples) that start at t. Yields the windows that fell due, and the row of each.

        `period_s` is a number where the engine has found the stamps rough.
        """
        grid, channels = self.grid, int(channel.max(initial=0)) + 1
        self._states, self._rings = grown(self._states, channels), grown(self._rings, channels)
        steps = np.full(len(x), grid.rate_hz / rate_hz if grid.rate_hz and rate_hz is not None else 1.0)
        room = min(max(1, CHUNK // grid.window), int(x.shape[1] * steps.sum()) // grid.hop + 2 * len(x))
        x, t = np.require(x, np.float32, ["C", "A", "W"]), np.require(t, np.float64, ["C", "A", "W"])
        cursor, is_rough = np.zeros(2, np.int64), ~np.isnan(np.full(len(x), period_s))
        while cursor[0] < len(x):
            windows, rows = np.empty((room, grid.window), np.float32), np.empty(room, np.int64)
            filled = _add(
                self._states, self._rings, x, x.view(np.uint32), t, channel, fresh, is_rough,
                float(grid.rate_hz or 0), steps, rate_hz is not None, grid.hop, grid.least, grid.stuck,
                cursor, windows, rows,
            )  # fmt: skip
            if filled:
                yield windows[:filled], rows[:filled]

    def inherit(self, older: "Windows") -> None:
        """Take over another's samples. Where its ticks mean something else, the windows fill afresh."""
        if older.grid.rate_hz != self.grid.rate_hz:
            return
        self._states = older._states.copy()
        self._states["due"] = np.minimum(self._states["due"], self._states["tick"] + 1 + self.grid.hop)
        rings = np.full((len(self._states), self.grid.window), np.nan, np.float32)
        _copy_rings(self._states, older._rings, rings)
        self._rings = rings


@kernel
def _copy_rings(states: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    for channel in range(len(states)):
        for tick in range(states[channel].tick - min(old.shape[1], new.shape[1]) + 1, states[channel].tick + 1):
            new[channel, tick % new.shape[1]] = old[channel, tick % old.shape[1]]


@inlined
def _erase(ring: np.ndarray, first: int, stop: int) -> None:
    for tick in range(max(first, stop - len(ring)), stop):
        ring[tick % len(ring)] = np.nan


@inlined
def _is_frozen(state: np.recarray, bits: np.ndarray) -> bool:
    """Whether a run is the channel's previous one again, as from a buffer that is no longer written."""
    previous, state.checksum = state.checksum, np.uint64(1)
    for sample in range(len(bits)):
        state.checksum += np.uint64(bits[sample]) * np.uint64(2 * sample + 1)
    return len(bits) >= MIN_FROZEN_RUN and state.checksum == previous


@inlined
def _placed(state: np.recarray, run: np.ndarray, start: float, step: float, rate_hz: float, is_rough: bool) -> float:
    """The tick at which a run starts. One that is stamped before the last has ended shows that the stamps are rough,
    unless it repeats that one's samples or was held up by a whole number of runs."""
    early, length = state.stop - start, len(run) * step
    state.rough = max(state.rough - length, 0.0)
    if not is_rough and early > SLIP * max(step, 1.0):
        shared = int(min(early / step + 0.5, len(run) + 1.0))
        repeats = shared <= len(run) and len(run) > 1 and run[shared - 1] == state.tail
        was_held_up = (
            early > 1.5 * length
            and abs(start - state.start) > length / 2
            and abs(early - length * np.rint(early / length)) < 0.1 * step
        )
        is_rough = not (repeats or (was_held_up and not state.rough))
    if is_rough:
        state.rough = ROUGH_S * rate_hz + 4 * length
    return state.stop if state.rough and abs(early) <= ROUGH_SLIP_S * rate_hz + length else start


@inlined
def _unroll(ring: np.ndarray, tick: int, window: np.ndarray, least: int) -> bool:
    """Copy the ring, oldest first, and say whether enough of it is covered."""
    oldest = (tick + 1) % len(ring)
    for place in range(len(ring) - oldest):
        window[place] = ring[oldest + place]
    for place in range(oldest):
        window[len(ring) - oldest + place] = ring[place]
    covered, samples, previous = 0, 0, -MAX_BRIDGE - 1
    for place in range(len(window)):
        if not np.isnan(window[place]):
            covered += place - previous if place - previous <= MAX_BRIDGE else 1
            samples, previous = samples + 1, place
    return covered >= least and samples >= MIN_WINDOW


@kernel
def _add(
    states: np.ndarray, rings: np.ndarray, x: np.ndarray, bits: np.ndarray, t: np.ndarray,
    channel: np.ndarray, fresh: np.ndarray, is_rough: np.ndarray, rate_hz: float, steps: np.ndarray, has_rate: bool,
    hop: int, least: int, stuck: int,
    cursor: np.ndarray, windows: np.ndarray, rows: np.ndarray,
) -> int:  # fmt: skip
    """Go on from the row and sample in `cursor` until `windows` is full. `steps` are the ticks between samples."""
    filled, size = 0, rings.shape[1]
    for row in range(cursor[0], len(x)):
        state, ring, first = states[channel[row]], rings[channel[row]], cursor[1]
        cursor[1], step, lasts = 0, steps[row], max(1, int(steps[row] + 0.5))
        if first == 0:
            if fresh[row] or not state.due or abs(t[row] - state.origin_s) * rate_hz > _MAX_TICK:
                state.origin_s, state.tick, state.due, state.last = t[row], -1, hop, np.nan
                state.samples, state.checksum, state.start, state.stop, state.rough = 0, 0, 0, 0, 0
                ring[:] = np.nan
            state.samples += x.shape[1]
            if _is_frozen(state, bits[row]):
                continue
            start = (t[row] - state.origin_s) * rate_hz if rate_hz else float(state.samples - x.shape[1])
            if has_rate and rate_hz:
                start = _placed(state, x[row], start, step, rate_hz, is_rough[row])
            state.start = start
            if state.start + x.shape[1] * step > state.stop:
                state.stop, state.tail = state.start + x.shape[1] * step, x[row, -1]
        start, place = state.start, state.tick % size
        for sample in range(first, x.shape[1]):
            # A tick begins a little before its time, so that rounding in t moves no sample.
            value, tick = x[row, sample], int(start + sample * step + 0.26)
            if tick < state.tick:  # it is late, and fills its place if that is empty
                if tick > max(0, state.tick - size) and np.isnan(ring[tick % size]):
                    ring[tick % size] = value
                continue
            if not np.isnan(value):
                if value != state.last:
                    state.last, state.flat_from = value, tick
                elif tick - state.flat_from >= stuck:
                    _erase(ring, state.flat_from + 1, state.tick + 1)
                    state.tick = min(state.tick, state.flat_from)
                    place = state.tick % size
                    continue
                if tick > state.tick:
                    if tick == state.tick + 1:
                        place = place + 1 if place + 1 < size else 0
                    else:
                        _erase(ring, state.tick + 1, tick)
                        place = tick % size
                    state.tick, state.count, ring[place] = tick, 1, value
                else:
                    state.count += 1
                    ring[place] += (np.float64(value) - ring[place]) / state.count
            if tick + lasts >= state.due and state.tick >= state.due - hop:
                state.due += ((tick + lasts - state.due) // hop + 1) * hop
                if _unroll(ring, state.tick, windows[filled], least):
                    rows[filled] = row
                    filled += 1
                    if filled == len(rows):
                        cursor[0], cursor[1] = row, sample + 1
                        return filled
    cursor[0] = len(x)
    return filled
