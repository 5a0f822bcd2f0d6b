"""The blocks that no sensor sends. The engine makes them, and they take their turn in the applied sequence."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from nctr.engine.block import END, LINK, Block, Index, id_column
from nctr.engine.bundle import Trust
from nctr.engine.errors import Rejected
from nctr.engine.limits import LOOK
from nctr.engine.storage.regrouping import only
from nctr.engine.storage.snapshot import Snapshot


class Ends(Block):
    """Ends tracks that have fallen silent, or that are still open when the input stops."""

    __slots__ = ()
    is_sent = False

    def __init__(self, track: Sequence[str]) -> None:
        super().__init__(END, "", track)


class Ticks(Block):
    """The times and `clocks.keys` of rows that went to another shard. They move their sources' clocks, and no more."""

    __slots__ = ()
    is_sent = False

    def __init__(self, source: str, t: np.ndarray, key: np.ndarray | None = None) -> None:
        super().__init__("", source, [""] * len(t), t, {"key": np.zeros(len(t), np.int64) if key is None else key})
        if self.columns["key"].ndim != 1 or self.columns["key"].dtype.kind != "i":
            raise Rejected("shape", "a tick's key is one whole number")


class Departure(Block):
    """Links whose `to` is on another shard. Only their first half is applied, and the results say what `departed`."""

    __slots__ = ()


class Arrival(Block):
    """The second half of links. `track` is where each leads, and `state` holds the tracks that they bring.

    The column `old` has the ids that the links named, and `origin` those of the tracks that the ids stood for.
    """

    __slots__ = ("state",)
    is_sent = False

    def __init__(
        self, source: str, track: Sequence[str], t: np.ndarray, old: Sequence[str], origin: Sequence[str], how: str,
        state: Snapshot,
    ) -> None:  # fmt: skip
        super().__init__(LINK, source, track, t, meta={"how": how})
        self.columns, self.state = {"old": id_column(old), "origin": id_column(origin)}, state
        if not len(track) == len(old) == len(origin) == len({*origin}) or not {*origin}.issuperset(state.ids):
            raise Rejected("shape", "an arrival's links do not match its tracks")

    def take(self, rows: Index) -> Self:
        block = super().take(rows)
        origins = set(block.columns["origin"])
        block.state = only(self.state, lambda ids: np.array([one in origins for one in ids], bool))
        return block

    def with_rows(self, *rows: Any, **others: Any) -> Self:
        block = super().with_rows(*rows, **others)
        block.state = self.state
        return block

    def layout(self) -> tuple:
        return *super().layout(), id(self.state)


class Provenance(msgspec.Struct, frozen=True):
    """All that is needed to apply a job's evidence, whatever models are loaded by then."""

    band: str
    frame: str
    classes: tuple[str, ...]  # of the mass's columns
    trust: Trust


class Finished(Block):
    """The evidence that a job of slow work gave, as the columns `mass` and `look`."""

    __slots__ = ("provenance",)
    is_sent = False

    def __init__(
        self, kind: str, source: str, track: Sequence[str], t: np.ndarray, columns: dict[str, np.ndarray],
        provenance: Provenance,
    ) -> None:  # fmt: skip
        super().__init__(kind, source, track, t, columns)
        self.provenance = provenance
        if (look := self.column("look")).shape[1:] != (LOOK,) or look.dtype != np.float32:
            raise Rejected("shape", f"a look is {LOOK} of float32, not {look.shape[1:]} of {look.dtype}")

    def with_rows(self, *rows: Any, **others: Any) -> Self:
        block = super().with_rows(*rows, **others)
        block.provenance = self.provenance
        return block

    def layout(self) -> tuple:
        return *super().layout(), self.provenance
