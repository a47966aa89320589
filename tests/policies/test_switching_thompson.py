import random

import numba
import numpy as np
import pytest
from scipy import stats

from stream_bandit import AdSwitch, SwitchingThompson
from stream_bandit.evaluation import BUILT_IN, Scenario, simulate
from stream_bandit.jit import build_record_type
from stream_bandit.policies import level_posterior

update_posterior = numba.njit(level_posterior.update_posterior)
compute_moments = numba.njit(level_posterior.compute_moments)


def build_arm_record():
    return np.zeros(1, build_record_type(level_posterior.ARM_FIELDS)).view(np.recarray)[0]


def compute_grid_posterior(rewards, hazard):
    """The exact mean and variance after each reward, for a uniform prior after a jump."""
    levels = (np.arange(1000) + 0.5) / 1000
    posterior = np.full(1000, 1e-3)
    moments = []
    for reward in rewards:
        posterior = ((1 - hazard) * posterior + hazard * 1e-3) * (levels if reward else 1 - levels)
        posterior /= posterior.sum()
        moments.append((posterior @ levels, posterior @ (levels - posterior @ levels) ** 2))
    return np.array(moments)


@pytest.mark.parametrize("levels", [(0.9, 0.3, 0.9), (0.5, 0.65, 0.4), (0.1, 0.1, 0.5)])
def test_five_components_approximate_the_exact_posterior(levels):
    rng = np.random.default_rng(1)
    rewards = [1.0, 0.0, *(rng.random(600) < np.repeat(levels, 200)).astype(float)]
    arm = build_arm_record()
    moments = []
    for step, reward in enumerate(rewards):
        update_posterior(arm, reward, 0.003 if step else 1.0, 0.5, 2.0)
        moments.append(compute_moments(arm))
    means, variances = np.array(moments).T
    exact_means, exact_variances = compute_grid_posterior(rewards, 0.003).T
    assert np.abs(means - exact_means).mean() < 0.01
    assert np.abs(np.log(variances / exact_variances)).mean() < 0.3


@pytest.mark.parametrize(
    ("mean", "concentration", "baseline"),
    [(0.5, 20, 0.6), (0.5, 200, 0.5), (0.02, 300, 0.04), (0.9, 50, 0.96), (0.7, 30, 0.6)],
)
def test_the_expected_improvement_approximates_its_integral(mean, concentration, baseline):
    exact = stats.beta(mean * concentration, (1 - mean) * concentration).expect(
        lambda level: level - baseline, lb=baseline
    )
    assert level_posterior.compute_beta_improvement(mean, concentration, baseline) == pytest.approx(
        exact, rel=0.25
    )


@pytest.mark.parametrize("concentration", [1, 50])
def test_dispersion_measures_the_noise_and_not_the_jumps(concentration):
    rng = np.random.default_rng(1)
    arm = build_arm_record()
    for step, mean in enumerate(np.repeat([0.3, 0.7], 500)):
        reward = rng.beta(concentration * mean, concentration * (1 - mean))
        update_posterior(arm, reward, 0.003 if step else 1.0, 0.5, 2.0)
    assert level_posterior.estimate_dispersion(arm.noise) == pytest.approx(
        1 / (concentration + 1), rel=0.2
    )


def test_it_switches_from_a_failing_arm_before_the_alarm_and_still_reports_the_change():
    rng = random.Random(1)
    policy = SwitchingThompson(seed=1)
    switch_step = None
    for step in range(8000):
        arm = policy.pull(["a", "b"])
        mean = 0.9 if arm == "b" else 0.97 if step < 5000 else 0.5
        policy.update(arm, rng.random() < mean)
        if step >= 5000 and switch_step is None and policy.ranking[0] == "b":
            switch_step = policy.step
    [change] = policy.changes
    assert (change.arm, change.test) == ("a", "good-arm")
    assert 5000 < switch_step < min(change.step, 5050)


def test_clearly_worse_arms_are_marked_bad_without_any_pull():
    rng = random.Random(1)
    policy = SwitchingThompson()
    for _ in range(1000):
        for arm, mean in enumerate([0.9, 0.9, 0.3]):
            policy.update(arm, rng.random() < mean)
    assert [arm.good for arm in policy.arms.values()] == [True, True, False]


@pytest.mark.parametrize("name", ["outage", "late-outage", "swap"])
def test_regret_is_lower_than_that_of_adswitch(name):
    policies = {"ours": SwitchingThompson(), "adswitch": AdSwitch()}
    outcomes = simulate(BUILT_IN[name], policies, runs=20, workers=1)
    assert outcomes["ours"].pseudo_regret.mean < outcomes["adswitch"].pseudo_regret.mean


def test_a_swap_that_the_choices_follow_at_once_still_raises_an_event():
    swap = Scenario(horizon=3000, starts=[0, 1500], means=[[0.3, 0.7], [0.7, 0.3]])
    runs = simulate(swap, {"policy": SwitchingThompson()}, runs=100)["policy"].runs
    assert sum(len(run.changes) == 1 for run in runs) >= 80
