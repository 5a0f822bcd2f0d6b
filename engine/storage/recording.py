"""Recordings: the applied sequence in an MCAP file. docs/files.md gives the records."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, NamedTuple

import msgspec
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader
from mcap.writer import CompressionType, Writer

from nctr.engine.block import Batch
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.storage import format1
from nctr.engine.storage.batches import decode_batch, encode_batch
from nctr.engine.storage.snapshot import Snapshot
from nctr.engine.tracks.sharding import Share
from nctr.engine.transport import wire

if TYPE_CHECKING:
    from nctr.engine.core import Engine

FORMAT = 2
_TOPICS = ("setup", "state", "rows")


class Setup(NamedTuple):
    """What the records after it were applied to. Where it follows on from the last batch, it is a reload."""

    config: Config
    bundles: list[Bundle] | None  # None in a converted file and in a snapshot
    run: str = ""  # differs for each start of an engine
    batches: int = 0  # that the run had applied by then
    rows: int | None = None  # that sensors sent in those batches. Older files lack this, and the share.
    share: Share | None = None

    @classmethod
    def of(cls, engine: "Engine", run: str, batches: int) -> "Setup":
        """With the whole class tree, and the bundles themselves."""
        config = msgspec.structs.replace(engine.config, classes=engine.tree.table())
        return cls(config, [model.bundle for model in engine.models], run, batches)


Record = Setup | Snapshot | Batch


class Encoded(NamedTuple):
    topic: str
    data: bytes
    stamp_ns: int  # by the wall clock


class Part(NamedTuple):
    """A file, and what its first record says of its place among others."""

    path: Path
    stamp_ns: int
    run: str
    batches: int
    rows: int | None
    share: Share | None
    has_models: bool  # as a service's files do


class StoredBundle(msgspec.Struct):
    name: str
    manifest: bytes
    onnx: bytes

    @classmethod
    def of(cls, bundle: Bundle) -> "StoredBundle":
        return cls(bundle.name, bundle.manifest_json(), bundle.onnx)

    def bundle(self) -> Bundle:
        return Bundle.parse(self.name, self.manifest, self.onnx)


class _Format(msgspec.Struct):
    format: int


class _SetupRecord(_Format):
    config: dict[str, Any]
    bundles: list[StoredBundle] | None
    run: str
    batches: int
    rows: int | None = None
    share: tuple[int, Annotated[int, msgspec.Meta(ge=1, le=2**31)]] | None = None

    def place(self) -> tuple[str, int, int | None, Share | None]:
        return self.run, self.batches, self.rows, Share(*self.share) if self.share else None


class Recorder:
    def __init__(self, file: BinaryIO) -> None:
        # Sensor data is mostly noise, which does not compress.
        self._writer = Writer(file, compression=CompressionType.NONE)
        self._writer.start(profile="nctr", library="nctr")
        self._channels = {topic: self._writer.register_channel(topic, "msgpack", 0) for topic in _TOPICS}

    def write(self, record: Record | Encoded) -> None:
        topic, data, stamp_ns = record if isinstance(record, Encoded) else encode(record)
        self._writer.add_message(self._channels[topic], stamp_ns, data, stamp_ns)

    def flush(self) -> None:
        self._writer.flush()

    def finish(self) -> None:
        self._writer.finish()


def encode(record: Record, stamp_ns: int | None = None) -> Encoded:
    if isinstance(record, Batch):
        topic, data = "rows", encode_batch(record)
    elif isinstance(record, Snapshot):
        topic, data = "state", record.encode()
    else:
        settings = msgspec.to_builtins(record.config)
        del settings["models"], settings["service"], settings["security"]  # they do not bear on results
        bundles = None if record.bundles is None else list(map(StoredBundle.of, record.bundles))
        place = record.run, record.batches, record.rows, record.share and record.share[:2]
        topic, data = "setup", wire.encode(_SetupRecord(FORMAT, settings, bundles, *place))
    return Encoded(topic, data, time.time_ns() if stamp_ns is None else stamp_ns)


def sent_rows(batch: Batch) -> int:
    """What a setup's `rows` counts."""
    return sum(map(len, batch.sent()))


def read_recording(path: Path, warn: Callable[[str], None]) -> Iterator[Record]:
    """The records in their order. A cut or damaged file is read up to the damage, and `warn` is told."""
    return (record for _, record in read_stamped(path, warn))


def read_stamped(path: Path, warn: Callable[[str], None], rows_only: bool = False) -> Iterator[tuple[int, Record]]:
    """The same with their stamps. `rows_only` passes over setups and states, so that a bad one costs no row."""
    stated = FORMAT
    for number, (topic, data, stamp_ns) in enumerate(_read_encoded(path, warn), 1):
        try:
            if topic == "setup":
                stated = _format(data)
            if not (rows_only and topic in ("setup", "state")):
                yield stamp_ns, _parse(topic, data, stated)
        except (NctrError, *wire.DECODE_ERRORS) as error:
            raise NctrError(f"{path}: record {number}: {error}") from None


def read_part(path: Path) -> Part:
    with closing(_read_encoded(path, lambda _: None)) as records:
        first = next(records)
    try:
        _format(first.data)
        setup = msgspec.msgpack.decode(first.data, type=_SetupRecord)
    except (NctrError, *wire.DECODE_ERRORS) as error:
        raise NctrError(f"{path}: record 1: {error}") from None
    return Part(path, first.stamp_ns, *setup.place(), setup.bundles is not None)


def _read_encoded(path: Path, warn: Callable[[str], None]) -> Generator[Encoded, None, None]:
    foreign = NctrError(f"{path} is not an nctr recording, or was cut before its first record")
    count = 0
    with path.open("rb") as file:
        messages = NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False)
        while True:
            try:
                _, channel, message = next(messages)
            except StopIteration:
                break
            except Exception as error:  # damage can surface as anything, from a bad checksum to MemoryError
                cause = "it was not closed" if isinstance(error, EndOfFile) else f"it is damaged ({error})"
                if count:
                    warn(f"{path}: read up to record {count}, where {cause}")
                break
            if not count and channel.topic != "setup":
                raise foreign
            count += 1
            yield Encoded(channel.topic, message.data, message.log_time)
    if not count:
        raise foreign


def _format(setup: bytes) -> int:
    if not 1 <= (stated := msgspec.msgpack.decode(setup, type=_Format).format) <= FORMAT:
        raise NctrError(f"the format is {stated}, and this nctr reads 1 to {FORMAT}")
    return stated


def _parse(topic: str, data: bytes, stated: int) -> Record:
    if topic == "setup":
        setup = msgspec.msgpack.decode(data, type=_SetupRecord)
        bundles = [one.bundle() for one in setup.bundles or ()]
        return Setup(Config.parse(setup.config), None if setup.bundles is None else bundles, *setup.place())
    if topic == "state":
        return format1.snapshot(data) if stated == 1 else Snapshot.decode(data)
    if topic != "rows":
        raise NctrError(f"this nctr cannot apply a {topic!r} record")
    batch = decode_batch(data)
    return Batch(list(map(format1.block, batch.blocks)), batch.order) if stated == 1 else batch
