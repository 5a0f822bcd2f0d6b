"""Bytes as text, in one way: strict UTF-8. Mending a bad byte could make two ids into one."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from nctr.engine.errors import Rejected


def utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Rejected("text", f"{data[max(0, error.start - 20) : error.end + 20]!r} is not UTF-8 text") from None


def lines(path: Path) -> Iterator[bytes]:
    """A file's lines for `utf8`, so that a bad one costs no other. They have no byte order mark and no line ends."""
    with path.open("rb") as file:
        yield from file.readline().removeprefix(codecs.BOM_UTF8).splitlines()
        for line in file:
            yield from line.splitlines()
