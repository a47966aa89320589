"""Keeps rewards that arrive out of order from raising a false alarm.

If a reward depends on its own delay, an arm's pending pulls are a biased sample, and each prefix
sum of its rewards lacks a few σ for each of them. Fast calls dominate while the pending pulls grow
in number, and slow ones while they drain. A split is therefore only a suspected change, until it is
significant despite the largest such bias, or until later rewards confirm it.
"""

import math

from stream_bandit.detectors.likelihood_ratio import (
    compute_deviations,
    compute_statistic,
    is_two_valued,
)
from stream_bandit.jit import Fields, Record, kernel

_BIAS_PER_PENDING_PULL = 2.5  # In standard deviations of the reward.
# A slow arm has a larger share of the pending pulls than of the rewards.
_SHARE_MARGIN = 2.0
_MIN_SHARE_SAMPLE = 8  # The fewest rewards from which an arm's share of the steps is estimated.
# A reward is representative if `recent_imbalance` is below this fraction of its peak, or if
# `open_count` has been steady for _STEADY_DELAY_COUNT mean delays.
_SETTLED_FRACTION = 0.25
_STEADY_DELAY_COUNT = 3.0
_CONFIRMATION_THRESHOLD = 6.0  # A log-likelihood ratio.
_MAX_CONFIRMATION_INCREMENT = 2.0  # So that one outlier confirms nothing.
_MAX_CONFIRMATION_PROBES = 250

ARM_FIELDS: Fields = [
    # A CUSUM statistic over the rewards since the change became suspected.
    ("confirmation_score", "f4"),
    ("confirmation_count", "f4"),  # The number of those rewards, or 0 if none is suspected.
    ("open_count_at_zero_score", "f8"),
    # `open_count` has stayed near this value since that step.
    ("steady_open_count", "f8"),
    ("steady_since_step", "i8"),
]


@kernel
def find_confirmed_split(
    header: Record, arm: Record, reward: float, threshold: float
) -> tuple[int, int]:
    """Return the chain and vertex index of a change that reordering cannot explain, or index 0."""
    hull = arm.change_test.hull
    best_score = threshold
    best_side = best_index = 0
    for side in range(2):
        for index in range(1, hull.chain_lengths[side]):
            vertex = hull.chains[side, index]
            if _compute_net_score(hull, vertex, 0.0, 0.0) > best_score:
                pending_count = _estimate_pending_at_split(header, arm, vertex)
                score = _compute_net_score(hull, vertex, pending_count, max(arm.imbalance, 0.0))
                if score > best_score:
                    best_score = score
                    best_side = side
                    best_index = index
    if best_index == 0:
        clear_suspicion(arm)
        return 0, 0
    vertex = hull.chains[best_side, best_index]
    _add_expected_losses(arm)
    if _compute_net_score(hull, vertex, arm.peak_imbalance, arm.peak_imbalance) > threshold:
        return best_side, best_index
    if not _is_reward_representative(header, arm):
        arm.confirmation_score = 0.0
    elif _confirm_change(header, arm, vertex, reward):
        return best_side, best_index
    return 0, 0


@kernel
def clear_suspicion(arm: Record) -> None:
    arm.confirmation_score = arm.confirmation_count = 0.0


@kernel
def needs_confirmation(arm: Record) -> bool:
    """Whether a change is suspected, and the arm should be probed for more rewards."""
    return bool(0 < arm.confirmation_count < _MAX_CONFIRMATION_PROBES)


@kernel
def _compute_net_score(
    hull: Record, vertex: Record, pending_before: float, pending_after: float
) -> float:
    """Score a split, net of the bias of that many pending pulls in the sum on each side."""
    count_after = hull.count - vertex.count
    excess = abs(vertex.total - vertex.count * hull.total / hull.count)
    pending_count = (count_after * pending_before + vertex.count * pending_after) / hull.count
    net_excess = excess - pending_count * _compute_bias_per_pull(hull, vertex)
    if net_excess <= 0:
        return 0.0
    penalty = math.log(hull.count * hull.count / (vertex.count * count_after))
    return float(compute_statistic(hull, vertex) * (net_excess / excess) ** 2 - penalty)


@kernel
def _add_expected_losses(arm: Record) -> None:
    """Raise the reference counts by the pulls lost for each reward, which are not pending."""
    losses_per_reward = max(arm.open_count - arm.peak_imbalance, 0.0) / max(arm.reward_count, 1)
    arm.open_count_at_zero_score += losses_per_reward
    arm.steady_open_count += losses_per_reward


@kernel
def _is_reward_representative(header: Record, arm: Record) -> bool:
    """Whether the arm's pending pulls have been steady for long enough to bias no reward."""
    half_width = math.sqrt(arm.peak_imbalance)
    if arm.confirmation_count == 0 or abs(arm.open_count - arm.steady_open_count) > half_width:
        arm.confirmation_count = max(arm.confirmation_count, 1.0)
        arm.steady_open_count = arm.open_count
        arm.steady_since_step = header.step
    return bool(
        arm.recent_imbalance < _SETTLED_FRACTION * arm.peak_imbalance
        or header.step - arm.steady_since_step > _STEADY_DELAY_COUNT * header.peak_imbalance
    )


@kernel
def _confirm_change(header: Record, arm: Record, vertex: Record, reward: float) -> bool:
    """Add the log-likelihood ratio of `reward` to the CUSUM, and return whether it is decisive."""
    hull = arm.change_test.hull
    bias_per_pull = _compute_bias_per_pull(hull, vertex)
    mean_before = vertex.total / vertex.count
    mean_after = (hull.total - vertex.total) / (hull.count - vertex.count)
    max_bias = bias_per_pull * _estimate_pending_at_split(header, arm, vertex) / vertex.count
    mean_before += math.copysign(max_bias, mean_after - mean_before)
    midpoint = (mean_before + mean_after) / 2
    variance = _compute_variance(hull, vertex)
    if is_two_valued(hull):
        variance = max(variance, (midpoint - hull.min_offset) * (hull.max_offset - midpoint))
    slope = (mean_after - mean_before) / variance
    if arm.confirmation_score == 0:
        arm.open_count_at_zero_score = arm.open_count
    increment = min(slope * (reward - hull.origin - midpoint), _MAX_CONFIRMATION_INCREMENT)
    arm.confirmation_score = max(arm.confirmation_score + increment, 0.0)
    arm.confirmation_count += 1
    score_per_pull = min(abs(slope) * bias_per_pull, _MAX_CONFIRMATION_INCREMENT)
    max_score_bias = score_per_pull * abs(arm.open_count - arm.open_count_at_zero_score)
    return bool(arm.confirmation_score - max_score_bias > _CONFIRMATION_THRESHOLD)


@kernel
def _estimate_pending_at_split(header: Record, arm: Record, vertex: Record) -> float:
    """Apply the arm's highest share of the steps that end at `vertex` to all pending pulls."""
    hull = arm.change_test.hull
    share = 0.0
    for side in range(2):
        for index in range(hull.chain_lengths[side]):
            earlier = hull.chains[side, index]
            count = vertex.count - earlier.count
            if count >= _MIN_SHARE_SAMPLE or index == 0:
                share = max(share, count / (vertex.step - earlier.step))
    return float(min(_SHARE_MARGIN * share * header.peak_imbalance, arm.peak_imbalance))


@kernel
def _compute_bias_per_pull(hull: Record, vertex: Record) -> float:
    """Return how far a pending reward may lie from the mean, on average."""
    value_range = hull.max_offset - hull.min_offset
    if is_two_valued(hull):
        return float(value_range)
    shift = (hull.total - vertex.total) / (hull.count - vertex.count) - vertex.total / vertex.count
    deviation = _BIAS_PER_PENDING_PULL * math.sqrt(_compute_variance(hull, vertex))
    return float(min(max(deviation, abs(shift)), value_range))


@kernel
def _compute_variance(hull: Record, vertex: Record) -> float:
    """Return the variance of the more variable side of a split. It is positive."""
    before, after = compute_deviations(hull, vertex)
    return float(max(before / vertex.count, after / (hull.count - vertex.count), 1e-30))
