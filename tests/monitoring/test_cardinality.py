"""The cardinality limiter: which bandits and arms have labelled series, and what `other` sums."""

import random

import pytest

from stream_bandit.engine import Engine, EngineSettings
from stream_bandit_connectors.http.page_data import build_page_data
from stream_bandit_connectors.monitoring.monitor import Monitor
from tests.monitoring.scraping import Scrape, build_rewards


def build_engine(*batches):
    engine = Engine(EngineSettings())
    for batch in batches:
        engine.process_batch(batch)
    return engine


def test_100000_bandits_keep_exact_totals_and_the_most_active_are_labelled():
    engine = build_engine()
    monitor = Monitor(500)
    monitor.refresh_snapshot([engine])
    engine.process_batch(
        event for index in range(100_000) for event in build_rewards(f"b{index}", "a", 1)
    )
    monitor.refresh_snapshot([engine])
    most_active_names = {f"b{index}" for index in range(7, 100_000, 1000)}
    engine.process_batch(
        event for name in most_active_names for event in build_rewards(name, "b", 50)
    )
    scrape = Scrape.from_engines(monitor, engine)

    assert scrape.sum_samples("rewards_total") == scrape.sum_samples("choices_total") == 105_000
    assert len(scrape.select_samples("rewards_total")) == 500 + 1
    assert most_active_names <= scrape.get_label_values("episode", "bandit")
    assert scrape.sum_samples("folded_bandits") == 100_000 - len(scrape.select_samples("episode"))
    assert "b1" in [row["name"] for row in build_page_data(monitor, None, "b1", 300)["listed"]]


def test_totals_are_exact_and_no_counter_decreases_while_labels_are_reassigned():
    engine = build_engine()
    monitor = Monitor(12)
    rng = random.Random(1)
    event_count = 0
    previous_counters = {}
    all_labelled_names = set()
    for batch_index in range(60):
        events = build_rewards(
            f"b{batch_index // 4}",
            f"a{batch_index % 5}",
            int(1.13**batch_index),
            batch_index % 2,
            means={"a0": 0.2, "x": 1},
        )
        for _ in range(20):
            events += build_rewards(f"b{rng.randrange(20)}", f"a{rng.randrange(5)}", 1)
        engine.process_batch(events)
        event_count += len(events)
        scrape = Scrape.from_engines(monitor, engine)
        bandits = [engine.get_bandit_stats(name) for name in engine.bandit_names]

        assert scrape.sum_samples("rewards_total") == event_count
        assert scrape.sum_samples("changes_total") == sum(bandit.episode - 1 for bandit in bandits)
        estimated_regret = sum(bandit.estimated_regret for bandit in bandits)
        assert scrape.sum_samples("estimated_regret") == pytest.approx(estimated_regret)
        pseudo_regret = sum(bandit.pseudo_regret or 0 for bandit in bandits)
        assert scrape.sum_samples("pseudo_regret_total") == pytest.approx(pseudo_regret)
        assert len(scrape.select_samples("rewards_total")) <= 12 + 1
        counters = {
            (sample.name, *sample.labels.values()): sample.value
            for sample in scrape.samples
            if sample.name.endswith("_total")
        }
        assert [
            key for key, value in counters.items() if value < previous_counters.get(key, 0)
        ] == []
        previous_counters = counters
        all_labelled_names |= scrape.get_label_values("episode", "bandit")
    assert len(all_labelled_names) > 12


def test_one_bandit_with_many_arms_does_not_take_every_series():
    wide_events = [event for index in range(300) for event in build_rewards("wide", f"a{index}", 1)]
    engine = build_engine(
        wide_events, build_rewards("wide", "a250", 30), build_rewards("narrow", "a", 2)
    )
    scrape = Scrape.from_engines(Monitor(100), engine)
    assert scrape.sum_samples("rewards_total", bandit="narrow") == 2
    assert scrape.sum_samples("rewards_total", arm="a250") == 31
    assert scrape.sum_samples("rewards_total") == 332


def test_series_are_removed_with_their_shard():
    retained_shard = build_engine(
        build_rewards("retained", "a", 50), build_rewards("inactive", "a", 1)
    )
    revoked_shard = build_engine(build_rewards("revoked", "a", 70), build_rewards("idle", "a", 2))
    monitor = Monitor(2)
    monitor.publish_stats([retained_shard, revoked_shard])
    scrape = Scrape.from_engines(monitor, retained_shard, revoked_shard)
    assert scrape.get_label_values("episode", "bandit") == {"retained", "revoked"}

    scrape = Scrape.from_engines(monitor, retained_shard)
    assert "revoked" not in scrape.text
    assert scrape.sum_samples("rewards_total") == 51
    assert Scrape.from_engines(monitor).select_samples("rewards_total") == []


def test_a_bandit_or_arm_named_other_is_distinct_from_the_aggregate():
    batches = (
        build_rewards("other", "other", 30),
        build_rewards("other_", "a", 20),
        build_rewards("shop", "other", 10),
    )
    scrape = Scrape.from_engines(
        Monitor(3), build_engine(*batches, build_rewards("inactive", "a", 1))
    )
    scrape.assert_promtool_accepts()
    assert {
        (sample.labels["bandit"], sample.labels["arm"]): sample.value
        for sample in scrape.select_samples("rewards_total")
    } == {
        ("other_", "other"): 30,
        ("other__", "a"): 20,
        ("shop", "other"): 10,
        ("other", "other"): 1,
    }
