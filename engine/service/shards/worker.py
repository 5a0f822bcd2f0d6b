"""A shard: a process with one engine, which connects to the service and does what that sends it.

A message is a verb and a body. The service says models, rows, ask, guests, reload, ping and stop. A shard says
knock, hello, models, results, done, departed, answer, guests, tally and stopped.
"""

import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
import zmq
from msgspec.msgpack import decode, encode

from nctr.engine.block import Batch
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.service.logs import json_logger
from nctr.engine.service.metrics import tally
from nctr.engine.service.processor import Processor
from nctr.engine.service.waiting import Waiter
from nctr.engine.storage.batches import decode_batch, encode_batch
from nctr.engine.storage.recording import StoredBundle
from nctr.engine.tracks.sharding import Share
from nctr.engine.transport import sockets

TICK_S = 0.1
ORPHANED_S = 10.0  # without a word from the service


class Orders(msgspec.Struct):
    config: Config
    link: str
    token: str  # of this run of the service
    shard: int
    shards: int
    record: str | None


class Hello(msgspec.Struct):
    token: str
    shard: int
    failure: str = ""


class Report(msgspec.Struct):
    kinds: list[str]
    versions: list[str]
    tally: dict[tuple[str, ...], float]
    is_busy: bool
    costs: list[tuple[str, int, float]] = []  # `Costs.byte_s`


class Rows(msgspec.Struct, array_like=True):
    stamp_ns: int
    can_wait: bool
    batch: msgspec.Raw


def encode_rows(batch: Batch, stamp_ns: int, can_wait: bool) -> bytes:
    return encode(Rows(stamp_ns, can_wait, msgspec.Raw(encode_batch(batch))))


def decode_rows(body: bytes) -> tuple[Batch, bool]:
    rows = decode(body, type=Rows)
    return dataclasses.replace(decode_batch(bytes(rows.batch)), stamp_ns=rows.stamp_ns), rows.can_wait


def launch(orders: bytes) -> int:
    """Run a shard to its end in a child, which dies with this process. This is the task that Dask is given."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as child:
        assert child.stdin is not None
        child.stdin.write(orders + b"\n")
        return child.wait()


def main() -> None:
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):  # these may go to the whole group
        signal.signal(number, signal.SIG_IGN)
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    with ExitStack() as stack:
        link = stack.enter_context(sockets.new_socket(stack.enter_context(zmq.Context()), zmq.DEALER))
        link.sndtimeo = round(1000 * ORPHANED_S)
        sockets.connect(link, orders.link, orders.config.security.key)
        _serve(stack, orders, link)


def _serve(stack: ExitStack, orders: Orders, link: zmq.Socket) -> None:
    def say(verb: bytes, body: bytes = b"") -> None:
        link.send_multipart([verb, body])

    def report() -> None:
        kinds = list(processor.engine.registry.kinds)
        say(b"tally", encode(Report(kinds, processor.versions, dict(processor.tally()), processor.is_busy)))

    waiter, log = Waiter(), json_logger().bind(shard=orders.shard + 1)
    waiter.watch(link)
    record = Path(orders.record).with_suffix(f".shard{orders.shard + 1}.mcap") if orders.record else None
    share = Share(orders.shard, orders.shards)
    say(b"knock", encode(Hello(orders.token, orders.shard)))
    if not link.poll(round(1000 * ORPHANED_S)):
        return
    # One that takes another's place runs what the service is running, whatever the disk holds by now.
    running = decode(link.recv_multipart()[1], type=list[StoredBundle] | None)
    bundles = None if running is None else [one.bundle() for one in running]
    try:
        processor = Processor(stack, orders.config, record, share, log, partial(say, b"results"), waiter.wake, bundles)
    except (NctrError, OSError) as error:
        say(b"hello", encode(Hello(orders.token, orders.shard, str(error))))
        return
    say(b"hello", encode(Hello(orders.token, orders.shard)))
    say(b"guests", encode(processor.guests()))
    processor.on_departure = lambda batch, arrivals: say(
        b"departed", encode_rows(Batch(arrivals), batch.stamp_ns, False)
    )
    heard, next_tick, told = time.monotonic(), 0.0, None
    while time.monotonic() - heard < ORPHANED_S or link.poll(0):
        if (now := time.monotonic()) >= next_tick:
            next_tick = now + TICK_S
            processor.tick(now)
            if told is not processor.engine.models:
                told = processor.engine.models
                say(b"models", encode([StoredBundle.of(model.bundle) for model in told]))
            report()
        waiter.wait(round(1000 * TICK_S))
        processor.turn()
        try:
            verb, body = link.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            continue
        heard = time.monotonic()
        if verb == b"rows":
            processor.process(*decode_rows(body))
            rows = tally("observations", processor.engine.counts.observations)  # so that a kill loses no count
            costs = [(*sort, byte_s) for sort, byte_s in processor.costs.byte_s.items()]
            say(b"done", encode(Report([], [], rows, processor.is_busy, costs)))
        elif verb == b"guests":
            say(b"guests", encode(processor.guests()))
        elif verb == b"ask":
            say(b"answer", encode(processor.answer(decode(body))))
        elif verb == b"reload":
            processor.reload()
        elif verb == b"stop":
            processor.finish()
            report()
            say(b"stopped")
            return
