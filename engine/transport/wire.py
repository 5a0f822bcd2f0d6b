"""Wire version 1: a message is a topic and a MessagePack map, with arrays as dtype, shape and bytes."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.errors import Rejected
from nctr.engine.limits import MAX_NAME
from nctr.engine.results import Results

VERSION = 1
RESULTS_TOPIC = b"results/"
STATE_TOPIC = b"state/"  # subscribing to this and a name of one's own asks for every live track's state
HELLO_TOPIC = b"hello/"  # and this for a message with no rows, which shows that earlier subscriptions have arrived
PAUSE_TOPIC = b"pause/"  # the engine is subscribed to this while sensors that can wait should do so
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_LISTS_BYTES = 8 * 2**20  # of a message that has a plain list for a column
MAX_MESSAGE_ROWS = 65_536
MAX_META_BYTES = 2**18
MAX_RESULTS_BYTES = 2**17  # about the most in one message of results. ZeroMQ bounds its queues in messages alone.
MAX_COLUMNS = 64
MAX_NESTING = 8  # of meta, and the axes of a column

# msgspec raises the second on deep nesting, even inside a key that it ignores.
DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)

_ROW_BYTES = 80  # of a result, without its id and probabilities
_DTYPES = re.compile(r"[<>|=]?(f[248]|c8|c16|[iu][1248]|b1)")


@lru_cache(maxsize=256)
def parse_dtype(name: str) -> np.dtype:
    if not _DTYPES.fullmatch(name):
        raise Rejected("dtype", f"dtype {name!r:.20} is not a NumPy string for numbers, such as '<f4'")
    return np.dtype(name)


class Array(msgspec.Struct, frozen=True, gc=False):
    dtype: str
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=0, le=2**31)], ...], msgspec.Meta(max_length=MAX_NESTING)]
    data: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> "Array":
        return cls(array.dtype.str, array.shape, array.tobytes())

    def numpy(self) -> np.ndarray:
        dtype = parse_dtype(self.dtype)
        if math.prod(self.shape) * dtype.itemsize != len(self.data):
            raise Rejected("shape", f"{len(self.data)} bytes are not {self.shape} of {self.dtype}")
        try:
            return np.frombuffer(self.data, dtype).reshape(self.shape)
        except ValueError:
            raise Rejected("shape", f"{self.shape} is too large a shape") from None


def topic(kind: str) -> bytes:
    return f"{kind}/".encode()


def block_fields(block: Block) -> dict[str, Any]:
    """A block as the keys of a message."""
    columns = {name: c.tolist() if c.dtype == object else Array.of(c) for name, c in block.columns.items()}
    return {
        "source": block.source,
        "track": block.track,
        "t": block.t.tolist(),
        "columns": columns,
        "meta": block.meta,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise Rejected("meta", f"meta cannot hold a {type(value).__name__}")


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def rows_a_message(classes: Sequence[str], longest_id: int) -> int:
    return max(1, MAX_RESULTS_BYTES // (8 * len(classes) + longest_id + _ROW_BYTES))


def result_messages(results: Results) -> Iterator[bytes]:
    """Each is encoded as by `encode_results`."""
    if len(results) <= rows_a_message(results.classes, MAX_NAME):
        yield encode_results(results)
        return
    most = rows_a_message(results.classes, max(map(len, results.track)))
    for start in range(0, len(results), most):
        yield encode_results(results.take(slice(start, start + most)))


def encode_results(results: Results) -> bytes:
    """A results message but for the eight bytes of its `seq`, which `numbered` adds."""
    columns = {name: getattr(results, name) for name in Results.FIELDS[2:]}
    return encode(
        {
            "v": VERSION,
            "track": results.track,
            "t": results.t.tolist(),
            "columns": {name: c if isinstance(c, list) else Array.of(c) for name, c in columns.items()},
            "meta": {"classes": results.classes},
            "seq": 2**63,
        }
    )[:-8]


def numbered(encoded: bytes, seq: int) -> bytes:
    return encoded + seq.to_bytes(8)


class _ResultsMessage(msgspec.Struct):
    v: int
    seq: int
    track: list[str]
    t: list[float]
    columns: dict[str, Array | list[str]]
    meta: dict[str, Any]


def decode_results(payload: bytes) -> tuple[int, Results]:
    """A results message's `seq` and rows."""
    try:
        message = msgspec.msgpack.decode(payload, type=_ResultsMessage)
        given = {name: message.columns[name] for name in Results.FIELDS[2:]}
        classes = message.meta["classes"]
    except (*DECODE_ERRORS, KeyError) as error:
        raise Rejected("malformed", f"not a results message: {error}") from None
    if message.v != VERSION:
        raise Rejected("version", f"results have wire version {message.v}, and this nctr reads {VERSION}")
    columns: dict[str, Any] = {name: c if isinstance(c, list) else c.numpy() for name, c in given.items()}
    return message.seq, Results(track=message.track, t=np.array(message.t), classes=classes, **columns)
