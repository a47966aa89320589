"""At the arm limit the least recently offered arm is evicted, and a pull's cost stays constant."""

import itertools
import pickle
import random
import time

import numpy as np
import pytest

from stream_bandit import UCB, AdSwitch
from stream_bandit.policies import learner, state
from stream_bandit.policies.state import MAX_ARMS
from stream_bandit.storage.errors import StateError

SMALL_LIMIT = 12


@pytest.fixture
def small_limit(monkeypatch):
    for module in (state, learner):
        monkeypatch.setattr(module, "MAX_ARMS", SMALL_LIMIT)


def test_pulls_that_offer_only_new_arms_are_answered_at_a_constant_cost(build_policy):
    policy = build_policy()
    offered_count = min(policy.max_offered_arms, 10)
    durations = []
    for first_arm in range(0, 13_000, offered_count):
        offered = range(first_arm, first_arm + offered_count)
        start = time.perf_counter()
        arm = policy.pull(offered)
        policy.update(arm, arm % 3 == 0)
        durations.append(time.perf_counter() - start)
        assert arm in offered
    assert set(policy.arms) == set(range(3000, 13_000))
    early, at_limit, evicting = (
        np.median(durations[arm_count // offered_count :][:100])
        for arm_count in (500, 9000, 12_000)
    )
    assert at_limit < 4 * early
    assert evicting < 10 * early


@pytest.mark.usefixtures("small_limit")
def test_eviction_matches_a_reference_and_no_counter_falls(build_policy):
    policy = build_policy()
    rng = random.Random(1)
    unoffered = []  # Least recently used first.
    offered = []
    pull_count = reward_count = 0
    for _ in range(1500):
        indexes = dict(policy._state.index_by_arm)
        is_pull = rng.random() < 0.5
        used = rng.sample(range(30), 2 if is_pull else 1)
        regret = policy.estimated_regret
        if is_pull:
            policy.pull(used)
            pull_count += 1
            assert policy.estimated_regret == pytest.approx(regret)
        else:
            policy.update(used[0], 0.25 * (used[0] % 5))
            reward_count += 1
        unoffered = [arm for arm in unoffered if arm not in used]
        if is_pull:
            unoffered += sorted(set(offered) - set(used), key=indexes.__getitem__)
            offered = used
        elif used[0] not in offered:
            unoffered += used
        unoffered = unoffered[-(SMALL_LIMIT - len(offered)) :]
        assert set(policy.arms) == {*offered, *unoffered}
        assert all(policy._state.index_by_arm.get(arm, i) == i for arm, i in indexes.items())
        totals = [policy.evicted_arms, *policy.arms.values()]
        assert sum(stats.pulls for stats in totals) == pull_count
        assert sum(stats.rewards for stats in totals) == reward_count
        if rng.random() < 0.05:
            policy = pickle.loads(pickle.dumps(policy))


@pytest.mark.usefixtures("small_limit")
def test_a_reused_record_is_zeroed_and_gets_the_next_generation():
    policy = AdSwitch()
    for arm in range(SMALL_LIMIT):
        policy.update(arm, 0.5)
    policy.pull(["new"])
    assert policy.arms["new"].rewards == 0
    assert policy.evicted_arms.total == 0.5
    assert policy._state.arms["generation"].tolist() == [1] + [0] * (SMALL_LIMIT - 1)


@pytest.mark.usefixtures("small_limit")
def test_an_offered_arm_is_evicted_only_if_no_other_remains():
    policy = UCB()
    offered = list(range(SMALL_LIMIT))
    policy.pull(offered)
    policy.update("new", 1)
    policy.restore(policy.snapshot())
    assert set(policy.arms) == {"new", *offered[1:]}
    policy.pull(offered)
    assert set(policy.arms) == set(offered)


@pytest.mark.usefixtures("small_limit")
def test_a_batch_evicts_none_of_its_own_arms():
    policy = UCB()
    policy.update_many(range(SMALL_LIMIT), [1] * SMALL_LIMIT)
    policy.update_many(["x", "y", 0], [1, 1, 1])
    assert policy.arms[0].rewards == 2
    assert not {1, 2} & set(policy.arms)


def test_a_call_with_more_arms_than_the_limit_changes_nothing():
    policy = UCB()
    policy.update("a", 1)
    snapshot = policy.snapshot()
    with pytest.raises(ValueError, match="at most 10,000"):
        policy.pull(range(MAX_ARMS + 1))
    with pytest.raises(ValueError, match="at most 10,000"):
        policy.update_many(range(MAX_ARMS + 1), [1] * (MAX_ARMS + 1))
    assert policy.snapshot() == snapshot


def test_offering_the_same_arms_changes_no_byte():
    policy = AdSwitch(seed=1)
    for offered in ("abc", "ca"):
        policy.pull(list(offered))
    policy._state.header["has_weights"] = True
    snapshot = policy.snapshot()
    policy.restore(snapshot)
    for offered in itertools.permutations("aac"):
        policy._state.set_offered_arms(offered)
    assert policy.snapshot() == snapshot
    policy._state.set_offered_arms(["b"])
    assert not policy._state.header["has_weights"].item()


@pytest.mark.parametrize(
    ("records", "field", "value"),
    [("header", "offered_count", 3), ("header", "offered_count", -1), ("arms", "offered_index", 9)],
)
def test_an_invalid_stored_list_of_offered_arms_is_rejected(records, field, value):
    policy = UCB()
    policy.pull(["a", "b"])
    getattr(policy._state, records)[field] = value
    with pytest.raises(StateError, match="inconsistent"):
        UCB().restore(policy.snapshot())
