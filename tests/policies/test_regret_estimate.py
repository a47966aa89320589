import statistics

import pytest

from stream_bandit import UCB, AdSwitch, SwitchingThompson
from stream_bandit.evaluation import BUILT_IN, simulate


def update_with_means(policy, *segments):
    """Update each arm round-robin with its exact mean. Return the true pseudo-regret."""
    regret = 0.0
    for round_count, means in segments:
        for _ in range(round_count):
            for arm, mean in enumerate(means):
                policy.update(arm, mean)
                regret += max(means) - mean
    return regret


@pytest.mark.parametrize("policy_class", [UCB, AdSwitch, SwitchingThompson])
def test_the_regret_of_stationary_arms_is_the_sum_of_their_gaps(policy_class):
    policy = policy_class()
    regret = update_with_means(policy, (1000, [0.9, 0.6, 0.2]))
    assert policy.estimated_regret == pytest.approx(regret, rel=0.01)


@pytest.mark.parametrize("after", [[0.1, 0.5], [0.7, 0.95]], ids=["fall", "rise"])
def test_rewards_between_onset_and_alarm_use_the_new_means(after):
    policy = AdSwitch()
    regret = update_with_means(policy, (200, [0.7, 0.5]))
    while policy.episode == 1:
        regret += update_with_means(policy, (1, after))
    assert policy.last_change.n_after >= 3
    # The onset is known only to within one round. Ignoring it would give an error of 1 or more.
    assert policy.estimated_regret == pytest.approx(regret, abs=0.6)


def test_the_previous_best_arm_incurs_regret_until_a_rise_is_detected():
    policy = AdSwitch()
    regret = 0.0
    for step in range(30_000):
        means = [0.5, 0.2 if step < 10_050 else 0.9]
        arm = int(step % 100 == 0 or policy.episode > 1)
        policy.update(arm, means[arm])
        regret += max(means) - means[arm]
    assert regret > 140
    assert policy.estimated_regret == pytest.approx(regret, rel=0.02)


@pytest.mark.parametrize("name", ["outage", "late-outage", "no-change", "swap"])
def test_the_estimate_is_close_to_the_pseudo_regret_in_simulation(name):
    runs = simulate(BUILT_IN[name], {"p": AdSwitch()}, runs=20, workers=1)["p"].runs
    errors = [abs(run.estimated_regret / run.pseudo_regret - 1) for run in runs]
    assert statistics.median(errors) < 0.25
