"""The contract that every policy in the registry must satisfy."""

import copy
import math
import pickle
import pydoc
import random
import subprocess
import sys
from collections import Counter

import gymnasium
import numpy as np
import pytest
from river import bandit

import stream_bandit
from stream_bandit import UCB, AdSwitch, EpsilonGreedy
from stream_bandit.estimators.policies import POLICIES, list_parameters
from stream_bandit.policies.registry import POLICY_NAMES, load_learner_class
from stream_bandit.storage.codec import append_checksum
from stream_bandit.storage.errors import StateError

HUGE_INTEGER = pytest.param(10**400, id="huge")


@pytest.fixture
def arms(build_policy):
    return list("abcd")[: build_policy().max_offered_arms]


def run_policy(policy, arms, steps, seed=0, best_arm="a", to_reward=float):
    rng = random.Random(seed)
    choices = []
    for _ in range(steps):
        arm = policy.pull(arms)
        policy.update(arm, to_reward(rng.random() < (0.9 if arm == best_arm else 0.1)))
        choices.append(arm)
    return choices


def test_every_registered_policy_is_exported():
    assert POLICIES.keys() == set(POLICY_NAMES)
    for name, policy_class in POLICIES.items():
        assert issubclass(policy_class, load_learner_class(name))
        if name != "adswitch-published":
            assert policy_class.__name__ in stream_bandit.__all__
            assert getattr(stream_bandit, policy_class.__name__) is policy_class


@pytest.mark.parametrize("name", POLICY_NAMES)
def test_help_shows_the_parameters_and_an_example(name):
    docstring = pydoc.getdoc(POLICIES[name])
    assert ">>> " in docstring
    assert all(parameter in docstring for parameter in list_parameters(name))


def test_importing_the_package_loads_no_policy():
    command = [sys.executable, "-c", "import sys, stream_bandit; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "stream_bandit.policies.registry" in modules
    assert not {"river", "numba", "stream_bandit.policies.learner"} & set(modules)


def test_it_learns_the_best_arm(build_policy, arms):
    policy = build_policy()
    assert Counter(run_policy(policy, arms, 2000, best_arm="b")[1000:]).most_common(1)[0][0] == "b"
    assert policy.ranking[0] == "b"
    assert policy.arms["b"].mean == pytest.approx(0.9, abs=0.05)
    assert sum(stats.pulls for stats in policy.arms.values()) == policy.step == 2000


def test_range_and_direction_change_only_the_units(build_policy, arms):
    default_policy = build_policy()
    latency_policy = build_policy(reward_range=(100, 500), minimize=True)
    assert run_policy(default_policy, arms, 1000) == run_policy(
        latency_policy, arms, 1000, to_reward=lambda is_success: 500 - 400 * is_success
    )
    assert latency_policy.arms["a"].mean == pytest.approx(500 - 400 * default_policy.arms["a"].mean)
    assert latency_policy.estimated_regret == pytest.approx(400 * default_policy.estimated_regret)


def test_it_runs_in_river_evaluate(build_policy):
    env = gymnasium.make("river_bandits/CandyCaneContest-v0", max_episode_steps=300)
    env.unwrapped.action_space = gymnasium.spaces.Discrete(
        min(build_policy().max_offered_arms, 100)
    )
    trace = list(bandit.evaluate([build_policy()], env, n_episodes=2, seed=1))
    assert len(trace) == 600
    assert len({step["arm"] for step in trace}) > 1


def test_it_runs_in_river_evaluate_offline(build_policy, arms):
    rng = random.Random(1)
    logged_arms = [rng.choice(arms) for _ in range(20_000)]
    history = [
        (arms, None, arm, rng.random() < (0.9 if arm == "b" else 0.1)) for arm in logged_arms
    ]
    total, used_count = bandit.evaluate_offline(build_policy(), history)
    assert used_count > len(history) / len(arms) / 2
    assert total.get() / used_count > 0.1 + 0.8 / len(arms)  # Better than uniform play.


def copy_by_snapshot(policy):
    policy_copy = policy.clone()
    policy_copy.restore(policy.snapshot())
    return policy_copy


@pytest.mark.parametrize(
    "duplicate",
    [
        copy_by_snapshot,
        copy.deepcopy,
        lambda policy: pickle.loads(pickle.dumps(policy)),
        lambda policy: policy.clone(include_attributes=True),
    ],
    ids=["snapshot", "deepcopy", "pickle", "clone"],
)
def test_a_copy_made_in_mid_run_continues_identically(build_policy, arms, duplicate):
    policy = build_policy()
    run_policy(policy, arms, 700)
    policy.pull(arms)
    policy_copy = duplicate(policy)
    assert run_policy(policy_copy, arms, 1500, 1, best_arm="b") == run_policy(
        policy, arms, 1500, 1, best_arm="b"
    )
    assert policy_copy.snapshot() == policy.snapshot()


def test_a_clone_has_the_same_parameters_and_no_learned_state(build_policy, arms):
    policy = build_policy(clip=True)
    choices = run_policy(policy, arms, 300)
    clone = policy.clone()
    assert (clone.step, clone.clip) == (0, True)
    assert run_policy(clone, arms, 300) == choices


@pytest.mark.parametrize("container", [list, np.array])
def test_a_batch_equals_a_loop(build_policy, arms, container):
    rng = random.Random(2)
    chosen_arms = [rng.choice(arms) for _ in range(3000)]
    rewards = [
        rng.random() * (0.2 if (arm == "a") == (index > 1500) else 1)
        for index, arm in enumerate(chosen_arms)
    ]
    looped = build_policy()
    batched = build_policy()
    changes = []
    for arm, reward in zip(chosen_arms, rewards, strict=True):
        looped.update(arm, reward)
        changes += [looped.last_change] * looped.drift_detected
    assert batched.update_many(container(chosen_arms), container(rewards)) == changes
    assert batched.snapshot() == looped.snapshot()


@pytest.mark.parametrize("arm_ids", [(5, 2), (-1, 1), (10**12, 0)])
def test_an_array_of_integer_arms_equals_a_list(build_policy, arm_ids):
    rng = np.random.default_rng(2)
    chosen_arms = np.array([*arm_ids, *rng.choice(arm_ids, 98)])
    rewards = rng.random(100)
    from_array = build_policy()
    from_list = build_policy()
    for half in (slice(50), slice(50, None)):
        from_array.update_many(chosen_arms[half], rewards[half])
        from_list.update_many(chosen_arms[half].tolist(), rewards[half])
    assert from_array.snapshot() == from_list.snapshot()


def test_pending_pulls_are_spread_over_new_arms(build_policy, arms):
    policy = build_policy()
    counts = Counter(policy.pull(arms) for _ in range(1000))
    assert min(counts[arm] for arm in arms) > 500 / len(arms)


def test_pending_pulls_are_spread_over_arms_with_equal_means(build_policy, arms):
    policy = build_policy()
    for _ in range(5):
        for reward in (0, 1):
            for arm in arms:
                policy.update(arm, reward)
    counts = Counter(policy.pull(arms) for _ in range(1000))
    assert min(counts[arm] for arm in arms) > 250 / len(arms)


def test_a_new_arm_that_is_best_is_found(build_policy, arms):
    policy = build_policy()
    run_policy(policy, arms, 1000, best_arm=None)
    choices = run_policy(policy, [*arms[1:], "new"], 2000, best_arm="new")
    assert Counter(choices[1000:]).most_common(1)[0][0] == "new"


def test_only_offered_arms_are_chosen(build_policy, arms):
    policy = build_policy()
    rng = random.Random(3)
    # Arm a is now the best, and the others may have sampling obligations.
    run_policy(policy, arms, 1000)
    assert "a" not in run_policy(policy, arms[1:], 200)
    for step in range(3000):
        offered = rng.sample(arms, rng.randint(1, len(arms)))
        assert run_policy(policy, offered, 1, seed=step)[0] in offered
    assert Counter(run_policy(policy, arms, 1000)).most_common(1)[0][0] == "a"


def test_a_list_of_arms_may_be_edited_between_pulls(build_policy, arms):
    policy = build_policy()
    run_policy(policy, arms, 300)
    arms[0] = "z"
    assert "a" not in run_policy(policy, arms, 50)


def test_retiring_the_best_arm_leaves_the_others_playable(build_policy, arms):
    policy = build_policy()
    run_policy(policy, arms, 1000)
    regret = policy.estimated_regret
    policy.retire("a")
    assert "a" not in policy.arms
    assert policy.estimated_regret >= regret - 1e-9
    assert set(run_policy(policy, arms[1:], 500)) <= set(policy.arms) == set(arms[1:])


def test_a_sampling_obligation_is_deferred_while_its_arm_is_not_offered():
    policy = AdSwitch.published(200, c1=1, seed=1)
    while policy.arms.get("b") is None or policy.arms["b"].good or policy.pull(["a", "b"]) != "b":
        policy.update_many(["a", "b"], [1, 0])
    assert set(run_policy(policy, ["a"], 50)) == {"a"}
    assert policy.pull(["a", "b"]) == "b"


@pytest.mark.parametrize(
    "reward", [math.nan, math.inf, -0.1, 1.1, None, "1", [1], 1j, HUGE_INTEGER]
)
def test_an_invalid_reward_changes_nothing(build_policy, arms, reward):
    policy = build_policy()
    run_policy(policy, arms, 50)
    snapshot_before = policy.snapshot()
    for arm in ("a", "unseen"):
        with pytest.raises((ValueError, TypeError)):
            policy.update(arm, reward)
        with pytest.raises((ValueError, TypeError)):
            policy.update_many(["b", arm], [1, reward])
    assert policy.snapshot() == snapshot_before


@pytest.mark.parametrize("offered", [[], "ab", [None], [1.5], ["x", ["y"]]])
def test_invalid_arms_change_nothing(build_policy, offered):
    policy = build_policy()
    snapshot_before = policy.snapshot()
    with pytest.raises((ValueError, TypeError)):
        policy.pull(offered)
    assert policy.snapshot() == snapshot_before


def test_clip_accepts_any_number_but_nan(build_policy):
    policy = build_policy(clip=True)
    policy.update("a", 7)
    policy.update_many(["a"], [-math.inf])
    assert policy.arms["a"].total == 1
    with pytest.raises(ValueError, match="nan"):
        policy.update("a", math.nan)


def test_burn_in_gives_each_arm_its_rewards_first(build_policy, arms):
    choices = run_policy(build_policy(burn_in=30), arms, 30 * len(arms))
    assert Counter(choices) == dict.fromkeys(arms, 30)


def test_repr_works_before_and_after_learning(build_policy, arms):
    policy = build_policy()
    assert "seed=1" in repr(policy)
    run_policy(policy, arms, 100)
    assert "Mean" in repr(policy)


def test_mutate_reaches_the_kernel_and_rejects_invalid_values():
    policy = EpsilonGreedy(0.0, seed=1)
    run_policy(policy, ["a", "b"], 100)
    policy.mutate({"epsilon": 1.0})
    assert Counter(run_policy(policy, ["a", "b"], 400))["b"] > 150
    with pytest.raises(ValueError, match="epsilon"):
        policy.mutate({"epsilon": 7})
    assert policy.epsilon == 1.0


def test_a_snapshot_of_another_policy_or_scale_is_rejected():
    with pytest.raises(StateError, match="'ucb', not 'adswitch'"):
        AdSwitch().restore(UCB().snapshot())
    with pytest.raises(StateError, match="run from"):
        UCB(minimize=True).restore(UCB().snapshot())


def test_a_corrupt_snapshot_is_rejected_or_safe_to_run(build_policy, arms):
    policy = build_policy()
    rng = random.Random(4)
    rejected_count = 0
    run_policy(policy, arms, 500)
    valid_snapshot = policy.snapshot()
    for _ in range(400):
        data = bytearray(valid_snapshot)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with pytest.raises(StateError):
            build_policy().restore(bytes(data))
        for _ in range(rng.randrange(20)):
            data[rng.randrange(len(data))] = rng.choice([0, 127, 128, 255, rng.randrange(256)])
        policy_copy = build_policy()
        try:
            # A valid checksum, so that only the validation of the contents can reject it.
            policy_copy.restore(append_checksum(bytes(data[:-4])))
        except StateError:
            rejected_count += 1
        else:
            assert set(run_policy(policy_copy, arms, 20)) <= set(arms)
    assert 0 < rejected_count < 400
