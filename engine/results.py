"""What the engine says about tracks, in columns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nctr.engine.block import Batch, Block, Index
from nctr.engine.errors import Fault

DECIMALS = 9


class Rejection(NamedTuple):
    """Rows that were refused for one cause."""

    source: str
    kind: str
    reason: str
    message: str
    rows: int


class Deferred(NamedTuple):
    """Slow work that a row has made due. `run`, on any thread, gives a block for `Engine.process` or raises `Fault`."""

    track: str
    source: str
    t: float
    run: Callable[[], Block]
    bytes: int = 0  # that it holds while it waits


class Origin(NamedTuple):
    """What each result came from. Observations are numbered as if the batch's blocks were laid end to end."""

    row: np.ndarray  # (results,): the observation, or -1 for a final row
    has_evidence: np.ndarray  # (results,): whether it gave evidence in this frame
    mass: np.ndarray  # (observations, nodes): what each that did said by itself


class Applied(NamedTuple):
    """The observations as the engine applied them."""

    batch: Batch  # its ids have their prefixes
    rows: np.ndarray  # of `tracks.state.ROW`
    events: np.ndarray  # in their order: the number of each row that was admitted, and `tracks.state.END` and the like
    bands: dict[int, str]  # of each block that was accepted, by its number
    tracks: list[str] | None  # that the rows went to, where any may have gone to another than its own
    cost_s: list[float]  # the time that each block's models took, where the engine has a stopwatch


@dataclass(slots=True)
class Results:
    """One row for each observation that gave evidence and each track that ended. Iterate for dicts."""

    NUMBERS: ClassVar = ("t", "belief", "plausibility", "conflict", "disagreement", "final")
    FIELDS: ClassVar = (
        "track", "t", "label", "belief", "plausibility", "conflict", "disagreement", "probability", "intent", "final",
    )  # fmt: skip

    track: list[str]
    t: np.ndarray
    label: list[str]
    belief: np.ndarray
    plausibility: np.ndarray
    conflict: np.ndarray
    disagreement: np.ndarray
    probability: np.ndarray  # (rows, classes)
    intent: list[str]
    final: np.ndarray
    classes: list[str]
    channels: dict[int, list[dict[str, Any]]] = field(default_factory=dict)  # by row, where it was asked for
    # The rest does not cross the wire.
    rejected: list[Rejection] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # why a model is not being used; each is given once
    faults: list[Fault] = field(default_factory=list)  # recognizers' failures. Rows that were lost are in `rejected`.
    jobs: list[Deferred] = field(default_factory=list)
    origin: Origin | None = None
    applied: Applied | None = None
    pieces: list["Results"] = field(default_factory=list)  # where links cut the batch. These have the last two.
    departed: list[Block] = field(default_factory=list)  # the arrivals that other shards are to be given
    intention: "Results | None" = None  # the same rows in the frame of intention, whose `label` is `intent`

    @classmethod
    def empty(cls) -> "Results":
        numbers: dict[str, Any] = dict.fromkeys(cls.NUMBERS, np.zeros(0))
        return cls(track=[], label=[], intent=[], classes=[], probability=np.zeros((0, 0)), **numbers)

    @classmethod
    def concatenate(cls, pieces: Sequence["Results"]) -> "Results":
        """Of one engine, between two reloads."""
        columns: dict[str, Any] = {}
        for name in (*cls.FIELDS, "rejected", "notices", "faults", "jobs", "departed"):
            parts = [getattr(piece, name) for piece in pieces]
            columns[name] = list(itertools.chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        firsts = itertools.accumulate(map(len, pieces), initial=0)
        channels = {first + row: one for piece, first in zip(pieces, firsts) for row, one in piece.channels.items()}
        return cls(classes=pieces[0].classes, channels=channels, pieces=list(pieces), **columns)

    def take(self, rows: Index) -> "Results":
        """Some of the rows, with nothing that does not cross the wire."""
        numbers, columns = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist(), dict[str, Any]()
        for name in self.FIELDS:
            is_listed = isinstance(column := getattr(self, name), list) and not isinstance(rows, slice)
            columns[name] = [column[row] for row in numbers] if is_listed else column[rows]
        channels = (
            {new: self.channels[old] for new, old in enumerate(numbers) if old in self.channels}
            if self.channels
            else {}
        )
        return Results(classes=self.classes, channels=channels, **columns)

    def __len__(self) -> int:
        return len(self.track)

    def probability_by_observation(self) -> np.ndarray:
        """`probability` for each of the batch's observations. It is 0 for one that gave no result."""
        assert self.origin is not None
        found = np.zeros((len(self.origin.mass) + 1, len(self.classes)))  # the last place takes the final rows
        found[self.origin.row] = self.probability
        return found[:-1]

    def lists(self) -> dict[str, list[Any]]:
        """Every field as a plain list, with all but `t` rounded for reading."""
        lists = {}
        for name in self.FIELDS:
            column = getattr(self, name)
            if isinstance(column, np.ndarray):
                column = (column if name in ("t", "final") else column.round(DECIMALS)).tolist()
            lists[name] = column
        return lists

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, values in enumerate(zip(*self.lists().values())):
            row = dict(zip(self.FIELDS, values))
            row["probability"] = dict(zip(self.classes, row["probability"]))
            if number in self.channels:
                row["channels"] = self.channels[number]
            yield row
