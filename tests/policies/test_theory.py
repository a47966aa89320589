"""Reproduces the results that the cited papers prove or report."""

import math
import random

import numpy as np
import pytest

from stream_bandit import UCB, AdSwitch, EpsilonGreedy, ExploreThenCommit, TwoArmAdSwitch
from stream_bandit.evaluation import Scenario, simulate

MEANS = [0.7, 0.6, 0.5, 0.2]
GAPS = 0.7 - np.array(MEANS)
STATIONARY = Scenario(horizon=20_000, means=[MEANS])


def simulate_policy(policy, scenario, runs):
    return simulate(scenario, {"policy": policy}, runs=runs, workers=1)["policy"]


def test_explore_then_commit_matches_its_closed_form():
    best_mean = 0.6
    constant_reward = 0.45
    pulls_per_arm = 10
    horizon = 100
    rng = random.Random(1)
    regrets = []
    for _ in range(3000):
        policy = ExploreThenCommit(pulls_per_arm)
        for _ in range(horizon):
            arm = policy.pull((0, 1))
            policy.update(arm, constant_reward if arm else rng.random() < best_mean)
        regrets.append((best_mean - constant_reward) * policy.arms[1].pulls)
    losing_success_counts = range(math.ceil(pulls_per_arm * constant_reward))
    error_probability = sum(
        math.comb(pulls_per_arm, success_count)
        * best_mean**success_count
        * (1 - best_mean) ** (pulls_per_arm - success_count)
        for success_count in losing_success_counts
    )
    expected = (best_mean - constant_reward) * (
        pulls_per_arm + (horizon - 2 * pulls_per_arm) * error_probability
    )
    assert np.mean(regrets) == pytest.approx(expected, abs=3 * np.std(regrets) / math.sqrt(3000))


def test_epsilon_greedy_has_linear_regret():
    min_regret = 0.1 / 4 * (STATIONARY.horizon - 4) * GAPS.sum()
    assert (
        min_regret
        <= simulate_policy(EpsilonGreedy(0.1), STATIONARY, 100).pseudo_regret.mean
        < 1.5 * min_regret
    )


@pytest.mark.parametrize("epsilon", [1.5, 2, 4])
def test_ucb_satisfies_both_regret_bounds(epsilon):
    regret = simulate_policy(UCB(epsilon), STATIONARY, 50).pseudo_regret.mean
    horizon = STATIONARY.horizon
    gap_dependent_bound = (
        math.log(horizon) * (2 * epsilon / GAPS[1:]).sum() + 2 / (epsilon - 1) * GAPS.sum()
    )
    gap_free_bound = 2 * math.sqrt(2 * epsilon * 4 * horizon * math.log(horizon)) + 8 / (
        epsilon - 1
    )
    assert 0 < regret <= min(gap_dependent_bound, gap_free_bound)


def test_ucb_follows_its_formula():
    policy = UCB(3.0)
    rng = random.Random(2)
    rewards_by_arm = [[] for _ in MEANS]

    def compute_upper_bound(arm, step):
        return np.mean(rewards_by_arm[arm]) + math.sqrt(
            3.0 * math.log(step - 1) / (2 * len(rewards_by_arm[arm]))
        )

    for step in range(1, 1000):
        arm = policy.pull(range(4))
        assert arm == (
            step - 1 if step <= 4 else max(range(4), key=lambda arm: compute_upper_bound(arm, step))
        )
        rewards_by_arm[arm].append(rng.betavariate(MEANS[arm], 1 - MEANS[arm]))
        policy.update(arm, rewards_by_arm[arm][-1])


def test_regret_splits_by_arm_into_gap_times_pulls():
    [run] = simulate_policy(ExploreThenCommit(1000), STATIONARY, 1).runs
    assert run.regret_by_arm == pytest.approx(GAPS * 1000)
    assert run.pseudo_regret == pytest.approx(GAPS.sum() * 1000)


HORIZON = 600_000
with_published_policies = pytest.mark.parametrize(
    "policy", [AdSwitch.published(HORIZON), TwoArmAdSwitch(HORIZON)], ids=str
)


@with_published_policies
@pytest.mark.parametrize("means", [[0.5, 0.5], [0.7, 0.4], [0.95, 0.05]])
def test_published_forms_never_restart_on_stationary_arms(policy, means):
    assert simulate_policy(policy, Scenario(horizon=HORIZON, means=[means]), 3).changes_per_run == 0


@with_published_policies
def test_published_forms_restart_no_more_often_than_the_means_change(policy):
    means = [[0.9, 0.2], [0.2, 0.9]] * 2
    scenario = Scenario(horizon=HORIZON, starts=range(0, HORIZON, HORIZON // 4), means=means)
    assert all(1 <= len(run.changes) <= 3 for run in simulate_policy(policy, scenario, 5).runs)


@with_published_policies
def test_published_forms_find_an_evicted_arm_that_becomes_best(policy):
    scenario = Scenario(horizon=HORIZON, starts=[0, 200_000], means=[[0.6, 0.05], [0.6, 0.95]])
    for run in simulate_policy(policy, scenario, 3).runs:
        [change] = run.changes
        assert (change.arm, change.test != "good-arm") == (1, True)
        assert run.regret_by_arm[0] < 0.35 * 400_000 / 2


# Problems 1 and 2 of Besson, Kaufmann, Maillard and Seznec, JMLR 23(77), 2022, with the mean and
# standard deviation of 20 runs of a direct implementation.
JMLR_PROBLEMS = [
    (
        [[0.9, 0.5, 0.3], [0.9, 0.2, 0.3], [0.1, 0.2, 0.3], [0.1, 0.7, 0.3], [0.1, 0.7, 0.5]],
        1183,
        138,
    ),
    (
        [[0.9, 0.5, 0.4], [0.7, 0.4, 0.5], [0.5, 0.3, 0.6], [0.3, 0.2, 0.7], [0.1, 0.1, 0.8]],
        1157,
        55,
    ),
]


@pytest.mark.parametrize(("means", "mean", "deviation"), JMLR_PROBLEMS)
def test_published_adswitch_matches_a_direct_implementation(means, mean, deviation):
    scenario = Scenario(horizon=5000, starts=range(0, 5000, 1000), means=means)
    regret = simulate_policy(AdSwitch.published(5000, c1=1), scenario, 100).pseudo_regret.mean
    assert regret == pytest.approx(mean, abs=3 * deviation / math.sqrt(20))
