"""Outcomes that arrive late, out of order or never, in a closed loop under default settings."""

import random
import statistics

import pytest

from stream_bandit.engine import Engine, EngineSettings, Event, EventKind
from tests.support.closed_loop import GATEWAY_MEANS, draw_delay, respond_as_gateway, run_closed_loop
from tests.support.join_events import START_TIME

pytestmark = pytest.mark.parametrize("policy", ["adswitch", "switching-thompson"])

DELAYS = {
    "lognormal": draw_delay,
    "constant": lambda _rng: 2.0,
    "uniform": lambda rng: rng.uniform(0, 4),
    "bimodal": lambda rng: draw_delay(rng, 20 if rng.random() < 0.1 else 1),
}


def build_outage(failure, start=80, draw=draw_delay):
    """The leading gateway declines every payment, or hangs, from `start` on."""

    def respond(arm, now, rng):
        if arm == "a" and now >= start:
            return (0, draw(rng)) if failure == "decline" else None
        return respond_as_gateway(GATEWAY_MEANS[arm], rng, draw(rng))

    return respond


@pytest.mark.parametrize(
    "settings", [{}, {"wait": 3600}, {"unanswered": "ignore"}], ids=["default", "wait", "ignore"]
)
@pytest.mark.parametrize(("failure", "max_count"), [("decline", 1000), ("hang", 2000)])
def test_traffic_leaves_a_failed_gateway_within_seconds(policy, failure, max_count, settings):
    result = run_closed_loop(
        build_outage(failure), rate=300, duration=160, policy=policy, **settings
    )
    assert result.compute_share("a", 40, 80) > 0.9
    assert result.count_choices("a", 80) <= max_count
    [(time, change)] = result.changes
    assert change.arm == "a"
    assert 80 < time < 100


@pytest.mark.parametrize("delay", DELAYS)
def test_the_shape_of_the_delays_does_not_matter(policy, delay):
    result = run_closed_loop(
        build_outage("hang", 100, DELAYS[delay]), rate=200, duration=170, policy=policy
    )
    assert result.compute_share("a", 20, 100) > 0.9
    assert result.count_choices("a", 100) < 1000
    assert [(change.arm, time > 100) for time, change in result.changes] == [("a", True)]


def test_a_gateway_regains_its_traffic_after_a_hang(policy):
    def respond(arm, now, rng):
        is_down = arm == "a" and 80 <= now < 120
        return None if is_down else respond_as_gateway(GATEWAY_MEANS[arm], rng, draw_delay(rng))

    result = run_closed_loop(respond, rate=200, duration=220, policy=policy)
    assert result.compute_share("a", 90, 120) < 0.05
    assert result.compute_share("a", 180) > 0.9


def test_two_gateways_that_hang_together_are_both_left(policy):
    def respond(arm, now, rng):
        is_down = arm != "c" and now >= 80
        return None if is_down else respond_as_gateway(GATEWAY_MEANS[arm], rng, draw_delay(rng))

    result = run_closed_loop(respond, rate=200, duration=160, policy=policy)
    assert result.compute_share("c", 100) > 0.9


@pytest.mark.parametrize("reports_failures", [True, False])
@pytest.mark.parametrize("factor", [1.5, 3, 8])
def test_an_arm_that_is_slower_but_no_worse_keeps_its_traffic(policy, factor, reports_failures):
    def respond(arm, now, rng):
        delay = draw_delay(rng) * (factor if arm == "a" and now >= 80 else 1)
        return respond_as_gateway(GATEWAY_MEANS[arm], rng, delay, reports_failures)

    result = run_closed_loop(respond, rate=200, duration=240, policy=policy, wait=300)
    assert result.compute_share("a", 80) > 0.85
    assert result.changes == []


def test_an_arm_that_is_slower_and_worse_is_left(policy):
    def respond(arm, now, rng):
        if arm == "a" and now >= 80:
            return respond_as_gateway(0.4, rng, draw_delay(rng, 6), reports_failures=False)
        return respond_as_gateway(GATEWAY_MEANS[arm], rng, draw_delay(rng))

    result = run_closed_loop(respond, rate=200, duration=180, policy=policy)
    assert result.compute_share("a", 100) < 0.1
    assert [change.arm for _, change in result.changes] == ["a"]


@pytest.mark.parametrize(
    ("rate", "length"), [(200, 8), (200, 30), (200, 150), (5, 100), (0.2, 600)]
)
@pytest.mark.parametrize("fate", ["delayed", "lost"])
def test_silence_on_all_arms_is_not_held_against_any(policy, fate, rate, length):
    """Outcomes are lost like this while a worker is down, if clients fall back without a word."""
    start = max(80, 3000 / rate)

    def respond(arm, now, rng):
        delay = draw_delay(rng)
        if fate == "lost" and start <= now < start + length:
            return None
        if fate == "delayed" and start <= now + delay < start + length:
            delay = start + length - now
        return respond_as_gateway(GATEWAY_MEANS[arm], rng, delay)

    duration = start + length + max(90, 500 / rate)
    result = run_closed_loop(respond, rate=rate, duration=duration, policy=policy)
    assert result.changes == []
    assert result.compute_share("a", start + length) > 0.8
    assert result.engine.get_bandit_stats("default").arms["a"].mean == pytest.approx(0.94, abs=0.02)


def test_downtime_that_is_short_for_the_delays_of_clicks_raises_no_change(policy):
    def respond(arm, now, rng):
        is_click = rng.random() < GATEWAY_MEANS[arm] - 0.82 and not 1000 <= now < 1030
        return (1, 10 * rng.lognormvariate(0, 1.2)) if is_click else None

    result = run_closed_loop(respond, rate=40, duration=1700, policy=policy, wait=600)
    assert result.changes == []
    assert result.compute_share("a", 1000) > 0.9


def test_a_lasting_fall_of_all_arms_is_learned(policy):
    def respond(arm, now, rng):
        mean = GATEWAY_MEANS[arm] if now < 80 else 0.04 if arm == "c" else 0.01
        return respond_as_gateway(mean, rng, draw_delay(rng), reports_failures=False)

    result = run_closed_loop(respond, rate=200, duration=240, policy=policy)
    assert result.changes
    assert result.compute_share("c", 180) > 0.8


def test_outcomes_that_are_uploaded_in_batches_are_learned(policy):
    def respond(arm, now, rng):
        mean = 0.5 if arm == "a" and now >= 300 else GATEWAY_MEANS[arm]
        return respond_as_gateway(mean, rng, 20 - now % 20, reports_failures=False)

    result = run_closed_loop(respond, rate=50, duration=500, policy=policy)
    assert result.compute_share("a", 100, 300) > 0.8
    assert result.compute_share("b", 360) > 0.7
    assert [(change.arm, time > 300) for time, change in result.changes] == [("a", True)]


@pytest.mark.parametrize("skew", [120, 10**6, -120])
def test_a_jump_of_the_reporters_clock_costs_no_reward(policy, skew):
    result = run_closed_loop(
        lambda _arm, _now, _rng: (1, 2.0),
        rate=20,
        duration=200,
        get_skew=lambda time: skew * (time >= 50),
        policy=policy,
    )
    stats = result.engine.get_bandit_stats("default")
    assert (result.rejected_count, stats.unanswered_count, result.changes) == (0, 0, [])
    assert [arm.mean for arm in stats.arms.values()] == [1, 1, 1]


def test_an_outage_is_detected_while_the_reporters_clock_is_ahead(policy):
    result = run_closed_loop(
        build_outage("hang"), rate=300, duration=120, get_skew=lambda _: 120, policy=policy
    )
    assert result.count_choices("a", 80) <= 2000


@pytest.mark.parametrize("reward_range", [(0, 30_000), None])
def test_outcomes_lost_on_every_arm_do_not_change_the_latency_obtained(policy, reward_range):
    medians = {"a": 400, "b": 300, "c": 600}

    def measure_latency(lost_share):
        def respond(arm, _now, rng):
            latency = draw_delay(rng, medians[arm])
            return None if rng.random() < lost_share else (latency, latency / 1000)

        result = run_closed_loop(
            respond, rate=100, duration=200, policy=policy, reward_range=reward_range, minimize=True
        )
        assert result.changes == []
        return statistics.fmean(medians[choice.arm] for _, choice in result.choices)

    assert max(map(measure_latency, [0, 0.03, 0.3, 0.6])) < 315


@pytest.mark.parametrize("reward_range", [(0, 30_000), None])
def test_a_fast_server_that_hangs_is_left(policy, reward_range):
    def respond(arm, now, rng):
        latency = draw_delay(rng, {"a": 300, "b": 400, "c": 600}[arm])
        is_lost = rng.random() < 0.02 or (arm == "a" and now >= 80)
        return None if is_lost else (latency, latency / 1000)

    result = run_closed_loop(
        respond, rate=100, duration=200, policy=policy, reward_range=reward_range, minimize=True
    )
    assert result.compute_share("a", 40, 80) > 0.9
    assert result.compute_share("b", 85) > 0.9


def test_revenue_needs_no_range_and_no_event_for_a_missed_sale(policy):
    offers = {"a": (0.1, 20), "b": (0.05, 70), "c": (0.02, 90)}  # Conversion rate, median price.

    def respond(arm, _now, rng):
        rate, price = offers[arm]
        return (draw_delay(rng, price), draw_delay(rng, 5)) if rng.random() < rate else None

    result = run_closed_loop(respond, rate=100, duration=400, policy=policy, reward_range=None)
    assert result.compute_share("b", 150) > 0.85
    assert (result.changes, result.rejected_count) == ([], 0)


@pytest.mark.parametrize("response_shares", [(0.1, 0.1, 0.1), (0.3, 0.9, 0.9)])
def test_ignored_choices_do_not_count_against_an_arm_that_rarely_answers(policy, response_shares):
    def respond(arm, _now, rng):
        index = "abc".index(arm)
        is_answered = rng.random() < response_shares[index]
        return (rng.random() < (0.9, 0.7, 0.5)[index], draw_delay(rng)) if is_answered else None

    result = run_closed_loop(respond, rate=20, duration=800, policy=policy, unanswered="ignore")
    assert result.compute_share("a", 300) > 0.9
    assert result.engine.get_bandit_stats("default").arms["a"].mean == pytest.approx(0.9, abs=0.03)


def test_a_requester_whose_clock_is_ahead_moves_no_traffic(policy):
    result = run_closed_loop(
        lambda arm, _now, rng: respond_as_gateway(GATEWAY_MEANS[arm], rng, draw_delay(rng)),
        rate=20,
        duration=600,
        policy=policy,
        get_request_skew=lambda index: 3 * (index > 200 and index % 10 == 0),
    )
    assert result.compute_share("a", 200) > 0.95


def test_an_arm_that_is_far_slower_from_the_start_is_not_learned_as_failing(policy):
    def respond(arm, _now, rng):
        delay = draw_delay(rng, 200 if arm == "a" else 1)
        return rng.random() < {"a": 0.9, "b": 0.6, "c": 0.5}[arm], delay

    result = run_closed_loop(respond, rate=5, duration=4000, policy=policy, wait=1800)
    assert result.changes == []
    assert result.compute_share("a", 2000) > 0.8


def test_unanswered_last_requests_do_not_outweigh_later_direct_rewards(policy):
    def respond(arm, now, rng):
        return None if now > 197 else respond_as_gateway(GATEWAY_MEANS[arm], rng, draw_delay(rng))

    engine = run_closed_loop(respond, rate=6, duration=200, policy=policy).engine
    rng = random.Random(1)
    arms = ["a"]
    for step in range(10_000):
        reward = float(rng.random() < GATEWAY_MEANS[arms[-1]])
        event = Event(
            EventKind.REWARD, "default", None, arms[-1], reward, START_TIME + 200 + step / 6
        )
        arms.append(engine.process_batch([event])[-1].arm)
    assert arms[5000:].count("a") > 4000


def test_a_backlog_gives_the_same_output_as_live_traffic(policy):
    live = run_closed_loop(build_outage("hang", 70), rate=100, duration=150, policy=policy)
    engine = Engine(EngineSettings(arms=tuple(GATEWAY_MEANS), policy=policy))
    assert engine.process_batch(live.events) == live.outputs
