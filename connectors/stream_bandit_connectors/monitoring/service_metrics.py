"""Everything that the service exports at /metrics."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_bandit.engine import RejectionReason
from stream_bandit_connectors.monitoring.bandit_metrics import (
    PREFIX,
    build_bandit_metrics,
    build_family,
)
from stream_bandit_connectors.monitoring.histogram import DurationHistogram
from stream_bandit_connectors.monitoring.monitor import Monitor, MonitorSnapshot


class ServiceCollector(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._build_labels = [version("stream-bandit"), platform.python_version()]

    def collect(self) -> Iterator[Metric]:
        return (family for family in self._build_families() if family.samples)

    def _build_families(self) -> Iterator[Metric]:
        monitor = self._monitor
        snapshot = monitor.snapshot
        yield from build_bandit_metrics(snapshot.series, snapshot.other)
        bandit_count = snapshot.bandit_count
        aggregated_count = bandit_count - len(snapshot.series)
        for name, value, help_text in (
            ("ready", monitor.is_ready, "1 once state is restored and input is being read."),
            ("shards", len(snapshot.shards), "Shards that this worker holds."),
            ("bandits", bandit_count, "Bandits that this worker holds."),
            ("folded_bandits", aggregated_count, "Bandits with no series of their own."),
            ("open_choices", snapshot.open_choice_count, "Choices that wait for their reward."),
        ):
            yield build_family(Gauge, name, help_text, [], [([], value)])
        # Omit these during a restore. Prometheus would read 0 as a counter reset, and then read
        # the restored counts as an increase.
        if snapshot.shards:
            yield from _build_shard_counters(snapshot)
        yield build_family(
            Gauge,
            "consumer_lag",
            "Records not yet read.",
            ["topic", "partition"],
            (([topic, str(partition)], lag) for (topic, partition), lag in monitor.lag.items()),
        )
        yield _build_histogram("commit", "How long commits took.", monitor.commit_durations)
        yield _build_histogram(
            "restore", "How long restoring state took.", monitor.restore_durations
        )
        samples = [(self._build_labels, 1)]
        yield build_family(
            Gauge, "build_info", "The running release.", ["version", "python"], samples
        )


def build_registry(monitor: Monitor) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(monitor))
    ProcessCollector(registry=registry)
    return registry


def _build_shard_counters(snapshot: MonitorSnapshot) -> Iterator[Metric]:
    closed_early_count = sum(shard.closed_early_count for shard in snapshot.shards)
    help_text = "Waits cut by max-open-choices."
    yield build_family(Counter, "windows_closed_early", help_text, [], [([], closed_early_count)])
    # Every reason starts at 0, since `increase()` cannot see a counter's first value.
    rejected_counts = dict.fromkeys(map(str, RejectionReason), 0) | snapshot.rejected_counts
    samples = (([reason], count) for reason, count in rejected_counts.items())
    yield build_family(Counter, "rejected_events", "Events rejected.", ["reason"], samples)


def _build_histogram(name: str, help_text: str, histogram: DurationHistogram) -> Metric:
    buckets = [(floatToGoString(bound), count) for bound, count in histogram.list_buckets()]  # type: ignore[no-untyped-call]
    return HistogramMetricFamily(
        f"{PREFIX}{name}_duration_seconds", help_text, buckets, histogram.total_seconds
    )
