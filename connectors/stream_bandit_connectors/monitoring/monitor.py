"""Holds the service's health and statistics. The run loop writes, and HTTP threads read."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence

import msgspec

from stream_bandit.engine import Engine, EngineStats
from stream_bandit_connectors.monitoring.cardinality import CardinalityLimiter
from stream_bandit_connectors.monitoring.change_log import ChangeLogEntry
from stream_bandit_connectors.monitoring.counter_table import CounterTable
from stream_bandit_connectors.monitoring.histogram import DurationHistogram
from stream_bandit_connectors.monitoring.history import History, update_histories
from stream_bandit_connectors.monitoring.labelled_series import LabelledSeries, SeriesTracker

REFRESH_SECONDS = 0.25
STALL_SECONDS = 300.0
_MAX_CPU_FRACTION = 0.05  # The limit on the fraction of the run loop's time spent refreshing.
_READ_TIMEOUT_SECONDS = 0.025  # For the unlabelled bandits of one refresh.
# A watched bandit has no labelled series, but has a history because the page requested it.
_MAX_WATCHED_BANDITS = 8
_MAX_WATCHED_ARMS = 20
_WATCHED_ARM_DECAY = 0.99  # Multiplies each arm's activity at every refresh.


class MonitorSnapshot(msgspec.Struct, frozen=True):
    """The worker at one refresh. Only `tables` and `histories` change afterwards."""

    shards: list[EngineStats] = []
    series: list[LabelledSeries] = []
    other: list[float] | None = None  # Indexed by `Column`.
    changes: list[ChangeLogEntry] = []
    tables: list[CounterTable] = []
    histories: dict[str, History] = {}  # Most active first.

    @property
    def bandit_count(self) -> int:
        return sum(shard.bandit_count for shard in self.shards)

    @property
    def open_choice_count(self) -> int:
        return sum(shard.open_choice_count for shard in self.shards)

    @property
    def rejected_counts(self) -> Counter[str]:
        return sum((Counter(shard.rejected_counts) for shard in self.shards), Counter[str]())

    def has_bandit(self, name: str) -> bool:
        return any(name in table.rows_by_name for table in self.tables)


class Monitor:
    def __init__(self, max_series: int, caption: str = "") -> None:
        self.caption = caption  # A line for the top of the page.
        self.is_ready = False  # Whether state is restored and input is being read.
        self.stall_message: str | None = None  # Set while a Kafka worker makes no progress.
        self.lag: dict[tuple[str, int], int] = {}  # Unread records, by topic and partition.
        self.commit_durations = DurationHistogram(
            (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
        )
        self.restore_durations = DurationHistogram((0.1, 0.5, 1, 5, 15, 60, 300))
        self.snapshot = MonitorSnapshot()
        self._limiter = CardinalityLimiter(max_series)
        self._watched_names: deque[str] = deque(maxlen=_MAX_WATCHED_BANDITS)
        self._watched_trackers: dict[str, SeriesTracker] = {}
        self._histories: dict[str, History] = {}
        self._next_refresh_time = -math.inf
        self._last_publish_time = math.inf  # No stall is reported before the first `is_ready`.

    @property
    def is_stalled(self) -> bool:
        return (
            bool(self.stall_message) or time.monotonic() - self._last_publish_time > STALL_SECONDS
        )

    def publish_stats(self, engines: Sequence[Engine]) -> None:
        """Refresh the snapshot if that is due. All work of `engines` must be committed."""
        now = time.monotonic()
        if self.is_ready or self._last_publish_time < math.inf:
            self._last_publish_time = now
        if now >= self._next_refresh_time or self._limiter.tables.keys() != set(engines):
            self.refresh_snapshot(engines, _READ_TIMEOUT_SECONDS)

    def refresh_snapshot(self, engines: Sequence[Engine], timeout: float = math.inf) -> None:
        limiter = self._limiter
        if limiter.tables.keys() != set(engines):
            limiter.set_sources(engines)
        start_time = time.monotonic()
        start_cpu_time = time.thread_time()
        now = time.time()
        limiter.update_series(now, timeout)
        series = limiter.list_series()
        watched_series = self._read_watched_bandits(engines, series, now)
        histories = update_histories(self._histories, [*series, *watched_series], now)
        if engines:  # A rebalance briefly revokes every shard, which must not clear the charts.
            self._histories = histories
        self.snapshot = MonitorSnapshot(
            shards=[engine.get_stats() for engine in engines],
            series=series,
            other=limiter.sum_other(),
            changes=list(limiter.change_log.entries),
            tables=list(limiter.tables.values()),
            histories=histories,
        )
        cpu_seconds = time.thread_time() - start_cpu_time
        self._next_refresh_time = start_time + max(REFRESH_SECONDS, cpu_seconds / _MAX_CPU_FRACTION)

    def watch_bandit(self, name: str) -> None:
        """Record this bandit's history, even without labelled series. Any thread may call it."""
        if name not in list(self._watched_names):
            self._watched_names.append(name)

    def observe_commit(self, seconds: float) -> None:
        self.commit_durations.observe_duration(seconds)

    def observe_restore(self, seconds: float) -> None:
        self.restore_durations.observe_duration(seconds)

    def _read_watched_bandits(
        self, engines: Sequence[Engine], labelled: list[LabelledSeries], now: float
    ) -> list[LabelledSeries]:
        names = set(self._watched_names) - {series.stats.name for series in labelled}
        trackers = {}
        for engine in engines:
            for name in filter(engine.bandit_names.__contains__, names):
                stats = engine.get_bandit_stats(name)
                if tracker := self._watched_trackers.get(name):
                    tracker.update_stats(stats, now, _WATCHED_ARM_DECAY)
                else:
                    tracker = SeriesTracker(stats, now, was_aggregated=False)
                tracker.select_arms(_MAX_WATCHED_ARMS)
                trackers[name] = tracker
        self._watched_trackers = trackers
        return [tracker.series for tracker in trackers.values()]
