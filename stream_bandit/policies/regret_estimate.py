"""Estimates regret from the rewards alone: each reward adds its arm's estimated gap.

Recent rewards are uncommitted: their regret is recomputed from the current means. A change commits
them to `committed_regret`, using the means on each side of its onset.
"""

import math

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import get_mean


@kernel
def estimate_scaled_regret(header: Record, arms: Records) -> float:
    return float(header.committed_regret + _estimate_uncommitted_regret(header, arms))


@kernel
def commit_regret(header: Record, arms: Records) -> None:
    """Commit the regret of all rewards so far. Call it before resetting the means."""
    header.committed_regret += _estimate_uncommitted_regret(header, arms)
    header.evicted_best_count = 0.0
    for index in range(len(arms)):
        arms[index].uncommitted_count = 0


@kernel
def commit_regret_at_levels(header: Record, arms: Records) -> None:
    """Like `commit_regret`, using `level`, which also tracks changes that raise no alarm."""
    header.evicted_best_count = 0.0
    best_mean = 0.0
    for index in range(len(arms)):
        best_mean = max(best_mean, arms[index].level)
    for index in range(len(arms)):
        header.committed_regret += arms[index].uncommitted_count * (best_mean - arms[index].level)
        arms[index].uncommitted_count = 0


@kernel
def commit_regret_at_change(
    header: Record, arms: Records, index: int, unobserved_steps: float = 0.0
) -> None:
    """Commit the regret up to the change in `header.split`, and drop the arm's earlier rewards.

    The onset is the arm's first reward after the change. The change itself occurred about
    `unobserved_steps` earlier.
    """
    arm = arms[index]
    split = header.split
    count_since_onset = min(split.n_after, arm.uncommitted_count)
    arm.uncommitted_count -= count_since_onset
    arm.count = split.n_before
    arm.total = split.n_before * split.mean_before
    best_before = _estimate_best_mean(header, arms)
    commit_regret(header, arms)
    arm.count = split.n_after
    arm.total = split.n_after * split.mean_after
    best_after = max(_estimate_best_mean(header, arms), split.mean_after)
    other_count_since_onset = (
        max(header.step - split.onset_step + 1 - split.n_after, 0) + unobserved_steps
    )
    header.committed_regret += count_since_onset * max(best_after - split.mean_after, 0.0)
    # If the arm became the best, the gap of every other arm's reward since the onset is larger.
    header.committed_regret += other_count_since_onset * max(best_after - best_before, 0.0)


@kernel
def preserve_regret_of_arm(header: Record, arms: Records, index: int) -> None:
    """Keep the estimate unchanged when the least recently offered arm's record is zeroed."""
    arm = arms[index]
    if arm.uncommitted_count > 0:
        # All arms have been used since the last commit, so this loop is O(1) amortized.
        commit_regret(header, arms)
    elif _compute_lower_bound(arm.count, arm.total) > _compute_lower_bound(
        header.evicted_best_count, header.evicted_best_total
    ):
        header.evicted_best_count = arm.count
        header.evicted_best_total = arm.total


@kernel
def _estimate_uncommitted_regret(header: Record, arms: Records) -> float:
    best_mean = _estimate_best_mean(header, arms)
    regret = 0.0
    for index in range(len(arms)):
        if arms[index].count > 0:
            regret += arms[index].uncommitted_count * max(best_mean - get_mean(arms[index]), 0.0)
    return regret


@kernel
def _estimate_best_mean(header: Record, arms: Records) -> float:
    """Return the mean of the arm with the highest lower bound, which discounts small samples."""
    count = header.evicted_best_count
    best_mean = header.evicted_best_total / count if count > 0 else 0.0
    best_bound = _compute_lower_bound(count, header.evicted_best_total)
    for index in range(len(arms)):
        bound = _compute_lower_bound(arms[index].count, arms[index].total)
        if bound > best_bound:
            best_mean = get_mean(arms[index])
            best_bound = bound
    return float(best_mean)


@kernel
def _compute_lower_bound(count: float, total: float) -> float:
    if count <= 0:
        return -math.inf
    mean = total / count
    return mean - math.sqrt((mean * (1 - mean) + 1 / count) / count)
