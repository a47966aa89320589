"""Tracks whether rewards arrive in the order of their pulls, and how the pending pulls vary.

Rewards are not matched to pulls. They are in order if they name the same sequence of arms.
"""

from stream_bandit.jit import Fields, Record, kernel

# So few pending pulls rarely bias a sum enough to raise an alarm.
_MAX_NEGLIGIBLE_PENDING_COUNT = 4
# The time constant of `imbalance`, in rewards.
_MIN_SETTLING_TIME = 256.0
_SETTLING_TIME_PER_PULL = 2.0
_MAX_SETTLING_TIME = 4096.0
# The number of changes of arm in a matching sequence that rules out a match by chance.
_MIN_SWITCH_COUNT = 16
_TAG_COUNT = 2**30
_HASH_MULTIPLIER = 1_000_003
_HASH_MASK = 2**40 - 1  # The product stays within 63 bits.

_IMBALANCE_FIELDS: Fields = [
    # The recent change in the number of pending pulls: `open_count` after a high-pass filter.
    ("imbalance", "f4"),
    ("loss_rate", "f4"),  # The trend of `open_count` for each reward, which the filter removes.
    ("recent_imbalance", "f4"),  # A decayed maximum of |imbalance|.
    ("peak_imbalance", "f4"),  # The highest |imbalance|, which estimates the most pending pulls.
]
HEADER_FIELDS: Fields = [
    # Rolling hashes of the sequences of pulled arms and of answered arms.
    ("pull_hash", "i8"),
    ("answer_hash", "i8"),
    # If rewards are in order, `answer_hash` equals this after `comparison_countdown` more answers.
    ("expected_hash", "i8"),
    ("comparison_countdown", "i8"),
    *_IMBALANCE_FIELDS,
    ("last_answered_tag", "i4"),
    ("switch_count", "u1"),  # The changes of arm between answers, while other pulls were pending.
    ("is_in_order", "?"),
]
ARM_FIELDS: Fields = [
    *_IMBALANCE_FIELDS,
    ("order_tag", "i4"),  # Identifies the arm in the hashes. It is set at the arm's first pull.
]


@kernel
def record_pull(header: Record, arm: Record) -> None:
    if arm.order_tag == 0:
        arm.order_tag = header.pull_number % _TAG_COUNT + 1
    header.pull_hash = _extend_hash(header.pull_hash, arm.order_tag)
    header.imbalance += 1
    arm.imbalance += 1


@kernel
def record_answer(header: Record, arm: Record) -> None:
    """Record the reward of an open pull, before `open_count` is decremented."""
    _compare_order(header, arm.order_tag)
    _decrement_imbalance(header)
    _decrement_imbalance(arm)


@kernel
def may_be_reordered(header: Record, arm: Record) -> bool:
    """False if only a few pulls were ever pending, or if all rewards have arrived in order."""
    return bool(
        header.peak_imbalance > _MAX_NEGLIGIBLE_PENDING_COUNT
        and arm.peak_imbalance > 0
        and not header.is_in_order
    )


@kernel
def _decrement_imbalance(record: Record) -> None:
    """Count one reward in the header or an arm, and apply a critically damped filter."""
    record.imbalance -= 1
    if record.imbalance == 0 and record.peak_imbalance == 0:
        return
    record.peak_imbalance = max(record.peak_imbalance, abs(record.imbalance))
    settling_time = _MIN_SETTLING_TIME + _SETTLING_TIME_PER_PULL * record.peak_imbalance
    decay_rate = 1 / min(settling_time, _MAX_SETTLING_TIME)
    record.recent_imbalance = max(record.recent_imbalance * (1 - decay_rate), abs(record.imbalance))
    record.loss_rate += record.imbalance * decay_rate * decay_rate / 4
    record.imbalance -= record.imbalance * decay_rate + record.loss_rate


@kernel
def _compare_order(header: Record, tag: int) -> None:
    """Set `is_in_order`, each time as many answers have arrived as there were open pulls."""
    if header.comparison_countdown <= 0:
        header.expected_hash = header.pull_hash
        header.comparison_countdown = header.open_count
    if header.open_count > 1 and tag != header.last_answered_tag:
        header.switch_count = min(header.switch_count + 1, _MIN_SWITCH_COUNT)
    header.last_answered_tag = tag
    header.answer_hash = _extend_hash(header.answer_hash, tag)
    header.comparison_countdown -= 1
    if header.comparison_countdown == 0:
        header.is_in_order = (
            header.answer_hash == header.expected_hash and header.switch_count == _MIN_SWITCH_COUNT
        )


@kernel
def _extend_hash(previous_hash: int, tag: int) -> int:
    return (previous_hash * _HASH_MULTIPLIER + tag) & _HASH_MASK
