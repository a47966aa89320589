"""Detects an arm or a bandit that was removed and created again between two reads."""

from stream_bandit.engine import ArmStats, BanditStats

_ZERO_COUNTS = ArmStats()
_RELATIVE_TOLERANCE = 1e-9  # A float sum depends on the order of its terms.


def has_decreased(previous: float, current: float) -> bool:
    return current < previous - _RELATIVE_TOLERANCE * abs(previous)


def was_arm_reset(previous: ArmStats, current: ArmStats) -> bool:
    return (
        current.choice_count < previous.choice_count
        or current.reward_count < previous.reward_count
        or has_decreased(previous.pseudo_regret, current.pseudo_regret)
    )


def was_bandit_reset(previous: BanditStats, current: BanditStats) -> bool:
    """Whether `current` lacks counts of `previous`. An evicted arm's are in `retired_arms`."""
    if current is previous:
        return False
    min_retired = previous.retired_arms
    for name, arm in previous.arms.items():
        if was_arm_reset(arm, current.arms.get(name, _ZERO_COUNTS)):
            min_retired = add_counts(min_retired, arm)
    return (
        was_arm_reset(min_retired, current.retired_arms)
        or current.unanswered_count < previous.unanswered_count
        or any(
            current.change_counts.get(test, 0) < count
            for test, count in previous.change_counts.items()
        )
    )


def add_counts(total: ArmStats, arm: ArmStats, factor: int = 1) -> ArmStats:
    """Return the counts of `total + factor * arm`."""
    return ArmStats(
        choice_count=total.choice_count + factor * arm.choice_count,
        reward_count=total.reward_count + factor * arm.reward_count,
        reward_sum=total.reward_sum + factor * arm.reward_sum,
        pseudo_regret=total.pseudo_regret + factor * arm.pseudo_regret,
    )
