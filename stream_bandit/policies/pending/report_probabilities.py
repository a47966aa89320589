"""Estimates, for each cohort, the probability that a reward has been reported by now."""

import math

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.pending.delay_model import (
    evaluate_cdf,
    find_tail_bin,
    fit_cdf,
    merge_estimate,
    to_position,
    to_seconds,
)
from stream_bandit.policies.pending.lost_outcomes import (
    MAX_REPORT_SHARE,
    estimate_report_shares,
    skips_lost_outcomes,
)
from stream_bandit.policies.pending.records import BIN_COUNT, COHORT_COUNT, GAIN, LOSS
from stream_bandit.policies.pending.summaries import (
    clear_summary,
)

_POOLED_MASS = 8.0  # The weight of all arms' delays in those of one arm, in rewards.
# The standard error of a probability p of the delay model, per probability of its bin and per
# p(1 - p). It allows for the interpolation, and for delays that vary over time.
_BIN_ERROR = 0.12
_PROBABILITY_ERROR = 0.05
_TAIL_PROBABILITY = 0.005  # A reward is no longer expected once so few take longer.
_MIN_REWARD_COUNT = 20
# A second mode of long delays may be unseen at first, so a new table releases only by deadline.
_MIN_OBSERVATION_SECONDS = 60.0
_MIN_SPAN_FACTOR = 3.0  # The delays must have been observed for this many times `release_age`.
# After a slowdown, the unobserved tail of the delays may be this power of its extrapolation.
_MAX_TAIL_EXPONENT = 2.5


@kernel
def fit_delays(
    header: Record, table: Record, table_arms: Records, summaries: Records, pooled: Record
) -> None:
    clear_summary(pooled, 0)
    for channel in range(2):
        estimate = pooled.delays[channel]
        for index in range(len(summaries)):
            merge_estimate(estimate, summaries[index].delays[channel])
        # Without any reported loss, its delays are assumed to be those of the gain.
        fit_cdf(estimate, table.history, channel, pooled.delays[GAIN].cdf, channel * 0.1)
    may_release = table.reward_count >= _MIN_REWARD_COUNT and (
        table.time - table.first_time >= _MIN_OBSERVATION_SECONDS
        or skips_lost_outcomes(header, table)
    )
    for index in range(len(summaries)):
        summary = summaries[index]
        arm = table_arms[summary.arm_index]
        for channel in range(2):
            has_own_delays = arm.delay_start_time > 0 and (
                summary.delays[channel].window_mass + arm.history.delay_totals[channel] > 0
                or channel == GAIN
            )
            prior_mass = 0.0 if has_own_delays else _POOLED_MASS
            prior_cdf = pooled.delays[channel].cdf
            fit_cdf(summary.delays[channel], arm.history, channel, prior_cdf, prior_mass)
        _set_probabilities(summary)
        gain_cdf = summary.delays[GAIN].cdf
        release_age = to_seconds(find_tail_bin(gain_cdf, _TAIL_PROBABILITY) + 0.5)
        observed_seconds = table.time - max(table.first_time, arm.delay_start_time)
        is_reliable = gain_cdf[BIN_COUNT] > 0 and observed_seconds > _MIN_SPAN_FACTOR * release_age
        # An arm that has shown neither a delay nor a timeout may be far slower than the others.
        is_known = summary.delays[GAIN].window_mass + arm.history.released_count > 0
        arm.release_age = release_age if may_release and is_reliable and is_known else 0.0


@kernel
def _set_probabilities(summary: Record) -> None:
    for index in range(COHORT_COUNT):
        cohort = summary.cohorts[index]
        if cohort.age_count == 0:
            continue
        position = to_position(cohort.age_sum / cohort.age_count)
        for channel in range(2):
            cdf = summary.delays[channel].cdf
            probability = evaluate_cdf(cdf, position)
            bin_probability = cdf[int(position) + 1] - cdf[int(position)]
            cohort.probabilities[channel] = probability
            cohort.errors[channel] = (
                _BIN_ERROR * bin_probability + _PROBABILITY_ERROR * probability * (1 - probability)
            )


@kernel
def apply_report_shares(
    arms: Records, table: Record, table_arms: Records, summaries: Records
) -> None:
    """Set each `level`, and lower the probabilities by the share that is never reported."""
    gain = loss = gain_exposure = loss_exposure = 0.0
    for index in range(len(summaries)):
        summary = summaries[index]
        gain += _sum_rewards(summary, GAIN)
        loss += _sum_rewards(summary, LOSS)
        gain_exposure += _sum_exposure(summary, GAIN)
        loss_exposure += _sum_exposure(summary, LOSS)
    window_level = min((gain + 0.5) / (gain_exposure + 1), 0.999)
    window_loss_share = min((loss + 0.01) / ((1 - window_level) * loss_exposure + 0.5), 1.0)
    for summary_index in range(len(summaries)):
        summary = summaries[summary_index]
        arm = table_arms[summary.arm_index]
        policy_arm = arms[summary.arm_index]
        # The window may contain a change, so it only stands in for a short history.
        window_weight = 1 / (1 + policy_arm.count / 10)
        summary.level = min(
            (policy_arm.total + window_weight * (_sum_rewards(summary, GAIN) + window_level))
            / (policy_arm.count + window_weight * (_sum_exposure(summary, GAIN) + 1)),
            1.0,
        )
        gain_share, loss_share = estimate_report_shares(table, arm, window_loss_share)
        if arm.delay_start_time > 0 and policy_arm.count > 0:
            gain_share *= _fit_tail_factor(table, arm, summary, gain_share)
        for index in range(COHORT_COUNT):
            cohort = summary.cohorts[index]
            cohort.probabilities[GAIN] = min(
                cohort.probabilities[GAIN] * gain_share, MAX_REPORT_SHARE
            )
            cohort.probabilities[LOSS] *= loss_share
            cohort.errors[GAIN] *= gain_share
            cohort.errors[LOSS] *= loss_share


@kernel
def _fit_tail_factor(table: Record, arm: Record, summary: Record, gain_share: float) -> float:
    """Presume that a slower arm is no worse, as far as its unobserved delays can explain."""
    oldest_bin = int(to_position(table.time - arm.delay_start_time))
    observed_share = summary.delays[GAIN].cdf[max(oldest_bin - 1, 0)]
    expected_gain = gain_share * summary.level * _sum_exposure(summary, GAIN)
    if observed_share == 0 or expected_gain == 0:
        return 1.0
    min_factor = math.pow(observed_share, _MAX_TAIL_EXPONENT - 1)
    factor = _sum_rewards(summary, GAIN) / expected_gain
    return float(min(max(factor, min_factor), 1 / observed_share))


@kernel
def _sum_rewards(summary: Record, channel: int) -> float:
    total = 0.0
    for index in range(COHORT_COUNT):
        cohort = summary.cohorts[index]
        total += cohort.gain if channel == GAIN else cohort.loss
    return total


@kernel
def _sum_exposure(summary: Record, channel: int) -> float:
    total = 0.0
    for index in range(COHORT_COUNT):
        total += summary.cohorts[index].count * summary.cohorts[index].probabilities[channel]
    return total
