"""From labelled tracks to labelled windows, by the engine's own admission and windowing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet
from nctr.engine.block import Block
from nctr.engine.errors import NctrError
from nctr.engine.recognizers import Accepted
from nctr.engine.recognizers.ir.radiance import Band
from nctr.engine.recognizers.ir.recognizer import Accepts, Features, IrMeta, IrRecognizer, accept, runs, screened
from nctr.engine.recognizers.ir.windows import MAX_WINDOW, MIN_WINDOW, Grid, Windows
from nctr.engine.tree import UNKNOWN
from nctr.tools.recognizers.ir.isvm import Vectors
from nctr.tools.training.admission import admitted
from nctr.tools.training.bundling import class_numbers, labels_of

WINDOW = 400  # ticks, unless the tracks are shorter or are single runs
HOPS = 4  # in a window
MAX_WINDOWS = 30_000  # of one training or update, beyond which a random share of them is used


class Stream(NamedTuple):
    """One source's rows in one band, by track and then by time."""

    block: Block
    meta: IrMeta
    label: np.ndarray
    first: np.ndarray  # whether a row starts its channel afresh


class Examples(NamedTuple):
    windows: np.ndarray  # (windows, ticks)
    label: np.ndarray
    track: np.ndarray  # a number
    stream: np.ndarray  # a place in `bands_um`
    t: np.ndarray
    bands_um: list[Band | None]

    def vectors(self, features: Features, classes: list[str], rng: np.random.Generator) -> Vectors:
        x = np.empty((len(self.label), features.width), np.float32)
        for number in np.unique(self.stream):
            x[self.stream == number] = features(self.windows[self.stream == number], self.bands_um[number])
        label = class_numbers(self.label, classes).astype(np.int32)
        track = rng.integers(2**62, size=self.track.max() + 1)[self.track]
        return Vectors(x, label, np.ones(len(x), np.float32), track, self.stream.astype(np.int16), self.t)


def streams_of(data: DataSet, warn: Callable[[str], None]) -> list[Stream]:
    if data.block.kind != "ir":
        raise NctrError(f"the data holds {data.block.kind} rows, not ir rows")
    label, streams = labels_of(data), []

    def screen(sent: Block) -> Accepted:
        return screened(sent, runs(sent), sent.read_meta(IrMeta))

    for block, rows, fresh in admitted(data, screen, warn, times=IrRecognizer.times, needs=IrRecognizer.needs):
        fresh[1:] |= label[rows[1:]] != label[rows[:-1]]  # no window may hold two classes
        streams.append(Stream(block, block.read_meta(IrMeta), label[rows], fresh))
    return streams


def bands_of(streams: list[Stream]) -> list[Band]:
    return sorted({stream.meta.band_um for stream in streams if stream.meta.band_um})


def grid_for(streams: list[Stream], window: int | None = None) -> Grid:
    """Windows that suit the data. Series without a rate, and tracks that are one short run, are taken whole."""
    run = min(runs(stream.block).shape[1] for stream in streams)
    rates = [stream.meta.rate_hz or (_sample_rate_hz(stream) if run == 1 else None) for stream in streams]
    rate_hz = min(filter(None, rates), default=None)
    if rate_hz is None or (run <= 2 * WINDOW and all(stream.first.all() for stream in streams)):
        window = hop = window or min(run, MAX_WINDOW)
        least = window // 2
    else:
        spans = np.concatenate([_spans_s(stream, rate or rate_hz) for stream, rate in zip(streams, rates)])
        window = window or min(WINDOW, round(np.quantile(spans, 0.1) * rate_hz))
        hop = least = window // HOPS
    if window < MIN_WINDOW:
        raise NctrError(
            f"a window needs {MIN_WINDOW} samples, and these have {window}: "
            "give a series a row, or give `track` and `t` (and `rate_hz` for runs)"
        )
    # What is usual in the data, such as the flat top of a pulse, must not pass for a stuck sensor.
    flat = np.quantile(np.concatenate([_longest_flats(stream) for stream in streams]), 0.95)
    stuck = window - 1 if rate_hz is None else max(window // 16, MIN_WINDOW)
    return Grid(rate_hz, window, hop, least, int(min(max(stuck, 3 * flat), 2 * MAX_WINDOW)))


def _sample_rate_hz(stream: Stream) -> float | None:
    steps = np.diff(stream.block.t)[~stream.first[1:]]
    return float(f"{1 / np.median(steps[steps > 0]):.4g}") if (steps > 0).any() else None


def _spans_s(stream: Stream, rate_hz: float) -> np.ndarray:
    t, last = stream.block.t, np.roll(stream.first, -1)
    return np.nan_to_num(t[last] - t[stream.first]) + runs(stream.block).shape[1] / rate_hz


def _longest_flats(stream: Stream) -> np.ndarray:
    """For each channel, the most samples running that have one value."""
    x = runs(stream.block)
    starts, changes = np.flatnonzero(stream.first) * x.shape[1], np.append(True, x.flat[1:] != x.flat[:-1])
    changes[starts] = True
    begin = np.flatnonzero(changes)
    return np.maximum.reduceat(np.diff(begin, append=x.size), np.searchsorted(begin, starts))


def examples_of(streams: list[Stream], grid: Grid, accepts: Accepts, rng: np.random.Generator) -> Examples:
    """The windows that the engine would form, or a random share of them if they are too many."""
    names = np.unique(np.concatenate([stream.block.track for stream in streams]))
    expected = sum(stream.block.columns["x"].size for stream in streams) / grid.hop
    parts, bands = [], []
    for number, stream in enumerate(streams):
        block = accept(stream.block, accepts, grid, "being trained").block
        track = names.searchsorted(stream.block.track)
        bands.append(block.meta["band_um"])
        known = np.flatnonzero(stream.label != UNKNOWN)
        x, t, fresh = block.columns["x"][known], block.t[known], stream.first[known]
        one_channel, period_s = np.zeros(len(x), np.int32), stream.block.columns["period_s"][known]
        for windows, due in Windows(grid).add(x, t, block.meta["rate_hz"], one_channel, fresh, period_s):
            rows = known[due]
            chosen = rng.random(len(rows)) * expected < MAX_WINDOWS
            rows = rows[chosen]
            parts.append((windows[chosen], stream.label[rows], track[rows], np.full(len(rows), number), block.t[rows]))
    if not parts:
        raise NctrError(f"no track gives a window: one needs {grid.hop} samples that are not all the same")
    examples = Examples._make([*map(np.concatenate, zip(*parts)), bands])
    if lost := {name for stream in streams for name in np.unique(stream.label)} - {UNKNOWN, *examples.label}:
        raise NctrError(f"class {str(min(lost))!r} gives no window: its tracks are too short, too few or stuck")
    return examples
