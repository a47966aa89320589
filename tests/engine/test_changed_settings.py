"""Choices and rewards that are pending when a setting changes."""

import random

import pytest

from stream_bandit.engine import BanditSettings
from stream_bandit.policies.registry import POLICY_NAMES
from tests.support.engines import Harness, filter_outputs, list_rejection_reasons
from tests.support.join_events import build_request, build_reward, sum_rewards
from tests.support.streams import generate_mixed_traffic


@pytest.mark.parametrize(("value", "expected_total"), [(5, 2), (-5, 1)])
@pytest.mark.parametrize(
    ("first_run", "second_run"),
    [
        ([build_request("r1"), build_request("r2")], [build_reward("r1")]),
        ([build_request("r1")], [build_request("r2"), build_reward("r1")]),
        ([], [build_request("r1"), build_request("r2"), build_reward("r1")]),
    ],
    ids=["blocked", "early", "early for a new bandit"],
)
def test_a_reward_accepted_under_clip_is_learned_without_clip(
    first_run, second_run, value, expected_total
):
    harness = Harness(arms=("a",), clip=True)
    harness.send_events(*first_run, build_reward("r2", value=value))
    harness.restart_shard(clip=False)
    assert list_rejection_reasons(harness.send_events(*second_run)) == []
    assert sum_rewards(harness) == (2, expected_total)


@pytest.mark.parametrize("clip", [True, False])
def test_an_early_reward_outside_a_new_range_is_rejected(clip):
    harness = Harness(arms=("a",), reward_range=(0, 500), clip=clip)
    harness.send_events(build_reward("r", value=300))
    harness.restart_shard(reward_range=(0, 1), clip=False)
    assert list_rejection_reasons(
        harness.send_events(build_request("r"), build_reward("r", value=0.5))
    ) == ["reward-out-of-range"]
    assert sum_rewards(harness) == (1, 0.5)


def test_an_early_reward_inside_a_new_range_is_not_clipped_to_the_old_one():
    harness = Harness(arms=("a",), clip=True)
    harness.send_events(build_reward("r", value=5))
    harness.restart_shard(reward_range=(0, 10), clip=False)
    harness.send_events(build_request("r"))
    assert sum_rewards(harness) == (1, 5)


def test_a_reward_may_name_the_removed_arm_of_its_open_choice():
    harness = Harness(arms=("a",))
    harness.send_events(build_request("r"))
    harness.restart_shard(arms=("b",))
    outputs = harness.send_events(build_reward("r", arm="a"), build_reward("other", arm="a"))
    assert list_rejection_reasons(outputs) == ["unknown-arm"]
    assert harness.get_arms()["a"].total == 1
    assert harness.processor.bandits["default"].arms == ("b",)


def test_a_shorter_wait_applies_to_open_choices():
    harness = Harness(arms=("a",), wait=3600)
    harness.send_events(build_request("lost"))
    harness.restart_shard(wait=5)
    harness.send_events(build_request("r", 4), build_reward("r", 4))
    assert sum_rewards(harness) == (1, 1)
    harness.send_events(build_request("next", 6))
    assert harness.get_arms()["a"].mean == 0.5
    assert sum_rewards(harness) == (2, 1)


def test_choices_expire_on_time_after_two_values_of_wait_become_one():
    harness = Harness(arms=("a",), wait=10, bandits={"x": BanditSettings(arms=("a",), wait=20)})
    harness.send_events(
        build_request(1),
        build_reward(1, 0),
        build_request("old", 1, bandit="x"),
        build_request("new", 8),
    )
    harness.restart_shard(bandits={})
    harness.send_events(build_request("next", 12))
    assert harness.list_pending_ids() == [("default", "new"), ("default", "next")]


def test_an_open_choice_is_not_a_failure_once_unanswered_is_ignore():
    harness = Harness(arms=("a",))
    harness.send_events(build_request("lost"), build_request("r"), build_reward("r"))
    harness.restart_shard(unanswered="ignore")
    harness.end_input()
    assert sum_rewards(harness) == (1, 1)


def test_open_choices_count_as_failures_without_a_false_change_once_unanswered_is_worst():
    harness = Harness(arms=("a",), unanswered="ignore")
    harness.send_events(
        *map(build_request, range(2000)), *(build_reward(n) for n in range(2000) if n % 10)
    )
    harness.restart_shard(unanswered="worst")
    assert filter_outputs("change", harness.end_input()) == []
    assert sum_rewards(harness) == (2000, 1800)


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_random_changes_of_settings_lose_no_choice(policy):
    rng = random.Random(1)
    needs_horizon = policy in ("adswitch-published", "two-arm-adswitch")
    harness = Harness(policy=policy, parameters={"horizon": 500} if needs_horizon else {})
    events = generate_mixed_traffic(3000, seed=2)
    for start in range(0, len(events), 30):
        batch = events[start : start + 30]
        for event in batch:
            if isinstance(event, dict) and "reward" in event and rng.random() < 0.2:
                event["reward"] = 5
        chosen_arms = {
            choice["arm"] for choice in filter_outputs("choice", harness.send_events(*batch))
        }
        assert chosen_arms <= set(harness.settings.arms or "abcd")
        horizon = {"horizon": rng.choice([10, 500, 10**6])} if needs_horizon else {}
        harness.restart_shard(
            arms=rng.choice([(), ("a", "b"), ("c", "d"), ("b",)]),
            parameters={"burn_in": rng.choice([0, 5]), **horizon},
            clip=rng.random() < 0.5,
            choices=rng.random() < 0.5,
            wait=rng.choice([3, 20, 500]),
            unanswered=rng.choice(["worst", "ignore"]),
            max_open_choices=rng.choice([2, 1000]),
            max_bandits=rng.choice([1, 1000]),
        )
    harness.end_input()
    assert not harness.shard.has_pending_choices
    tables = [bandit.pending for bandit in harness.processor.bandits.values() if bandit.pending]
    assert all(table.header["window_index"] == len(table.ids) for table in tables)
