"""Keeps a bandit's counters monotonic while its policy retires arms, is restored or is replaced."""

from collections.abc import Mapping

from msgspec.structs import replace

from stream_bandit.engine import ArmStats, BanditStats

_ZERO_COUNTS = ArmStats()


class MonotonicCounts:
    """Accumulates the increases between reads. It stores nothing for each retired arm."""

    __slots__ = ("_exported_arms", "_policy_arms", "_retired", "_step")

    def __init__(self) -> None:
        self._policy_arms: Mapping[str, ArmStats] = {}  # As last read from the policy.
        self._exported_arms: dict[str, ArmStats] = {}
        self._retired = _ZERO_COUNTS
        self._step: int | None = None

    def record_replacement(self) -> None:
        """The next statistics are of another policy object, so their `step` is not comparable."""
        self._step = None

    def accumulate_counts(self, stats: BanditStats) -> BanditStats:
        """Return `stats` with counts that are no lower than in any earlier result."""
        baselines = self._get_baselines(stats)
        for name in self._exported_arms.keys() - stats.arms.keys():
            self._retired = _add_increase(self._retired, _ZERO_COUNTS, self._exported_arms[name])
        self._exported_arms = {
            name: _add_increase(self._exported_arms.get(name, _ZERO_COUNTS), baselines[name], arm)
            for name, arm in stats.arms.items()
        }
        self._policy_arms = stats.arms
        self._step = stats.step
        return replace(stats, arms=self._exported_arms, retired_arms=self._retired)

    def _get_baselines(self, stats: BanditStats) -> Mapping[str, ArmStats]:
        """For each arm, the part of its counts that is already exported."""
        baselines = {}
        new_reward_count = 0
        has_reset = False
        for name, arm in stats.arms.items():
            previous = self._policy_arms.get(name, _ZERO_COUNTS)
            was_reset = (
                arm.choice_count < previous.choice_count or arm.reward_count < previous.reward_count
            )
            has_reset |= was_reset
            baselines[name] = _ZERO_COUNTS if was_reset else previous
            new_reward_count += arm.reward_count - baselines[name].reward_count
        # More new rewards than steps means that `restore` went back to counts already exported.
        if has_reset and self._step is not None and new_reward_count > stats.step - self._step:
            return stats.arms
        return baselines


def _add_increase(total: ArmStats, baseline: ArmStats, current: ArmStats) -> ArmStats:
    """`current`, with its counts replaced by `total + current - baseline`."""
    if total is baseline:
        return current
    return replace(
        current,
        choice_count=total.choice_count + (current.choice_count - baseline.choice_count),
        reward_count=total.reward_count + (current.reward_count - baseline.reward_count),
        reward_sum=total.reward_sum + (current.reward_sum - baseline.reward_sum),
    )
