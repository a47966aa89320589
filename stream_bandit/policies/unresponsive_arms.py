"""Withholds an arm that has stopped answering while other arms still answer.

An arm's run is the number of its pulls since its last reward. The arm is overdue when its run is
unusually long and the open pulls of all arms have grown with it, which a constant delay does not
cause. Some pulls of an overdue arm then go to other arms, as probes. If those answer and it does
not, it is withheld, and retried at growing intervals until it answers.
"""

from stream_bandit.jit import Fields, Record, Records, kernel

# A run is unusually long above _MIN_OVERDUE_RUN + _OVERDUE_FACTOR · `usual_run_length`.
_MIN_OVERDUE_RUN = 32
_OVERDUE_FACTOR = 1.5
_USUAL_RUN_DECAY = 0.98  # For each completed run.
_PROBE_INTERVAL = 8  # In pulls.
_MISSES_TO_WITHHOLD = 3
_RETRY_INTERVAL_PER_MISS = 2  # In pulls.

ARM_FIELDS: Fields = [
    ("open_count_at_run_start", "i8"),  # Of the header.
    ("step_at_last_pull", "u4"),  # Modulo 2**32.
    ("run_length", "f4"),
    ("usual_run_length", "f4"),  # A decayed maximum of the completed runs.
    # The overdue pulls of this run before which another arm answered, plus the retries.
    ("miss_count", "f4"),
    ("saved_offered_index", "i4"),  # A copy of `offered_index`, during one pull.
]


@kernel
def extend_run(header: Record, arm: Record) -> None:
    if arm.run_length == 0:
        arm.open_count_at_run_start = header.open_count
    elif arm.miss_count >= _MISSES_TO_WITHHOLD or (
        header.step % 2**32 != arm.step_at_last_pull and _is_overdue(header, arm)
    ):
        arm.miss_count += 1
    arm.run_length += 1
    arm.step_at_last_pull = header.step % 2**32


@kernel
def end_run(arm: Record) -> None:
    if arm.run_length > 0:
        arm.usual_run_length = max(arm.run_length, _USUAL_RUN_DECAY * arm.usual_run_length)
        arm.run_length = arm.miss_count = 0.0


@kernel
def is_withheld(header: Record, arm: Record) -> bool:
    """Whether the arm is unresponsive, and its next retry is not yet due."""
    return bool(
        arm.miss_count >= _MISSES_TO_WITHHOLD
        and header.pull_number - arm.last_pull_number < _RETRY_INTERVAL_PER_MISS * arm.miss_count
    )


@kernel
def is_probe_due(header: Record, arm: Record) -> bool:
    """Whether to give this pull of `arm` to another arm, to find out if that one answers."""
    return bool(
        _is_overdue(header, arm)
        and arm.miss_count < _MISSES_TO_WITHHOLD
        and header.pull_number % _PROBE_INTERVAL == 0
    )


@kernel
def choose_probe(header: Record, arms: Records, overdue_index: int) -> int:
    """Return the least recently pulled offered arm that is not withheld."""
    chosen_index = overdue_index
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        is_older = arms[index].last_pull_number < arms[chosen_index].last_pull_number
        if is_older and not is_withheld(header, arms[index]):
            chosen_index = index
    return chosen_index


@kernel
def hide_withheld_arms(header: Record, arms: Records) -> bool:
    """Remove the withheld arms from the offered arms, unless none would remain.

    If it returns True, the caller must call `restore_offered_arms`.
    """
    remaining_count = 0
    for slot in range(header.offered_count):
        remaining_count += not is_withheld(header, arms[arms[slot].offered_index])
    if remaining_count == 0:
        return False
    next_slot = 0
    for slot in range(header.offered_count):
        index = arms[slot].saved_offered_index = arms[slot].offered_index
        if is_withheld(header, arms[index]):
            arms[index].is_offered = False
        else:
            arms[next_slot].offered_index = index
            next_slot += 1
    header.offered_count = remaining_count
    return True


@kernel
def restore_offered_arms(header: Record, arms: Records, offered_count: int) -> None:
    header.offered_count = offered_count
    for slot in range(offered_count):
        index = arms[slot].offered_index = arms[slot].saved_offered_index
        arms[index].is_offered = True


@kernel
def _is_overdue(header: Record, arm: Record) -> bool:
    return bool(
        arm.run_length > _MIN_OVERDUE_RUN + _OVERDUE_FACTOR * arm.usual_run_length
        and header.open_count - arm.open_count_at_run_start > arm.run_length / 2
    )
