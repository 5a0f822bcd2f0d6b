"""Publish observations to a running engine, with every row accounted for."""

import contextlib
import math
import secrets
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, cast

import zmq

from nctr.engine import links
from nctr.engine.block import END, LINK, TO, Block
from nctr.engine.config import ServiceConfig
from nctr.engine.errors import NctrError
from nctr.engine.limits import MAX_NAME
from nctr.engine.transport import sockets, wire

LOOK_S = 0.001  # between two looks at what the engine has said
BACKPRESSURED_QUEUE = 64  # messages
LARGE_BYTES, MAX_QUEUED_BYTES = 2**15, 2**28  # a message of the first size counts towards the second
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)


class Sensor:
    """A connection for one source, or through `send_block` for many. One thread may use it at a time.

    It waits up to `timeout_s` for the engine, so that the first row is not lost, and reconnects by itself.
    It then never blocks: a full queue drops rows and counts them in `rows_dropped`. With `wait`, for data
    that is not live, it goes at the engine's pace instead, and the engine sheds none of its rows.
    `key` is its secret key file, where the engine wants one.
    """

    def __init__(
        self,
        source: str = "sensor",
        endpoint: str = ServiceConfig().input,
        *,
        timeout_s: float = 30.0,
        wait: bool = False,
        key: str | Path | None = None,
    ) -> None:
        self.source, self.endpoint, self.wait = source, endpoint, wait
        self.rows_sent = self.rows_dropped = 0  # the dropped ones are among the sent
        self._sent: dict[str, list[int]] = {}  # each source's messages and rows
        self._flags = 0 if wait else _NOBLOCK
        self._extra = {"sender": secrets.randbits(32)} | ({"wait": True} if wait else {})
        self._large: deque[tuple[zmq.MessageTracker, int]] = (
            deque()
        )  # messages that may still be queued, and their sizes
        self._large_bytes = 0
        self._timeout_ms, self._paused, self._look_at = round(timeout_s * 1000), False, 0.0
        self._context = zmq.Context()
        self._socket = sockets.new_socket(self._context, zmq.XPUB)
        self._socket.xpub_nodrop, self._socket.xpub_verbose, self._socket.sndtimeo = 1, 1, self._timeout_ms
        if wait:
            self._socket.sndhwm = BACKPRESSURED_QUEUE
        try:
            sockets.connect(self._socket, endpoint, key)
            if not self._socket.poll(self._timeout_ms):  # the engine's subscription
                raise sockets.no_answer(endpoint, timeout_s, key)
        except BaseException:
            self._context.destroy(linger=0)
            raise

    def send(self, kind: str, track: Any, t: Any, meta: Mapping[str, Any] | None = None, **columns: Any) -> bool:
        """Send rows, as `Block` takes them. Returns whether all of them were queued."""
        return self.send_block(Block(kind, self.source, track, t, columns, meta))

    def end(self, track: Any) -> bool:
        """Say that the tracker has dropped one track or several."""
        return self.send_block(Block(END, self.source, track))

    def link(self, track: Any, to: Any, how: str) -> bool:
        """Say that the tracker has merged tracks into others, split them, or made their ids aliases."""
        links.how(block := Block(LINK, self.source, track, columns={TO: to}, meta={"how": how}))
        return self.send_block(block)

    def heartbeat(self) -> None:
        """Send no rows. From this the engine learns of a loss at the end of a burst."""
        for source in list(self._sent):
            self.send_block(Block(END, source, []))

    def send_block(self, block: Block) -> bool:
        if len(block.source) > MAX_NAME:
            raise NctrError(f"a source's name is longer than {MAX_NAME} characters")
        sent, rows = self._sent.setdefault(block.source, [0, 0]), len(block)
        payload = wire.encode(
            {"v": wire.VERSION, "seq": sent[0], "rows_sent": sent[1] + rows, **wire.block_fields(block), **self._extra}
        )
        if len(payload) > wire.MAX_MESSAGE_BYTES or rows > wire.MAX_MESSAGE_ROWS:
            if rows <= 1:
                raise NctrError(f"one row is larger than a message may be, {wire.MAX_MESSAGE_BYTES} bytes")
            return self.send_block(block.take(slice(rows // 2))) & self.send_block(block.take(slice(rows // 2, None)))
        sent[:] = sent[0] + 1, sent[1] + rows
        self.rows_sent += rows
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + LOOK_S
            self._heed()
        try:
            if len(payload) < LARGE_BYTES:
                self._socket.send(wire.topic(block.kind), self._flags | _MORE)
                self._socket.send(payload, self._flags)
            else:
                self._send_large(wire.topic(block.kind), payload)
        except (zmq.Again, zmq.NotDone):
            self.rows_dropped += rows
            return False
        return True

    def _send_large(self, topic: bytes, payload: bytes) -> None:
        """ZeroMQ bounds its queue in messages, so the bytes of large ones are followed here."""
        while self._large and (self._large[0][0].done or self._large_bytes + len(payload) > MAX_QUEUED_BYTES):
            self._large[0][0].wait(self._timeout_ms / 1000 if self.wait else 0)
            self._large_bytes -= self._large.popleft()[1]
        self._socket.send(topic, self._flags | _MORE)
        frame = zmq.Frame(payload, copy=False, track=True)
        self._socket.send(frame, self._flags, copy=False)
        self._large.append((cast(zmq.MessageTracker, frame.tracker), len(payload)))
        self._large_bytes += len(payload)

    def _heed(self) -> None:
        """Follow the engine's subscriptions. ZeroMQ ends the main one only when it has given up on the link."""
        while self._socket.poll(self._timeout_ms if self._paused and self.wait else 0):
            notice = self._socket.recv()
            self._paused = notice == b"\x01" + wire.PAUSE_TOPIC
            if notice == b"\x00":
                sockets.redial(self._socket, self.endpoint)

    def close(self) -> None:
        """Give what is queued a few seconds to leave."""
        if not self._socket.closed:
            self._flags, self._socket.sndtimeo, self._look_at = 0, sockets.LINGER_MS, math.inf
            with contextlib.closing(self._socket):
                self.heartbeat()
            self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
