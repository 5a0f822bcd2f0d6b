"""Prometheus metrics. The hot path keeps plain counts, which add up across shards and are read when scraped."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

Tally = dict[tuple, float]  # by a metric's name and its labels' values

BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)
_BOUNDS = [*map(str, BUCKETS_S), "+Inf"]


class Declared(NamedTuple):
    type: str
    labels: tuple[str, ...]
    about: str


METRICS = {
    "observations": Declared("counter", ("kind", "outcome"), "Rows: processed, rejected, shed, late or duplicate."),
    "rows_rejected": Declared("counter", ("kind", "reason"), "The rejected rows, by cause."),
    "rows_dropped": Declared(
        "counter", ("source", "reason"), "The rejected, shed, late and duplicate rows, by source."
    ),
    "messages_rejected": Declared("counter", ("reason",), "Messages that could not be read."),
    "recognizer_faults": Declared("counter", ("model", "cause"), "Rows and jobs on which a recognizer failed."),
    "messages_lost": Declared("counter", ("source",), "Gaps in a source's seq."),
    "rows_lost": Declared("counter", ("source",), "Rows in those gaps and in rejected messages, by rows_sent."),
    "results": Declared("counter", (), "Result rows."),
    "conflict": Declared("counter", (), "The sum of their conflict."),
    "looks": Declared("counter", ("model",), "Profiles, images and windows that a model has judged."),
    "looks_unfamiliar": Declared("counter", ("model",), "Those to which it gave mostly ignorance."),
    "lane_jobs": Declared("counter", ("outcome",), "Images: done, shed, failed, or orphaned by their track's end."),
    "tracks_dropped": Declared("counter", ("cause",), "Tracks ended by event time or by a full table."),
    "reloads": Declared("counter", ("outcome",), "Requests to read the bundles again: done or refused."),
    "subscriber_stalls": Declared("counter", (), "Times that a subscriber's queue filled, so that it lost results."),
    "rows_not_recorded": Declared("counter", (), "Rows left out of the recording by a slow or full disk."),
    "disk_errors": Declared("counter", ("writing",), "Failures to write a recording or a snapshot."),
    "keys_refused": Declared("counter", (), "Connections with a key that is not allowed."),
    "shard_restarts": Declared("counter", (), "Shards that took the place of one that died."),
    "tracks": Declared("gauge", (), "Live tracks."),
    "tracks_by_label": Declared("gauge", ("label",), "Live tracks, by their label."),
    "queued_bytes": Declared("gauge", (), "Input that is waiting."),
    "clock_offset_seconds": Declared("gauge", ("source",), "How far a source's clock is ahead of the first source's."),
    "model_info": Declared("gauge", ("recognizer", "version"), "The number of engines that have a bundle loaded."),
    "latency_seconds": Declared(
        "histogram", (), "For each row, from its reaching the socket to publishing its result."
    ),
    "stage_seconds": Declared("histogram", ("stage",), "The same for a part of the way: queue or engine."),
}


def added(*tallies: Tally) -> Tally:
    total: Tally = defaultdict(int)
    for key, count in itertools.chain.from_iterable(one.items() for one in tallies):
        total[key] += count
    return total


def tally(name: str, counts: Mapping[Any, float]) -> Tally:
    return {(name, *(key if isinstance(key, tuple) else [key])): count for key, count in counts.items()}


class Histogram:
    def __init__(self, *key: str) -> None:
        self._key, self._counts, self._sum_s = key, [0] * len(_BOUNDS), 0.0

    def observe(self, seconds: float, rows: int) -> None:
        self._counts[bisect.bisect_left(BUCKETS_S, seconds)] += rows
        self._sum_s += seconds * rows

    def tally(self) -> Tally:
        return {(*self._key, bound): n for bound, n in (*zip(_BOUNDS, self._counts), ("sum", self._sum_s))}


class Collected(NamedTuple):
    """What prometheus_client takes for a registry."""

    counts: Tally

    def collect(self) -> Iterator[Metric]:
        samples: dict[str, dict[tuple, float]] = defaultdict(dict)
        for key, value in self.counts.items():
            samples[key[0]][key[1:]] = value
        for name, (kind, labels, about) in METRICS.items():
            found = samples[name] or ({} if labels else {(): 0})
            if kind == "histogram":
                histogram = HistogramMetricFamily(f"nctr_{name}", about, labels=labels)
                for key in (key[:-1] for key in found if key[-1:] == ("sum",)):
                    totals = itertools.accumulate(found[*key, bound] for bound in _BOUNDS)
                    histogram.add_metric(key, list(zip(_BOUNDS, totals)), found[*key, "sum"])
                yield histogram
            else:
                make = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                family = make(f"nctr_{name}", about, labels=labels)
                for key, value in found.items():
                    family.add_metric(key, value)
                yield family
