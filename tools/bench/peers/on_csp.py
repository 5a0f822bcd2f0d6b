"""The job as a csp graph. Whole batches travel along its edges, and one node holds every track's state."""

import threading
from datetime import UTC, datetime, timedelta
from typing import Any

import csp
import numpy as np
from csp import ts

from nctr.tools.bench.peers.job import Job, Link


@csp.node
def _classify(payloads: ts[object], job: object) -> ts[object]:
    return job.scores(job.decode(payloads))  # type: ignore[attr-defined]


@csp.node
def _accumulate(rows: ts[object]) -> ts[object]:
    with csp.state():
        s_totals: Any = {}
    totals = []
    for track, scores in zip(rows.track, rows.values):
        s_totals[track] = total = s_totals[track] + scores if track in s_totals else scores
        totals.append(total)
    return rows._replace(values=np.array(totals))


@csp.node
def _publish(rows: ts[object], link: object):  # type: ignore[no-untyped-def]  # csp reads a node's outputs from this
    link.publish(rows)  # type: ignore[attr-defined]


def main() -> None:
    job, feed = Job(), csp.GenericPushAdapter(object)
    link = Link()

    def pump() -> None:
        feed.wait_for_start()
        while True:
            feed.push_tick(link.receive())

    def graph() -> None:
        _publish(_accumulate(_classify(feed.out(), job)), link)

    threading.Thread(target=pump, daemon=True).start()
    now = datetime.now(UTC).replace(tzinfo=None)
    csp.run(csp.graph(graph), starttime=now, endtime=timedelta(days=1), realtime=True)


if __name__ == "__main__":
    main()
