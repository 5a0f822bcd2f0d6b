"""Observations in columns: the one shape in which rows travel from a socket or a file to the core."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import msgspec
import numpy as np

from nctr.engine.errors import Rejected
from nctr.engine.text import utf8

END, LINK = "end", "link"  # the kinds of blocks that end tracks, and that merge, split and rename them
CONTROL = (END, LINK)  # their rows are no observations: they need no time, and are never shed
TO = "to"  # a link's column of ids

Index = slice | np.ndarray
Meta = TypeVar("Meta", bound=msgspec.Struct)


class Stream(msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """With a track, this names a channel."""

    source: str
    kind: str
    band: str = ""


class Mix(NamedTuple):
    """The sources and the meta of messages that were made into one block, although they differ in those."""

    sources: list[str]
    metas: list[dict[str, Any]]
    part: np.ndarray  # for each row, its place in both

    def take(self, rows: Index) -> "Mix":
        used, part = np.unique(self.part[rows], return_inverse=True)
        places = used.tolist()
        return Mix([self.sources[one] for one in places], [self.metas[one] for one in places], part)


class Block:
    """Rows of one kind from one source, about any number of tracks.

    `track` and `t` (seconds) give one value for each row, or a single one for all of them.
    The first axis of every column is the row. `meta` holds what is true of all the rows.
    """

    __slots__ = ("columns", "kind", "meta", "mix", "source", "t", "track")
    is_sent: ClassVar = True  # by a sensor, and so counted. `own_blocks` has those that the engine makes.

    def __init__(
        self,
        kind: str,
        source: str,
        track: Any,
        t: Any = np.nan,
        columns: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        self.kind, self.source, self.meta = kind, source, dict(meta or {})
        self.mix: Mix | None = None  # with one, `source` is empty and `meta` has only what all its rows share
        self.columns = {
            name: id_column(value) if (kind, name) == (LINK, TO) else numbers(name, value)
            for name, value in (columns or {}).items()
        }
        self.t = numbers("t", t).astype(np.float64, copy=False)
        if isinstance(track, str | int | np.integer):
            per_row = [array for array in (self.t, *self.columns.values()) if array.ndim]
            track = [track] * (len(per_row[0]) if per_row else 1)
        self.track = track_ids(track)
        rows = len(self.track)
        if kind == LINK and np.ndim((columns or {}).get(TO, ())) == 0:
            self.columns[TO] = self.columns[TO].repeat(rows)
        if self.t.ndim == 0:
            self.t = np.full(rows, self.t)
        for name, array in (("t", self.t), *self.columns.items()):
            if array.shape[:1] != (rows,) or (name == "t" and array.ndim > 1):
                raise Rejected("shape", f"{name} has shape {array.shape}, not one entry for each of {rows} rows")

    def __len__(self) -> int:
        return len(self.track)

    def __repr__(self) -> str:
        return f"<Block of {len(self)} {self.kind} rows from {self.source!r}>"

    def take(self, rows: Index) -> Self:
        """The rows in a slice, or at an array of row numbers."""
        track = self.track[rows] if isinstance(rows, slice) else [self.track[row] for row in rows.tolist()]
        block = self.with_rows(track, self.t[rows], {name: column[rows] for name, column in self.columns.items()})
        block.mix = self.mix and self.mix.take(rows)
        return block

    def with_rows(
        self, track: list[str], t: np.ndarray, columns: dict[str, np.ndarray], meta: dict[str, Any] | None = None
    ) -> Self:
        """A block like this one, of rows that are known to be well formed, and with other meta if that is given."""
        block = object.__new__(type(self))
        block.kind, block.source, block.meta = self.kind, self.source, dict(self.meta if meta is None else meta)
        block.track, block.t, block.columns, block.mix = track, t, columns, None
        return block

    @property
    def sources(self) -> list[str]:
        """`by_row` spreads values that are given for each of these."""
        return self.mix.sources if self.mix else [self.source]

    def by_row(self, values: Sequence[Any]) -> Any:
        """An array with a value for each row, or one value for them all."""
        return np.array(values)[self.mix.part] if self.mix else values[0]

    def rows_by_source(self, rows: Index = slice(None)) -> dict[str, int]:
        if not self.mix:
            return {self.source: len(self.t[rows])}
        found: dict[str, int] = {}
        for source, count in zip(self.mix.sources, np.bincount(self.mix.part[rows]).tolist()):
            if count:
                found[source] = found.get(source, 0) + count
        return found

    @property
    def nbytes(self) -> int:
        """About what it takes in memory."""
        metas = self.mix.metas if self.mix else [self.meta]
        skip = 1 + len(metas) // 8
        meta_bytes = skip * sum(200 + len(repr(meta)) for meta in metas[::skip])
        return meta_bytes + 80 * len(self) + sum(column.nbytes for column in self.columns.values())

    def meta_by_row(self, key: str) -> np.ndarray | None:
        """One of its topic's `row_meta`, if that differs from row to row."""
        return self.columns.get(f"meta:{key}")

    def layout(self) -> tuple:
        """Equal for two blocks whose columns can be put together."""
        columns = ((name, column.dtype, column.shape[1:]) for name, column in self.columns.items())
        return type(self), self.kind, *columns

    def column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise Rejected("column", f"{self.kind} rows need the column {name!r}")
        return self.columns[name]

    def scalars(self, name: str) -> np.ndarray:
        """A copy of a column as (rows,) of float64."""
        column = self.column(name)
        if column.size != len(self) or column.dtype.kind == "c":
            raise Rejected("shape", f"{name} must be one real number for each row")
        return column.reshape(-1).astype(np.float64)

    def samples(self, name: str = "x") -> np.ndarray:
        """A column as (rows, samples) of float32 or complex64. A third axis of length 2 is I and Q."""
        x = self.column(name)
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and is then rejected
            if x.ndim == 3 and x.shape[2] == 2 and x.dtype.kind != "c":
                return np.ascontiguousarray(x, np.float32).view(np.complex64)[..., 0]
            if x.ndim != 2 or not x.shape[1]:
                raise Rejected("shape", f"{name} has shape {x.shape}; expected (rows, samples)")
            return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32, copy=False)

    def read_meta(self, declaration: type[Meta]) -> Meta:
        """The meta keys that a struct declares, checked against it."""
        try:
            return msgspec.convert(self.meta, declaration, strict=False)
        except msgspec.ValidationError as error:
            raise Rejected("meta", f"{self.kind} meta: {error}") from None


class Rows(Protocol):
    @property
    def track(self) -> Sequence[Any]: ...
    @property
    def t(self) -> Sequence[float] | np.ndarray: ...
    @property
    def columns(self) -> Mapping[str, np.ndarray]: ...


def concatenate(parts: Sequence[Rows]) -> tuple[list[Any], np.ndarray, dict[str, np.ndarray]]:
    """The tracks, times and columns of parts that have the same columns, laid end to end."""
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return [track for part in parts for track in part.track], np.concatenate([part.t for part in parts]), columns


def numbers(name: str, value: Any) -> np.ndarray:
    """An array of numbers in this machine's byte order; numba and ONNX Runtime misread the other one."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise Rejected("shape", f"the rows of {name} differ in length") from None
    if array.dtype.kind not in ("fiu" if name == "t" else "fciub"):
        raise Rejected("dtype", f"{name} must hold numbers, not {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def track_ids(track: Any) -> list[str]:
    """Ids as text, so that 17, 17.0 and "17" are one track."""
    ids = track.tolist() if isinstance(track, np.ndarray) else list(track)
    if (kinds := set(map(type, ids))) <= {str}:
        return ids
    return list(map(str, ids)) if kinds <= {str, int} else [_track_id(one) for one in ids]


def id_column(ids: Any) -> np.ndarray:
    return np.array(track_ids([ids] if np.ndim(ids) == 0 else ids), object)


def _track_id(one: Any) -> str:
    if isinstance(one, bytes):
        return utf8(one)
    if isinstance(one, float | np.floating) and one.is_integer():
        return str(int(one))
    if isinstance(one, str | int | np.integer) and not isinstance(one, bool):
        return str(one)
    raise Rejected("track", f"a track id is text or a whole number, not {one!r:.40}")


@dataclass(frozen=True, slots=True)
class Batch:
    """Several blocks whose rows apply in one interleaved order, so that batching never reorders them."""

    blocks: Sequence[Block]
    order: np.ndarray | None = None  # for each row in turn, the block it comes from; None is block by block
    alone: bool = False  # a recognizer failed in it, so it replays exactly only if no other batch is joined to it
    stamp_ns: int = 0  # by the wall clock, where a service has divided it among shards

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def sent(self) -> list[Block]:
        """The blocks that sensors sent."""
        return [block for block in self.blocks if block.is_sent]

    def block_numbers(self) -> np.ndarray:
        """`order`, spelled out where it is None."""
        if self.order is not None:
            return self.order
        return np.repeat(np.arange(len(self.blocks)), [len(block) for block in self.blocks])

    def sequence(self) -> np.ndarray:
        """The rows in their order, numbered as if the blocks were laid end to end."""
        rows = np.arange(len(self))
        if self.order is not None:
            rows[np.argsort(self.order, kind="stable")] = rows.copy()
        return rows

    def only(self, kept: Sequence[bool]) -> "Batch":
        """Some of the blocks, with their rows in the same order."""
        blocks = [block for block, keep in zip(self.blocks, kept) if keep]
        if self.order is None or len(blocks) < 2:
            return Batch(blocks, stamp_ns=self.stamp_ns)
        return Batch(blocks, (np.cumsum(kept) - 1)[self.order[np.array(kept)[self.order]]], stamp_ns=self.stamp_ns)

    def where(self, kept: Sequence[np.ndarray]) -> "Batch":
        """Some of the rows in their order, by a mask for each block."""
        blocks = [one if mask.all() else one.take(np.flatnonzero(mask)) for one, mask in zip(self.blocks, kept)]
        order = None if self.order is None else self.order[np.concatenate(kept)[self.sequence()]]
        return Batch(blocks, order, stamp_ns=self.stamp_ns).only([len(block) > 0 for block in blocks])

    def cut(self, starts: Sequence[int]) -> Iterator["Batch"]:
        """The same rows in the same order, as batches that begin at `starts`."""
        done = [0] * len(self.blocks)
        for order in np.split(self.block_numbers(), starts[1:]):
            present, order, counts = np.unique(order, return_inverse=True, return_counts=True)
            blocks = []
            for number, count in zip(present.tolist(), counts.tolist()):
                blocks.append(self.blocks[number].take(slice(done[number], done[number] + count)))
                done[number] += count
            if blocks:
                yield Batch(blocks, order if len(blocks) > 1 else None, stamp_ns=self.stamp_ns)
