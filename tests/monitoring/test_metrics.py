"""The samples that /metrics exports for an engine."""

import re
import time
from collections import Counter

import pytest

from stream_bandit.engine import (
    ChangeEvent,
    Choice,
    Engine,
    EngineSettings,
    Event,
    EventKind,
    RejectionReason,
)
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.monitoring.service_metrics import build_registry
from tests.monitoring.scraping import INJECTION_NAMES, Scrape, build_rewards
from tests.support.processes import ROOT

MEANS = {"a": 0.9, "b": 0.5}


@pytest.fixture
def engine():
    return Engine(EngineSettings())


@pytest.fixture
def monitor():
    return Monitor(500)


def test_metrics_agree_with_the_output(engine, monitor):
    events = build_rewards("shop", "b", 400, 0.5, ts=1e9) + build_rewards(
        "shop", "a", 500, 0.75, ts=1e9
    )
    events += build_rewards("shop", "a", 200, 0.25, ts=1e9 + 100)
    outputs = engine.process_batch(events + build_rewards("shop", "b", 10, 0.5, ts=1e9 + 100))
    [change] = [output for output in outputs if isinstance(output, ChangeEvent)]
    choices = Counter(output.arm for output in outputs if isinstance(output, Choice))
    scrape = Scrape.from_engines(monitor, engine)

    assert {arm: scrape.sum_samples("choices_total", arm=arm) for arm in "ab"} == choices
    assert scrape.sum_samples("rewards_total", bandit="shop", arm="a") == 700
    assert scrape.sum_samples("reward_earned", arm="a") == 425
    assert scrape.sum_samples("arm_mean", arm="a") == pytest.approx(0.25, abs=0.02)
    assert (scrape.sum_samples("arm_good", arm="a"), scrape.sum_samples("arm_good", arm="b")) == (
        0,
        1,
    )
    assert scrape.sum_samples("episode") == 2
    assert scrape.sum_samples("episode_length") == 1110 - change.step
    assert scrape.sum_samples("episode_start_timestamp_seconds") == 1e9 + 100
    assert (
        scrape.sum_samples("changes_total")
        == scrape.sum_samples("changes_total", test=change.test)
        == 1
    )
    assert (
        scrape.sum_samples("estimated_regret")
        == engine.get_bandit_stats("shop").estimated_regret
        > 0
    )


def test_true_regret_appears_only_with_means(engine, monitor):
    engine.process_batch(
        build_rewards("no-means", "b", 10) + build_rewards("has-means", "b", 10, 0.0, means=MEANS)
    )
    scrape = Scrape.from_engines(monitor, engine)
    assert scrape.get_label_values("estimated_regret", "bandit") == {"no-means", "has-means"}
    assert scrape.get_label_values("regret", "bandit") == {"has-means"}
    assert scrape.sum_samples("pseudo_regret_total") == pytest.approx(4)
    assert scrape.sum_samples("regret") == pytest.approx(9)


def test_service_metrics_match_the_shard_and_the_monitor(monitor):
    shard = Engine(EngineSettings(arms=("a",), wait=10, max_open_choices=3))
    shard.process_batch(
        [Event(EventKind.REQUEST, "shop", f"r{index}", ts=1e9) for index in range(5)]
    )
    shard.process_batch(build_rewards("shop", "z", 4))
    monitor.lag = {("topic", 2): 17}
    monitor.observe_commit(0.02)
    monitor.observe_commit(0.2)
    monitor.observe_restore(3)
    scrape = Scrape.from_engines(monitor, shard)

    assert scrape.sum_samples("open_choices") == 3
    assert scrape.sum_samples("unanswered_choices_total") == 2
    assert scrape.sum_samples("windows_closed_early_total") == 2
    assert scrape.sum_samples("rejected_events_total", reason="unknown-arm") == 4
    assert scrape.sum_samples("rejected_events_total", reason="late") == 0
    assert scrape.sum_samples("consumer_lag", topic="topic", partition="2") == 17
    assert scrape.sum_samples("commit_duration_seconds_bucket", le="0.025") == 1
    assert scrape.sum_samples("commit_duration_seconds_count") == 2
    assert scrape.sum_samples("restore_duration_seconds_sum") == 3


def test_events_are_exported_only_after_publish_stats(engine, monitor):
    engine.process_batch(build_rewards("shop", "a", 3))
    monitor.publish_stats([engine])
    engine.process_batch(build_rewards("shop", "a", 3))
    assert Scrape.from_registry(build_registry(monitor)).sum_samples("rewards_total") == 3


def test_a_timeout_does_not_update_the_last_reward_timestamp(engine, monitor, monkeypatch):
    def scrape_last_reward_time(now):
        monkeypatch.setattr(time, "time", lambda: now)
        return Scrape.from_engines(monitor, engine).sum_samples("last_reward_timestamp_seconds")

    engine.process_batch(build_rewards("shop", "a", 1, ts=1e9))
    assert scrape_last_reward_time(100) == 100
    engine.process_batch(
        [Event(EventKind.REQUEST, "shop", "r1", ts=1e9), Event(EventKind.IDLE, ts=61)]
    )
    assert scrape_last_reward_time(200) == 100
    engine.process_batch(
        [Event(EventKind.REQUEST, "shop", "r2"), Event(EventKind.REWARD, "shop", "r2", reward=0.0)]
    )
    assert scrape_last_reward_time(300) == 300


def test_names_are_escaped_in_label_values(engine, monitor):
    for name in INJECTION_NAMES:
        engine.process_batch(build_rewards(name, name, 1, means={name: 0.5}))
    scrape = Scrape.from_engines(monitor, engine)
    scrape.assert_promtool_accepts()
    assert scrape.get_label_values("rewards_total", "arm") == set(INJECTION_NAMES)
    assert scrape.get_label_values("episode", "bandit") == set(INJECTION_NAMES)


def test_the_reference_lists_every_metric_and_no_other(engine, monitor):
    engine.process_batch(build_rewards("shop", "a", 1, means=MEANS))
    monitor.lag = {("topic", 0): 0}
    scrape = Scrape.from_engines(monitor, engine)
    scrape.assert_promtool_accepts()
    exported = re.findall(r"^# TYPE stream_bandit_(\w+) (\w+)", scrape.text, re.MULTILINE)
    reference = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \| (\w+) \|", reference, re.MULTILINE)) == set(exported)


def test_every_rejection_reason_is_exported_from_zero(engine, monitor):
    scrape = Scrape.from_engines(monitor, engine)
    exported = scrape.get_label_values("rejected_events_total", "reason")
    assert exported == set(RejectionReason)
    assert "deleted-unread" in exported
    assert scrape.sum_samples("rejected_events_total") == 0
