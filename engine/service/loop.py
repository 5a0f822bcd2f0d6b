"""The service's loop: read whatever has queued, apply it, publish. It never waits to fill a batch."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import zmq

from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.service import systemd
from nctr.engine.service.engines import Engines
from nctr.engine.service.guard import SHARDS, Guard
from nctr.engine.service.http import HttpServer
from nctr.engine.service.logs import BoundedLog, json_logger
from nctr.engine.service.metrics import Tally, added, tally
from nctr.engine.service.publisher import Publisher
from nctr.engine.service.single import Single
from nctr.engine.service.waiting import Waiter
from nctr.engine.transport import sockets, wire
from nctr.engine.transport.decoder import Decoder
from nctr.engine.transport.receiver import MAX_MESSAGES

READ_S = 0.04  # the longest that reading may keep the loop from processing
TICK_S = 0.1
BLOCKED_S = 1e-4  # a wait that takes less found messages there already
DRAIN_S = 2.0  # the longest that a stop goes on reading
AWAY_S, STUCK_S = 2.0, 10.0  # a shard that is silent for the first is not ready; a loop, for the second, is stuck
GIVEN_UP_S = 120.0  # and a shard that has not come back by then makes the service unhealthy
PAUSE_BYTES = 2**22  # queued from backpressured senders, above which they are asked to wait
MESSAGE_REASONS = ("frames", "topic", "malformed", "version", "dtype", "shape", "limit", "unexpected")


class Service:
    """`run` serves until `stop` is called. Any thread or a signal handler may call all else."""

    def __init__(self, config: Config, record: Path | None = None) -> None:
        self._config, self._record = config, record
        self._log, self._waiter = json_logger(), Waiter()
        self._warnings = BoundedLog(self._log)
        self._calls: deque[Callable[[], object]] = deque()  # from other threads
        self._ticked, self._quiet_s, self._state_due = time.monotonic(), 0.0, 0.0
        self._drained_at = self._ticked
        self._stopping = self._paused = self._is_behind = self.serving = False

    def stop(self) -> None:
        self._stopping = True
        self._waiter.wake()

    def reload(self) -> None:
        """Read the bundles and the allowed keys again."""
        self._soon(self._reload)

    @property
    def ready(self) -> bool:
        return self.serving and self._quiet_s < AWAY_S

    @property
    def healthy(self) -> bool:
        return not self.serving or (time.monotonic() - self._ticked < STUCK_S and self._quiet_s < GIVEN_UP_S)

    def tally(self) -> Tally:
        return self._on_loop(self._tally)

    def tracks(self) -> Iterator[bytes]:
        """Every live track as encoded results, a page at a time, so that the loop is never held for long."""
        for engine in range(self._engines.count):
            page: int | None = 0
            while page is not None and (answer := self._ask(page, engine)):
                encoded, page = answer
                yield encoded

    def explain(self, track: str) -> dict[str, Any] | None:
        return self._ask(track)

    def _ask(self, question: str | int, engine: int = 0) -> Any:
        return self._on_loop(lambda: self._engines.ask(question, engine)).result(STUCK_S)

    def run(self) -> None:
        with ExitStack() as stack:
            self._open(stack)
            busy = False
            while not self._stopping:
                if not busy:
                    self._wait()
                busy = self._read() | self._engines.work()
                for _ in range(len(self._calls)):
                    self._calls.popleft()()
                if (now := time.monotonic()) - self._ticked >= TICK_S:
                    self._tick(now)
            self.serving = False
            systemd.notify("STOPPING=1")
            deadline = time.monotonic() + DRAIN_S
            while self._read() and time.monotonic() < deadline:
                self._engines.work()
            self._engines.finish()
            self._log.info("stopped")

    def _open(self, stack: ExitStack) -> None:
        config, settings = self._config, self._config.service
        stack.callback(self._waiter.close)
        self._guard = guard = Guard(config.security)
        for address in (settings.metrics, settings.input, settings.output, settings.link):
            guard.check(address)
        http = HttpServer(settings.metrics, self, BoundedLog(self._log))
        stack.callback(http.close)
        context = stack.enter_context(zmq.Context())
        stack.callback(guard.close)

        def new_socket(kind: int) -> zmq.Socket:
            return stack.enter_context(sockets.new_socket(context, kind))

        self._publisher = Publisher(publishing := new_socket(zmq.XPUB))
        output = guard.bind(publishing, settings.output)
        self._engines: Engines
        shared = stack, config, self._record, self._log, self._publisher.results
        if settings.cluster or (settings.shards or 1) > 1:
            from nctr.engine.service.shards.pool import Shards

            self._waiter.watch(link := new_socket(zmq.ROUTER))
            self._engines = Shards(*shared, link, guard.bind(link, settings.link, SHARDS), lambda: self._stopping)
        else:
            self._engines = Single(*shared, self._waiter.wake)

        # Sensors take the subscription as the sign that they can send, so it comes last.
        self._input = new_socket(zmq.SUB)
        self._input.maxmsgsize, self._input.rcvhwm = wire.MAX_MESSAGE_BYTES, MAX_MESSAGES
        self._decoder = Decoder(self._input, self._engines.kinds, self._report_message)
        self._decoder.read()  # compiles its kernels
        self._input.subscribe(b"")
        self._waiter.watch(self._input)
        source = guard.bind(self._input, settings.input)
        self._ticked = self._drained_at = time.monotonic()
        self.serving = True
        self._log.info("ready", models=self._engines.versions, input=source, output=output, metrics=http.address)
        systemd.notify("READY=1")

    def _wait(self) -> None:
        """The socket is empty for as long as this blocks."""
        start = time.monotonic()
        self._waiter.wait(round(1000 * TICK_S))
        if (now := time.monotonic()) - start > BLOCKED_S:
            self._drained_at = now

    def _read(self) -> bool:
        """Move messages from the socket to the queue. Returns whether the socket may hold more."""
        start = now = time.monotonic()
        backlog, max_wait_s = self._engines.queues.backlog, self._config.service.max_wait_s
        while now - start < READ_S:
            # These messages have come since the socket was last empty, and have waited half that time on average.
            unseen_s = now - self._drained_at
            is_flooded = self._is_behind and unseen_s > max_wait_s / 2
            must_catch_up = is_flooded or (backlog.is_overloaded(now) and unseen_s > max_wait_s / 10)
            batch, size, waits, shed = self._decoder.read(skim=must_catch_up)
            arrived = now - min(unseen_s / 2, max_wait_s)
            if True in waits and False in waits:
                for backpressured in (False, True):
                    part = batch.only([one == backpressured for one in waits])
                    backlog.put(part, arrived, size * len(part) // len(batch), backpressured)
            elif waits:
                backlog.put(batch, arrived, size, waits[0])
            for (kind, source), rows in shed.items():
                backlog.count_shed(kind, source, rows)
                backlog.overload(now)
            if self._paused or True in waits:
                self._pace()
            if self._decoder.receiver.drained:
                self._drained_at, self._is_behind = now, False
                return False
            now = time.monotonic()
        self._is_behind = True
        return True

    def _pace(self) -> None:
        queued = self._engines.queues.backlog.backpressured_bytes
        if self._paused != (pause := queued > (PAUSE_BYTES / 2 if self._paused else PAUSE_BYTES)):
            self._paused = pause
            (self._input.subscribe if pause else self._input.unsubscribe)(wire.PAUSE_TOPIC)

    def _tick(self, now: float) -> None:
        self._engines.tick(now)
        self._decoder.allow(self._engines.kinds)
        self._ticked, self._quiet_s = now, self._engines.quiet_s
        if now >= self._state_due and (topics := self._publisher.requests()):
            self._state_due = math.inf
            self._give_state(topics, now, 0, 0)
        if self.healthy:
            systemd.notify("WATCHDOG=1")

    def _give_state(self, topics: list[bytes], asked: float, engine: int, page: int) -> None:
        """One page. The next is asked for once the loop has had its turn."""

        def publish(answer: Future[Any]) -> None:
            encoded, following = answer.result() or (None, None)
            if encoded:
                self._publisher.state(topics, encoded)
            if following is not None or engine + 1 < self._engines.count:
                self._soon(partial(self._give_state, topics, asked, engine + (following is None), following or 0))
            else:
                self._state_due = asked + 10 * (time.monotonic() - asked)  # so asking takes a tenth of the time at most

        self._engines.ask(page, engine).add_done_callback(publish)

    def _reload(self) -> None:
        self._guard.reload(self._log)
        self._engines.reload()

    def _report_message(self, source: str, error: Rejected) -> None:
        self._warnings.warn("message rejected", source, error.reason, detail=str(error)[:300])

    def _tally(self) -> Tally:
        decoder = self._decoder
        return added(
            {("subscriber_stalls",): self._publisher.stalls, ("keys_refused",): self._guard.refused},
            self._engines.tally(),
            self._engines.queues.tally(),
            tally("messages_rejected", dict.fromkeys(MESSAGE_REASONS, 0) | decoder.rejected),
            tally("messages_lost", decoder.losses.messages),
            tally("rows_lost", decoder.losses.rows),
        )

    def _soon(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        self._waiter.wake()

    def _on_loop(self, call: Callable[[], Any]) -> Any:
        """Raises TimeoutError if the loop is stuck. What the call raises is raised here, and not in the loop."""
        future: Future[Any] = Future()

        def answer() -> None:
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

        self._soon(answer)
        return future.result(STUCK_S)
