"""The limit for any ZeroMQ service: receive, decode, infer, publish. No checks, preprocessing or fusion."""

import json
import sys

import msgspec
import numpy as np
import zmq

from nctr.engine import sockets, wire
from nctr.engine.bundle import Bundle
from nctr.engine.model import Model
from nctr.engine.wire import Array

BATCH_ROWS = 512


class _Message(msgspec.Struct, gc=False):
    track: list[str]
    t: list[float]
    columns: dict[str, Array]


def serve(bundle: Bundle) -> None:
    model, cells = Model.checked(bundle), bundle.manifest.accepts["cells"]
    context = zmq.Context()
    inbound, outbound = sockets.new_socket(context, zmq.SUB), sockets.new_socket(context, zmq.PUB)
    inbound.subscribe(b"")
    endpoints = {
        name: sockets.bind(one, "tcp://127.0.0.1:*") for name, one in (("input", inbound), ("output", outbound))
    }
    print(json.dumps({"event": "ready", **endpoints}), file=sys.stderr, flush=True)
    decode, receive, no_wait, more = (
        msgspec.msgpack.Decoder(_Message).decode,
        inbound.recv,
        int(zmq.NOBLOCK),
        int(zmq.SNDMORE),
    )
    while True:
        track: list[str] = []
        t: list[float] = []
        data = []
        try:
            while len(track) < BATCH_ROWS:
                receive(no_wait if track else 0)
                message = decode(receive())
                track += message.track
                t += message.t
                data.append(message.columns["x"].data)
        except zmq.Again:
            pass
        scores = model({"x": np.frombuffer(b"".join(data), np.float32).reshape(-1, cells)})
        outbound.send(wire.RESULTS_TOPIC, more)
        outbound.send(wire.encode({"track": track, "t": t, "columns": {"scores": Array.of(scores)}}))


if __name__ == "__main__":
    serve(Bundle.read(sys.argv[1]))
