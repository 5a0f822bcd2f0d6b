"""Live feeds in other people's formats. Each connects only where its address says, and reconnects by itself."""

import ipaddress
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import numpy as np
import zmq

from nctr.adapters.feeds import asterix, basestation
from nctr.adapters.files.datasets import row_period_s
from nctr.adapters.files.options import ReadOptions
from nctr.adapters.files.ordering import chain
from nctr.adapters.rows import batch_of
from nctr.engine.block import Batch, Block
from nctr.engine.errors import NctrError
from nctr.engine.text import utf8
from nctr.engine.transport import sockets

POLL_S = 0.2
RETRY_S = 1.0
SILENCE_S = 90.0  # after which a connection is made anew, since a dead peer sends no word of it
MAX_LINE_BYTES = 1024
MAX_WAITING = 4096  # batches; beyond this the sockets are not read, and their own queues take over
_TAG_HEADER = b"\xf0\x5f\x01"  # GNU Radio's magic number and version


class Feed(NamedTuple):
    url: str
    host: str
    port: int
    query: dict[str, list[str]]
    options: ReadOptions
    stop: threading.Event


def read_feeds(urls: Sequence[str], options: ReadOptions, stop: threading.Event) -> Iterator[Batch]:
    """Rows as they come, until `stop` is set."""
    readers = [_reader(url, options, stop) for url in urls]
    waiting: queue.Queue[Batch | Exception | None] = queue.Queue(MAX_WAITING)

    def pump(batches: Iterator[Batch]) -> None:
        try:
            for batch in filter(len, batches):
                waiting.put(batch)
        except Exception as error:
            waiting.put(error)
        waiting.put(None)

    for reader in readers:
        threading.Thread(target=pump, args=(reader,), daemon=True).start()
    running = len(readers)
    try:
        while running:
            items = [waiting.get(), *(waiting.get() for _ in range(min(waiting.qsize(), 64)))]
            running -= items.count(None)
            if batches := [item for item in items if isinstance(item, Batch)]:
                yield chain(batches)
            for item in items:
                if isinstance(item, Exception):
                    raise item
    finally:
        stop.set()


def _reader(url: str, options: ReadOptions, stop: threading.Event) -> Iterator[Batch]:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme not in _SCHEMES:
        raise NctrError(f"{url}: a feed is udp://HOST:PORT (ASTERIX), sbs://HOST:PORT or gnuradio://HOST:PORT")
    return _SCHEMES[parts.scheme](Feed(url, host, port, parse_qs(parts.query), options, stop))


def _udp(feed: Feed) -> Iterator[Batch]:
    """HOST is this machine's address to listen on, or a multicast group to join on `?interface=ADDRESS`."""
    decoder = asterix.Decoder(feed.options.meta, feed.options.bad_row)
    is_ipv6 = sockets.is_ipv6(feed.host)
    if is_ipv6 and ipaddress.ip_address(feed.host).is_multicast:
        raise NctrError(f"{feed.url}: only IPv4 multicast groups can be joined")
    with ExitStack() as stack:
        try:
            family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
            listener = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            address, _, *scope = socket.getaddrinfo(feed.host, feed.port, family, socket.SOCK_DGRAM)[0][4]
            if ipaddress.ip_address(address).is_multicast:
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                interface = feed.query.get("interface", ["0.0.0.0"])[0]
                membership = socket.inet_aton(str(address)) + socket.inet_aton(interface)
                listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**23)
            listener.bind((address, feed.port, *scope))
        except OSError as error:
            raise NctrError(f"cannot listen on {feed.url}: {error.strerror or error}") from None
        listener.settimeout(POLL_S)
        while not feed.stop.is_set():
            try:
                datagram = listener.recv(65_535)
            except TimeoutError:
                continue
            yield batch_of(decoder.rows(datagram, lambda start: f"{feed.url}, byte {start} of a datagram", time.time()))


def _sbs(feed: Feed) -> Iterator[Batch]:
    decoder, number = basestation.Decoder(f"sbs-{feed.host}:{feed.port}"), 0
    for lines in _tcp_lines(feed):
        rows = []
        for number, line in enumerate(lines, number + 1):  # noqa: B020 - the count goes on from one read to the next
            try:
                rows.append(decoder.row(utf8(line), time.time()))
            except NctrError as error:
                feed.options.bad_row(f"{feed.url}, line {number}: {error}")
        yield batch_of(filter(None, rows))


def _tcp_lines(feed: Feed) -> Iterator[list[bytes]]:
    told = False
    while not feed.stop.is_set():
        try:
            with socket.create_connection((feed.host, feed.port), 5 * RETRY_S) as connection:
                connection.settimeout(POLL_S)
                rest, heard = b"", time.monotonic()
                while not feed.stop.is_set() and time.monotonic() - heard < SILENCE_S:
                    try:
                        data = connection.recv(2**16)
                    except TimeoutError:
                        continue
                    if not data:
                        raise ConnectionError("it closed the connection")
                    *lines, rest = (rest + data).split(b"\n")
                    rest, heard, told = rest[:MAX_LINE_BYTES], time.monotonic(), False
                    yield lines
        except OSError as error:
            if not told:
                feed.options.warn(f"{feed.url}: {error.strerror or error}; trying again")
            told = True
            feed.stop.wait(RETRY_S)


def _gnuradio(feed: Feed) -> Iterator[Batch]:
    """A ZMQ PUB Sink of complex samples, cut into rows of `samples`. Rows are timed by `prf_hz` from the first."""
    meta = dict(feed.options.meta)
    samples, track, kind = meta.pop("samples", None), str(meta.pop("track", 1)), feed.options.kind or "pulses"
    if not isinstance(samples, int) or not 0 < samples <= 2**20 or not meta.keys() & {"prf_hz", "rate_hz"}:
        raise NctrError(f"{feed.url}: give a row's length and rate, as in --set samples=128 --set prf_hz=20000")
    period_s, source = row_period_s(kind, (1, samples), meta), f"gnuradio-{feed.host}:{feed.port}"
    rest, next_t = b"", -np.inf
    for payload in _zmq_payloads(feed):
        if payload.startswith(_TAG_HEADER) and len(payload) % 8:
            raise NctrError(f"{feed.url}: its messages start with a tag header; set the sink's Pass Tags to No")
        if len(payload) % 8:
            raise NctrError(
                f"{feed.url}: {len(payload)} bytes are not complex samples; set the sink's IO Type to Complex"
            )
        rows = len(data := rest + payload) // (8 * samples)
        x, rest = np.frombuffer(data, "<c8", rows * samples).reshape(rows, samples), data[8 * rows * samples :]
        start = next_t if time.time() - next_t < 2 + rows * period_s else time.time()  # after a gap, by the clock
        next_t = start + rows * period_s
        yield Batch([Block(kind, source, track, start + np.arange(rows) * period_s, {"x": x}, meta)])


def _zmq_payloads(feed: Feed) -> Iterator[bytes]:
    """The last frame of each message. The socket is rebuilt after silence: ZeroMQ gives up on some broken links."""
    host = f"[{feed.host}]" if sockets.is_ipv6(feed.host) else feed.host
    with zmq.Context() as context:
        while not feed.stop.is_set():
            with sockets.new_socket(context, zmq.SUB) as subscriber:
                subscriber.linger, heard = 0, time.monotonic()
                subscriber.subscribe(b"")
                sockets.connect(subscriber, f"tcp://{host}:{feed.port}")
                while not feed.stop.is_set() and time.monotonic() - heard < SILENCE_S:
                    if subscriber.poll(round(POLL_S * 1000)):
                        heard = time.monotonic()
                        yield subscriber.recv_multipart()[-1]


_SCHEMES: dict[str, Callable[[Feed], Iterator[Batch]]] = {"udp": _udp, "sbs": _sbs, "gnuradio": _gnuradio}
