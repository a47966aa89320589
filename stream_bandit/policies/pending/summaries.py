"""Sums the window by arm and age, in one pass. The summaries are scratch memory of one scan."""

from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.pending.delay_model import (
    DELAY_ESTIMATE,
    add_window_delay,
    clear_estimate,
    needs_window,
    to_position,
    to_seconds,
)
from stream_bandit.policies.pending.records import (
    COHORT_COUNT,
    GAIN,
    LOSS,
    UNKNOWN_DELAY,
    ChoiceStatus,
    is_observation,
    scale_reward,
)

_COHORT_SUMS = build_record_type(
    [
        # These three exclude suspended choices.
        ("count", "f8"),
        ("gain", "f8"),
        ("loss", "f8"),
        ("suspended_count", "f8"),  # From the start of the last stall on.
        ("silent_count", "f8"),  # Suspended or not, from `table.silence_index` on.
        ("age_sum", "f8"),
        ("age_count", "f8"),
        ("step_count", "f8"),  # The choices of all arms in this cohort and in younger ones.
        # Set from the delay model: by channel, the probability of a report by now, and its error.
        ("probabilities", "f8", (2,)),
        ("errors", "f8", (2,)),
    ]
)
SUMMARY = build_record_type(
    [
        ("arm_index", "i8"),
        ("level", "f8"),  # A rough estimate of the arm's mean.
        ("suspended_reward_count", "f8"),
        ("cohorts", _COHORT_SUMS, (COHORT_COUNT,)),  # Youngest first.
        ("delays", DELAY_ESTIMATE, (2,)),  # By channel.
    ]
)


@kernel
def summarize_window(
    header: Record,
    arms: Records,
    table: Record,
    table_arms: Records,
    choices: Records,
    summaries: Records,
) -> int:
    """Fill one of `summaries` for each arm in the window, and return their number."""
    table.scan_number += 1
    if table.window_index == table.choice_count:
        return 0
    oldest_bin = int(to_position(table.time - choices[table.window_index].time))
    youngest_bin = max(oldest_bin + 1 - COHORT_COUNT, 0)
    summary_count = age_bin = cohort_index = 0
    bin_end = 0.0
    for index in range(table.choice_count - 1, table.window_index - 1, -1):
        choice = choices[index]
        age = table.time - choice.time
        if age >= bin_end:
            age_bin = min(int(to_position(age)), oldest_bin)
            bin_end = to_seconds(age_bin + 1)
            cohort_index = max(age_bin - youngest_bin, 0)
        arm = table_arms[choice.arm_index]
        if not is_observation(choice, arms):
            continue
        if arm.scan_number != table.scan_number:
            arm.scan_number = table.scan_number
            arm.summary_index = summary_count
            clear_summary(summaries[summary_count], choice.arm_index)
            summary_count += 1
        if choice.time < arm.delay_start_time:
            continue  # The delay model does not describe this choice.
        summary = summaries[arm.summary_index]
        cohort = summary.cohorts[cohort_index]
        cohort.age_sum += age
        cohort.age_count += 1
        cohort.step_count = table.choice_count - index
        cohort.silent_count += index >= table.silence_index
        if choice.is_suspended:
            if choice.time >= table.stall_start_time:
                cohort.suspended_count += 1
                summary.suspended_reward_count += choice.status == ChoiceStatus.REWARDED
            continue
        cohort.count += 1
        if choice.status == ChoiceStatus.REWARDED:
            gain = scale_reward(header, choice.value)
            cohort.gain += gain
            cohort.loss += 1 - gain
            if choice.delay_code != UNKNOWN_DELAY:
                if gain > 0 and needs_window(arm.history, GAIN):
                    add_window_delay(summary.delays[GAIN], choice.delay_code, age_bin, gain)
                if gain < 1 and needs_window(arm.history, LOSS):
                    add_window_delay(summary.delays[LOSS], choice.delay_code, age_bin, 1 - gain)
    return summary_count


@kernel
def clear_summary(summary: Record, arm_index: int) -> None:
    summary.arm_index = arm_index
    summary.suspended_reward_count = 0.0
    for index in range(COHORT_COUNT):
        cohort = summary.cohorts[index]
        cohort.count = cohort.gain = cohort.loss = 0.0
        cohort.suspended_count = cohort.silent_count = cohort.age_sum = cohort.age_count = 0.0
        cohort.probabilities[GAIN] = cohort.probabilities[LOSS] = 0.0
    for channel in range(2):
        clear_estimate(summary.delays[channel])


@kernel
def compute_reward_probability(cohort: Record, level: float) -> float:
    """The probability that a choice of `cohort` has a reward by now, if its mean is `level`."""
    return float(level * cohort.probabilities[GAIN] + (1 - level) * cohort.probabilities[LOSS])
