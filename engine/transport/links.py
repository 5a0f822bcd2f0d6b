"""Which key each of a listening socket's links has shown, so that one key's links can be ended.

ZeroMQ does not say. Its monitor names each link's file descriptor, and its authenticator is asked about a key from an
address. So a key is put on every link that could have asked, and taken off those that prove not to have.
A link's own key is thus always among its `keys`, and it is nearly always the only one.
"""

import os
import socket as stdlib
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import zmq
from zmq.utils.monitor import recv_monitor_message

# By ZeroMQ's RFCs 23 and 26, a server sends a greeting of 64 bytes and a WELCOME of 170 before it asks about a key.
# Then comes an ERROR of 12 bytes or a READY of at least 32, so only a link that was admitted has been sent this many.
ADMITTED_BYTES = 64 + 170 + 32
ANSWER_S = 0.25  # for an answer to reach its link, which may have closed. Other requests wait meanwhile.
LOOK_S = 0.0002
_TCP_INFO = struct.Struct("=200xQQ")  # Linux's tcpi_bytes_sent and tcpi_bytes_retrans
_CREDENTIALS = struct.Struct("=iII")  # Linux's struct ucred: pid, uid and gid


@dataclass(eq=False)
class Link:
    descriptor: int
    inode: int | None = None  # a descriptor's number is used again once it is closed
    origin: str = ""  # how the address ends that the authenticator is given for it; empty if that is not known
    is_counted: bool = False  # whether the system says how many bytes it has been sent
    has_asked: bool = False  # for certain, so that no later key can be its own
    keys: set[bytes] = field(default_factory=set)

    @classmethod
    def accepted(cls, descriptor: int) -> "Link":
        link = cls(descriptor)
        with suppress(OSError):
            link.inode = os.fstat(descriptor).st_ino
            with link._borrowed() as stream:
                if stream.family != stdlib.AF_UNIX:
                    link.origin = stream.getpeername()[0].partition("%")[0]
                    link.is_counted = sys.platform == "linux" and len(_tcp_info(stream)) == _TCP_INFO.size
                elif sys.platform == "linux":
                    credentials = stream.getsockopt(stdlib.SOL_SOCKET, stdlib.SO_PEERCRED, _CREDENTIALS.size)
                    link.origin = ":{1}:{2}:{0}".format(*_CREDENTIALS.unpack(credentials))
        return link

    def is_admitted(self) -> bool:
        """True only where that is certain."""
        if self.is_counted:
            with suppress(OSError, struct.error), self._borrowed() as stream:
                sent, again = _TCP_INFO.unpack(_tcp_info(stream))
                return sent - again >= ADMITTED_BYTES and self._is_open()
        return False

    def end(self) -> bool:
        """ZeroMQ then finds the link broken, and closes it. Returns whether it was still up."""
        with suppress(OSError), self._borrowed() as stream:
            if self._is_open():
                stream.shutdown(stdlib.SHUT_RDWR)
                return True
        return False

    def _is_open(self) -> bool:
        return os.fstat(self.descriptor).st_ino == self.inode

    @contextmanager
    def _borrowed(self) -> Iterator[stdlib.socket]:
        """Not a copy of the descriptor, which could not be had when strangers have used them all up."""
        stream = stdlib.socket(fileno=self.descriptor)
        try:
            yield stream
        finally:
            stream.detach()


def _tcp_info(stream: stdlib.socket) -> bytes:
    return stream.getsockopt(stdlib.IPPROTO_TCP, stdlib.TCP_INFO, _TCP_INFO.size)


class Links:
    """Takes a socket that is not yet bound. Any thread may call `allow_only`; the rest is for the authenticator."""

    def __init__(self, socket: zmq.Socket, allowed: frozenset[bytes]) -> None:
        self._socket, self._allowed, self._lock = socket, allowed, threading.Lock()
        self._open: dict[int, Link] = {}
        self._departed: list[Link] = []  # closed, but a request of theirs may still be queued
        self.monitor = socket.context.socket(zmq.PAIR)
        self.monitor.rcvhwm = 0  # a full monitor would stop all of ZeroMQ's traffic
        socket.monitor(address := f"inproc://links-{id(self)}", zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self.monitor.connect(address)

    def follow(self) -> None:
        """ZeroMQ reports a link before it asks about it, and its end before it closes the descriptor."""
        with self._lock:
            new = set()  # if one of these has closed already, its origin may be that of its descriptor's next link
            while self.monitor.poll(0):
                event = recv_monitor_message(self.monitor)
                descriptor = int(event["value"])
                if (link := self._open.pop(descriptor, None)) and not link.has_asked:
                    self._departed.append(Link(descriptor, origin="" if descriptor in new else link.origin))
                if event["event"] == zmq.EVENT_ACCEPTED:
                    self._open[descriptor] = Link.accepted(descriptor)
                    new.add(descriptor)

    def forget_departed(self) -> None:
        """Call this when no request is queued."""
        self._departed.clear()

    def decide(self, key: bytes, address: str, answer: Callable[[bool], None]) -> None:
        """Answer a request about a key, and note which links it may have come from."""
        self.follow()
        with self._lock:
            askers = self._possible_askers(address)
            is_allowed = bool(askers) and key in self._allowed  # a link that is not known could never be ended
            earlier = {link: set(link.keys) for link in askers}
            for link in askers:
                link.has_asked = len(askers) == 1
                link.keys |= {key} if is_allowed else set()
            answer(is_allowed)
        if is_allowed and len(askers) > 1 and (admitted := _first_admitted(askers)):
            with self._lock:
                if not earlier[admitted]:  # so it was this answer that admitted it, and no other
                    for link in set(askers) - {admitted}:
                        link.keys = earlier[link]

    def _possible_askers(self, address: str) -> list[Link]:
        for link in self._open.values():
            link.has_asked = link.has_asked or link.is_admitted()
        waiting = [link for link in (*self._open.values(), *self._departed) if not link.has_asked]
        nearby = [link for link in waiting if address.partition("%")[0].endswith(link.origin)]
        return nearby if any(link.origin for link in nearby) else waiting  # the address may be written another way

    def allow_only(self, allowed: frozenset[bytes]) -> list[Link]:
        """Allow these keys alone, and end every link that may have another. Returns those that it ended."""
        with self._lock:
            withdrawn, self._allowed = self._allowed - allowed, allowed
            return [link for link in self._open.values() if link.keys & withdrawn and link.end()]

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
        self.monitor.close(linger=0)


def _first_admitted(links: list[Link]) -> Link | None:
    deadline = time.monotonic() + ANSWER_S
    while any(link.is_counted for link in links) and time.monotonic() < deadline:
        if admitted := next(filter(Link.is_admitted, links), None):
            return admitted
        time.sleep(LOOK_S)
    return None
