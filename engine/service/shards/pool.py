"""Tracks spread over shards. Threads here, or a Dask cluster, start them and start them again."""

import math
import secrets
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import zmq
from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from nctr.engine.block import CONTROL, Batch
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.service.backlog import Waiting
from nctr.engine.service.logs import Log
from nctr.engine.service.metrics import METRICS, Tally, added
from nctr.engine.service.queues import Queues
from nctr.engine.service.shards import cluster
from nctr.engine.service.shards.router import Router, Step
from nctr.engine.service.shards.worker import Hello, Orders, Report, decode_rows, encode_rows, launch
from nctr.engine.transport.wire import DECODE_ERRORS

IN_FLIGHT = 3  # batches to one shard; the rest wait here, where they can be shed
SLOW_S = 1.0  # live rows do not wait for a shard that has had a batch for this long
OUTBOX_BYTES = 2**24  # of ends and links that wait for such a shard, or for one that is away
GUESTS_S = 10.0  # between two questions about them
GONE_S = 15.0  # a shard that has been silent for this long is no longer waited for
RELAUNCH_S = 1.0  # the least time between two starts of one shard
MAX_HELLO_BYTES = 2**16


@dataclass(eq=False)
class _Shard:
    task: Any = None  # a future that is done when the process has ended
    launched: float = -math.inf
    identity: bytes | None = None
    heard: float = field(default_factory=time.monotonic)
    report: Report | None = None
    failure: str = ""
    greeted: bool = False
    stopped: bool = False
    sent: deque[tuple[Waiting, float]] = field(default_factory=deque)
    asked: deque[Future[Any]] = field(default_factory=deque)
    outbox: list[tuple[Waiting, int]] = field(default_factory=list)  # with their stamps

    def is_slow(self, now: float) -> bool:
        return not self.identity or (len(self.sent) >= IN_FLIGHT and now - self.sent[0][1] > SLOW_S)


@dataclass
class _Sending:
    """A batch that is on its way to the shards. There is one of live rows at a time, and one of backpressured ones."""

    waiting: Waiting
    steps: Iterator[Step]
    stamp_ns: int = 0  # of its latest step
    departing: set[int] = field(default_factory=set)
    since: float = 0.0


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
        self.queues, self.count, self._router = Queues(config, log), count, Router(count, config.id_prefixes())
        self._shards, self._backlog = [_Shard() for _ in range(count)], self.queues.backlog
        self._sending: dict[bool, _Sending] = {}  # by whether it is backpressured
        self._models = encode(None)  # the bundles that were last loaded
        self._stamp_ns, self._guests_due = 0, 0.0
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

    def work(self) -> bool:
        for _ in range(16 * len(self._shards)):
            try:
                self._hear(*self._link.recv_multipart(zmq.NOBLOCK)[:3])
            except zmq.Again:
                break
        now = time.monotonic()
        for shard in self._shards:
            while shard.outbox and shard.report and not shard.is_slow(now):
                self._send(shard, *shard.outbox.pop(0), now)
        for sending in list(self._sending.values()):
            self._go_on(sending, now)
        while waiting := self._next(now):
            self._sending[waiting.backpressured] = sending = _Sending(waiting, self._router.steps(waiting.batch))
            self._go_on(sending, now)
        return False  # what is left waits for a shard's word, which wakes the loop

    def _all_are_there(self) -> bool:
        return all(shard.identity and shard.report for shard in self._shards)

    def _next(self, now: float) -> Waiting | None:
        if not self._backlog or any(len(one.sent) >= IN_FLIGHT and not one.is_slow(now) for one in self._shards):
            return None
        are_ready = all(one.report and not (one.report.is_busy or one.is_slow(now)) for one in self._shards)
        return self._backlog.pop(now, False not in self._sending, are_ready and True not in self._sending)

    def _go_on(self, sending: _Sending, now: float) -> None:
        backpressured = sending.waiting.backpressured
        while not sending.departing or (not backpressured and now - sending.since > SLOW_S):
            if (step := next(sending.steps, None)) is None:
                del self._sending[backpressured]
                return
            sending.stamp_ns, sending.since = self._deal(step.parts, sending.waiting, now), now
            sending.departing = {number for number in step.departing if self._shards[number].identity}

    def _pass_on(self, shard: _Shard, departed: Batch) -> None:
        now, backpressured = time.monotonic(), False
        for sending in self._sending.values():
            if sending.stamp_ns == departed.stamp_ns:
                sending.departing.discard(self._shards.index(shard))
                backpressured = sending.waiting.backpressured
        self._deal(self._router.arrivals(departed.blocks), Waiting(departed, now, 0, backpressured), now)

    def _deal(self, parts: list[Batch], whole: Waiting, now: float) -> int:
        """Returns the stamp that they are given. It leaves room for what the shards apply in between."""
        self._stamp_ns = max(time.time_ns(), self._stamp_ns + 2)
        for shard, part in zip(self._shards, parts):
            if shard.report and (whole.backpressured or not (shard.is_slow(now) or shard.outbox)):
                self._send(shard, whole._replace(batch=part), self._stamp_ns, now)
                continue
            has_room = sum(waiting.bytes for waiting, _ in shard.outbox) < OUTBOX_BYTES
            is_kept = [has_room and block.kind in CONTROL for block in part.blocks]
            self._backlog.lose(part.only([not one for one in is_kept]))
            if len(kept := part.only(is_kept)):
                size = 4096 + sum(block.nbytes for block in kept.blocks)
                shard.outbox.append((whole._replace(batch=kept, bytes=size), self._stamp_ns))
        return self._stamp_ns

    def _send(self, shard: _Shard, waiting: Waiting, stamp_ns: int, now: float) -> None:
        if waiting.batch.blocks:
            self._tell(shard, b"rows", encode_rows(waiting.batch, stamp_ns, waiting.backpressured))
            shard.sent.append((waiting, now))

    def tick(self, now: float) -> None:
        for number, shard in enumerate(self._shards):
            if shard.task is None or (shard.task.done() and now - shard.launched > RELAUNCH_S):
                self._forget(shard)
                orders = msgspec.json.encode(replace(self._orders, shard=number))
                shard.task, shard.launched = self._start(number, orders), now
            elif now - shard.heard > GONE_S:  # without pings it ends, if it ever wakes
                self._forget(shard)
        self._tell_all(b"ping")
        is_idle = not self._sending and all(shard.report and not shard.report.is_busy for shard in self._shards)
        if self._router.guests and now >= self._guests_due and is_idle and not any(one.sent for one in self._shards):
            self._guests_due = now + GUESTS_S
            self._router.ask_for_guests()
            self._tell_all(b"guests")

    def reload(self) -> None:
        self._tell_all(b"reload")

    def ask(self, question: str | int, engine: int = 0) -> Future[Any]:
        shard = self._shards[self._router.homes([question])[0] if isinstance(question, str) else engine]
        answer: Future[Any] = Future()
        if shard.identity:
            self._tell(shard, b"ask", encode(question))
            shard.asked.append(answer)
        else:
            answer.set_result(None)
        return answer

    def tally(self) -> Tally:
        return added(self._retired, *(shard.report.tally for shard in self._shards if shard.report))

    def finish(self) -> None:
        self._await(lambda shard: bool(shard.sent or self._sending or (self._backlog and self._all_are_there())))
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
        if verb == b"hello" and len(body) < MAX_HELLO_BYTES and (hello := self._trusted(body)):
            self._greet(identity, hello)
        elif verb == b"knock" and len(body) < MAX_HELLO_BYTES and self._trusted(body):
            self._link.send_multipart([identity, b"models", self._models])
        if (shard := self._by_identity.get(identity)) is None:
            return
        shard.heard = time.monotonic()
        if verb == b"results":
            self._publish(body)
        elif verb == b"done" and shard.report:
            latest = decode(body, type=Report)
            shard.report.tally, shard.report.is_busy = shard.report.tally | latest.tally, latest.is_busy
            self._backlog.costs.byte_s |= {(kind, size): byte_s for kind, size, byte_s in latest.costs}
            self.queues.done(*shard.sent.popleft(), shard.heard)
        elif verb == b"departed":
            self._pass_on(shard, decode_rows(body)[0])
        elif verb == b"guests":
            self._router.hear_of_guests(self._shards.index(shard), decode(body))
        elif verb == b"models":
            self._models = body
        elif verb == b"answer":
            shard.asked.popleft().set_result(decode(body))
        elif verb == b"tally":
            shard.report = decode(body, type=Report)
        elif verb == b"stopped":
            self._forget(shard)
            shard.stopped = True

    def _trusted(self, body: bytes) -> Hello | None:
        try:
            hello = decode(body, type=Hello)
        except DECODE_ERRORS:
            return None
        return hello if secrets.compare_digest(hello.token.encode(), self._orders.token.encode()) else None

    def _greet(self, identity: bytes, hello: Hello) -> None:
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
            self._backlog.lose(shard.sent.popleft()[0].batch)
        while shard.asked:
            shard.asked.popleft().set_result(None)
        for sending in self._sending.values():
            sending.departing.discard(self._shards.index(shard))

    def _tell_all(self, verb: bytes) -> None:
        for shard in self._shards:
            if shard.identity:
                self._tell(shard, verb)

    def _tell(self, shard: _Shard, verb: bytes, body: bytes = b"") -> None:
        self._link.send_multipart([shard.identity or b"", verb, body])
