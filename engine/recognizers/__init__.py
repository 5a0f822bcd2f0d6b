"""Each recognizer turns one kind of observation into evidence.

A bundle names its recognizer, and the entry point group `nctr.recognizers` says which class that is.
"""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple, Protocol, Self, TypeVar

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import NctrError, Rejected, suggest
from nctr.engine.masses import Scores

IDENTITY, INTENT = "identity", "intent"  # the frames: what a track is, and what it is doing

Declared = TypeVar("Declared", bound=msgspec.Struct)


class Accepted(NamedTuple):
    block: Block  # a new one, in whatever form `observe` wants, with the same rows in the same order
    faults: Sequence[tuple[np.ndarray, Rejected]] = ()  # masks of the rows that must be refused, and why
    band: str = ""  # each band of a source is its own channel
    range_m: np.ndarray | None = None  # from the site, where the rows say; it gives the track a range rate


class Observed(NamedTuple):
    scores: Scores
    rows: np.ndarray | None = None  # the rising numbers of the rows that gave the scores; None is all


class Job(NamedTuple):
    """Slow work that a row has made due. It runs on another thread, so it must own its data."""

    row: int
    run: Callable[[], Scores]  # gives one row, or none where it finds nothing to say


class Recognizer(Protocol):
    kind: str  # the topic that it reads
    frame: str
    from_echoes: bool  # a source's channels that are drawn from its radar echoes are not independent
    slow: bool  # whether `observe` gives jobs

    def __init__(self, bundle: Bundle, config: Config) -> None: ...

    def accept(self, block: Block) -> Accepted:
        """Check a block, and raise `Rejected` if none of it fits the model. This changes no state."""

    def observe(self, block: Block, channel: np.ndarray, fresh: np.ndarray) -> Observed | list[Job]:
        """Take accepted rows, in rising time for each channel.

        `channel` is a small number for each row by which to index any state, and `fresh` says that the
        state must be cleared first. The outcome must not depend on how rows are cut into blocks.

        A slow recognizer's block has the column `range_rate_mps`, NaN where the track has none. In the
        frame of intention it has `identity`, the track's fused probability of each leaf of `meta["tree"]`.
        """

    def inherit(self, older: Self) -> None:
        """At a reload, take over what the recognizer that this one replaces holds for its channels."""

    def example(self) -> Block:
        """Rows that take every path through `observe`, so that all is compiled before the first real one."""


@cache
def recognizer_class(name: str) -> type[Recognizer]:
    known = entry_points(group="nctr.recognizers")
    if name not in known.names:
        raise NctrError(f"no recognizer {name!r} is installed; {suggest(name, known.names)}")
    return known[name].load()


def load_recognizer(bundle: Bundle, config: Config) -> Recognizer:
    return recognizer_class(bundle.manifest.recognizer)(bundle, config)


def declared(bundle: Bundle, section: str, declaration: type[Declared]) -> Declared:
    """The manifest's `accepts` or `preprocessing`, checked against a recognizer's declaration."""
    try:
        return msgspec.convert(getattr(bundle.manifest, section), declaration)
    except msgspec.ValidationError as error:
        raise NctrError(f"bundle {bundle.name}: {section}: {error}") from None


def not_finite(block: Block) -> list[tuple[np.ndarray, Rejected]]:
    """The faults of rows that hold a NaN or an infinity in any column."""
    faults = []
    for name, column in block.columns.items():
        finite = np.isfinite(column)
        if not finite.all():
            fault = Rejected("not_finite", f"{name} holds a NaN or an infinity")
            faults.append((~finite.reshape(len(block), -1).all(axis=1), fault))
    return faults
