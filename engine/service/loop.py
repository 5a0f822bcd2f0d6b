"""The service's loop: read whatever has queued, apply it, publish. It never waits to fill a batch."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zmq
from prometheus_client.core import Metric

from nctr.engine import sockets, wire
from nctr.engine.block import END, Batch, Block
from nctr.engine.config import Config
from nctr.engine.core import Engine
from nctr.engine.errors import NctrError, Rejected
from nctr.engine.intake import Intake
from nctr.engine.recording import Recorder
from nctr.engine.service import metrics
from nctr.engine.service.http import HttpServer
from nctr.engine.service.lane import Lane
from nctr.engine.service.logs import BoundedLog, json_logger

BATCH_ROWS = 512  # a batch is closed at this size; larger ones are no cheaper for each row
READ_S = 0.02  # the longest that reading may keep the loop from processing
TICK_S = 0.25  # between checks for silent tracks, and flushes of the recording
STUCK_S = 10.0  # without a turn of the loop
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)  # plain integers are quicker to pass


class _Waiting(NamedTuple):
    batch: Batch
    arrived: float
    bytes: int


class Service:
    """`run` serves until `stop` is called, from any thread or a signal handler."""

    def __init__(self, config: Config, record: Path | None = None) -> None:
        self._config, self._record = config, record
        self._log = json_logger()
        self._warnings = BoundedLog(self._log)
        self._lock = threading.Lock()  # the HTTP threads read the engine between batches
        self._queue: deque[_Waiting] = deque()
        self._queued_bytes = self._published = 0
        self._latency = metrics.Latency()
        self._reloads = {"done": 0, "refused": 0}
        self._marks: deque[tuple[float, int]] = deque()  # the wall clock, and the rows admitted by then
        self._recorder: Recorder | None = None
        self._turned = time.monotonic()
        self._newer: Future[Engine] | None = None
        self._stopping = self._reload_asked = self.ready = False

    def stop(self) -> None:
        self._stopping = True

    def reload(self) -> None:
        """Read the bundles again. They are checked and warmed beside the loop, and swapped in between batches."""
        self._reload_asked = True

    def run(self) -> None:
        with ExitStack() as stack:
            self._open(stack)
            next_tick = 0.0
            while not self._stopping:
                self._turned = time.monotonic()
                if self._turned >= next_tick:
                    next_tick = self._turned + TICK_S
                    self._tick(self._turned)
                    self._advance_reload()
                if self._queue or self._input.poll(1 if self._lane else 100):
                    self._read()
                    self._work()
                if self._lane:
                    self._apply(Batch(self._lane.finished()))
            self.ready = False
            self._drain()

    def _open(self, stack: ExitStack) -> None:
        settings = self._config.service
        http = HttpServer(settings.metrics, self)
        stack.callback(http.close)
        context = stack.enter_context(zmq.Context())
        self._output = stack.enter_context(sockets.new_socket(context, zmq.PUB))
        output = sockets.bind(self._output, settings.output)

        self._engine = engine = self._load()
        self._loader = stack.enter_context(ThreadPoolExecutor(1, "loader"))
        self._lane = Lane(lambda error: self._warnings.warn("slow work failed", "", "lane", detail=repr(error)))
        stack.callback(self._lane.close)
        engine.lane = self._lane.submit
        self._intake = Intake(engine.roster.kinds, self._report_message)

        # Sensors take the subscription as the sign that they can send, so it comes last.
        self._input = stack.enter_context(sockets.new_socket(context, zmq.SUB))
        self._input.maxmsgsize = wire.MAX_MESSAGE_BYTES
        self._input.subscribe(b"")
        source = sockets.bind(self._input, settings.input)
        if self._record:
            if self._record.exists():
                raise NctrError(f"{self._record} exists, and a recording never overwrites a file")
            self._recorder = Recorder(stack.enter_context(self._record.open("xb")))
            stack.callback(self._recorder.finish)
        self._turned, self.ready = time.monotonic(), True
        self._announce("ready", input=source, output=output, metrics=http.address)

    def _load(self) -> Engine:
        engine = Engine(config=self._config)
        engine.warm_up()
        return engine

    def _announce(self, event: str, **details: str) -> None:
        """Note in the recording and the log which models apply from here on."""
        bundles = [model.bundle for model in self._engine.models]
        if self._recorder:
            self._recorder.setup(self._config, self._engine.tree, bundles)
        self._log.info(event, models=[bundle.version for bundle in bundles], **details)

    def _advance_reload(self) -> None:
        if self._newer is None and self._reload_asked:
            self._reload_asked, self._newer = False, self._loader.submit(self._load)
        if self._newer is not None and self._newer.done():
            loading, self._newer = self._newer, None
            try:
                with self._lock:
                    self._engine.reload(loading.result())
            except Exception as error:  # whatever is wrong with the new bundles, the old ones go on
                self._reloads["refused"] += 1
                self._log.error("reload refused", detail=str(error))
            else:
                self._reloads["done"] += 1
                self._intake.kinds |= {wire.topic(kind): kind for kind in self._engine.roster.kinds}
                self._announce("reloaded")

    def _read(self) -> bool:
        """Move messages from the socket to the queue. Returns whether the socket may hold more."""
        receive, intake = self._input.recv, self._intake
        start = arrived = time.monotonic()
        more = True
        while more and arrived - start < READ_S:
            try:
                for _ in range(BATCH_ROWS):
                    topic = receive(_NOBLOCK, False)
                    payload = receive(_NOBLOCK, False) if topic.more else topic
                    if payload is topic or payload.more:
                        self._refuse_frames(payload)
                    else:
                        intake.add(topic.bytes, payload.buffer)
                        if intake.rows >= BATCH_ROWS:
                            break
            except zmq.Again:
                more = False
            if intake.rows:
                size = intake.bytes
                self._queue.append(_Waiting(intake.take(), arrived, size))
                self._queued_bytes += size
            arrived = time.monotonic()
        return more

    def _refuse_frames(self, second: zmq.Frame) -> None:
        frame = second
        while frame.more:
            frame = self._input.recv(copy=False)
        self._intake.refuse(Rejected("frames", "a message has two frames: a topic and a map"), second.buffer)

    def _work(self) -> None:
        """Shed what has waited too long, and apply the rest for as long as a read may take."""
        settings, start = self._config.service, time.monotonic()
        now = start
        while self._queue and now - start < READ_S:
            batch, arrived, size = self._queue.popleft()
            self._queued_bytes -= size
            if now - arrived > settings.max_wait_s or self._queued_bytes > settings.max_queue_mb * 2**20:
                batch = self._shed(batch)
            for piece in self._cut_before_ends(batch):
                self._end_slow_work(piece)
                self._apply(piece)
            now = time.monotonic()
            self._latency.observe(now - arrived, len(batch))

    def _shed(self, batch: Batch) -> Batch:
        """Count a batch's rows as shed. Its ends are kept, or a reused id would inherit a stranger's past."""
        with self._lock:
            for block in batch.blocks:
                if block.kind != END:
                    self._engine.observations[block.kind, "shed"] += len(block)
                    self._warnings.warn("rows shed", block.source, "overload")
        return Batch([block for block in batch.blocks if block.kind == END])

    def _cut_before_ends(self, batch: Batch) -> list[Batch]:
        """Where rows may start slow work, their batch is cut so that the work is in before their end."""
        if len(batch.blocks) > 1:
            kinds = [block.kind for block in batch.blocks]
            if END in kinds and any(m.recognizer.slow and m.recognizer.kind in kinds for m in self._engine.models):
                ends = (np.array(kinds) == END)[batch.block_numbers()]
                return list(batch.cut([0, *(np.flatnonzero(ends[1:] & ~ends[:-1]) + 1)]))
        return [batch]

    def _end_slow_work(self, batch: Batch) -> None:
        if self._lane:
            ending = {track for block in batch.blocks if block.kind == END for track in block.track}
            self._apply(Batch(self._lane.finish(ending)))

    def _apply(self, batch: Batch) -> None:
        if not len(batch):
            return
        with self._lock:
            results = self._engine.process(batch)
        if len(results):
            self._output.send(wire.RESULTS_TOPIC, _MORE)
            self._output.send(wire.encode_results(results, self._published))
            self._published += 1
        if self._recorder:
            self._recorder.rows(batch)
        for notice in results.notices:
            self._log.warning("model not used", detail=notice)
        for one in results.rejected:
            self._warnings.warn(
                "rows rejected", one.source, one.reason, kind=one.kind, rows=one.rows, detail=one.message
            )

    def _report_message(self, source: str, error: Rejected) -> None:
        self._warnings.warn("message rejected", source, error.reason, detail=str(error)[:300])

    def _tick(self, now: float) -> None:
        """End the tracks that have been silent for the time to live by the wall clock."""
        admitted, silent_since = self._engine.table.count("rows"), None
        if not self._marks or self._marks[-1][1] != admitted:
            self._marks.append((now, admitted))
        while self._marks and now - self._marks[0][0] >= self._config.tracks.time_to_live_s:
            silent_since = self._marks.popleft()[1]
        if silent_since is not None:
            self._end(self._engine.ends(silent_since))
        if self._recorder:
            self._recorder.flush()

    def _end(self, ends: Block) -> None:
        self._end_slow_work(Batch([ends]))
        for batch in Batch([ends]).cut(range(0, len(ends), 16 * BATCH_ROWS)):
            self._apply(batch)

    def _drain(self) -> None:
        """Apply what had arrived, then end every track."""
        deadline = time.monotonic() + self._config.service.max_wait_s
        while self._read() and time.monotonic() < deadline:
            self._work()
        while self._queue:
            self._work()
        self._end(self._engine.ends())
        self._log.info("stopped", rows=self._engine.table.count("rows"))

    # What the HTTP threads call.

    @property
    def healthy(self) -> bool:
        return not self.ready or time.monotonic() - self._turned < STUCK_S

    def collect(self) -> list[Metric]:
        with self._lock:
            return list(metrics.collect(self._engine, self._intake, self._latency, self._lane.counts, self._reloads))

    def tracks(self) -> list[dict[str, Any]]:
        with self._lock:
            results = self._engine.tracks()
        return list(results)

    def explain(self, track: str) -> dict[str, Any]:
        with self._lock:
            return self._engine.explain(track)
