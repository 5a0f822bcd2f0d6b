"""What a recognizer is: the class that turns one kind of row into scores, and what it declares about itself.

The entry point group `nctr.recognizers` names each one's `Declaration`. This module and the shipped
declarations import nothing heavy, since every command reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from nctr.engine.errors import NctrError, Rejected, Uneven

if TYPE_CHECKING:
    import numpy as np

    from nctr.engine.block import Block
    from nctr.engine.bundle import Bundle
    from nctr.engine.config import Config
    from nctr.engine.masses import Scores
    from nctr.engine.tree import ClassTree

IDENTITY, INTENT = "identity", "intent"  # the frames: what a track is, and what it is doing

Declared = TypeVar("Declared")


class Topic(NamedTuple):
    """One kind of row, as the readers of files need to know it."""

    name: str
    main: tuple[str, ...] = ("x",)  # the column that holds the observation, or the alternatives for it
    columns: tuple[str, ...] = ()  # optional ones, of one number a row, that show a file to be of this kind
    meta: tuple[str, ...] = ()  # the keys that it reads. These show its kind too.
    words: tuple[str, ...] = ()  # those of them whose value is a word, in any letter case
    ignored_meta: tuple[str, ...] = ()  # other topics' keys that its files may have all the same
    meta_or_columns: tuple[str, ...] = ()  # optional columns that may be given once, in meta
    # Unless this is None, messages that differ only in source, in meta that it does not read or in the numbers under
    # these keys are made one block, for recognizers that are `mixing`.
    row_meta: tuple[str, ...] | None = None
    row_axes: int = 0  # the fewest axes that one row of the main column has
    is_fields: bool = False  # whether a row is several named numbers, and not one array
    is_series: Callable[[tuple[int, ...]], bool] = lambda row_shape: False  # whether a row means nothing alone
    rate: str = "rate_hz"  # the meta key from which a file without times gets them
    rate_counts_samples: Callable[[Mapping[str, Any]], bool] = lambda meta: False  # and not whole rows
    matlab_columns: str = ""  # what its rows are called, if MATLAB users mostly keep one in each column

    def signs(self) -> set[str]:
        """The names that show a file to hold this kind of row."""
        return {*self.main, *self.columns, *self.meta} - {"x"}


class Declaration(NamedTuple):
    """Everything about a recognizer. Each `Any` is the thing itself, or "module:name" to import when it is used."""

    recognizer: Any  # the `Recognizer` class
    topic: Topic
    train: Any = None  # the click command for `nctr train NAME`
    simulate: Any = None  # and for `nctr simulate NAME`
    commands: Mapping[str, Any] = MappingProxyType({})  # more commands of `nctr` itself, by name
    view: Any = None  # the `View` class that draws a channel's rows in a report
    benchmarks: Mapping[str, Any] = MappingProxyType({})  # functions for `nctr bench` to run by default, by name
    studies: Mapping[str, Any] = MappingProxyType({})  # and long ones, for it to run when they are named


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
    bytes: int = 0  # that it holds while it waits


class Identity(NamedTuple):
    """What each row's track is believed to be, once that row has been fused."""

    tree: ClassTree
    probability: np.ndarray  # (rows, the tree's leaves)

    def take(self, rows: np.ndarray) -> Identity:
        return Identity(self.tree, self.probability[rows])


class Recognizer:
    """A class need not derive from this one. It needs `kind`, `from_echoes` and the methods that raise here."""

    kind: str  # the name of the topic that it reads
    from_echoes: bool  # a source's channels that are drawn from its radar echoes are not independent
    frame = IDENTITY
    slow = False  # whether `observe` gives jobs
    changes_arrays = True  # whether it may write into the arrays that it is given. They are then copied for it.
    # Whether a block may hold several sources' rows. It then has no `source`, and only its topic's keys in `meta`.
    # See `Block.meta_by_row` and `accept_alike`.
    mixing = False
    # What `t` is in `observe`. "rising": it always rises in a channel, so a late row counts as the newest. "evened":
    # a row that was held up keeps its time. In both, stamps that jitter or repeat are evened out. "stamped": as it was
    # sent. In all three, the first row after a leap comes in a channel of its own. "raw": not even that.
    times = "rising"
    # What `observe` is also given of each row's track, as keyword arguments: `range_rate_mps`, NaN where the
    # track has none; `period_s`, the best estimate so far of the time between rows where their stamps are being evened
    # out, and NaN elsewhere; and, in the frame of intention, its `identity`.
    needs: tuple[str, ...] = ()
    # A check that recognizers of one topic have in common. It runs once a block, and `accept` gets its block.
    stage: Callable[[Block, Config], Accepted] | None = None

    def __init__(self, bundle: Bundle, config: Config) -> None:
        raise NotImplementedError

    def accept(self, block: Block) -> Accepted:
        """Check a block, and raise `Rejected` if none of it fits the model. This changes no state."""
        raise NotImplementedError

    def observe(
        self, block: Block, channel: np.ndarray, fresh: np.ndarray, *_: Any, **needs: Any
    ) -> Observed | list[Job]:
        """Take accepted rows, in each channel's order. Returns `Observed`, or a list of `Job`.

        `channel` is a small number for each row by which to index any state, and `fresh` says that the
        state must be cleared first. The outcome must not depend on how rows are cut into blocks.
        """
        raise NotImplementedError

    def example(self) -> Block:
        """Rows that take every path through `observe`, so that all is compiled before the first real one."""
        raise NotImplementedError

    def end(self, channel: np.ndarray) -> None:
        """These channels have ended, so whatever is held for them can go. Some may never have been observed."""

    def inherit(self, older: Self) -> None:
        """At a reload, take over what the recognizer that this one replaces holds for its channels.

        Without this, every channel is fresh after a reload.
        """


def declared(bundle: Bundle, section: str, declaration: type[Declared]) -> Declared:
    """The manifest's `accepts` or `preprocessing`, checked against a recognizer's struct."""
    import msgspec

    try:
        return msgspec.convert(getattr(bundle.manifest, section), declaration)
    except msgspec.ValidationError as error:
        raise NctrError(f"bundle {bundle.name}: {section}: {error}") from None


def accept_alike(block: Block, key: str, accept: Callable[[Block], Accepted]) -> np.ndarray | None:
    """A number in meta, if it varies by row. Raises `Uneven` unless its least and its greatest are both accepted."""
    if (values := block.meta_by_row(key)) is not None:
        row = block.take(slice(1))
        del row.columns[f"meta:{key}"]
        try:
            for value in (values.min(), values.max()):
                accept(row.with_rows(row.track, row.t, row.columns, row.meta | {key: float(value)}))
        except Rejected:
            raise Uneven from None
    return values


def not_finite(block: Block) -> list[tuple[np.ndarray, Rejected]]:
    """The faults of rows that hold a NaN or an infinity in any column."""
    import numpy as np

    faults = []
    for name, column in block.columns.items():
        finite = np.isfinite(column)
        if not finite.all():
            fault = Rejected("not_finite", f"{name} holds a NaN or an infinity")
            faults.append((~finite.reshape(len(block), -1).all(axis=1), fault))
    return faults
