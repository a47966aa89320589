"""What counts toward `max_open_choices`, and the memory behind an open choice."""

import pytest

from tests.support.engines import Harness, list_rejection_reasons
from tests.support.join_events import build_request, build_reward, sum_rewards
from tests.support.streams import generate_mixed_traffic

CLOSED_CHOICES = {
    "rewarded": lambda request_id: [build_request(request_id), build_reward(request_id)],
    "rewarded early": lambda request_id: [build_reward(request_id), build_request(request_id)],
    "cancelled": lambda request_id: [
        build_request(request_id),
        {"type": "cancel", "id": request_id},
    ],
    "of another bandit": lambda request_id: [
        build_request(request_id, bandit="x"),
        build_reward(request_id, bandit="x"),
    ],
}


def generate_closed_choices(kind, count):
    return [event for index in range(count) for event in CLOSED_CHOICES[kind](index)]


@pytest.mark.parametrize("unanswered", ["worst", "ignore"])
@pytest.mark.parametrize("kind", CLOSED_CHOICES)
def test_closed_choices_do_not_count_toward_the_limit(kind, unanswered):
    harness = Harness(arms=("a",), max_open_choices=100, unanswered=unanswered)
    outputs = harness.send_events(build_request("slow"), *generate_closed_choices(kind, 200))
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    outputs += harness.send_events(
        build_request("last"), build_reward("last"), build_reward("slow")
    )
    expected_count = 202 if kind.startswith("rewarded") else 2
    assert list_rejection_reasons(outputs) == []
    assert sum_rewards(harness) == (expected_count, expected_count)
    assert harness.stats.closed_early_count == 0


def test_closed_choices_do_not_evict_an_early_reward():
    harness = Harness(arms=("a",), max_open_choices=10)
    outputs = harness.send_events(
        build_reward("r"), *generate_closed_choices("rewarded", 50), build_request("r")
    )
    assert list_rejection_reasons(outputs) == []
    assert sum_rewards(harness) == (51, 51)


def test_learned_choices_behind_an_open_one_are_freed():
    harness = Harness(arms=("a",), wait=10**6)
    harness.send_events(build_request("slow"))
    for index in range(20_000):
        harness.send_events(build_request(index, index), build_reward(index, index + 0.5))
    assert harness.stats.open_choice_count == 1
    assert harness.processor.bandits["default"].pending.capacity < 500
    assert list_rejection_reasons(harness.send_events(build_reward("slow", 20_000))) == []
    assert harness.get_arms()["a"].total == 20_001


@pytest.mark.parametrize("unanswered", ["worst", "ignore"])
def test_the_limit_holds_exactly_on_irregular_traffic(unanswered):
    harness = Harness(max_open_choices=5, unanswered=unanswered)
    for event in generate_mixed_traffic(2000, seed=1):
        previous_count = harness.stats.closed_early_count
        harness.send_events(event)
        stats = harness.stats
        pending_count = len(harness.list_pending_ids())
        assert pending_count == stats.open_choice_count + stats.early_outcome_count <= 5
        assert stats.closed_early_count == previous_count or pending_count == 5
    harness.end_input()
    assert harness.stats.closed_early_count > 0
    assert harness.list_pending_ids() == []
