"""The record fields that every policy has, and the kernels that read and update them.

Rewards here are scaled to [0, 1], and higher is better. A pull is pending until its reward arrives.
Rewards are not matched to pulls, so the number of pending pulls is an estimate.
"""

import math

from stream_bandit.detectors.likelihood_ratio import SPLIT
from stream_bandit.jit import Fields, Record, Records, kernel
from stream_bandit.policies import answer_order, unresponsive_arms

# A pending pull is considered lost once `step` exceeds its pull number by this much.
_PULL_TIMEOUT_STEPS = 200
# Each reward multiplies `pending_count` by this: older pulls are more likely lost than late.
_PENDING_DECAY = 0.9

HEADER_FIELDS: Fields = [
    ("arm_count", "i8"),
    ("step", "i8"),  # The number of rewards learned.
    ("pull_number", "i8"),  # Incremented by each pull, after catching up with `step`.
    ("restart_count", "i8"),
    ("rng_state", "u8"),
    ("burn_in", "i8"),
    # A reward in the user's units is worst_reward + reward_span * scaled reward.
    ("worst_reward", "f8"),
    ("reward_span", "f8"),
    ("committed_regret", "f8"),
    ("split", SPLIT),  # The latest change.
    ("changed_arm_index", "i8"),
    ("offered_count", "i8"),
    ("offer_number", "i8"),  # The latest `last_offer_number`.
    # The summed lifetime counts of the arms that were evicted at the arm limit.
    ("evicted_pull_count", "i8"),
    ("evicted_reward_count", "i8"),
    ("evicted_total", "f8"),
    # The `count` and `total` of the best arm evicted since regret was last committed.
    ("evicted_best_count", "f8"),
    ("evicted_best_total", "f8"),
    # For an automatic range: the magnitude and step of the last clipped reward.
    ("outlier_magnitude", "f8"),
    ("outlier_step", "i8"),
    # The service counts a reward on arrival, and learns it later. This is counted minus learned.
    ("unlearned_count", "i8"),
    ("refresh_countdown", "f8"),  # The service recomputes the weights when this reaches 0.
    ("has_weights", "?"),  # Whether each `weight` is valid for the offered arms and the scale.
    ("has_evicted_arms", "?"),
    ("provisional_count", "u1"),  # The nonzero rewards until an automatic range is established.
    # The sum of all increments and decrements of the arms' `open_count`.
    ("open_count", "i8"),
    *answer_order.HEADER_FIELDS,
]
ARM_FIELDS: Fields = [
    ("is_offered", "?"),
    ("is_bad", "?"),  # Significantly worse than the best arm.
    ("generation", "u1"),  # Incremented, modulo 256, when the record is reused for another arm.
    ("offered_index", "i4"),  # An entry of the list in `offered_arms.py`, unrelated to this arm.
    ("weight", "f8"),  # The arm's weight in the service's allocation.
    ("last_offer_number", "i8"),  # Orders the unoffered arms for eviction.
    ("pull_count", "i8"),
    ("reward_count", "i8"),
    ("lifetime_total", "f8"),  # In the user's units.
    # The number and sum of the scaled rewards since the arm's last change.
    ("count", "f8"),
    ("total", "f8"),
    # The number of rewards not yet included in `committed_regret`.
    ("uncommitted_count", "f8"),
    ("pending_count", "f8"),
    ("last_pull_number", "i8"),
    (
        "open_count",
        "i8",
    ),  # The pulls without a reward, including the lost ones.
    *unresponsive_arms.ARM_FIELDS,
    *answer_order.ARM_FIELDS,
]


@kernel
def get_mean(arm: Record) -> float:
    """Return the arm's current mean, or -inf if it has no reward."""
    return float(arm.total / arm.count) if arm.count > 0 else -math.inf


@kernel
def estimate_pending_count(header: Record, arm: Record) -> float:
    """Estimate the number of the arm's pulls whose rewards may still arrive."""
    is_within_timeout = header.step <= arm.last_pull_number + _PULL_TIMEOUT_STEPS
    return float(arm.pending_count) if is_within_timeout else 0.0


@kernel
def record_pull(header: Record, arm: Record) -> None:
    header.pull_number = max(header.pull_number, header.step) + 1
    unresponsive_arms.extend_run(header, arm)
    answer_order.record_pull(header, arm)
    header.open_count += 1
    arm.open_count += 1
    arm.pending_count = estimate_pending_count(header, arm) + 1
    arm.pull_count += 1
    arm.last_pull_number = header.pull_number


@kernel
def count_reward(arm: Record, reward: float) -> None:
    """Add `reward`, in the user's units, to the lifetime counts."""
    arm.reward_count += 1
    arm.lifetime_total += reward


@kernel
def close_pull(header: Record, arm: Record) -> None:
    """Record that one of the arm's pending pulls, if it has any, was answered."""
    arm.pending_count = max(arm.pending_count - 1, 0.0) * _PENDING_DECAY
    if arm.open_count > 0:
        answer_order.record_answer(header, arm)
        header.open_count -= 1
        arm.open_count -= 1
    unresponsive_arms.end_run(arm)


@kernel
def find_greedy_arm(header: Record, arms: Records) -> int:
    """Return the index of the offered arm with the best mean. Ties are broken round-robin."""
    best_index = -1
    best_mean = -math.inf
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        arm = arms[index]
        if is_preferred(arms, index, get_mean(arm), best_index, best_mean):
            best_index = index
            best_mean = get_mean(arm)
    return best_index


@kernel
def is_preferred(
    arms: Records, index: int, score: float, best_index: int, best_score: float
) -> bool:
    """Whether `index` has the higher score, or an equal score and an older last pull.

    A negative `best_index` means that there is no candidate yet.
    """
    if best_index < 0 or score > best_score:
        return True
    return bool(
        score == best_score and arms[index].last_pull_number < arms[best_index].last_pull_number
    )


@kernel
def apply_initial_pulls(header: Record, arms: Records, greedy_index: int, min_count: int) -> int:
    """Round-robin over `greedy_index` and the offered arms with under `min_count` rewards."""
    chosen_index = greedy_index
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        arm = arms[index]
        if arm.count < min_count:
            extra_wait = arms[chosen_index].last_pull_number - arm.last_pull_number
            if extra_wait > 0 or (extra_wait == 0 and arm.count < arms[chosen_index].count):
                chosen_index = index
    return chosen_index
