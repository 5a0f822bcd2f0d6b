"""Prometheus metrics. The hot path keeps plain counters, which are read only when scraped."""

import bisect
import itertools
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from nctr.engine.core import Engine
from nctr.engine.intake import Intake

OUTCOMES = ("processed", "rejected", "shed", "late", "duplicate")
MESSAGE_REASONS = ("frames", "topic", "malformed", "version", "dtype", "shape", "limit")
BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)


class Latency:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS_S) + 1)
        self.sum_s = 0.0

    def observe(self, seconds: float, rows: int) -> None:
        self.counts[bisect.bisect_left(BUCKETS_S, seconds)] += rows
        self.sum_s += seconds * rows


def collect(
    engine: Engine, intake: Intake, latency: Latency, jobs: Mapping[str, int], reloads: Mapping[str, int]
) -> Iterator[Metric]:
    outcomes = dict.fromkeys(itertools.product(engine.roster.kinds, OUTCOMES), 0) | engine.observations
    reasons = dict.fromkeys(MESSAGE_REASONS, 0) | intake.rejected
    ended = {cause: engine.table.count(cause) for cause in ("expired", "evicted")}
    yield _counter("observations", "Rows, by what became of them.", ["kind", "outcome"], outcomes)
    yield _counter("rows_rejected", "The rejected rows, by cause.", ["kind", "reason"], engine.rejections)
    yield _counter("messages_rejected", "Messages that could not be read.", ["reason"], reasons)
    yield _counter("messages_lost", "Gaps in a source's seq.", ["source"], intake.lost)
    yield _counter("rows_lost", "Rows in those gaps, where rows_sent says.", ["source"], intake.rows_lost)
    yield _counter("lane_jobs", "Slow work, by what became of it.", ["outcome"], jobs)
    yield _counter("reloads", "Requests to read the bundles again.", ["outcome"], reloads)
    yield _counter("tracks_dropped", "Tracks ended by event time or a full table.", ["cause"], ended)
    yield GaugeMetricFamily("nctr_tracks", "Live tracks.", engine.table.count("live"))
    buckets = list(zip([*map(str, BUCKETS_S), "+Inf"], itertools.accumulate(latency.counts)))
    about = "For each row, from reading its batch's first message to publishing the results."
    yield HistogramMetricFamily("nctr_latency_seconds", about, buckets, latency.sum_s)
    models = GaugeMetricFamily("nctr_model_info", "The loaded bundles.", labels=["recognizer", "version"])
    for model in engine.models:
        models.add_metric([model.bundle.manifest.recognizer, model.bundle.version], 1)
    yield models


def _counter(name: str, about: str, labels: list[str], counts: Mapping) -> Metric:
    family = CounterMetricFamily(f"nctr_{name}", about, labels=labels)
    for key, count in dict(counts).items():  # a copy, since the loop adds keys meanwhile
        family.add_metric(key if isinstance(key, tuple) else [key], count)
    return family
