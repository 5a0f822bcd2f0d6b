"""The model behind mosec, a batching server. It speaks HTTP, and keeps no state for tracks."""

import os
import socket
import sys

import msgspec
from mosec import Server, Worker

from nctr.tools.bench.peers.job import BATCH_MESSAGES, Job, Rows, announce, encode


class _Rows(msgspec.Struct):
    t: list[float]


class Classifier(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._job, self._count = Job(), msgspec.msgpack.Decoder(_Rows).decode
        announce(input=f"http://127.0.0.1:{os.environ['MOSEC_PORT']}")

    def deserialize(self, data: bytes) -> bytes:
        return data

    def serialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: list[bytes]) -> list[bytes]:
        track, t, scores = self._job.scores(self._job.decode(data))
        answers, start = [], 0
        for payload in data:
            own = slice(start, start := start + len(self._count(payload).t))
            answers.append(encode(Rows(track[own], t[own], scores[own])))
        return answers


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        os.environ["MOSEC_PORT"] = str(free.getsockname()[1])
    sys.argv += ["--address", "127.0.0.1", "--port", os.environ["MOSEC_PORT"], "--log-level", "error"]
    sys.argv += ["--timeout", "30000"]
    server = Server()
    server.append_worker(Classifier, num=1, max_batch_size=BATCH_MESSAGES // 4, max_wait_time=1)
    server.run()
