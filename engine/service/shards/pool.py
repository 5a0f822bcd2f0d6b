"""Tracks spread over shards. Threads here, or a Dask cluster, start them and start them again."""

import math
import secrets
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import zmq
from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.service.backlog import Backlog, Waiting
from nctr.engine.service.logs import Log
from nctr.engine.service.metrics import METRICS, Tally, added
from nctr.engine.service.queues import Queues
from nctr.engine.service.shards import cluster
from nctr.engine.service.shards.worker import Hello, Orders, Report, launch
from nctr.engine.storage.recording import encode_batch
from nctr.engine.tracks.sharding import shard_of, split

IN_FLIGHT = 3  # batches to one shard; the rest wait here, where they can be shed
GONE_S = 15.0  # a shard that has been silent for this long is no longer waited for
RELAUNCH_S = 1.0  # the least time between two starts of one shard
MAX_HELLO_BYTES = 2**16


@dataclass
class _Shard:
    backlog: Backlog
    task: Any = None  # a future that is done when the process has ended
    launched: float = -math.inf
    identity: bytes | None = None
    heard: float = field(default_factory=time.monotonic)
    report: Report | None = None
    failure: str = ""
    greeted: bool = False
    stopped: bool = False
    sent: deque[tuple[Waiting, float]] = field(default_factory=deque)
    asked: deque[Callable[[Any], None]] = field(default_factory=deque)  # what takes each answer


def _in_thread(place: int, orders: bytes) -> Future[int]:
    task: Future[int] = Future()
    threading.Thread(target=lambda: task.set_result(launch(orders)), daemon=True).start()
    return task


class Shards:
    """`link` is a ROUTER that is bound to `endpoint`. The shards are ready once this is made."""

    def __init__(
        self, stack: ExitStack, config: Config, record: Path | None, log: Log, publish: Callable[[bytes], None],
        link: zmq.Socket, endpoint: str, is_stopping: Callable[[], bool],
    ) -> None:  # fmt: skip
        self._log, self._publish, self._link = log, publish, link
        self._start: Callable[[int, bytes], Any] = _in_thread
        count = config.service.shards or 1
        if config.service.cluster:
            client = stack.enter_context(cluster.connect(config.service.cluster, config.security.network_is_trusted))
            self._start = lambda place, orders: cluster.keep_running(client, place, launch, orders)
            count = config.service.shards or cluster.workers(client)
        if not config.service.state:  # a shard that is started again still needs its tracks
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nctr-", ignore_cleanup_errors=True))
            config = replace(config, service=replace(config.service, state=folder))
            if config.service.cluster:
                log.warning("no state folder", detail="a shard that moves to another machine starts afresh")
        path = str(record.absolute()) if record else None
        self._orders = Orders(config.located(Path.cwd()), endpoint, secrets.token_hex(16), 0, count, path)
        self.queues = Queues(config, count, log)
        self._shards = [_Shard(backlog) for backlog in self.queues.backlogs]
        self._by_identity: dict[bytes, _Shard] = {}
        self._retired = added()  # the counts of shards that have died
        self._wait_until_ready(is_stopping)

    def _wait_until_ready(self, is_stopping: Callable[[], bool]) -> None:
        self.tick(time.monotonic())
        while not all(shard.report for shard in self._shards):
            ended = any(shard.task.done() for shard in self._shards)
            self._link.poll(100)
            self.work()
            self._tell_all(b"ping")
            failure = next((shard.failure for shard in self._shards if shard.failure), None)
            if failure or ended or is_stopping():
                self._tell_all(b"stop")
                raise NctrError(failure or f"a shard ended before it reached the service at {self._orders.link}")

    @property
    def kinds(self) -> Sequence[str]:
        return [kind for shard in self._shards if shard.report for kind in shard.report.kinds]

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(one for shard in self._shards if shard.report for one in shard.report.versions))

    @property
    def quiet_s(self) -> float:
        return time.monotonic() - min(shard.heard for shard in self._shards)

    def put(self, batch: Batch, arrived: float, size: int, backpressured: bool) -> None:
        for shard, part in zip(self._shards, split(batch, len(self._shards))):
            shard.backlog.put(part, arrived, 1 + size // len(self._shards), backpressured)

    def work(self) -> bool:
        for _ in range(16 * len(self._shards)):
            try:
                self._hear(*self._link.recv_multipart(zmq.NOBLOCK)[:3])
            except zmq.Again:
                break
        now = time.monotonic()
        for shard in self._shards:
            is_busy = bool(shard.report and shard.report.is_busy)
            while shard.identity and len(shard.sent) < IN_FLIGHT and (waiting := shard.backlog.pop(now, is_busy)):
                self._tell(shard, b"rows", encode_batch(waiting.batch))
                shard.sent.append((waiting, now))
        return False  # what is left waits for a shard's word, which wakes the loop

    def tick(self, now: float) -> None:
        for number, shard in enumerate(self._shards):
            if shard.task is None or (shard.task.done() and now - shard.launched > RELAUNCH_S):
                self._forget(shard)
                orders = msgspec.json.encode(replace(self._orders, shard=number))
                shard.task, shard.launched = self._start(number, orders), now
            elif now - shard.heard > GONE_S:  # without pings it ends, if it ever wakes
                self._forget(shard)
        self._tell_all(b"ping")

    def reload(self) -> None:
        self._tell_all(b"reload")

    def ask(self, track: str | None) -> Future[list[Any]]:
        shards = self._shards if track is None else [self._shards[shard_of([track], len(self._shards))[0]]]
        answers: list[Any] = []
        future: Future[list[Any]] = Future()

        def take(answer: Any) -> None:
            answers.append(answer)
            if len(answers) == len(shards):
                future.set_result([one for one in answers if one is not None])

        for shard in shards:
            if shard.identity:
                self._tell(shard, b"ask", encode(track))
                shard.asked.append(take)
            else:
                take(None)
        return future

    def tally(self) -> Tally:
        return added(self._retired, *(shard.report.tally for shard in self._shards if shard.report))

    def finish(self) -> None:
        self._await(lambda shard: bool(shard.backlog or shard.sent))
        self._tell_all(b"stop")
        self._await(lambda shard: True)
        deadline = time.monotonic() + GONE_S  # for recordings to be closed
        while any(shard.stopped and not shard.task.done() for shard in self._shards):
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)

    def _await(self, is_busy: Callable[[_Shard], bool]) -> None:
        def is_there(shard: _Shard) -> bool:
            return bool(shard.identity) and time.monotonic() - shard.heard < (
                RELAUNCH_S if shard.task.done() else GONE_S
            )

        while any(is_there(shard) and is_busy(shard) for shard in self._shards):
            self._link.poll(100)
            self.work()

    def _hear(self, identity: bytes, verb: bytes, body: bytes = b"") -> None:
        if verb == b"hello" and len(body) < MAX_HELLO_BYTES:
            self._greet(identity, body)
        if (shard := self._by_identity.get(identity)) is None:
            return
        shard.heard = time.monotonic()
        if verb == b"results":
            self._publish(body)
        elif verb == b"done" and shard.report:
            latest = decode(body, type=Report)
            shard.report.tally, shard.report.is_busy = shard.report.tally | latest.tally, latest.is_busy
            self.queues.done(*shard.sent.popleft(), shard.heard)
        elif verb == b"answer":
            shard.asked.popleft()(decode(body))
        elif verb == b"tally":
            shard.report = decode(body, type=Report)
        elif verb == b"stopped":
            self._forget(shard)
            shard.stopped = True

    def _greet(self, identity: bytes, body: bytes) -> None:
        try:
            hello = decode(body, type=Hello)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            return
        if not secrets.compare_digest(hello.token.encode(), self._orders.token.encode()):
            return
        shard = self._shards[hello.shard]
        self._forget(shard)
        shard.failure = hello.failure
        if not hello.failure:
            shard.identity, self._by_identity[identity] = identity, shard
        if shard.greeted:
            self._retired["shard_restarts",] += not hello.failure
            event = "shard failed" if hello.failure else "shard restarted"
            self._log.warning(event, shard=hello.shard + 1, detail=hello.failure or None)
        shard.greeted = True

    def _forget(self, shard: _Shard) -> None:
        """The shard is gone. What it had not finished is counted as shed."""
        self._by_identity.pop(shard.identity or b"", None)
        if shard.report:
            counts = {key: count for key, count in shard.report.tally.items() if METRICS[key[0]].type != "gauge"}
            self._retired = added(self._retired, counts)
        shard.identity = shard.report = None
        while shard.sent:
            shard.backlog.lose(shard.sent.popleft()[0].batch)
        while shard.asked:
            shard.asked.popleft()(None)

    def _tell_all(self, verb: bytes) -> None:
        for shard in self._shards:
            if shard.identity:
                self._tell(shard, verb)

    def _tell(self, shard: _Shard, verb: bytes, body: bytes = b"") -> None:
        self._link.send_multipart([shard.identity or b"", verb, body])
