import numpy as np
import pytest
from river import bandit

from stream_bandit import UCB, AdSwitch, EpsilonGreedy
from stream_bandit.evaluation import Scenario, replay, simulate

# One row for each user segment. The logging policy prefers the segment's best arm.
MEANS = np.array([[0.9, 0.3, 0.2], [0.1, 0.9, 0.4]])
LOGGING_PROPENSITIES = np.array([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2]])


def generate_skewed_log(seed, row_count):
    rng = np.random.default_rng(seed)
    segments = rng.integers(2, size=row_count)
    arms = (rng.random((row_count, 1)) > LOGGING_PROPENSITIES[segments].cumsum(axis=1)).sum(axis=1)
    return (
        arms.tolist(),
        rng.random(row_count) < MEANS[segments, arms],
        LOGGING_PROPENSITIES[segments, arms],
    )


@pytest.mark.parametrize("policy", [EpsilonGreedy(1.0), UCB(), AdSwitch()], ids=str)
def test_is_unbiased_under_a_non_uniform_logging_policy(policy):
    scenario = Scenario(horizon=500, means=[MEANS.mean(axis=0).tolist()])
    online_reward = 0.6 - simulate(scenario, {"p": policy}, runs=600)["p"].pseudo_regret.mean / 500
    weighted_estimates = []
    naive_estimates = []
    learned_counts = []
    for seed in range(200):
        arms, rewards, propensities = generate_skewed_log(seed, 5000)
        result = replay(arms, rewards, {"p": policy}, propensities=propensities, seed=seed)
        weighted_estimates.append(result.estimates["p"].reward.mean)
        learned_counts.append(result.estimates["p"].learned)
        naive_estimates.append(
            replay(arms, rewards, {"p": policy}, seed=seed).estimates["p"].reward.mean
        )
    assert np.mean(learned_counts) == pytest.approx(500, rel=0.02)
    assert np.mean(weighted_estimates) == pytest.approx(online_reward, abs=0.008)
    assert np.mean(naive_estimates) > online_reward + 0.1


def test_the_interval_has_95_percent_coverage():
    covered = []
    for seed in range(300):
        arms, rewards, propensities = generate_skewed_log(seed, 2000)
        result = replay(
            arms, rewards, {"p": EpsilonGreedy(1.0)}, propensities=propensities, seed=seed
        )
        _, low, high = result.estimates["p"].reward
        covered.append(low <= MEANS.mean() <= high)
    assert 0.9 < np.mean(covered) < 0.99


def test_compiled_and_python_replays_agree():
    class InterpretedAdSwitch(AdSwitch):
        def pull(self, arm_ids):
            return super().pull(arm_ids)

    arms, rewards, propensities = generate_skewed_log(0, 20_000)
    rewards[10_000:] ^= True
    policies = {"compiled": AdSwitch(), "python": InterpretedAdSwitch()}
    estimates = replay(arms, rewards, policies, propensities=propensities).estimates
    assert estimates["compiled"] == estimates["python"]


def test_a_few_clicks_cannot_rank_policies():
    rng = np.random.default_rng(0)
    arms = rng.integers(80, size=10_000).tolist()
    clicks = rng.random(10_000) < 0.004
    result = replay(arms, clicks, {"a": AdSwitch(), "b": UCB(), "c": bandit.UCB(1)})
    assert result.verdict.startswith("The log is too small to rank a, b and c")
    assert all(estimate.reward.high > 0.02 for estimate in result.estimates.values())


@pytest.mark.parametrize("minimize", [False, True])
def test_a_large_log_identifies_the_best_policy(minimize):
    arms, rewards, propensities = generate_skewed_log(0, 100_000)
    policies = {"uniform": EpsilonGreedy(1.0, minimize=minimize), "ucb": UCB(minimize=minimize)}
    result = replay(arms, rewards, policies, propensities=propensities, minimize=minimize)
    assert result.contenders == ["ucb"]
    assert result.estimates["ucb"].coverage == pytest.approx(1, abs=0.05)


def test_an_arm_that_leaves_the_log_shows_as_low_coverage():
    arms = ["a", "b"] * 100 + ["b"] * 1800
    result = replay(arms, [1] * 2000, {"p": UCB()}, propensities=[0.5] * 200 + [1] * 1800)
    assert result.estimates["p"].coverage == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("rewards", "propensities", "message"),
    [
        ([1], None, "got 2 arms and 1 rewards"),
        ([1, 0], [0.5], "got 2 arms and 1 propensities"),
        ([1, 0], [0.5, 0], "propensity 0.0 at position 1"),
        ([1, float("nan")], None, "reward nan at position 1"),
        ([7, 7], None, "declare a reward_range"),
    ],
)
def test_rejects_an_invalid_log(rewards, propensities, message):
    with pytest.raises(ValueError, match=message):
        replay(["a", "b"], rewards, {"p": UCB()}, propensities=propensities)
