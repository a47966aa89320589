"""Requests, rewards and cancellations that share an id."""

import itertools

import pytest

from tests.support.engines import Harness, filter_outputs, list_rejection_reasons
from tests.support.join_events import build_request, build_reward, sum_rewards

CANCEL = {"type": "cancel", "id": "r"}


def get_chosen_arms(outputs):
    return [choice["arm"] for choice in filter_outputs("choice", outputs)]


@pytest.mark.parametrize(
    "between", [[], [build_reward("r")], [CANCEL], [build_request("other", 100)]]
)
def test_a_retry_that_excludes_the_chosen_arm_is_rejected_and_changes_nothing(between):
    harness = Harness()
    assert get_chosen_arms(harness.send_events(build_request("r", arms=["a"]))) == ["a"]
    harness.send_events(*between)
    harness.restart_shard()
    before = harness.dump_bandits()
    [rejection] = harness.send_events(build_request("r", arms=["b", "c"]))
    assert rejection["reason"] == "duplicate"
    assert "already has arm 'a'" in rejection["detail"]
    assert harness.dump_bandits() == before
    assert get_chosen_arms(harness.send_events(build_request("r", arms=["c", "a"]))) == ["a"]


def test_a_rejected_retry_leaves_the_choice_open():
    harness = Harness()
    outputs = harness.send_events(
        build_request("r", arms=["a"]), build_request("r", arms=["b"]), build_reward("r")
    )
    assert list_rejection_reasons(outputs) == ["duplicate"]
    assert {arm: stats.total for arm, stats in harness.get_arms().items()} == {"a": 1}


def test_a_retry_does_not_get_an_arm_that_was_removed_from_the_arms_setting():
    harness = Harness(arms=("a",))
    harness.send_events(build_request("r"))
    harness.restart_shard(arms=("b",))
    assert list_rejection_reasons(harness.send_events(build_request("r"))) == ["duplicate"]


@pytest.mark.parametrize(("choices", "expected_reasons"), [(True, ["duplicate"]), (False, [])])
def test_a_reward_with_an_arm_and_then_a_request_give_one_choice(choices, expected_reasons):
    harness = Harness(arms=("a", "b"), choices=choices)
    outputs = harness.send_events(build_reward("r", arm="a"))
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    outputs += harness.send_events(build_request("r"))
    assert len(get_chosen_arms(outputs)) == 1
    assert list_rejection_reasons(outputs) == expected_reasons
    assert sum_rewards(harness) == (1, 1)


@pytest.mark.parametrize("choices", [True, False])
def test_any_order_of_events_gives_an_id_one_arm_and_at_most_one_reward(choices):
    events = [
        build_request("r"),
        build_request("r", arms=["b"]),
        build_reward("r"),
        build_reward("r", arm="a"),
        CANCEL,
    ]
    for sequence in itertools.product(events, repeat=4):
        harness = Harness(arms=("a", "b"), choices=choices)
        chosen_arms = set()
        for event in sequence:
            outputs = harness.send_events(event)
            assert set(get_chosen_arms(outputs)) <= set(event.get("arms", "ab")), sequence
            assert len(outputs) == 1 or event.get("type") != "request", sequence
            chosen_arms.update(get_chosen_arms(outputs))
        harness.end_input()
        assert len(chosen_arms) <= 1, sequence
        assert sum(bandit.policy.step for bandit in harness.processor.bandits.values()) <= 1
