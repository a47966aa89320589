"""Builds, drives and describes the objects of docs/api.md."""

import random
from collections import deque

import stream_bandit
from tests.golden.traffic import POLICY_PARAMETERS, get_means

ARM_FIELDS = ("pulls", "rewards", "total", "n", "mean", "good")
DETECTOR_CHANGE_FIELDS = ("mean_before", "mean_after", "n_before", "n_after", "onset_step", "step")
CHANGE_FIELDS = ("episode", "arm", "test", *DETECTOR_CHANGE_FIELDS)


def build_policy(policy_name, **options):
    constructor = {
        "adswitch": stream_bandit.AdSwitch,
        "switching-thompson": stream_bandit.SwitchingThompson,
        "adswitch-published": stream_bandit.AdSwitch.published,
        "two-arm-adswitch": stream_bandit.TwoArmAdSwitch,
        "ucb": stream_bandit.UCB,
        "epsilon-greedy": stream_bandit.EpsilonGreedy,
        "explore-then-commit": stream_bandit.ExploreThenCommit,
    }[policy_name]
    return constructor(**POLICY_PARAMETERS[policy_name], **options)


def get_fields(instance, field_names):
    return None if instance is None else {name: getattr(instance, name) for name in field_names}


def describe_arms(arms):
    return [{"arm": arm, **get_fields(statistics, ARM_FIELDS)} for arm, statistics in arms.items()]


def describe_policy(policy):
    return {
        **get_fields(policy, ("episode", "step", "ranking", "estimated_regret")),
        "arms": describe_arms(policy.arms),
        "changes": [get_fields(change, CHANGE_FIELDS) for change in policy.changes],
    }


def describe_detector(detector):
    return {
        **get_fields(detector, ("drift_detected", "warning_detected")),
        "last_change": get_fields(detector.last_change, DETECTOR_CHANGE_FIELDS),
    }


def run_policy(policy, arms, phases, phase_length, seed):
    """A closed loop in which each reward is 3 pulls late. The last 3 pulls get no reward."""
    rng = random.Random(seed)
    delayed_rewards = deque()
    records = []
    for phase in phases:
        for _ in range(phase_length):
            arm = policy.pull(arms)
            delayed_rewards.append((arm, int(rng.random() < get_means(phase)[arm])))
            if len(delayed_rewards) > 3:
                policy.update(*delayed_rewards.popleft())
            records.append({"arm": arm, "drift_detected": policy.drift_detected})
        records.append(describe_policy(policy))
    return records


def run_detector(detector, means, phase_length, seed):
    """Feed `phase_length` uniform values around each of `means`."""
    rng = random.Random(seed)
    records = []
    for mean in means:
        for _ in range(phase_length):
            detector.update(mean + rng.uniform(-2, 2))
            records.append(describe_detector(detector))
    return records
