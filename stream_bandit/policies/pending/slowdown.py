"""Distinguishes an arm that became slower from one that became worse.

Both lack rewards. If an arm is only worse, the rewards that do arrive have their usual delays, so
cdf(delay) / cdf(age) is uniform on [0, 1]. If it is slower, that rank tends toward 1.
"""

import math

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.pending.delay_model import (
    decode_position,
    evaluate_cdf,
    scale_delays,
    to_position,
)
from stream_bandit.policies.pending.records import (
    COHORT_COUNT,
    GAIN,
    UNKNOWN_DELAY,
    ChoiceStatus,
    scale_reward,
)

# The deficit is the amount by which the gain falls short of this share of its expectation.
_EXPECTED_SHARE = 0.75
_MIN_DEFICIT = 5.0  # In rewards.
_ONSET_SHARE = 0.5  # The same, for the deficit whose maximum marks the onset.
_MIN_MEAN_RANK = 0.56
_MIN_Z_SCORE = 3.0


@kernel
def has_deficit(summary: Record) -> bool:
    """Whether the arm's youngest cohorts lack enough gain to justify `detect_slowdown`."""
    deficit = 0.0
    for index in range(COHORT_COUNT):
        cohort = summary.cohorts[index]
        expected_gain = cohort.count * summary.level * cohort.probabilities[GAIN]
        deficit += _EXPECTED_SHARE * expected_gain - cohort.gain
        if deficit > _MIN_DEFICIT:
            return True
    return False


@kernel
def detect_slowdown(
    header: Record, table: Record, arm: Record, choices: Records, summary: Record
) -> bool:
    """If the choices since the deficit's onset are slower, restart the arm's delay model there."""
    cdf = summary.delays[GAIN].cdf
    deficit = mass = rank_sum = 0.0
    max_deficit = onset_mass = onset_rank_sum = onset_time = 0.0
    for index in range(table.choice_count - 1, table.window_index - 1, -1):
        choice = choices[index]
        if choice.time < arm.delay_start_time:
            break
        is_excluded = choice.is_suspended or choice.status == ChoiceStatus.CANCELLED
        if choice.arm_index != summary.arm_index or is_excluded:
            continue
        age_probability = evaluate_cdf(cdf, to_position(table.time - choice.time))
        deficit += _ONSET_SHARE * summary.level * age_probability
        if choice.status == ChoiceStatus.REWARDED:
            gain = scale_reward(header, choice.value)
            deficit -= gain
            if choice.delay_code != UNKNOWN_DELAY and age_probability > 0:
                rank = evaluate_cdf(cdf, decode_position(choice.delay_code)) / age_probability
                mass += gain
                rank_sum += gain * min(rank, 1.0)
        if deficit > max_deficit:
            max_deficit = deficit
            onset_mass = mass
            onset_rank_sum = rank_sum
            onset_time = choice.time
    # A uniform rank has mean 1/2 and variance 1/12.
    excess = onset_rank_sum - onset_mass / 2
    if excess <= max(
        _MIN_Z_SCORE * math.sqrt(onset_mass / 12), (_MIN_MEAN_RANK - 0.5) * onset_mass
    ):
        return False
    # Choices with equal times are on both sides of the onset, so they are all excluded.
    arm.delay_start_time = onset_time + 1e-6
    for channel in range(2):
        scale_delays(arm.history, channel, 0.0)
    return True
