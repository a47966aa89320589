"""`reward_range=None` derives the range from the rewards."""

import math
import pickle
import random
import statistics

import pytest

from stream_bandit import UCB, AdSwitch, BanditEstimator, SwitchingThompson
from stream_bandit.evaluation import Scenario, replay, simulate
from stream_bandit.storage.errors import StateError

ADAPTIVE_POLICIES = [AdSwitch, SwitchingThompson]
LATENCIES = (400, 300, 600)


def draw_latency(rng, mean):
    return mean * rng.lognormvariate(-0.125, 0.5)


def draw_revenue(rng, mean):
    return (rng.random() < 0.1) * 10 * mean * rng.lognormvariate(-0.5, 1)


def draw_profit(rng, mean):
    return rng.gauss(mean, 3)


def measure_regret(policy, means, draw_reward, step_count, seed=0, outlier_step=None):
    rng = random.Random(seed)
    best_mean = min(means) if policy.minimize else max(means)
    regret = 0.0
    for step in range(step_count):
        arm = policy.pull(range(len(means)))
        policy.update(arm, 1e12 if step == outlier_step else draw_reward(rng, means[arm]))
        regret += abs(best_mean - means[arm])
    return regret


@pytest.mark.parametrize("policy_class", [*ADAPTIVE_POLICIES, UCB])
@pytest.mark.parametrize(
    ("means", "draw_reward", "reward_range", "minimize", "outlier_step"),
    [
        ((4e-6, 3e-6, 6e-6), draw_latency, (0, 3e-5), True, None),
        ((4e9, 3e9, 6e9), draw_latency, (0, 3e10), True, None),
        ((1, 3, 1.5), draw_revenue, (0, 400), False, None),
        ((-1, -3, -2.5), draw_revenue, (-400, 0), False, None),
        ((-1, 1, -3), draw_profit, (-15, 13), False, None),
        *((LATENCIES, draw_latency, (0, 3000), True, step) for step in (0, 1, 500)),
    ],
)
def test_regret_is_close_to_that_with_a_declared_range(
    policy_class, means, draw_reward, reward_range, minimize, outlier_step
):
    def measure_median_regret(**options):
        policies = [policy_class(seed=seed, minimize=minimize, **options) for seed in range(11)]
        return statistics.median(
            measure_regret(policy, means, draw_reward, 3000, policy.seed, outlier_step)
            for policy in policies
        )

    declared_regret = measure_median_regret(reward_range=reward_range, clip=True)
    assert measure_median_regret(reward_range=None) < 2 * declared_regret


@pytest.mark.parametrize("minimize", [False, True])
def test_means_and_totals_survive_each_growth(build_policy, minimize):
    policy = build_policy(reward_range=None, minimize=minimize)
    rewards = [0, 0, -3, -2, 5, 20, -90, 400, 0]
    for reward in rewards:
        policy.update("a", reward)
    assert policy.arms["a"].total == sum(rewards)
    assert policy.arms["a"].mean == pytest.approx(statistics.mean(rewards))
    assert policy.reward_bounds == pytest.approx((-90, 400))


@pytest.mark.parametrize("minimize", [False, True])
def test_a_rescaled_adswitch_equals_one_that_had_the_wider_range(minimize):
    rescaled = AdSwitch(seed=1, reward_range=(0, 5000), minimize=minimize)
    reference = AdSwitch(seed=1, reward_range=(-2000, 20_000), minimize=minimize)
    for policy in (rescaled, reference):
        measure_regret(policy, LATENCIES, draw_latency, 1000)
    rescaled._state.rescale_records(*reference._state.scale)
    for policy in (rescaled, reference):
        measure_regret(policy, (300, 500, 400), draw_latency, 1000)
    assert [change.step for change in rescaled.changes] == [c.step for c in reference.changes] != []
    for arm, stats in reference.arms.items():
        assert rescaled.arms[arm].pulls == stats.pulls
        assert rescaled.arms[arm].mean == pytest.approx(stats.mean)


@pytest.mark.parametrize(
    ("policy_class", "factor"), [(AdSwitch, 3), (AdSwitch, 1e6), (SwitchingThompson, 3)]
)
def test_a_change_that_widens_the_range_is_reported(policy_class, factor):
    policy = policy_class(seed=1, reward_range=None, minimize=True)
    measure_regret(policy, LATENCIES, draw_latency, 3000)
    assert policy.episode == 1
    measure_regret(policy, (400, 300 * factor, 600), draw_latency, 3000)
    assert [change.arm for change in policy.changes] == [1]
    assert policy.ranking[0] == 0


def test_the_worst_reward_stays_0_when_non_negative_rewards_are_maximized(build_policy):
    policy = build_policy(reward_range=None)
    for reward in (1e9, 7, 0, 300, 5e4):
        value = policy.fit_range(reward)
        worst, best = policy._state.scale
        assert worst == 0 <= value <= best


def test_fit_range_clips_or_refuses_under_a_declared_range():
    assert AdSwitch(clip=True).fit_range(7.0) == 1
    with pytest.raises(ValueError, match="reward_range=None") as error:
        AdSwitch().fit_range(7.0)
    assert "clip" not in str(error.value)
    with pytest.raises(ValueError, match="reward_range=None"):
        AdSwitch().update_many(["a"], [7])


@pytest.mark.parametrize("reward", [math.nan, math.inf, -math.inf, 1e101])
@pytest.mark.parametrize("clip", [False, True])
def test_an_invalid_reward_changes_nothing(reward, clip):
    policy = AdSwitch(reward_range=None, clip=clip)
    snapshot = policy.snapshot()
    with pytest.raises(ValueError, match="outside"):
        policy.update("a", reward)
    with pytest.raises(ValueError, match="outside"):
        policy.update_many(["a", "a"], [5, reward])
    assert policy.snapshot() == snapshot


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("minimize", [False, True])
def test_extreme_magnitudes_leave_the_state_finite(build_policy, minimize):
    policy = build_policy(reward_range=None, minimize=minimize)
    for magnitude in (5e-324, 1e-50, 1, 1e100):
        for reward in (magnitude, -magnitude) * 20:
            policy.update(policy.pull(["a", "b"]), reward)
    assert math.isfinite(policy.estimated_regret)
    assert all(math.isfinite(score) for score in policy._compute_ranking_scores().values())


def test_a_batch_and_a_copy_at_each_step_equal_a_loop(build_policy):
    rng = random.Random(1)
    arms = [rng.choice("ab") for _ in range(200)]
    rewards = [draw_revenue(rng, 1.05**index) * rng.choice([1, -1]) for index in range(200)]
    looped, batched, copied = (build_policy(reward_range=None) for _ in range(3))
    batched.update_many(arms, rewards)
    for arm, reward in zip(arms, rewards, strict=True):
        looped.update(arm, reward)
        snapshot = copied.snapshot()
        copied = copied.clone()
        copied.restore(snapshot)
        copied = pickle.loads(pickle.dumps(copied))
        copied.update(arm, reward)
    assert looped.snapshot() == batched.snapshot() == copied.snapshot()


def test_a_snapshot_with_a_declared_range_is_restored_if_its_direction_matches():
    declared = AdSwitch(reward_range=(100, 500))
    declared.update("a", 200)
    policy = AdSwitch(reward_range=None)
    policy.restore(declared.snapshot())
    policy.update("a", 1000)
    assert policy.arms["a"].mean == pytest.approx(600)
    with pytest.raises(StateError, match="minimize=True"):
        AdSwitch(reward_range=None, minimize=True).restore(declared.snapshot())


def test_it_works_in_simulation_replay_and_a_pipeline():
    policies = {"automatic": AdSwitch(reward_range=None), "declared": AdSwitch()}
    results = simulate(Scenario(horizon=1000, means=[[0.2, 0.8]]), policies, runs=2)
    assert results["automatic"].pseudo_regret == results["declared"].pseudo_regret

    del policies["declared"]
    estimate = replay(["a", "b"] * 500, [30, 700] * 500, policies).estimates["automatic"]
    assert estimate.reward[0] > 500

    model = BanditEstimator(["a", "b"], policies["automatic"])
    for _ in range(100):
        model.learn_one({}, 700 if model.predict_one({}) == "b" else -300)
    assert model.policies["default"].ranking == ["b", "a"]
