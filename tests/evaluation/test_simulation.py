import collections
import math

import numpy as np
import pytest
from river import bandit
from scipy import stats

from stream_bandit import UCB, AdSwitch, EpsilonGreedy, TwoArmAdSwitch
from stream_bandit.evaluation import BUILT_IN, Scenario, simulate, trial

MEANS = [[0.9, 0.5, 0.2], [0.1, 0.5, 0.2], [0.1, 0.5, 0.95]]


def run_reference_loop(policy, scenario, seed):
    """A reference implementation that shares no code with the simulator."""
    rng = np.random.default_rng(seed)
    arm_order = rng.permutation(len(scenario.means[0])).tolist()
    delayed_rewards = collections.deque()
    step_regrets = []
    changes = []
    regret_by_arm = [0.0] * len(arm_order)
    switching_regret = 0.0
    for step in range(scenario.horizon):
        means = scenario.means[sum(start <= step for start in scenario.starts) - 1]
        index = policy.pull(list(range(len(arm_order))))
        mean = means[arm_order[index]]
        if scenario.rewards == "beta":
            reward = rng.beta(50 * mean, 50 * (1 - mean))
        else:
            reward = float(rng.random() < mean)
        step_regrets.append(max(means) - mean)
        regret_by_arm[arm_order[index]] += step_regrets[-1]
        switching_regret += max(means) - reward
        delayed_rewards.append((index, reward))
        if len(delayed_rewards) > scenario.delay:
            policy.update(*delayed_rewards.popleft())
            if getattr(policy, "drift_detected", False):
                changes.append((policy.last_change.step, arm_order[policy.last_change.arm]))
    return np.cumsum(step_regrets), regret_by_arm, switching_regret, changes


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("rewards", ["bernoulli", "beta"])
@pytest.mark.parametrize("policy", [AdSwitch(), UCB(), bandit.EpsilonGreedy(0.1)], ids=str)
def test_matches_the_reference_loop(policy, rewards, delay, monkeypatch):
    monkeypatch.setattr(trial, "_COMPILED_BATCH_STEPS", 700)
    monkeypatch.setattr(trial, "_PYTHON_BATCH_STEPS", 700)
    scenario = Scenario(
        horizon=3001, starts=[0, 1000, 2000], means=MEANS, rewards=rewards, delay=delay
    )
    [run] = simulate(scenario, {"p": policy}, runs=1, first_seed=5)["p"].runs
    policy_copy = policy.clone({"seed": 5})
    curve, regret_by_arm, switching_regret, changes = run_reference_loop(policy_copy, scenario, 5)
    assert run.regret_by_arm.tolist() == regret_by_arm
    assert run.switching_regret == switching_regret
    assert run.curve == pytest.approx(curve[trial.compute_curve_steps(3001) - 1])
    assert run.curve[-1] == pytest.approx(run.pseudo_regret)
    assert [(change.step, change.arm) for change in run.changes] == changes
    assert bool(changes) == isinstance(policy, AdSwitch)
    assert run.estimated_regret == getattr(policy_copy, "estimated_regret", None)


def test_a_subclass_keeps_its_own_methods():
    class ConstantRewardUCB(UCB):
        def update(self, arm_id, reward):
            super().update(arm_id, 0.5)

    scenario = Scenario(horizon=1000, means=[[0.0, 1.0]], rewards="beta")
    assert simulate(scenario, {"p": ConstantRewardUCB()}, runs=1)["p"].pseudo_regret.mean == 500


def test_a_narrow_reward_range_is_still_enforced():
    with pytest.raises(ValueError, match="outside"):
        simulate(BUILT_IN["swap"], {"p": UCB(reward_range=(0, 0.5))})


def test_workers_do_not_change_the_result_and_every_step_is_reported():
    steps = []
    policy = AdSwitch()
    serial = simulate(BUILT_IN["swap"], {"p": policy}, runs=6, workers=1)["p"]
    parallel = simulate(BUILT_IN["swap"], {"p": policy}, runs=6, workers=3, on_steps=steps.append)[
        "p"
    ]
    assert [run.pseudo_regret for run in serial.runs] == [
        run.pseudo_regret for run in parallel.runs
    ]
    assert sum(steps) == 6 * 10_000
    assert policy.step == 0


def test_an_interruption_stops_the_other_runs():
    reports = []

    def raise_interrupt(steps):
        reports.append(steps)
        if len(reports) == 1:
            raise KeyboardInterrupt

    scenario = Scenario(horizon=10**8, means=[[0.1, 0.2]])
    with pytest.raises(KeyboardInterrupt):
        simulate(scenario, {"p": UCB()}, runs=4, workers=1, on_steps=raise_interrupt)
    assert sum(reports) < scenario.horizon


def test_a_uniform_policy_has_the_expected_regret_and_t_interval():
    scenario = Scenario(horizon=3000, means=MEANS[:1])
    outcome = simulate(scenario, {"p": EpsilonGreedy(1.0)}, runs=30)["p"]
    assert outcome.regret_by_arm == pytest.approx([0, 400, 700], rel=0.02)
    assert outcome.switching_regret.mean == pytest.approx(1100, rel=0.02)
    regrets = [run.pseudo_regret for run in outcome.runs]
    expected = stats.t.interval(0.95, 29, np.mean(regrets), stats.sem(regrets))
    assert outcome.pseudo_regret[1:] == pytest.approx(expected)
    assert outcome.curve[-1] == pytest.approx(outcome.pseudo_regret)


def test_one_run_has_an_unbounded_interval():
    assert simulate(BUILT_IN["swap"], {"p": UCB()}, runs=1)["p"].pseudo_regret.high == math.inf


@pytest.mark.parametrize(
    ("policy", "options", "error", "message"),
    [
        (UCB, {}, TypeError, "p must be an instance"),
        (bandit.LinUCBDisjoint(), {}, TypeError, "p needs a context"),
        (UCB(minimize=True), {}, ValueError, "higher rewards are better"),
        (TwoArmAdSwitch(100), {}, ValueError, "p takes at most 2 arms, not 3"),
        (UCB(), {"runs": 0}, ValueError, "runs must be at least 1"),
        (UCB(), {"runs": 10**6}, ValueError, "runs must be at most"),
        (UCB(), {"workers": 0}, ValueError, "workers must be at least 1"),
        (UCB(), {"first_seed": -1}, ValueError, "first_seed must be at least 0"),
    ],
)
def test_rejects_invalid_policies_and_options(policy, options, error, message):
    with pytest.raises(error, match=message):
        simulate(BUILT_IN["outage"], {"p": policy}, **options)
