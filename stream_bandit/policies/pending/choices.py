"""Adds choices to the table, closes them, and releases them to the policy in their order.

In order of arrival, a steady arm would show a run of fast outcomes and then a run of slow ones,
which a change test reports as a change.
"""

import math
from collections.abc import Callable

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import close_pull, count_reward
from stream_bandit.policies.pending.clock import measure_delay
from stream_bandit.policies.pending.delay_model import encode_delay, record_delay, scale_delays
from stream_bandit.policies.pending.lost_outcomes import record_release
from stream_bandit.policies.pending.records import (
    GAIN,
    LOSS,
    UNKNOWN_DELAY,
    ChoiceStatus,
    is_observation,
    scale_reward,
)
from stream_bandit.policies.pending.silence import (
    has_usual_delay,
    record_response,
    suspend_final_silence,
)
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.shared_steps import LearnKernel

type ReleaseKernel = Callable[[Record, Records, Record, Records, Records, float], ChangeCause]

MAX_WINDOW_LENGTH = 1_000_000
# A request that is this much older than its bandit's newest was delayed, so its client may be gone.
_MAX_REQUEST_LAG_SECONDS = 5.0
# With fewer rewards no alarm is possible, so a timeout need not wait for its silence to end.
_MIN_REWARDS_FOR_STALL = 30


@kernel
def append_choice(
    arms: Records,
    table: Record,
    table_arms: Records,
    choices: Records,
    arm_index: int,
    ts: float,
    start_time: float,
    expiry_limit: float,
) -> None:
    """After `expiry_limit` rewards may be delayed in the input, so such a choice is suspended."""
    choice = choices[table.choice_count]
    table.choice_count += 1
    choice.time = table.time
    choice.start_time = start_time
    choice.delay_code = UNKNOWN_DELAY
    choice.status = ChoiceStatus.OPEN
    is_delayed = 0 < ts < table.time - _MAX_REQUEST_LAG_SECONDS
    choice.is_suspended = table.is_stalled or is_delayed or table.time > expiry_limit
    assign_arm(arms, table_arms, choice, arm_index)


@kernel
def assign_arm(arms: Records, table_arms: Records, choice: Record, arm_index: int) -> None:
    choice.arm_index = arm_index
    choice.generation = arms[arm_index].generation
    arm = table_arms[arm_index]
    if arm.generation != choice.generation:  # The record was that of an evicted arm.
        arm.generation = choice.generation
        arm.scan_number = arm.cohort_count = 0
        arm.delay_start_time = arm.excess_loss_score = arm.release_age = 0.0
        history = arm.history
        history.released_count = history.unanswered_count = history.learned_count = 0.0
        history.reported_loss = history.learned_loss = 0.0
        for channel in range(2):
            scale_delays(history, channel, 0.0)


@kernel
def close_choice(
    header: Record,
    arms: Records,
    table: Record,
    table_arms: Records,
    choices: Records,
    index: int,
    status: int,
    reward: float,
    ts: float,
) -> None:
    """Give the choice at `index` its final status, and add its reward to the lifetime counts."""
    choice = choices[index]
    choice.status = status
    if choice.generation == arms[choice.arm_index].generation:
        close_pull(header, arms[choice.arm_index])
    if status == ChoiceStatus.CANCELLED:
        return
    if status == ChoiceStatus.EXPIRED:
        if not table.ignores_unanswered:
            _count_reward(header, arms, choice, header.worst_reward)
        return
    _count_reward(header, arms, choice, reward)
    choice.value = reward
    gain = scale_reward(header, reward)
    table.reward_count += 1
    table.has_real_rewards |= 0 < gain < 1
    table.gain_sum += gain
    table.squared_gain_sum += gain * gain
    record_response(table, choices, index)
    delay = measure_delay(table, choice, ts)
    if has_usual_delay(table, choice):
        choice.delay_code = encode_delay(delay)
    if index < table.window_index and is_observation(choice, arms):
        _record_delays(table, table_arms[choice.arm_index], choice, gain)


@kernel
def find_oldest_open_choice(table: Record, choices: Records) -> int:
    """Return its index. One choice must be open."""
    while choices[table.open_index].status != ChoiceStatus.OPEN:
        table.open_index += 1
    return int(table.open_index)


def build_release_kernel(learn_reward: LearnKernel) -> ReleaseKernel:
    @kernel
    def release_choices(
        header: Record,
        arms: Records,
        table: Record,
        table_arms: Records,
        choices: Records,
        max_time: float,
    ) -> ChangeCause:
        """Release until a change or a choice that must wait. `max_time` is infinite at the end."""
        while table.window_index < table.choice_count:
            choice = choices[table.window_index]
            if is_observation(choice, arms) and not _is_due(table, table_arms, choices, max_time):
                break
            table.window_index += 1
            if choice.is_suspended or not is_observation(choice, arms):
                continue
            arm = table_arms[choice.arm_index]
            is_answered = choice.status == ChoiceStatus.REWARDED
            gain = scale_reward(header, choice.value) if is_answered else 0.0
            _record_delays(table, arm, choice, gain)
            if record_release(header, table, arm, is_answered, 1 - gain):
                reward = choice.value if is_answered else header.worst_reward
                header.unlearned_count -= 1
                cause = learn_reward(header, arms, choice.arm_index, reward)
                if cause != ChangeCause.NONE:
                    return cause
        return ChangeCause.NONE

    return release_choices


@kernel
def _is_due(table: Record, table_arms: Records, choices: Records, max_time: float) -> bool:
    """Whether the oldest choice of the window can be released."""
    choice = choices[table.window_index]
    if choice.status == ChoiceStatus.REWARDED and not choice.is_suspended:
        return True
    if max_time == math.inf or table.choice_count - table.window_index > MAX_WINDOW_LENGTH:
        return True
    is_expired = choice.status == ChoiceStatus.EXPIRED
    if table.window_index >= table.silence_index:  # It may yet prove to be part of a stall.
        if not is_expired or table.is_stalled or table.reward_count < _MIN_REWARDS_FOR_STALL:
            return bool(is_expired)
        has_no_requests = max_time - table.time > table.wait
        if has_no_requests and not choice.is_suspended:
            suspend_final_silence(table, choices)
        return bool(has_no_requests)
    now = min(table.time, max_time)
    if is_expired or (choice.is_suspended and now - choice.time > table.wait):
        return True
    release_age = table_arms[choice.arm_index].release_age
    start_time = max(choice.time, table.stall_time) if choice.is_suspended else choice.time
    return bool(0 < release_age < now - start_time)


@kernel
def _count_reward(header: Record, arms: Records, choice: Record, reward: float) -> None:
    header.unlearned_count += 1
    if choice.generation == arms[choice.arm_index].generation:
        count_reward(arms[choice.arm_index], reward)
    else:
        header.evicted_reward_count += 1
        header.evicted_total += reward


@kernel
def _record_delays(table: Record, arm: Record, choice: Record, gain: float) -> None:
    if choice.delay_code == UNKNOWN_DELAY:
        return
    for channel in (GAIN, LOSS):
        mass = gain if channel == GAIN else 1 - gain
        if mass > 0:
            record_delay(table.history, channel, choice.delay_code, mass)
            if choice.time >= arm.delay_start_time:
                record_delay(arm.history, channel, choice.delay_code, mass)
