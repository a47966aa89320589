"""Wraps a policy's kernels in the steps that all policies share.

A pull applies `burn_in` and skips unresponsive arms. An update counts and scales the reward.
"""

from collections.abc import Callable

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import (
    close_pull,
    count_reward,
    estimate_pending_count,
    is_preferred,
    record_pull,
)
from stream_bandit.policies.eviction import mark_arm_used
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.unresponsive_arms import (
    choose_probe,
    hide_withheld_arms,
    is_probe_due,
    is_withheld,
    restore_offered_arms,
)

type ChooseKernel = Callable[[Record, Records], int]
type LearnKernel = Callable[[Record, Records, int, float], ChangeCause]


def build_pull_kernel(choose_arm: ChooseKernel) -> ChooseKernel:
    @kernel
    def pull(header: Record, arms: Records) -> int:
        offered_count = header.offered_count
        index = _choose_burn_in_arm(header, arms)
        while index < 0:
            index = choose_arm(header, arms)
            if header.offered_count == offered_count and is_withheld(header, arms[index]):
                index = -1 if hide_withheld_arms(header, arms) else index
        if header.offered_count < offered_count:
            restore_offered_arms(header, arms, offered_count)
        if is_probe_due(header, arms[index]):
            index = choose_probe(header, arms, index)
        record_pull(header, arms[index])
        return index

    return pull


def build_update_kernel(learn: LearnKernel) -> LearnKernel:
    @kernel
    def update(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
        close_pull(header, arms[index])
        count_reward(arms[index], reward)
        return learn(header, arms, index, reward)

    return update


def build_learn_kernel(learn_reward: LearnKernel) -> LearnKernel:
    @kernel
    def learn(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
        """Learn `reward`, in the user's units. Lifetime counts and pending pulls are unchanged."""
        arm = arms[index]
        mark_arm_used(header, arm)
        header.step += 1
        arm.uncommitted_count += 1
        # An outlier may lie outside an automatic range.
        scaled_reward = min(max((reward - header.worst_reward) / header.reward_span, 0.0), 1.0)
        arm.count += 1
        arm.total += scaled_reward
        cause = learn_reward(header, arms, index, scaled_reward)
        if cause != ChangeCause.NONE:
            header.restart_count += 1
        return cause

    return learn


@kernel
def count_without_learning(header: Record, arm: Record, reward: float) -> None:
    close_pull(header, arm)
    count_reward(arm, reward)
    mark_arm_used(header, arm)
    header.step += 1


@kernel
def _choose_burn_in_arm(header: Record, arms: Records) -> int:
    """Return the least recently pulled arm that is still in its burn-in, or -1."""
    chosen_index = -1
    for slot in range(header.offered_count if header.burn_in > 0 else 0):
        index = arms[slot].offered_index
        arm = arms[index]
        is_due = arm.reward_count + estimate_pending_count(header, arm) < header.burn_in
        if is_due and is_preferred(arms, index, 0, chosen_index, 0):
            chosen_index = index
    return chosen_index
