"""The steps that the peers share: nctr's own preprocessing and ONNX session, and the plainest code for the rest."""

import json
import sys
from typing import NamedTuple

import msgspec
import numpy as np
import zmq

from nctr.engine.bundle import Bundle
from nctr.engine.model import Model
from nctr.engine.recognizers.hrrp.profiles import prepare
from nctr.engine.transport import sockets, wire
from nctr.engine.transport.wire import Array

BATCH_MESSAGES = 512  # and kilobytes
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)


class _Message(msgspec.Struct, gc=False):
    track: list[str]
    t: list[float]
    columns: dict[str, Array]


class Rows(NamedTuple):
    track: list[str]
    t: list[float]
    values: np.ndarray


class Job:
    def __init__(self) -> None:
        bundle = Bundle.read(sys.argv[1])
        self.model, self._cells = Model.checked(bundle), bundle.manifest.accepts["cells"]
        self._decode = msgspec.msgpack.Decoder(_Message).decode
        self.scores(Rows([], [], np.ones((1, self._cells), np.float32)))

    def decode(self, payloads: list[bytes]) -> Rows:
        track: list[str] = []
        t: list[float] = []
        data = []
        for message in map(self._decode, payloads):
            track += message.track
            t += message.t
            data.append(message.columns["x"].data)
        return Rows(track, t, np.frombuffer(b"".join(data), np.float32).reshape(-1, self._cells))

    def scores(self, rows: Rows) -> Rows:
        return rows._replace(values=self.model({"x": prepare(np.abs(rows.values), self._cells).x}))


def encode(rows: Rows) -> bytes:
    return wire.encode({"track": rows.track, "t": rows.t, "columns": {"scores": Array.of(rows.values)}})


def announce(**endpoints: str) -> None:
    print(json.dumps({"event": "ready", **endpoints}), file=sys.stderr, flush=True)


class Link:
    """The sockets, on free loopback ports."""

    def __init__(self) -> None:
        context = zmq.Context()
        self.inbound, self._outbound = sockets.new_socket(context, zmq.SUB), sockets.new_socket(context, zmq.PUB)
        self.inbound.subscribe(b"")
        anywhere = "tcp://127.0.0.1:*"
        announce(input=sockets.bind(self.inbound, anywhere), output=sockets.bind(self._outbound, anywhere))

    def receive(self, wait: bool = True) -> list[bytes]:
        """The payloads that have queued, up to about a batch of rows."""
        payloads: list[bytes] = []
        receive, size = self.inbound.recv, 0
        try:
            while size < 1024 * BATCH_MESSAGES:
                receive(0 if wait and not payloads else _NOBLOCK)
                payloads.append(payload := receive())
                size += len(payload)
        except zmq.Again:
            pass
        return payloads

    def publish(self, rows: Rows) -> None:
        self._outbound.send(wire.RESULTS_TOPIC, _MORE)
        self._outbound.send(encode(rows))
