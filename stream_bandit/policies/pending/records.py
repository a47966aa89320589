"""The record types of a pending-choice table. All-zero records are a valid initial state.

A scaled reward x has two channels: the gain x and the loss 1 - x. Each has its own delay
distribution, because the delay of an outcome usually depends on its value.
"""

from enum import IntEnum

from stream_bandit.jit import Record, Records, build_record_type, kernel

GAIN = 0
LOSS = 1
BIN_COUNT = 64  # Of a delay histogram.
COHORT_COUNT = 16  # A cohort is an arm's choices whose ages share a histogram bin.
UNKNOWN_DELAY = 0xFFFF


class ChoiceStatus(IntEnum):
    """The values are stored."""

    OPEN = 0
    REWARDED = 2
    CANCELLED = 3
    EXPIRED = 4


CHOICE = build_record_type(
    [
        ("value", "f8"),  # The propensity while it is open. Then its reward, in the user's units.
        ("time", "f8"),  # The table's `time` when the choice was made.
        ("start_time", "f8"),  # The watermark at that moment. NaN until one is known.
        ("arm_index", "u2"),
        ("delay_code", "u2"),  # See `delay_model.encode_delay`.
        ("generation", "u1"),  # That of the arm's record, which an eviction reuses.
        ("status", "u1"),
        ("is_suspended", "?"),  # See `silence.py`.
    ]
)
# What the released choices of one arm, or of all arms, have shown. Old choices decay.
HISTORY = build_record_type(
    [
        ("delay_masses", "f4", (2, BIN_COUNT)),  # By channel.
        ("delay_totals", "f8", (2,)),
        ("released_count", "f8"),
        ("unanswered_count", "f8"),
        ("learned_count", "f8"),
        ("reported_loss", "f8"),
        ("learned_loss", "f8"),
    ]
)
# The evidence of one cohort. The three counts are discounted for the error of the delay model.
COHORT = build_record_type(
    [
        ("gain", "f4"),
        ("loss", "f4"),
        ("open_count", "f4"),
        # The probability that a unit of gain, or of loss, has been reported by now.
        ("gain_probability", "f4"),
        ("loss_probability", "f4"),
        ("step_count", "f4"),  # The choices of all arms since the previous, older cohort.
    ]
)
ARM = build_record_type(
    [
        ("history", HISTORY),
        ("generation", "u1"),  # That of the policy's record for this arm.
        ("delay_start_time", "f8"),  # The onset of the last slowdown, or 0.
        ("excess_loss_score", "f8"),  # See `lost_outcomes.py`.
        ("release_age", "f8"),  # The age at which an outcome is no longer expected. 0 if unknown.
        # The rest is valid only if `scan_number` equals that of the table.
        ("scan_number", "i8"),
        ("summary_index", "i4"),
        ("cohort_count", "i4"),
        ("cohorts", COHORT, (COHORT_COUNT,)),  # Oldest first.
    ]
)
TABLE = build_record_type(
    [
        ("arm_count", "i8"),
        ("choice_count", "i8"),
        ("open_index", "i8"),  # No earlier choice is open.
        ("window_index", "i8"),  # All earlier choices are released.
        ("silence_index", "i8"),  # No choice from here on has a reward.
        ("scan_number", "i8"),
        # The bandit's settings.
        ("wait", "f8"),
        ("ignores_unanswered", "?"),
        # See `clock.py`.
        ("time", "f8"),
        ("first_time", "f8"),
        ("latest_outcome_ts", "f8"),
        ("outcome_skew", "f8"),
        # Of all arms.
        ("history", HISTORY),
        ("reward_count", "i8"),
        ("has_real_rewards", "?"),  # Whether any reward lay strictly inside the range.
        ("is_mostly_unanswered", "?"),  # See `lost_outcomes.py`.
        ("gain_sum", "f8"),
        ("squared_gain_sum", "f8"),
        # See `silence.py`.
        ("is_stalled", "?"),
        ("has_recurring_stalls", "?"),
        ("silent_arm_index", "i8"),
        ("missing_count", "f8"),
        ("tolerated_missing_count", "f8"),
        ("stall_start_time", "f8"),
        ("stall_time", "f8"),  # The latest time at which `is_stalled` was true.
        ("recovery_time", "f8"),
    ]
)


@kernel
def scale_reward(header: Record, reward: float) -> float:
    """Scale to [0, 1]. An automatic range may have moved since `reward` arrived."""
    return float(min(max((reward - header.worst_reward) / header.reward_span, 0.0), 1.0))


@kernel
def is_observation(choice: Record, arms: Records) -> bool:
    """Whether the choice is not cancelled, and its arm not evicted."""
    return bool(
        choice.status != ChoiceStatus.CANCELLED
        and choice.generation == arms[choice.arm_index].generation
    )
