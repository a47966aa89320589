"""Requests, and the rewards that answer them."""

import random

import pytest

from stream_bandit.engine import Event, EventKind
from tests.support.engines import Harness, filter_outputs, list_rejection_reasons
from tests.support.join_events import START_TIME, build_request, build_reward, sum_rewards


@pytest.fixture
def harness():
    return Harness(arms=("a", "b"))


def test_a_reward_closes_its_choice_and_no_choice_follows(harness):
    [choice] = harness.send_events(build_request("r", arms=["b"]), build_reward("r"))
    assert (choice["id"], choice["arm"], choice["episode"]) == ("r", "b", 1)
    assert harness.get_arms()["b"].total == 1


def test_a_repeated_request_gets_the_same_arm_even_once_closed(harness):
    choices = harness.send_events(
        build_request(7), build_request("7"), build_reward(7), build_request(7, 500)
    )
    assert [choice["arm"] for choice in choices] == [choices[0]["arm"]] * 3
    assert [choice["propensity"] for choice in choices] == [0.5] * 3
    assert sum(stats.pulls for stats in harness.get_arms().values()) == 1


def test_a_repeated_reward_counts_once(harness):
    outputs = harness.send_events(
        build_request("r"), build_reward("r"), build_reward("r"), *[build_reward("n", arm="a")] * 2
    )
    assert list_rejection_reasons(outputs) == ["duplicate"] * 2
    assert sum_rewards(harness) == (2, 2)


def test_an_early_reward_waits_for_its_request_until_its_timeout(harness):
    outputs = harness.send_events(
        build_reward("r"),
        build_reward("unmatched"),
        build_request("r", 2),
        build_request("next", 100),
    )
    assert list_rejection_reasons(outputs) == ["unmatched"]
    assert filter_outputs("rejected", outputs)[0]["source"] == "line:2"
    assert sum_rewards(harness) == (1, 1)


def test_an_unanswered_choice_is_the_worst_reward_and_its_reward_is_then_late():
    harness = Harness(arms=("a",), reward_range=(10, 500), minimize=True)
    assert list_rejection_reasons(
        harness.send_events(
            build_request("r"), build_request("next", 61), build_reward("r", 61, value=20)
        )
    ) == ["late"]
    assert sum_rewards(harness) == (1, 500)


def test_a_reward_is_counted_on_arrival_and_learned_in_the_order_of_the_choices():
    harness = Harness(arms=("a",))
    harness.send_events(build_request(1), build_request(2), build_reward(2))
    assert (*sum_rewards(harness), harness.get_arms()["a"].n) == (1, 1, 0)
    harness.send_events(build_reward(1, value=0))
    assert (*sum_rewards(harness), harness.get_arms()["a"].n) == (2, 1, 2)


def test_an_ignored_unanswered_choice_is_not_counted():
    harness = Harness(arms=("a", "b"), unanswered="ignore")
    harness.send_events(build_request(1), build_request(2), build_reward(2))
    assert sum_rewards(harness) == (1, 1)
    harness.end_input()
    assert sum_rewards(harness) == (1, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_cancelled_request_is_not_learned(harness, order):
    pair = [build_request("r"), {"type": "cancel", "id": "r", "ts": START_TIME}][::order]
    assert list_rejection_reasons(
        harness.send_events(*pair, build_reward("r")) + harness.end_input()
    ) == ["cancelled"]
    assert sum_rewards(harness) == (0, 0)


@pytest.mark.parametrize("position", [0, 1, 5])
def test_one_timestamp_years_ahead_closes_no_window(harness, position):
    events = [build_request(index, index) for index in range(10)]
    events.insert(position, build_request("outlier", 10**8))
    outputs = harness.send_events(*events, *(build_reward(index, 20) for index in range(10)))
    assert list_rejection_reasons(outputs) == []
    harness.send_events(build_request("later", 200))
    assert sum_rewards(harness) == (11, 10)  # Its own window does not stay open for years either.


def test_a_real_gap_in_time_advances_the_watermark(harness):
    harness.send_events(
        build_request(0), build_request(1), *(build_request(f"r{n}", 10**6 + n) for n in range(3))
    )
    assert sum_rewards(harness) == (2, 0)


def test_idle_time_closes_windows(harness):
    harness.send_events(build_request("r"))
    harness.process_items([Event(EventKind.IDLE, ts=59)])
    assert sum_rewards(harness) == (0, 0)
    harness.process_items([Event(EventKind.IDLE, ts=2)])
    assert sum_rewards(harness) == (1, 0)


@pytest.mark.parametrize("policy", ["adswitch", "switching-thompson"])
def test_a_steady_stream_of_only_clicks_raises_no_alarm(policy):
    harness = Harness(arms=("a", "b", "c"), policy=policy)
    rng = random.Random(1)
    events = []
    for index in range(100_000):
        events.append(build_request(index, index / 50))
        if rng.random() < 0.03:
            events.append(build_reward(index, index / 50 + rng.uniform(0, 30)))
    outputs = (
        harness.send_events(*sorted(events, key=lambda event: event["ts"])) + harness.end_input()
    )
    assert filter_outputs("change", outputs) == filter_outputs("rejected", outputs) == []
    assert sum_rewards(harness) == (100_000, len(events) - 100_000)
    for stats in harness.get_arms().values():
        assert stats.mean == pytest.approx(0.03, abs=4 * (0.03 / stats.n) ** 0.5)


def test_late_rewards_from_before_a_change_raise_no_second_alarm():
    harness = Harness(arms=("a",), unanswered="ignore")
    harness.send_events(*(build_request(index) for index in range(1200)))
    arrival_order = [*range(500), *range(1000, 1200), *range(500, 1000)]
    outputs = harness.send_events(*(build_reward(n, value=n < 1000) for n in arrival_order))
    assert len(filter_outputs("change", outputs)) == 1
    assert sum_rewards(harness) == (1200, 1000)


def test_past_the_limit_of_open_choices_the_oldest_closes_and_is_counted():
    harness = Harness(arms=("a",), max_open_choices=10)
    harness.send_events(*map(build_request, range(25)))
    assert (harness.stats.open_choice_count, harness.stats.closed_early_count) == (10, 15)
    assert sum_rewards(harness) == (15, 0)


def test_finished_ids_are_evicted_from_the_cache():
    harness = Harness(choices=False)
    harness.process_items(
        [
            Event(EventKind.REWARD, "default", str(n), "a", 1.0, START_TIME + n)
            for n in range(350_000)
        ]
    )
    assert 100_000 <= len(harness.processor.join.finished_ids) <= 200_000


def test_a_bandit_whose_clock_lags_another_one_keeps_learning_after_a_change():
    harness = Harness()
    for index in range(1000):
        slow = {"arm": "a", "reward": index < 500, "ts": START_TIME + index / 100}
        harness.send_events({**slow, "bandit": "fast", "ts": slow["ts"] + 30}, slow)
    assert (harness.get_arms()["a"].n, harness.get_arms()["a"].mean) == (500, 0)
