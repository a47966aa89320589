"""Keeps silence on all arms from counting against any of them.

The *silence* is the run of newest choices that have no reward. If it lacks many rewards on one arm,
the other arms are tried. If they stay silent too, the cause is in the pipeline: a *stall*. Its
choices are *suspended*, which means that they are no evidence. If their rewards do arrive, they
become evidence again. Otherwise they are counted, but not learned.
"""

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.pending.records import COHORT_COUNT, UNKNOWN_DELAY
from stream_bandit.policies.pending.summaries import compute_reward_probability

# The numbers of expected rewards that must be missing: on all arms, and on all but the first.
_MIN_MISSING_COUNT = 7.0
_MIN_OTHER_MISSING_COUNT = 4.0
# A silence must be this many times as long as those that ended recently. A lasting fall of all arms
# is therefore learned, and not mistaken for a series of stalls.
_TOLERANCE_FACTOR = 3.0
_TOLERANCE_DECAY = 0.9  # Per reward.
_MIN_RECOVERED_SHARE = 0.8  # Of the expected rewards of the suspended choices.
_MIN_RECURRING_SHARE = 0.2  # The same where stalls recur, so that a fall of an arm is learned.
_MIN_RECOVERED_COUNT = 3.0


@kernel
def record_response(table: Record, choices: Records, index: int) -> None:
    """Shorten the silence after a reward for the choice at `index`."""
    table.tolerated_missing_count *= _TOLERANCE_DECAY
    table.missing_count *= _TOLERANCE_DECAY
    if index >= table.silence_index:
        if table.is_stalled:
            _suspend_choices(table, choices, table.silence_index)
        table.is_stalled = False
        table.silence_index = index + 1


@kernel
def is_silent(table: Record) -> bool:
    threshold = _MIN_MISSING_COUNT + _TOLERANCE_FACTOR * table.tolerated_missing_count
    return bool(table.missing_count > threshold)


@kernel
def has_usual_delay(table: Record, choice: Record) -> bool:
    """A stall distorts delays. If stalls recur, as with batch uploads, such delays are usual."""
    return bool(table.has_recurring_stalls or not choice.is_suspended)


@kernel
def update_suspension(
    header: Record, table: Record, table_arms: Records, choices: Records, summaries: Records
) -> bool:
    """Detect a stall, or the recovery from one. Return True if `summaries` are now outdated."""
    if not table.is_stalled and _detect_stall(header, table, summaries):
        table.is_stalled = True
        table.has_recurring_stalls = table.time - table.recovery_time < table.wait
        # The rewards that were in flight when the stall began are missing too.
        start_index = max(table.silence_index, table.window_index)
        start_time = choices[min(start_index, table.choice_count - 1)].time
        table.stall_start_time = start_time
        start_time -= table_arms[table.silent_arm_index].release_age or table.wait
        while start_index > table.window_index and choices[start_index - 1].time >= start_time:
            start_index -= 1
        _suspend_choices(table, choices, start_index)
        return True
    if table.is_stalled:
        table.stall_time = table.time
    elif _has_recovered(table, summaries):
        table.recovery_time = table.time
        for index in range(table.window_index, table.choice_count):
            choices[index].is_suspended = False
        return True
    return False


@kernel
def suspend_final_silence(table: Record, choices: Records) -> None:
    """With no further request to test the other arms, treat an improbable silence as a stall."""
    history = table.history
    response_share = 1 - history.unanswered_count / (history.released_count + 1e-9)
    if (table.choice_count - table.window_index) * response_share > _MIN_MISSING_COUNT:
        _suspend_choices(table, choices, table.window_index)


@kernel
def _detect_stall(header: Record, table: Record, summaries: Records) -> bool:
    missing_count = max_missing_count = 0.0
    for summary_index in range(len(summaries)):
        summary = summaries[summary_index]
        arm_missing_count = 0.0
        for index in range(COHORT_COUNT):
            cohort = summary.cohorts[index]
            probability = compute_reward_probability(cohort, summary.level)
            arm_missing_count += cohort.silent_count * probability
        missing_count += arm_missing_count
        if arm_missing_count > max_missing_count:
            max_missing_count = arm_missing_count
            table.silent_arm_index = summary.arm_index
    ended_count = table.missing_count - missing_count
    table.tolerated_missing_count = max(table.tolerated_missing_count, ended_count)
    table.missing_count = missing_count
    other_missing_count = missing_count - max_missing_count
    return is_silent(table) and (
        other_missing_count >= _MIN_OTHER_MISSING_COUNT or header.offered_count == 1
    )


@kernel
def _has_recovered(table: Record, summaries: Records) -> bool:
    reward_count = expected_count = 0.0
    for summary_index in range(len(summaries)):
        summary = summaries[summary_index]
        reward_count += summary.suspended_reward_count
        for index in range(COHORT_COUNT):
            cohort = summary.cohorts[index]
            probability = compute_reward_probability(cohort, summary.level)
            expected_count += cohort.suspended_count * probability
    share = _MIN_RECURRING_SHARE if table.has_recurring_stalls else _MIN_RECOVERED_SHARE
    return reward_count >= max(share * expected_count, _MIN_RECOVERED_COUNT)


@kernel
def _suspend_choices(table: Record, choices: Records, start_index: int) -> None:
    table.stall_time = table.time
    for index in range(max(start_index, table.window_index), table.choice_count):
        choices[index].is_suspended = True
        if not has_usual_delay(table, choices[index]):
            choices[index].delay_code = UNKNOWN_DELAY
