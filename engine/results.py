"""What the engine says about tracks, in columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nctr.engine.block import Block, Stream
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


class Origin(NamedTuple):
    """What each result came from. Observations are numbered as if the batch's blocks were laid end to end."""

    row: np.ndarray  # (results,): the observation, or -1 for a final row
    has_evidence: np.ndarray  # (results,): whether it gave evidence in this frame
    mass: np.ndarray  # (observations, nodes): what each that did said by itself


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
    streams: dict[int, Stream] = field(default_factory=dict)  # of each block that was accepted, by its number
    origin: Origin | None = None
    intention: "Results | None" = None  # the same rows in the frame of intention, whose `label` is `intent`

    @classmethod
    def empty(cls) -> "Results":
        numbers: dict[str, Any] = dict.fromkeys(cls.NUMBERS, np.zeros(0))
        return cls(track=[], label=[], intent=[], classes=[], probability=np.zeros((0, 0)), **numbers)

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
