"""Clock skew, missing timestamps, and the service's own downtime."""

import random

import pytest

from stream_bandit.engine import Event, EventKind
from tests.support.engines import Harness, filter_outputs, list_rejection_reasons
from tests.support.join_events import START_TIME


def generate_traffic(count, interval=0.1, rate=0.9, start=START_TIME, bandit="default"):
    """Steady requests, of which only the successes are reported, up to 20 seconds later."""
    rng = random.Random(1)
    events = []
    for index in range(count):
        common_fields = {
            "bandit": bandit,
            "id": f"{start}-{index}",
            "ts": start + index * interval,
        }
        events.append({**common_fields, "type": "request"})
        if rng.random() < rate:
            events.append(
                {**common_fields, "reward": 1, "ts": common_fields["ts"] + rng.uniform(0, 20)}
            )
    return sorted(events, key=lambda event: event["ts"])


def assert_all_learned(events):
    harness = Harness(arms=("a",))
    outputs = harness.send_events(*events) + harness.end_input()
    assert list_rejection_reasons(outputs) == filter_outputs("change", outputs) == []
    reward_sum = sum(harness.get_arms(bandit)["a"].total for bandit in harness.processor.bandits)
    assert reward_sum == sum("reward" in event for event in events)


@pytest.mark.parametrize("skew", [50, 120, 900, 3600])
@pytest.mark.parametrize("burst", [1, 20])
def test_a_few_events_from_a_fast_clock_cost_no_other_event(skew, burst):
    events = generate_traffic(3000)
    events[3000:3000] = [{"arm": "a", "reward": 1, "ts": events[3000]["ts"] + skew}] * burst
    assert_all_learned(events)


@pytest.mark.parametrize("skew", [-3600, -300, 300, 3600])
@pytest.mark.parametrize("interval", [1, 10])
def test_a_low_volume_client_may_have_clock_skew(skew, interval):
    skewed = generate_traffic(
        400 // interval, interval, start=START_TIME + 50 + skew, bandit="skewed"
    )
    events = generate_traffic(5000) + skewed
    assert_all_learned(sorted(events, key=lambda e: e["ts"] - skew * (e["bandit"] == "skewed")))


@pytest.mark.parametrize("untimed_type", ["request", None])
@pytest.mark.parametrize(("interval", "rate"), [(0.1, 0.9), (5, 0.03)])
def test_either_requests_or_rewards_may_lack_times(untimed_type, interval, rate):
    events = generate_traffic(3000, interval, rate)
    assert_all_learned([{**e, "ts": None} if e.get("type") == untimed_type else e for e in events])


@pytest.mark.parametrize("gap", [200, 10**5])
def test_the_watermark_advances_after_a_real_gap_in_busy_traffic(gap):
    harness = Harness(arms=("a",))
    harness.send_events(
        *generate_traffic(1000, rate=0), *generate_traffic(60, rate=0, start=START_TIME + 100 + gap)
    )
    assert harness.stats.open_choice_count == 60


@pytest.mark.parametrize("gap", [55, 600, 10**5])
def test_a_late_event_from_before_a_gap_closes_no_window_after_it(gap):
    before = generate_traffic(2000, 0.01)
    after = generate_traffic(2000, 0.01, start=START_TIME + 40 + gap)
    assert_all_learned([*before[:-1], *after[:200], before[-1], *after[200:]])


@pytest.mark.parametrize(
    "time_event", [Event(EventKind.IDLE, ts=5), Event(EventKind.PAUSE, ts=START_TIME)]
)
def test_an_outlier_is_accepted_if_no_event_follows(time_event):
    harness = Harness(arms=("a",))
    harness.send_events(
        *generate_traffic(500, rate=0), *generate_traffic(1, rate=0, start=START_TIME + 200)
    )
    assert harness.stats.open_choice_count == 501
    harness.process_items([time_event])
    assert harness.stats.open_choice_count == 1


def test_without_any_times_windows_run_between_the_ends_of_runs():
    harness = Harness(arms=("a",))
    open_counts = []
    for index, end_time in enumerate([0, 30, 70]):
        harness.send_events({"type": "request", "id": index})
        harness.process_items([Event(EventKind.PAUSE, ts=START_TIME + end_time)])
        harness.restart_shard()
        open_counts.append(harness.stats.open_choice_count)
    assert open_counts == [1, 2, 2]


@pytest.mark.parametrize("age", [30, 120, 600, 10**5])
def test_direct_rewards_from_long_before_a_change_raise_no_second_alarm(age):
    rng = random.Random(1)
    harness = Harness(choices=False)
    segments = [(-1000, 10_000, 0.9), (0, 500, 0.3), (-age, 200, 0.9), (50, 1000, 0.3)]
    events = [
        {"arm": "a", "reward": rng.random() < rate, "ts": START_TIME + start + index / 10}
        for start, count, rate in segments
        for index in range(count)
    ]
    assert len(harness.send_events(*events)) == 1
    assert harness.get_arms()["a"].rewards == len(events)


@pytest.fixture
def resumed_harness():
    """A service that saw live traffic until START_TIME + 100, and resumes 100 seconds later."""
    harness = Harness(arms=("a",))
    harness.process_items([Event(EventKind.RESUME, ts=START_TIME)])
    harness.send_events(*generate_traffic(800, rate=1))
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    harness.process_items([Event(EventKind.RESUME, ts=START_TIME + 200)])
    return harness


def test_stale_requests_are_counted_but_not_learned(resumed_harness):
    outputs = resumed_harness.send_events(*generate_traffic(900, rate=0, start=START_TIME + 100))
    outputs += resumed_harness.send_events(
        {"id": f"{START_TIME + 100}-899", "arm": "a", "reward": 1, "ts": START_TIME + 190}
    )
    outputs += (
        resumed_harness.send_events(*generate_traffic(800, rate=1, start=START_TIME + 200))
        + resumed_harness.end_input()
    )
    stats = resumed_harness.get_arms()["a"]
    assert filter_outputs("change", outputs) == []
    assert (stats.rewards, stats.n, stats.mean) == (2500, 1600, 1)


def test_downtime_with_no_later_request_is_counted_but_not_learned():
    harness = Harness(arms=("a",))
    harness.send_events(*generate_traffic(100, rate=1))
    harness.send_events(*generate_traffic(50, interval=0, rate=0, start=START_TIME + 40))
    assert harness.process_items([Event(EventKind.IDLE, ts=200)]) == []
    stats = harness.get_arms()["a"]
    assert (stats.rewards, stats.n, stats.mean) == (150, 100, 1)


def test_a_backlog_that_holds_its_rewards_is_learned_as_if_there_had_been_no_downtime(
    resumed_harness,
):
    backlog = generate_traffic(900, rate=0.5, start=START_TIME + 100)
    control = Harness(arms=("a",))
    control.send_events(*generate_traffic(800, rate=1))
    assert (
        resumed_harness.send_events(*backlog) + resumed_harness.end_input()
        == control.send_events(*backlog) + control.end_input()
    )
    assert resumed_harness.get_arms() == control.get_arms()
