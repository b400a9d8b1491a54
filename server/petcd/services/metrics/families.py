"""Short ways to make prometheus-client's metric families."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Histogram
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from petcd.node.stats import BOUNDS_S, Timings


def gauge(name: str, meaning: str, value: float, **labels: str) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=list(labels))
    family.add_metric(list(labels.values()), value)
    return family


def counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(name, meaning, value)


def histogram(name: str, meaning: str, timings: Timings) -> Metric:
    bounds = [*map(str, BOUNDS_S), "+Inf"]
    buckets = list(zip(bounds, accumulate(timings.counts), strict=True))
    return HistogramMetricFamily(name, meaning, buckets, timings.total_s)


def collected(source: Histogram) -> Iterator[Metric]:
    """Without the `_created` series, which etcd lacks and only a global switch turns off."""
    for family in source.collect():
        family.samples = [it for it in family.samples if not it.name.endswith("_created")]
        yield family
