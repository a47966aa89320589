"""Arms that differ only by type."""

import numpy as np
import pytest

from stream_bandit import UCB, BanditEstimator
from stream_bandit.estimators.policies import POLICIES, list_parameters
from stream_bandit.evaluation import replay

CALLS = {
    "update": lambda policy, arm: policy.update(arm, 1),
    "update_many": lambda policy, arm: policy.update_many(["new", arm], [1, 1]),
    "update_many with an array": lambda policy, arm: policy.update_many(
        np.array([arm] * 3), [1] * 3
    ),
    "count_only": lambda policy, arm: policy.count_only(arm, 1),
    "pull": lambda policy, arm: policy.pull([arm]),
    "retire": lambda policy, arm: policy.retire(arm),
}


@pytest.fixture(params=POLICIES)
def policy(request):
    needs_horizon = "horizon" in list_parameters(request.param)
    return POLICIES[request.param](**({"horizon": 1000} if needs_horizon else {}))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("arms", "convert"), [([1, 2], str), ([0, -1], str), (["1", "2"], int)])
def test_an_arm_of_the_wrong_type_is_rejected_and_changes_nothing(policy, call, arms, convert):
    policy.pull(arms)
    snapshot_before = policy.snapshot()
    for arm in arms:
        with pytest.raises(ValueError, match=rf"and arm {arm!r} .* differ only by type"):
            CALLS[call](policy, convert(arm))
    assert policy.snapshot() == snapshot_before


def test_one_call_cannot_add_both_types(policy):
    with pytest.raises(ValueError, match="differ only by type"):
        policy.pull([1, "1"])
    with pytest.raises(ValueError, match="differ only by type"):
        policy.update_many(["1", 1], [1, 1])
    assert policy.arms == {}


def test_arms_with_different_string_forms_may_mix_types():
    policy = UCB()
    arms = [1, 0, "01", "+1", "-0", "1.0", "2", "1" * 5000]
    policy.pull(arms)
    policy.update(np.int64(1), 1)
    assert list(policy.arms) == arms
    assert policy.arms[1].rewards == 1


def test_an_estimator_rejects_the_wrong_type_before_its_first_choice():
    model = BanditEstimator([1, 2])
    with pytest.raises(ValueError, match="differ only by type"):
        model.learn_one({}, 1, arm="1")
    assert model.policies == {}


def test_a_replayed_log_cannot_mix_types():
    with pytest.raises(ValueError, match="differ only by type"):
        replay([1, "1", 2], [1, 1, 0], {"ucb": UCB()})
