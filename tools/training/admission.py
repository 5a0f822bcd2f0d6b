"""A data set's rows as the engine would admit them, by the engine's own checks and track table."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nctr.adapters.files.datasets import DataSet, data_set_batch
from nctr.engine import screening
from nctr.engine.block import Batch, Block
from nctr.engine.config import Config, TracksConfig
from nctr.engine.counts import Counts
from nctr.engine.errors import NctrError
from nctr.engine.recognizers import IDENTITY, Accepted, Recognizer
from nctr.engine.recognizers.boundary import TIMES
from nctr.engine.registry import Match
from nctr.engine.tracks.state import PROCESSED
from nctr.engine.tracks.table import TrackTable

_DEFAULTS = TracksConfig()
_NO_ROW = "no row of the data can be used"


class Channels(NamedTuple):
    """One source's rows in one band: a channel's after another's, and each channel's in order of time.

    So they can all take turns in one of a recognizer's channels.
    """

    block: Block  # as it was accepted
    rows: np.ndarray  # their numbers in the data set
    fresh: np.ndarray  # whether a row starts its channel afresh


def admitted(
    data: DataSet,
    accept: Callable[[Block], Accepted],
    warn: Callable[[str], None],
    *,
    by_label: bool = False,
    times: str = Recognizer.times,
    needs: tuple[str, ...] = (),
    tracks: TracksConfig = _DEFAULTS,
) -> list[Channels]:
    """The rows are admitted in order of time, as in a replay. With `by_label`, an id is a track for each label.

    `times` and `needs` are the recognizer's. What it needs is added to the columns.
    """
    batch = data_set_batch(data)
    sequence, ids = batch.sequence(), np.array(data.block.track)
    if by_label and data.label is not None:
        ids = np.strings.add(np.strings.add(ids, "\t"), np.unique(data.label, return_inverse=True)[1].astype(str))
    numbers = np.split(sequence.argsort(), np.cumsum([len(block) for block in batch.blocks])[:-1])
    accepted = list(map(accept, batch.blocks))
    blocks = [block.with_rows(ids[rows].tolist(), block.t, block.columns) for block, rows in zip(batch.blocks, numbers)]
    matches, counts = {id(block): {IDENTITY: Match(one)} for block, one in zip(blocks, accepted)}, Counts()
    in_time = sequence[data.block.t.argsort(kind="stable")]
    table = TrackTable(Config(tracks=tracks))
    found = screening.admit(Batch(blocks), in_time, table, lambda one: matches[id(one)], counts, ())
    _report(counts, warn)

    streams = []
    for part, _ in found.parts:
        own, rows = found.rows[part.span], numbers[part.number]
        kept = np.flatnonzero(own["outcome"] == PROCESSED)
        kept = kept[np.lexsort((own["t"][kept], ids[rows[kept]]))]
        fresh, block = np.diff(own["home_began"][kept], prepend=0) != 0, accepted[part.number].block.take(kept)
        block.t = own[TIMES[times]][kept]
        block.columns |= {name: own[name][kept] for name in needs}
        streams.append(Channels(block, rows[kept], fresh))
    if not streams:
        raise NctrError(_NO_ROW)
    return streams


def screened(data: DataSet, accepted: Accepted, warn: Callable[[str], None]) -> np.ndarray:
    """The numbers of the rows that pass the engine's checks. For rows that are each a look, whatever their order."""
    good = np.ones(len(data.block), bool)
    for mask, error in screening.row_faults(data.block, accepted):
        if (left_out := mask & good).any():
            warn(f"{left_out.sum():,} rows are left out, the first being row {left_out.argmax()}: {error}")
        good &= ~mask
    if not good.any():
        raise NctrError(_NO_ROW)
    return np.flatnonzero(good)


def _report(counts: Counts, warn: Callable[[str], None]) -> None:
    causes: Counter[str] = Counter()
    for one in counts.news()[0]:
        causes[one.message] += one.rows
    for cause, rows in (+causes).items():
        warn(f"{rows:,} rows are left out: {cause}")
