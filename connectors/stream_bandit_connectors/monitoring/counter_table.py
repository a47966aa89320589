"""One row of counters for each bandit of a shard, in one array to keep the cost per bandit low."""

import enum
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stream_bandit.engine import CHANGE_TEST_NAMES, ArmStats, BanditStats
from stream_bandit_connectors.monitoring.counter_resets import has_decreased


class StatsSource(Protocol):
    """The part of `Engine` that monitoring reads for each bandit."""

    @property
    def bandit_names(self) -> Collection[str]: ...
    def get_bandit_stats(self, name: str) -> BanditStats: ...
    def pop_dirty_bandits(self) -> set[str]: ...


class Column(enum.IntEnum):
    # The whole bandit.
    ACTIVITY = 0  # Choices and rewards, with exponential decay.
    EVENT_COUNT = 1
    REWARD_COUNT = 2
    EPISODE = 3
    ARM_COUNT = 4
    HAS_REGRET = 5
    # The part of the bandit that has no labelled series, and is aggregated into `other`.
    OTHER_CHOICE_COUNT = 6
    OTHER_REWARD_COUNT = 7
    OTHER_REWARD_SUM = 8
    OTHER_PSEUDO_REGRET = 9
    OTHER_ESTIMATED_REGRET = 10
    OTHER_REGRET = 11
    OTHER_UNANSWERED_COUNT = 12
    OTHER_CHANGE_COUNTS = 13  # The first of one column for each of `CHANGE_TEST_NAMES`.


_OTHER_COLUMNS = slice(Column.OTHER_CHOICE_COUNT, None)
_COLUMN_COUNT = Column.OTHER_CHANGE_COUNTS + len(CHANGE_TEST_NAMES)
_COUNTER_COLUMNS = (
    Column.OTHER_CHOICE_COUNT,
    Column.OTHER_REWARD_COUNT,
    Column.OTHER_PSEUDO_REGRET,
    *range(Column.OTHER_UNANSWERED_COUNT, _COLUMN_COUNT),
)
_MIN_CAPACITY = 16


class CounterTable:
    def __init__(self, source: StatsSource) -> None:
        self.source = source
        self.names: list[str] = []
        self.rows_by_name: dict[str, int] = {}
        self.dirty_names: set[str] = set()  # The bandits whose rows are outdated.
        self.published_count = 0  # Rows from this index on have not been exported yet.
        self._array = np.zeros((_MIN_CAPACITY, _COLUMN_COUNT))
        self._removed_totals = np.zeros(_COLUMN_COUNT)

    @property
    def rows(self) -> NDArray[np.float64]:
        return self._array[: len(self.names)]

    def update_row(self, stats: BanditStats, *, is_restored: bool = False) -> int:
        """Store `stats`, all as part of `other`. Return the bandit's previous episode."""
        row = self.rows_by_name.get(stats.name)
        if row is None:
            row = self._add_row(stats.name)
        previous = self._array[row].tolist()
        arm_totals = _sum_arms((*stats.arms.values(), stats.retired_arms))
        choice_count, reward_count, _, _ = arm_totals
        event_count = choice_count + reward_count
        values = [
            0.0,
            event_count,
            reward_count,
            stats.episode,
            len(stats.arms),
            stats.regret is not None,
            *arm_totals,
            stats.estimated_regret,
            stats.regret or 0.0,
            stats.unanswered_count,
            *_list_change_counts(stats.change_counts),
        ]
        for column in _COUNTER_COLUMNS:
            if previous[column] and has_decreased(previous[column], values[column]):
                self.clear_row(stats.name)  # The bandit was deleted and created again.
                previous = self._array[row].tolist()
        # Traffic from before a restore breaks ties, but must not outweigh current traffic.
        new_event_count = event_count - previous[Column.EVENT_COUNT]
        added_activity = math.log1p(event_count) if is_restored else new_event_count
        values[Column.ACTIVITY] = previous[Column.ACTIVITY] + added_activity
        self._array[row] = values
        return int(previous[Column.EPISODE]) or 1

    def set_unlabelled_counts(
        self,
        name: str,
        arms: Iterable[ArmStats],
        unanswered_count: int,
        change_counts: Mapping[str, int],
    ) -> None:
        """Reduce a labelled bandit's part of `other` to these counts."""
        self._array[self.rows_by_name[name], _OTHER_COLUMNS] = (
            *_sum_arms(arms),
            0.0,  # The two regrets are gauges, so the labelled series exports all of each.
            0.0,
            unanswered_count,
            *_list_change_counts(change_counts),
        )

    def clear_row(self, name: str) -> None:
        """Set the row to 0, and keep its counts in `other`."""
        values = self._array[self.rows_by_name[name]]
        values[Column.OTHER_ESTIMATED_REGRET] = 0
        self._removed_totals[_OTHER_COLUMNS] += values[_OTHER_COLUMNS]
        values[:] = 0

    def remove_row(self, name: str) -> None:
        """Keep the row's counts in `other`, and move the last row to its index."""
        row = self.rows_by_name[name]
        last_row = len(self.names) - 1
        self.clear_row(name)
        self._array[row] = self._array[last_row]
        self._array[last_row] = 0
        self.names[row] = self.names[last_row]
        self.rows_by_name[self.names.pop()] = row
        del self.rows_by_name[name]
        self.published_count = min(self.published_count, last_row)
        if len(self._array) > max(4 * last_row, 2 * _MIN_CAPACITY):
            self._array = self._array[: len(self._array) // 2].copy()
            self.rows_by_name = dict(self.rows_by_name)  # Deleting keys does not shrink a dict.

    def sum_columns(self) -> NDArray[np.float64]:
        totals: NDArray[np.float64] = self.rows.sum(axis=0) + self._removed_totals
        return totals

    def _add_row(self, name: str) -> int:
        row = len(self.names)
        if row == len(self._array):
            self._array = np.pad(self._array, ((0, row // 4), (0, 0)))
        self.rows_by_name[name] = row
        self.names.append(name)
        return row


def _sum_arms(arms: Iterable[ArmStats]) -> tuple[float, float, float, float]:
    choice_count = reward_count = reward_sum = pseudo_regret = 0.0
    for arm in arms:
        choice_count += arm.choice_count
        reward_count += arm.reward_count
        reward_sum += arm.reward_sum
        pseudo_regret += arm.pseudo_regret
    return choice_count, reward_count, reward_sum, pseudo_regret


def _list_change_counts(change_counts: Mapping[str, int]) -> list[int]:
    return [change_counts.get(test, 0) for test in CHANGE_TEST_NAMES]
