"""The blocks that no sensor sends. The engine makes them, and they take their turn in the applied sequence."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from nctr.engine.block import END, Block
from nctr.engine.bundle import Trust
from nctr.engine.errors import Rejected
from nctr.engine.limits import LOOK


class Ends(Block):
    """Ends tracks that have fallen silent, or that are still open when the input stops."""

    __slots__ = ()
    is_sent = False

    def __init__(self, track: Sequence[str]) -> None:
        super().__init__(END, "", track)


class Ticks(Block):
    """The times of rows that went to another shard. They move their source's clock, and nothing else."""

    __slots__ = ()
    is_sent = False

    def __init__(self, source: str, t: np.ndarray) -> None:
        super().__init__("", source, [""] * len(t), t)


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
