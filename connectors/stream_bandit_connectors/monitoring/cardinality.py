"""Gives labelled series to the most active bandits, and aggregates the rest into `other`."""

import time
from collections.abc import Sequence

import numpy as np

from stream_bandit.engine import BanditStats
from stream_bandit_connectors.monitoring.change_log import ChangeLog
from stream_bandit_connectors.monitoring.counter_resets import was_bandit_reset
from stream_bandit_connectors.monitoring.counter_table import Column, CounterTable, StatsSource
from stream_bandit_connectors.monitoring.labelled_series import (
    LabelledSeries,
    SeriesTracker,
    add_hysteresis,
)

HALF_LIFE_SECONDS = 300.0
# The first pass of `_allocate_series` gives each bandit up to this many series, or up to a
# quarter of `max_series` if that is more. The second pass distributes the remainder.
_MIN_ARM_QUOTA = 20
_READS_PER_DEADLINE_CHECK = 100

type _BanditKey = tuple[CounterTable, str]


class CardinalityLimiter:
    """Limits the bandit and arm pairs with labelled series to `max_series`. Not thread-safe."""

    def __init__(self, max_series: int) -> None:
        self.tables: dict[StatsSource, CounterTable] = {}
        self.change_log = ChangeLog()
        self._max_series = max_series
        self._trackers: dict[_BanditKey, SeriesTracker] = {}
        self._now = 0.0
        self._exports_other = False  # Stays True once set, so that `other` has no gaps.

    def set_sources(self, sources: Sequence[StatsSource]) -> None:
        """Drop the tables of sources not in `sources`, and read every bandit of each new source."""
        self.tables = {
            source: self.tables.get(source) or _build_table(source) for source in sources
        }
        tables = set(self.tables.values())
        self._trackers = {
            key: tracker for key, tracker in self._trackers.items() if key[0] in tables
        }
        self.change_log.retain_sources(sources)
        self._exports_other &= bool(sources)

    def update_series(self, now: float, timeout: float) -> None:
        """Read the dirty bandits. Unlabelled ones not read within `timeout` seconds stay dirty."""
        for table in self.tables.values():
            table.rows[:, Column.ACTIVITY] *= _compute_decay(now - (self._now or now))
            self._collect_dirty_bandits(table)
        self._now = now
        updated_keys, recreated_keys = self._read_labelled_bandits()
        self._read_unlabelled_bandits(timeout)
        self._assign_labels(updated_keys, recreated_keys)
        arm_count = sum(table.rows[:, Column.ARM_COUNT].sum() for table in self.tables.values())
        labelled_count = sum(len(series.arm_baselines) for series in self.list_series())
        self._exports_other |= bool(arm_count > labelled_count)

    def list_series(self) -> list[LabelledSeries]:
        """The labelled bandits, most active first."""
        return [tracker.series for tracker in self._trackers.values()]

    def sum_other(self) -> list[float] | None:
        """The values of `other`, indexed by `Column`. None if no series was ever aggregated."""
        if not self._exports_other:
            return None
        table_totals = [table.sum_columns() for table in self.tables.values()]
        totals: list[float] = np.sum(table_totals, axis=0).tolist()
        return totals

    def remove_bandit(self, source: StatsSource, name: str) -> None:
        """Drop the series of a bandit removed from `source`, and add its counts to `other`."""
        table = self.tables[source]
        table.dirty_names.discard(name)
        if (table, name) in self._trackers:
            self._remove_label(table, name)
        if name in table.rows_by_name:
            table.remove_row(name)

    def _collect_dirty_bandits(self, table: CounterTable) -> None:
        """Mark the changed bandits of `table` as dirty, and remove the deleted ones."""
        dirty_names = table.source.pop_dirty_bandits()
        table.dirty_names |= dirty_names
        bandit_names = table.source.bandit_names
        deleted_names = [name for name in dirty_names if name not in bandit_names]
        for name in deleted_names:
            self.remove_bandit(table.source, name)
        if deleted_names:
            self.change_log.retain_sources(list(self.tables))

    def _read_labelled_bandits(self) -> tuple[set[_BanditKey], set[_BanditKey]]:
        """Return the bandits that were updated, and those that were deleted and created again."""
        updated_keys = set()
        recreated_keys = set()
        for (table, name), tracker in list(self._trackers.items()):
            if name not in table.dirty_names:
                continue
            table.dirty_names.remove(name)
            stats = table.source.get_bandit_stats(name)
            if was_bandit_reset(tracker.series.stats, stats):
                self._remove_label(table, name)
                table.clear_row(name)
                recreated_keys.add((table, name))
            else:
                decay = _compute_decay(self._now - tracker.updated_at)
                tracker.update_stats(stats, self._now, decay)
                updated_keys.add((table, name))
            self._store_stats(table, stats)
        return updated_keys, recreated_keys

    def _read_unlabelled_bandits(self, timeout: float) -> None:
        deadline = time.perf_counter() + timeout
        while tables := [table for table in self.tables.values() if table.dirty_names]:
            for table in tables:
                for _ in range(min(len(table.dirty_names), _READS_PER_DEADLINE_CHECK)):
                    self._read_bandit(table, table.dirty_names.pop())
            if time.perf_counter() >= deadline:
                return

    def _read_bandit(self, table: CounterTable, name: str) -> BanditStats:
        stats = table.source.get_bandit_stats(name)
        self._store_stats(table, stats)
        return stats

    def _store_stats(self, table: CounterTable, stats: BanditStats) -> None:
        self.change_log.add_new_changes(stats, table.update_row(stats), self._now)

    def _assign_labels(self, updated_keys: set[_BanditKey], excluded_keys: set[_BanditKey]) -> None:
        """`excluded_keys` get no label in this refresh, which ends the series that they had."""
        arm_limits = self._allocate_series()
        for key in excluded_keys:
            arm_limits.pop(key, None)
        for key in self._trackers.keys() - arm_limits.keys():
            self._remove_label(*key)
        self._trackers = {
            key: self._trackers.get(key) or self._create_tracker(*key) for key in arm_limits
        }
        for key, tracker in self._trackers.items():
            if key in updated_keys or tracker.arm_limit != arm_limits[key]:
                tracker.select_arms(arm_limits[key])
                table, name = key
                series = tracker.series
                table.set_unlabelled_counts(
                    name,
                    series.list_unlabelled_arms(),
                    series.unanswered_baseline,
                    series.change_baselines,
                )
        for table in self.tables.values():
            table.published_count = len(table.names)

    def _create_tracker(self, table: CounterTable, name: str) -> SeriesTracker:
        stats = self._read_bandit(table, name)
        if not table.published_count:  # The first refresh since the source was added.
            self.change_log.add_restored_changes(stats)
        was_aggregated = table.rows_by_name[name] < table.published_count
        return SeriesTracker(stats, self._now, was_aggregated=was_aggregated)

    def _remove_label(self, table: CounterTable, name: str) -> None:
        table.update_row(self._trackers.pop((table, name)).series.stats)

    def _allocate_series(self) -> dict[_BanditKey, int]:
        """Divide `max_series` into an arm limit for each of the most active bandits."""
        remaining_count = self._max_series
        quota = max(self._max_series // 4, _MIN_ARM_QUOTA)
        arm_limits = {}
        arm_counts = {}
        labelled_names = set()
        for table, row in self._rank_bandits():
            name = table.names[row]
            # If two shards have a bandit with the same name, label only the more active one.
            if remaining_count and name not in labelled_names:
                labelled_names.add(name)
                arm_counts[table, name] = max(int(table.rows[row, Column.ARM_COUNT]), 1)
                arm_limits[table, name] = min(arm_counts[table, name], quota, remaining_count)
                remaining_count -= arm_limits[table, name]
        for key, arm_count in arm_counts.items():
            extra_count = min(arm_count - arm_limits[key], remaining_count)
            arm_limits[key] += extra_count
            remaining_count -= extra_count
        return arm_limits

    def _rank_bandits(self) -> list[tuple[CounterTable, int]]:
        """The table and row of the `max_series` most active bandits, in descending order."""
        tables = list(self.tables.values())
        scores_by_table = {table: table.rows[:, Column.ACTIVITY].copy() for table in tables}
        for table, name in self._trackers:
            row = table.rows_by_name[name]
            scores_by_table[table][row] = add_hysteresis(scores_by_table[table][row])
        scores = np.concatenate([np.zeros(0), *scores_by_table.values()])
        top_indexes = np.arange(len(scores))
        if len(top_indexes) > self._max_series:
            top_indexes = np.argpartition(-scores, self._max_series)[: self._max_series]
        top_indexes = top_indexes[np.argsort(-scores[top_indexes], kind="stable")]
        offsets = np.cumsum([0, *map(len, scores_by_table.values())])
        table_indexes = np.searchsorted(offsets, top_indexes, side="right") - 1
        rows = (top_indexes - offsets[table_indexes]).tolist()
        return [
            (tables[index], row) for index, row in zip(table_indexes.tolist(), rows, strict=True)
        ]


def _build_table(source: StatsSource) -> CounterTable:
    table = CounterTable(source)
    source.pop_dirty_bandits()
    for name in source.bandit_names:
        table.update_row(source.get_bandit_stats(name), is_restored=True)
    return table


def _compute_decay(seconds: float) -> float:
    return float(0.5 ** (max(seconds, 0.0) / HALF_LIFE_SECONDS))
