import collections
import math
import random

import numpy as np
import pytest

from stream_bandit import UCB, AdSwitch
from stream_bandit.evaluation import BUILT_IN, Scenario, simulate


def draw_bernoulli(rng, mean):
    return float(rng.random() < mean)


def draw_squared_error(rng, standard_deviation):
    return rng.gauss(0, standard_deviation) ** 2


def run_policy(policy, means, steps, rng, draw_reward=draw_bernoulli):
    arms = list(range(len(means)))
    choices = []
    for _ in range(steps):
        choices.append(policy.pull(arms))
        policy.update(choices[-1], draw_reward(rng, means[choices[-1]]))
    return choices


def update_each_arm(policy, means, round_count, rng):
    for _ in range(round_count):
        for arm, mean in enumerate(means):
            policy.update(arm, draw_bernoulli(rng, mean))


def get_good_arms(policy):
    return {arm for arm, stats in policy.arms.items() if stats.good}


def find_next_refresh_step(min_step, arm_count):
    step = 1
    while step < min_step:
        step += min(1 + step // 8, 16 + 4 * arm_count)
    return step


def compute_reference_good_set(samples):
    """A reference implementation of the eviction rule in docs/algorithms.md."""
    means = [np.mean(rewards) for rewards in samples]
    pooled = np.var(means) + np.mean([np.var(rewards) for rewards in samples])
    variances = [
        (len(rewards) * np.var(rewards) + 0.5 * pooled) / (len(rewards) - 0.5)
        for rewards in samples
    ]
    counts = [len(rewards) for rewards in samples]
    arms = range(len(samples))
    leader = max(arms, key=lambda arm: means[arm] - 0.4 * math.sqrt(variances[arm] / counts[arm]))
    good = set()
    for arm in arms:
        gap = max(means[leader] - means[arm], 0)
        variance = (variances[arm] + 2 * variances[leader]) / 3 + 0.6 * gap**2
        evidence = gap**2 / (2 * variance * (1 / counts[arm] + 1 / counts[leader]))
        if evidence <= 0.22 * math.log(1 + counts[leader] / 60):
            good.add(arm)
    return good


@pytest.mark.parametrize(
    "draw_reward", [draw_bernoulli, lambda rng, mean: rng.betavariate(5 * mean, 5 - 5 * mean)]
)
def test_eviction_matches_the_reference_implementation(draw_reward):
    good_set_sizes = collections.Counter()
    for seed in range(60):
        rng = random.Random(seed)
        policy = AdSwitch()
        samples = [[], [], [], []]
        for step in range(find_next_refresh_step(40 + 10 * seed, arm_count=4)):
            arm = rng.choice([0, 0, 0, 1, 2, 2, 3]) if step >= 8 else step % 4
            samples[arm].append(draw_reward(rng, [0.6, 0.58, 0.55, 0.45][arm]))
            policy.update(arm, samples[arm][-1])
        if not policy._state.arms["is_rising"].any():
            assert get_good_arms(policy) == compute_reference_good_set(samples)
            good_set_sizes[len(get_good_arms(policy))] += 1
    assert good_set_sizes.total() > 50
    assert len(good_set_sizes) >= 3


def test_good_arms_are_played_round_robin():
    policy = AdSwitch(seed=1)
    choices = run_policy(policy, [0.8, 0.8, 0.8, 0.1], 600, None, lambda _, mean: mean)
    good_choices = [arm for arm in choices[100:] if arm != 3]
    assert get_good_arms(policy) == {0, 1, 2}
    assert all(
        len(set(good_choices[start : start + 3])) == 3 for start in range(len(good_choices) - 2)
    )


def test_check_times_are_random_and_their_count_grows_as_the_square_root_of_time():
    def find_check_steps(seed):
        choices = run_policy(AdSwitch(seed=seed), [0.9, 0.1], 80_000, None, lambda _, mean: mean)
        return np.flatnonzero(choices)

    steps = find_check_steps(1)
    early_count, late_count = np.histogram(steps, [0, 15_000, 75_000])[0]
    # With _INITIAL_OFFSET added, the bins are 5,000 to 20,000 and 20,000 to 80,000.
    assert late_count / early_count == pytest.approx(2, rel=0.1)
    assert steps[:50].tolist() != find_check_steps(2)[:50].tolist()


@pytest.mark.parametrize(
    ("before", "after", "draw_reward"),
    [
        ([0.9, 0.6], [0.6, 0.9], draw_bernoulli),
        ([0.6, 0.3], [0.6, 0.9], draw_bernoulli),
        ([100, 400], [400, 100], draw_squared_error),
        ([100, 400], [100, 30], draw_squared_error),
    ],
    ids=["swap", "only the bad arm moves", "losses swap", "only the bad loss moves"],
)
def test_the_ranking_follows_within_500_steps(before, after, draw_reward):
    options = {} if draw_reward is draw_bernoulli else {"reward_range": (0, 1e8), "minimize": True}
    success_count = 0
    for seed in range(20):
        rng = random.Random(seed)
        policy = AdSwitch(seed=seed, **options)
        run_policy(policy, before, 10_000, rng, draw_reward)
        was_ranked_first = policy.ranking[0] == 0
        run_policy(policy, after, 500, rng, draw_reward)
        success_count += was_ranked_first and policy.ranking[0] == 1
    assert success_count >= 18


@pytest.mark.parametrize(
    ("after", "arm", "test"), [([0.1, 0.3], 0, "good-arm"), ([0.6, 0.95], 1, "bad-arm")]
)
def test_a_change_reports_the_status_of_the_arm_at_its_onset(after, arm, test):
    for seed in range(5):
        rng = random.Random(seed)
        policy = AdSwitch(seed=seed)
        run_policy(policy, [0.6, 0.3], 5000, rng)
        run_policy(policy, after, 2000, rng)
        assert [(change.arm, change.test) for change in policy.changes] == [(arm, test)]


def test_an_episode_keeps_the_other_arms_rewards_and_checks_each_at_once():
    policy = AdSwitch(seed=1)
    means = [0.9, 0.6, 0.2, 0.1]
    run_policy(policy, means, 20_000, None, lambda _, mean: mean)
    while not policy.drift_detected:
        policy.update(0, 0.0)
    assert policy.arms[0].n < 50
    assert all(policy.arms[arm].n == policy.arms[arm].rewards for arm in (1, 2, 3))
    assert {policy.pull([0, 1, 2, 3]) for _ in range(4)} == {0, 1, 2, 3}


@pytest.mark.parametrize("reward_range", [(0, 30), (-29, 1), (-1000, 1000)])
def test_a_wider_range_changes_no_choice(reward_range):
    def collect_choices(policy):
        def draw_reward(rng, mean):
            return rng.betavariate(mean, 1 - mean)

        rng = random.Random(1)
        choices_before = run_policy(policy, [0.7, 0.5, 0.3], 3000, rng, draw_reward)
        return choices_before + run_policy(policy, [0.2, 0.5, 0.8], 3000, rng, draw_reward)

    assert collect_choices(AdSwitch(seed=1, reward_range=reward_range)) == collect_choices(
        AdSwitch(seed=1)
    )


def test_the_good_set_follows_the_means_without_any_pull():
    rng = random.Random(1)
    policy = AdSwitch()
    good_set_counts = collections.Counter()
    for _ in range(100):
        update_each_arm(policy, [0.9, 0.7, 0.5], 20, rng)
        good_set_counts[frozenset(get_good_arms(policy))] += 1
    assert good_set_counts[frozenset({0})] >= 95
    update_each_arm(policy, [0.3, 0.7, 0.5], 100, rng)
    assert get_good_arms(policy) == {1}


def test_the_best_offered_arm_leads_when_the_best_of_all_is_absent():
    rng = random.Random(1)
    policy = AdSwitch(seed=1)
    update_each_arm(policy, [0.5, 0.2, 0.9], 200, rng)
    assert 0.9 < run_policy(policy, [0.5, 0.2], 3000, rng).count(0) / 3000 < 1


def test_delayed_rewards_do_not_cause_unbounded_checks():
    def measure_regret(delay):
        scenario = Scenario(horizon=100_000, means=[[0.95, 0.9, 0.85]], delay=delay)
        return simulate(scenario, {"p": AdSwitch()}, workers=1)["p"].pseudo_regret.mean

    assert measure_regret(300) < 1.5 * measure_regret(0)


@pytest.mark.parametrize("name", ["outage", "late-outage", "headlines", "models"])
def test_regret_is_much_lower_than_that_of_ucb(name):
    outcomes = simulate(BUILT_IN[name], {"ours": AdSwitch(), "ucb": UCB()}, runs=10, workers=1)
    assert outcomes["ours"].pseudo_regret.mean < 0.75 * outcomes["ucb"].pseudo_regret.mean


def test_an_arm_record_is_about_one_kilobyte():
    assert AdSwitch.rule.arm_type.itemsize < 1200
