"""Scans the window: fits the delay model, and stores each arm's cohorts as evidence."""

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.pending.records import COHORT_COUNT, GAIN, LOSS
from stream_bandit.policies.pending.report_probabilities import apply_report_shares, fit_delays
from stream_bandit.policies.pending.silence import update_suspension
from stream_bandit.policies.pending.slowdown import detect_slowdown, has_deficit
from stream_bandit.policies.pending.summaries import (
    compute_reward_probability,
    summarize_window,
)


@kernel
def scan_window(
    header: Record,
    arms: Records,
    table: Record,
    table_arms: Records,
    choices: Records,
    scratch: Records,
    watermark: float,
) -> int:
    """Return the number of arms in the window. `scratch` has a summary for each, and one more."""
    pooled = scratch[len(scratch) - 1]
    # A time that the watermark has not confirmed would make the window appear silent.
    may_update_state = table.time <= watermark or watermark == 0
    while True:
        summaries = scratch[: summarize_window(header, arms, table, table_arms, choices, scratch)]
        fit_delays(header, table, table_arms, summaries, pooled)
        apply_report_shares(arms, table, table_arms, summaries)
        if not (may_update_state and _update_state(header, table, table_arms, choices, summaries)):
            break
        may_update_state = False
    # Rewards that are small for their range have far less than Bernoulli variance.
    precision = (table.gain_sum + 1e-9) / (table.squared_gain_sum + 1e-9)
    for index in range(len(summaries)):
        _store_cohorts(table_arms[summaries[index].arm_index], summaries[index], precision)
    return len(summaries)


@kernel
def _update_state(
    header: Record, table: Record, table_arms: Records, choices: Records, summaries: Records
) -> bool:
    """Detect stalls and slowdowns. Return True if `summaries` are now outdated."""
    if update_suspension(header, table, table_arms, choices, summaries):
        return True
    is_outdated = False
    for index in range(len(summaries)):
        summary = summaries[index]
        if has_deficit(summary):
            arm = table_arms[summary.arm_index]
            is_outdated |= detect_slowdown(header, table, arm, choices, summary)
    return is_outdated


@kernel
def _store_cohorts(arm: Record, summary: Record, precision: float) -> None:
    """Store the non-empty cohorts, each discounted by its variance due to the delay model."""
    arm.cohort_count = 0
    level = summary.level
    for index in range(COHORT_COUNT - 1, -1, -1):
        sums = summary.cohorts[index]
        if sums.count == 0:
            continue
        probability = compute_reward_probability(sums, level)
        error = level * sums.errors[GAIN] + (1 - level) * sums.errors[LOSS]
        sampling_variance = (probability * (1 - probability) + 1 / sums.count) / sums.count
        weight = precision * sampling_variance / (sampling_variance + error * error)
        cohort = arm.cohorts[arm.cohort_count]
        cohort.gain = weight * sums.gain
        cohort.loss = weight * sums.loss
        cohort.open_count = weight * max(sums.count - sums.gain - sums.loss, 0.0)
        cohort.gain_probability = sums.probabilities[GAIN]
        cohort.loss_probability = sums.probabilities[LOSS]
        cohort.step_count = sums.step_count
        if arm.cohort_count > 0:
            arm.cohorts[arm.cohort_count - 1].step_count -= sums.step_count
        arm.cohort_count += 1
