"""The job as a Bytewax dataflow. Rows stay in batches until its keyed state needs them one by one."""

from collections.abc import Iterable

import numpy as np
from bytewax import operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import run_main

from nctr.tools.bench.peers.job import Job, Link, Rows

Row = tuple[float, np.ndarray]


class _Socket(DynamicSource, DynamicSink, StatelessSourcePartition, StatelessSinkPartition):
    def __init__(self, link: Link) -> None:
        self._link = link

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Socket":
        return self

    def next_batch(self) -> list[list[bytes]]:
        """After an empty batch Bytewax sleeps for 1 ms. Waiting on the socket instead answers sooner."""
        return [self._link.receive(wait=False) or (self._link.receive() if self._link.inbound.poll(1) else [])]

    def write_batch(self, items: list[tuple[str, Row]]) -> None:
        if items:
            track, rows = zip(*items)
            t, values = zip(*rows)
            self._link.publish(Rows(list(track), list(t), np.array(values)))


def _add(total: np.ndarray | None, row: Row) -> tuple[np.ndarray, Row]:
    total = row[1] if total is None else total + row[1]
    return total, (row[0], total)


def main() -> None:
    job, socket, flow = Job(), _Socket(Link()), Dataflow("hrrp")

    def classify(payloads: list[bytes]) -> Iterable[tuple[str, Row]]:
        if not payloads:
            return ()
        rows = job.scores(job.decode(payloads))
        return zip(rows.track, zip(rows.t, rows.values))

    scored = op.flat_map("classify", op.input("receive", flow, socket), classify)
    op.output("publish", op.stateful_map("tracks", scored, _add), socket)
    run_main(flow)


if __name__ == "__main__":
    main()
