"""What the engine says about tracks, in columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

DECIMALS = 9


class Rejection(NamedTuple):
    """Rows that were refused for one cause."""

    source: str
    kind: str
    reason: str
    message: str
    rows: int


class Origin(NamedTuple):
    """What each result came from. Observations are numbered as if the batch's blocks were laid end to end."""

    row: np.ndarray  # (results,): the observation, or -1 for a final row
    informs: np.ndarray  # (results,): whether it gave evidence in this frame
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
    origin: Origin | None = None
    intention: "Results | None" = None  # the same rows in the frame of intention, whose `label` is `intent`

    @classmethod
    def empty(cls) -> "Results":
        numbers: dict[str, Any] = dict.fromkeys(cls.NUMBERS, np.zeros(0))
        return cls(track=[], label=[], intent=[], classes=[], probability=np.zeros((0, 0)), **numbers)

    def __len__(self) -> int:
        return len(self.track)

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
