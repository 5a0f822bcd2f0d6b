"""The output socket: results for all subscribers, and the present state for one that asks."""

import zmq

from nctr.engine.results import Results
from nctr.engine.transport import wire

QUEUE_MESSAGES = 2000  # for each subscriber; with `wire.MAX_RESULTS_BYTES`, this bounds what a stalled one costs
MAX_REQUESTS = 64  # for the state, answered at one time
MAX_NOTICES = 10_000  # of subscriptions, read at one time
_NO_ROWS = wire.encode_results(Results.empty())
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)  # plain integers are quicker to pass


class Publisher:
    def __init__(self, socket: zmq.Socket) -> None:
        """Takes an XPUB that is not yet bound."""
        self._socket, self._seq, self.stalls = socket, 0, 0
        socket.sndhwm, socket.maxmsgsize, socket.xpub_nodrop, socket.xpub_verbose = QUEUE_MESSAGES, 4096, 1, 1

    def results(self, encoded: bytes) -> None:
        self._send(wire.RESULTS_TOPIC, wire.numbered(encoded, self._seq))
        self._seq += 1

    def requests(self) -> list[bytes]:
        """The topics on which subscribers have asked for the state. Those that only say hello are answered."""
        topics: dict[bytes, None] = {}
        for _ in range(MAX_NOTICES):
            if len(topics) >= MAX_REQUESTS or not self._socket.poll(0):
                break
            if (notice := self._socket.recv()).startswith(b"\x01" + wire.STATE_TOPIC):
                topics[notice[1:]] = None
            elif notice.startswith(b"\x01" + wire.HELLO_TOPIC):
                self.state([notice[1:]], _NO_ROWS)
        return list(topics)

    def state(self, topics: list[bytes], encoded: bytes) -> None:
        payload = wire.numbered(encoded, self._seq)
        for topic in topics:
            self._send(topic, payload)

    def _send(self, topic: bytes, payload: bytes) -> None:
        """A full queue is noticed, and then passed over: ZeroMQ leaves it out until it has room again."""
        try:
            self._socket.send(topic, _NOBLOCK | _MORE)
            self._socket.send(payload, _NOBLOCK)
        except zmq.Again:
            self.stalls += 1
            self._socket.xpub_nodrop = 0
            self._socket.send_multipart([topic, payload])
            self._socket.xpub_nodrop = 1
