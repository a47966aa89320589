"""Tracks a bandit that has labelled series, and selects which of its arms have them too.

Counts that were once aggregated into `other` stay there, so that no counter decreases. A labelled
counter therefore exports its statistic minus a baseline: the value when it got its label.
"""

import heapq
from collections.abc import Mapping

import msgspec

from stream_bandit.engine import ArmStats, BanditStats
from stream_bandit_connectors.monitoring.counter_resets import add_counts, was_arm_reset

_ZERO_COUNTS = ArmStats()


class LabelledSeries(msgspec.Struct, frozen=True):
    """One bandit at one refresh."""

    stats: BanditStats
    episode_start: float  # In event time, or else the wall time when the episode was first seen.
    last_reward_times: Mapping[str, float]  # By arm.
    arm_baselines: Mapping[str, ArmStats] = {}  # Its keys are the labelled arms.
    unanswered_baseline: int = 0
    change_baselines: Mapping[str, int] = {}

    def list_unlabelled_arms(self) -> list[ArmStats]:
        """The arm counts that belong to `other`."""
        return [*{**self.stats.arms, **self.arm_baselines}.values(), self.stats.retired_arms]


def add_hysteresis(activity: float) -> float:
    """The activity needed to replace a labelled series, so that similar ones do not alternate."""
    return 2 * activity + 10


class SeriesTracker:
    def __init__(self, stats: BanditStats, now: float, *, was_aggregated: bool) -> None:
        self.series = LabelledSeries(
            stats,
            episode_start=stats.episode_start or now,
            last_reward_times=dict.fromkeys(stats.arms, now),
            unanswered_baseline=stats.unanswered_count if was_aggregated else 0,
            change_baselines=stats.change_counts if was_aggregated else {},
        )
        self.arm_limit = 0
        self.updated_at = now
        self._aggregated_arms = set(stats.arms) if was_aggregated else set()
        self._activity = {name: float(_count_events(arm)) for name, arm in stats.arms.items()}

    def update_stats(self, stats: BanditStats, now: float, decay: float) -> None:
        """Replace the statistics. Call `select_arms` before the series is exported again."""
        previous = self._evict_reset_arms(stats)
        self.updated_at = now
        self._activity = {
            name: self._activity.get(name, 0.0) * decay
            + (_count_events(arm) - _count_events(previous.stats.arms.get(name, _ZERO_COUNTS)))
            for name, arm in stats.arms.items()
        }
        first_seen = previous.episode_start if stats.episode == previous.stats.episode else now
        self.series = msgspec.structs.replace(
            previous,
            stats=stats,
            episode_start=stats.episode_start or first_seen,
            last_reward_times={
                name: now
                if _has_new_reward(name, previous.stats, stats)
                else previous.last_reward_times[name]
                for name in stats.arms
            },
        )

    def select_arms(self, arm_limit: int) -> None:
        """Label the `arm_limit` most active arms."""
        self.arm_limit = arm_limit
        baselines = {name: self._get_baseline(name) for name in self._rank_arms(arm_limit)}
        self._aggregated_arms = self.series.stats.arms.keys() - baselines.keys()
        self.series = msgspec.structs.replace(self.series, arm_baselines=baselines)

    def _evict_reset_arms(self, stats: BanditStats) -> LabelledSeries:
        """Return the series without the arms that were evicted and added again before `stats`.

        Their earlier counts are now in `retired_arms`. A lower baseline keeps those under the
        arm's label, and out of `other`.
        """
        series = self.series
        arms = dict(series.stats.arms)
        baselines = dict(series.arm_baselines)
        for name, arm in series.stats.arms.items():
            if name in stats.arms and was_arm_reset(arm, stats.arms[name]):
                del arms[name]
                if name in baselines:
                    baselines[name] = add_counts(baselines[name], arm, factor=-1)
        previous_stats = msgspec.structs.replace(series.stats, arms=arms)
        return msgspec.structs.replace(series, stats=previous_stats, arm_baselines=baselines)

    def _rank_arms(self, limit: int) -> list[str]:
        if len(self._activity) <= limit:
            return list(self._activity)
        scores = self._activity | {
            name: add_hysteresis(self._activity[name])
            for name in self.series.arm_baselines
            if name in self._activity
        }
        return heapq.nlargest(limit, scores, key=scores.__getitem__)

    def _get_baseline(self, arm_name: str) -> ArmStats:
        if arm_name in self._aggregated_arms:
            return self.series.stats.arms[arm_name]
        return self.series.arm_baselines.get(arm_name, _ZERO_COUNTS)


def _count_events(arm: ArmStats) -> int:
    return arm.choice_count + arm.reward_count


def _has_new_reward(arm_name: str, previous: BanditStats, current: BanditStats) -> bool:
    """Whether the arm is new, or a client sent a reward for it. A timeout does not count."""
    if arm_name not in previous.arms:
        return True
    before = previous.arms[arm_name]
    after = current.arms[arm_name]
    new_reward_count = after.reward_count - before.reward_count
    # A timeout is learned as `worst_reward`, so any other increase of the sum is a real reward.
    excess = abs(after.reward_sum - before.reward_sum - new_reward_count * current.worst_reward)
    has_timeouts = current.unanswered_count != previous.unanswered_count
    return new_reward_count != 0 and not (has_timeouts and excess <= 1e-12 * abs(after.reward_sum))
