"""Saved feeds: ASTERIX as raw data blocks or in a packet capture, and BaseStation text."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from nctr.adapters.feeds import asterix, basestation
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.rows import Row, batch_of
from nctr.engine.block import Batch
from nctr.engine.errors import NctrError
from nctr.engine.text import lines, utf8

CHUNK_ROWS = 2048


def read_capture(path: Path, options: ReadOptions) -> Iterator[Batch]:
    rows = READERS[path.suffix.lower()](path, options)
    if not (some := list(itertools.islice(rows, CHUNK_ROWS))):
        holds = "BaseStation positions" if path.suffix.lower() == ".sbs" else "ASTERIX CAT062, CAT048 or CAT021 tracks"
        raise NctrError(f"{path} holds no {holds}")
    while some:
        yield batch_of(some)
        some = list(itertools.islice(rows, CHUNK_ROWS))


def _raw(path: Path, options: ReadOptions) -> Iterator[Row]:
    decoder = asterix.Decoder(options.meta, options.bad_row)
    with path.open("rb") as file:
        while head := file.read(3):
            where, length = f"{path}, byte {file.tell() - len(head)}", int.from_bytes(head[1:])
            if len(head) < 3 or length < 3:  # nothing marks where the next block starts
                options.bad_row(f"{where}: not an ASTERIX data block, so the rest cannot be read")
                return
            yield from decoder.rows(head + file.read(length - 3), lambda _: where)  # noqa: B023 - used at once


def _pcap(path: Path, options: ReadOptions) -> Iterator[Row]:
    import dpkt

    decoder = asterix.Decoder(options.meta, options.bad_row)
    links = {
        0: dpkt.loopback.Loopback,
        1: dpkt.ethernet.Ethernet,
        101: dpkt.ip.IP,
        113: dpkt.sll.SLL,
        276: dpkt.sll2.SLL2,
    }
    with path.open("rb") as file:
        try:
            packets = dpkt.pcap.UniversalReader(file)
            link = links[packets.datalink()]
        except (ValueError, KeyError, dpkt.Error):
            raise NctrError(f"{path} is not a capture of Ethernet, Linux or IP packets") from None
        number = 0
        try:
            for number, (now, frame) in enumerate(packets, 1):
                where = f"{path}, packet {number}"
                try:
                    layer = link(frame)
                except dpkt.Error:
                    options.bad_row(f"{where}: it is cut short")
                    continue
                while isinstance(layer, dpkt.Packet) and not isinstance(layer, dpkt.udp.UDP):
                    layer = layer.data
                if isinstance(layer, dpkt.udp.UDP) and options.meta.get("port", layer.dport) == layer.dport:
                    yield from decoder.rows(bytes(layer.data), lambda _: where, float(now))  # noqa: B023
        except dpkt.Error:
            options.bad_row(f"{path}: it is cut short after packet {number}")


def _sbs(path: Path, options: ReadOptions) -> Iterator[Row]:
    decoder = basestation.Decoder(path.stem)
    for number, line in enumerate(lines(path), 1):
        try:
            if row := decoder.row(utf8(line)):
                yield row
        except NctrError as error:
            options.bad_row(f"{path}, line {number}: {error}")


READERS = {".ast": _raw, ".asterix": _raw, ".raw": _raw, ".pcap": _pcap, ".pcapng": _pcap, ".sbs": _sbs}
