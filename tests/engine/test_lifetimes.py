"""Arms that are evicted at the arm limit, and bandits that are deleted after `bandit_ttl`."""

import pytest

from stream_bandit.engine import Event, EventKind
from stream_bandit.policies.state import MAX_ARMS
from tests.support.engines import Harness, list_rejection_reasons
from tests.support.join_events import START_TIME, build_request, build_reward


def build_headline_request(index):
    return build_request(
        index, index / 100, arms=["evergreen", *(f"{index}-{n}" for n in range(10))]
    )


def sum_counts(stats):
    arms = [*stats.arms.values(), stats.retired_arms]
    return sum(arm.choice_count for arm in arms), sum(arm.reward_sum for arm in arms)


@pytest.mark.parametrize("policy", ["adswitch", "switching-thompson", "ucb"])
def test_the_least_recently_offered_arms_are_evicted(policy):
    harness = Harness(policy=policy)
    choices = harness.send_events(*map(build_headline_request, range(1200)))
    assert [choice["type"] for choice in choices] == ["choice"] * 1200
    arms = harness.get_arms()
    assert len(arms) == MAX_ARMS
    assert {"evergreen", "201-0", "1199-9"} <= arms.keys()
    assert "199-9" not in arms

    # The choices of evicted arms stay open, and their rewards reach no other arm.
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    assert harness.send_events(build_headline_request(0))[0]["arm"] == choices[0]["arm"]
    early_choices = [choice for choice in choices[1:150] if choice["arm"] != "evergreen"]
    assert harness.send_events(*(build_reward(choice["id"], 13) for choice in early_choices)) == []
    assert not any(arm.rewards for arm in harness.get_arms().values())
    assert sum_counts(harness.shard.get_bandit_stats("default")) == (1200, len(early_choices))


def test_arms_can_be_set_once_the_limit_is_reached():
    harness = Harness()
    harness.send_events(*map(build_headline_request, range(1100)))
    harness.restart_shard(arms=("x", "y"))
    [choice] = harness.send_events(build_request("new", 12), build_reward("new", 12))
    assert harness.get_arms()[choice["arm"]].total == 1


def test_one_request_cannot_offer_more_arms_than_the_policy_allows():
    harness = Harness(policy="two-arm-adswitch", parameters={"horizon": 100})
    outputs = harness.send_events(
        build_request(1, arms=["a", "b", "c"]), build_request(2, arms=["a"])
    )
    assert list_rejection_reasons(outputs) == ["too-many-arms"]


def build_direct_reward(bandit, seconds):
    return {**build_reward(None, seconds, bandit=bandit), "arm": "a"}


@pytest.mark.parametrize("restarts", [False, True])
def test_an_idle_bandit_is_deleted(restarts):
    harness = Harness(bandit_ttl=100)
    harness.send_events(*(build_direct_reward(name, 0) for name in ("idle", "busy")))
    harness.send_events(build_direct_reward("busy", 99))
    if restarts:
        harness.write_commit()
        harness.write_checkpoint()
        harness.restart_shard()
    assert list(harness.shard.bandit_names) == ["idle", "busy"]
    harness.shard.pop_dirty_bandits()
    harness.send_events(build_direct_reward("busy", 101))
    assert list(harness.shard.bandit_names) == ["busy"]
    assert harness.shard.pop_dirty_bandits() == {"idle", "busy"}
    assert harness.get_arms("busy")["a"].rewards == 3


def test_a_bandit_without_timestamps_is_idle_only_from_the_first_one():
    harness = Harness(bandit_ttl=100)
    harness.send_events({"arm": "a", "reward": 1})
    harness.process_items([Event(EventKind.PAUSE, ts=START_TIME)])
    harness.send_events(build_direct_reward("timed", 0))
    assert "default" in harness.shard.bandit_names
    harness.send_events(build_direct_reward("timed", 101))
    assert "default" not in harness.shard.bandit_names


def test_bandits_are_kept_by_default():
    harness = Harness()
    harness.send_events(build_direct_reward("idle", 0), *[build_direct_reward("new", 10**8)] * 5)
    assert list(harness.shard.bandit_names) == ["idle", "new"]


def test_a_bandit_that_returns_after_its_ttl_starts_anew():
    harness = Harness(bandit_ttl=100)
    harness.send_events(build_direct_reward("default", 0), build_direct_reward("default", 101))
    assert harness.get_arms()["a"].rewards == 1


def test_a_bandit_with_an_open_choice_is_not_idle():
    harness = Harness(arms=("a",), bandit_ttl=10)
    harness.send_events(build_request("r"), build_direct_reward("other", 50))
    assert harness.send_events(build_reward("r", 51)) == []
    assert harness.get_arms()["a"].total == 1


def test_a_deleted_bandit_makes_room_for_a_new_one():
    harness = Harness(bandit_ttl=10, max_bandits=1)
    outputs = harness.send_events(*(build_direct_reward(f"b{time}", time) for time in (0, 5, 11)))
    assert list_rejection_reasons(outputs) == ["too-many-bandits"]
    assert list(harness.shard.bandit_names) == ["b11"]


def test_idle_time_deletes_a_bandit_and_the_end_of_the_input_does_not():
    harness = Harness(bandit_ttl=10)
    harness.send_events(build_direct_reward("default", 0))
    harness.end_input()
    assert harness.shard.has_pending_choices
    harness.process_items([Event(EventKind.IDLE, ts=11)])
    assert not harness.shard.bandit_names
    assert not harness.shard.has_pending_choices
