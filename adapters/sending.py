"""Files sent to a running engine, at their own pace."""

import itertools
import time
from collections.abc import Iterable

import numpy as np

from nctr.adapters.files.ordering import row_times
from nctr.adapters.sensor import Sensor
from nctr.engine.block import END, LINK, TO, Batch, Block
from nctr.engine.errors import NctrError

MAX_PAUSE_S = 30.0  # of event time: a wild time must not stall a file for ever


def send(batches: Iterable[Batch], sensor: Sensor, speed: float, end: bool = True) -> int:
    """Publish rows `speed` times as fast as their times say; at 0, at once. Returns their number.

    With `end`, the tracks that are still open are then ended.
    """
    tracks: dict[str, set[str]] = {}
    start, latest, elapsed_s = time.monotonic(), np.nan, 0.0
    for batch in batches:
        _note_open(batch, tracks)
        clock = np.fmax.accumulate(np.append(latest, np.where(np.isinf(t := row_times(batch)), np.nan, t)))
        event_s = elapsed_s + np.cumsum(np.nan_to_num(np.diff(clock)).clip(max=MAX_PAUSE_S))
        latest, elapsed_s = clock[-1], event_s[-1] if len(batch) else elapsed_s
        due = start + (event_s / speed if speed else 0 * event_s)

        # A message holds a run of one block's rows that are due, so that the order stays as it is.
        order, done, row = batch.block_numbers(), [0] * len(batch.blocks), 0
        run_ends = np.append(np.flatnonzero(np.diff(order)) + 1, len(order))
        while row < len(order):
            time.sleep(max(0.0, due[row] - time.monotonic()))
            stop = min(np.searchsorted(due, time.monotonic(), "right"), run_ends[run_ends.searchsorted(row, "right")])
            number, count = order[row], max(1, int(stop - row))
            _deliver(sensor, batch.blocks[number].take(slice(done[number], done[number] + count)))
            done[number] += count
            row += count
    rows = sensor.rows_sent
    for sources, group in itertools.groupby(sorted(tracks) if end else (), tracks.__getitem__):
        ids = list(group)
        for source in sorted(sources):  # each ends its own, since the engine may give it a prefix
            _deliver(sensor, Block(END, source, ids))
    return rows


def _note_open(batch: Batch, tracks: dict[str, set[str]]) -> None:
    """Keep `tracks` up to date with the sources that have not ended each track."""
    rows = [zip(one.track, one.columns.get(TO, one.track) if one.kind == LINK else one.track) for one in batch.blocks]
    for number in batch.block_numbers().tolist():
        block, (track, to) = batch.blocks[number], next(rows[number])
        if block.kind != END:
            tracks.setdefault(to, set()).add(block.source)
        elif track in tracks:
            tracks[track].discard(block.source)
            if not tracks[track]:
                del tracks[track]


def _deliver(sensor: Sensor, block: Block) -> None:
    if not sensor.send_block(block) and sensor.wait:
        raise NctrError(f"the engine at {sensor.endpoint} has stopped taking rows")
