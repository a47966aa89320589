"""Compares the published rules with a reference implementation that tests every window."""

import math
import random

import numpy as np
import pytest

from stream_bandit import AdSwitch

HORIZON = 20  # A small log T makes the tests fire within streams short enough for brute force.
LOG_HORIZON = math.log(HORIZON)


def compute_radius(count):
    return math.sqrt(2 * LOG_HORIZON / count)


def list_suffix_windows(rewards, end):
    return [(sum(rewards[start:end]) / (end - start), end - start) for start in range(end)]


def has_good_arm_alarm(rewards):
    ends = range(1, len(rewards) + 1)
    means, sizes = np.array(
        [window for end in ends for window in list_suffix_windows(rewards, end)]
    ).T
    return any(
        (abs(means - mean) > np.sqrt(2 * LOG_HORIZON / sizes) + compute_radius(count)).any()
        for mean, count in list_suffix_windows(rewards, len(rewards))
    )


def has_bad_arm_alarm(rewards, evicted_mean, gap):
    return any(
        abs(mean - evicted_mean) > gap / 4 + compute_radius(count)
        for mean, count in list_suffix_windows(rewards, len(rewards))
    )


def list_eviction_gaps(history, arm, c1):
    """Return the mean of `arm` and its gap, for each window start that would evict it."""
    gaps = []
    for start in range(len(history)):
        own_rewards, other_rewards = (
            [reward for played_arm, reward in history[start:] if (played_arm == arm) == is_own]
            for is_own in (1, 0)
        )
        if len(own_rewards) >= 2 and other_rewards:
            gap = np.mean(other_rewards) - np.mean(own_rewards)
            if gap > math.sqrt(c1 * LOG_HORIZON / (len(own_rewards) - 1)):
                gaps.append((np.mean(own_rewards), gap))
    return gaps


def draw_reward(rng, mean, kind):
    return (
        float(rng.random() < mean) if kind == "binary" else rng.betavariate(5 * mean, 5 - 5 * mean)
    )


@pytest.mark.parametrize("kind", ["binary", "real"])
def test_the_good_arm_test_fires_on_the_same_step(kind):
    alarm_count = 0
    for seed in range(25):
        rng = random.Random(seed)
        policy = AdSwitch.published(HORIZON)
        rewards = []
        means = rng.sample([rng.uniform(0.02, 0.15), rng.uniform(0.85, 0.98)], 2)
        onset = rng.randrange(30, 60)
        for step in range(110):
            rewards.append(draw_reward(rng, means[step >= onset], kind))
            policy.update("a", rewards[-1])
            assert policy.drift_detected == has_good_arm_alarm(rewards), (seed, step)
            if policy.drift_detected:
                alarm_count = alarm_count + 1
                rewards = []
                assert policy.last_change.test == "good-arm"
    assert alarm_count >= 5


@pytest.mark.parametrize("kind", ["binary", "real"])
def test_eviction_is_justified_and_the_bad_arm_test_fires_on_the_same_step(kind):
    alarm_count = 0
    for seed in range(40):
        rng = random.Random(seed)
        policy = AdSwitch.published(HORIZON, c1=1)
        history = []
        earliest_eviction_step = None
        while all(stats.good for stats in policy.arms.values()):
            arm = len(history) % 2
            history.append((arm, draw_reward(rng, (0.85, 0.15)[arm], kind)))
            policy.update(*history[-1])
            if earliest_eviction_step is None and list_eviction_gaps(history, 1, c1=1):
                earliest_eviction_step = len(history)
        assert earliest_eviction_step <= len(history) <= 2 * earliest_eviction_step
        arm_record = policy._state.arms[1]
        stored_mean_and_gap = float(arm_record["evicted_mean"]), float(arm_record["gap"])
        assert any(
            pair == pytest.approx(stored_mean_and_gap)
            for pair in list_eviction_gaps(history, 1, c1=1)
        )

        rewards = [reward for arm, reward in history if arm == 1]
        mean = rng.uniform(0.3, 0.95)
        for _ in range(150):
            rewards.append(draw_reward(rng, mean, kind))
            policy.update(1, rewards[-1])
            assert policy.drift_detected == has_bad_arm_alarm(rewards, *stored_mean_and_gap), seed
            if policy.drift_detected:
                alarm_count += policy.last_change.test == "bad-arm"
                break
    assert alarm_count >= 10
