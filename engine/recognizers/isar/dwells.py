"""Each channel's bursts, kept until there are enough for an image."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from nctr.engine.recognizers.isar.imaging.dwell import Dwell
from nctr.engine.recognizers.isar.imaging.phasors import Complex, Floats
from nctr.engine.recognizers.isar.imaging.waveforms import Radar

MAX_BYTES = 2**30  # of all channels' bursts together
FIRST_LOOK = 64  # bursts
_ROW_OVERHEAD_BYTES = 250

_Row = tuple[bytes, float, float]  # samples, t, range_start_m


class Due(NamedTuple):
    row: int
    dwell: Callable[[], Dwell]  # joins the bursts, on whichever thread images them
    whole: bool  # otherwise an early look at a channel's first dwell
    bytes: int


@dataclass(slots=True)
class _Buffer:
    layout: tuple[Radar, int]  # and the samples in a row
    due_at: int
    rows: list[_Row] = field(default_factory=list)
    bytes: int = 0


class DwellBuffers:
    """A dwell is due every `bursts` rows. A new channel's first is also looked at after 64, 128, 256... rows.

    Beyond `max_bytes` the channel that has been quiet longest loses its bursts, and starts again.
    """

    def __init__(self, bursts: int, max_bytes: int = MAX_BYTES) -> None:
        self.bursts, self._max_bytes = bursts, max_bytes
        self._buffers: OrderedDict[int, _Buffer] = OrderedDict()
        self.bytes = 0

    def add(
        self,
        radar: Radar,
        x: Complex,
        t: Floats,
        range_start_m: Floats,
        channel: np.ndarray,
        fresh: np.ndarray,
    ) -> Iterator[Due]:
        layout, row_bytes = (radar, x.shape[1]), x[0].nbytes + _ROW_OVERHEAD_BYTES
        rows = zip(map(np.ndarray.tobytes, x), t.tolist(), range_start_m.tolist())
        for number, (row, key, restart) in enumerate(zip(rows, channel.tolist(), fresh.tolist())):
            buffer = self._buffers.pop(key, None)
            if buffer is None or restart or buffer.layout != layout:
                self.bytes -= buffer.bytes if buffer else 0
                buffer = _Buffer(layout, min(FIRST_LOOK, self.bursts))
            self._buffers[key] = buffer
            buffer.rows.append(row)
            buffer.bytes += row_bytes
            self.bytes += row_bytes
            if len(buffer.rows) == buffer.due_at:
                whole = buffer.due_at == self.bursts
                yield Due(number, partial(_joined, radar, buffer.rows[:]), whole, buffer.bytes)
                buffer.due_at = min(2 * buffer.due_at, self.bursts)
                if whole:
                    self.bytes -= buffer.bytes
                    buffer.rows, buffer.bytes = [], 0
            while self.bytes > self._max_bytes:
                self.bytes -= self._buffers.popitem(last=False)[1].bytes

    def drop(self, channel: np.ndarray) -> None:
        self.bytes -= sum(self._buffers.pop(key).bytes for key in channel.tolist() if key in self._buffers)


def _joined(radar: Radar, rows: list[_Row]) -> Dwell:
    samples, t, range_start_m = zip(*rows)
    x = np.frombuffer(b"".join(samples), np.complex64).reshape(len(rows), -1)
    return Dwell(radar, x, np.array(t), np.array(range_start_m) if any(range_start_m) else None)
