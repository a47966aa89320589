"""The service's metrics and page while bandits are deleted and arms are evicted."""

import random

import pytest
from msgspec.structs import replace

from stream_bandit.engine import ArmStats, Engine, EngineSettings
from stream_bandit_connectors.http.page_data import build_page_data
from stream_bandit_connectors.monitoring.counter_resets import add_counts
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.monitoring.service_metrics import build_registry
from tests.monitoring.scraping import Scrape, build_rewards


class StubEngine:
    """Has the statistics of an engine, with counts that a test sets."""

    def __init__(self):
        engine = Engine(EngineSettings())
        engine.process_batch(build_rewards("template", "a", 1))
        self._template = engine.get_bandit_stats("template")
        self._engine_stats = engine.get_stats()
        self._bandits = {}
        self._dirty_names = set()
        self.bandit_names = self._bandits.keys()
        self.get_bandit_stats = self._bandits.__getitem__

    def get_stats(self):
        return replace(self._engine_stats, bandit_count=len(self._bandits))

    def pop_dirty_bandits(self):
        names = self._dirty_names
        self._dirty_names = set()
        return names

    def add_rewards(self, name, arm, count, unanswered_count=0):
        stats = self._bandits.get(name) or replace(self._template, name=name, arms={}, regret=0.0)
        counts = add_counts(stats.arms.get(arm, ArmStats()), ArmStats(count, count, count, 0.1))
        self._store_stats(
            stats,
            arms={**stats.arms, arm: counts},
            unanswered_count=stats.unanswered_count + unanswered_count,
        )

    def evict_arm(self, name, arm):
        stats = self._bandits[name]
        arms = dict(stats.arms)
        self._store_stats(
            stats, arms=arms, retired_arms=add_counts(stats.retired_arms, arms.pop(arm))
        )

    def delete_bandit(self, name):
        del self._bandits[name]
        self._dirty_names.add(name)

    def _store_stats(self, stats, **changes):
        self._bandits[stats.name] = replace(stats, **changes)
        self._dirty_names.add(stats.name)


def test_deleted_bandits_lose_their_series_rows_and_histories():
    engine = StubEngine()
    monitor = Monitor(3)
    for index in range(1000):
        engine.add_rewards(f"b{index}", "a", index + 1)
    monitor.watch_bandit("b5")
    assert "b999" in Scrape.from_engines(monitor, engine).text
    assert "b5" in monitor.snapshot.histories

    for index in range(1, 1000):
        engine.delete_bandit(f"b{index}")
    scrape = Scrape.from_engines(monitor, engine)
    assert scrape.get_label_values("episode", "bandit") == {"b0"}
    assert scrape.sum_samples("rewards_total") == sum(range(1001))
    assert scrape.sum_samples("folded_bandits") == 0
    assert list(monitor.snapshot.histories) == ["b0"]
    [table] = monitor.snapshot.tables
    assert len(table.rows.base) < 50
    page = build_page_data(monitor, "b999", "", 300)
    assert ([row["name"] for row in page["listed"]], page["isHeld"]) == (["b0"], False)


def test_a_bandit_created_again_before_a_refresh_starts_new_series():
    engine = StubEngine()
    monitor = Monitor(3)
    engine.add_rewards("shop", "a", 50)
    monitor.watch_bandit("shop")
    monitor.refresh_snapshot([engine])
    old_history = monitor.snapshot.histories["shop"]
    engine.delete_bandit("shop")
    engine.add_rewards("shop", "b", 70)
    scrape = Scrape.from_engines(monitor, engine)
    assert scrape.select_samples("rewards_total", bandit="shop") == []
    assert scrape.sum_samples("rewards_total") == 120
    assert monitor.snapshot.histories["shop"] is not old_history

    monitor.refresh_snapshot([engine])
    engine.add_rewards("shop", "b", 4)
    assert Scrape.from_engines(monitor, engine).sum_samples("rewards_total", bandit="shop") == 4


def test_an_arm_added_again_before_a_refresh_continues_its_series():
    engine = StubEngine()
    monitor = Monitor(3)
    engine.add_rewards("shop", "a", 50)
    monitor.refresh_snapshot([engine])
    engine.evict_arm("shop", "a")
    engine.add_rewards("shop", "a", 2)
    assert Scrape.from_engines(monitor, engine).sum_samples("rewards_total", arm="a") == 52
    assert build_page_data(monitor, "shop", "", 300)["bandit"]["rewards"] == 52


@pytest.mark.parametrize("deletes_bandits", [False, True])
@pytest.mark.parametrize("timeout", [0.0, 10.0])
def test_no_counter_decreases_under_random_churn(deletes_bandits, timeout, monkeypatch):
    monkeypatch.setattr(
        "stream_bandit_connectors.monitoring.cardinality._READS_PER_DEADLINE_CHECK", 2
    )
    rng = random.Random(1)
    engine = StubEngine()
    monitor = Monitor(10)
    reward_count = 0
    previous_counters = {}
    for _ in range(150):
        for _ in range(6):
            name, arm = f"b{rng.randrange(8)}", f"a{rng.randrange(4)}"
            if name in engine.bandit_names and rng.random() < 0.35:
                if deletes_bandits and rng.random() < 0.5:
                    engine.delete_bandit(name)
                elif arm in engine.get_bandit_stats(name).arms:
                    engine.evict_arm(name, arm)
            if rng.random() < 0.8:
                count = rng.randrange(1, 40)
                engine.add_rewards(name, arm, count, unanswered_count=rng.randrange(3))
                reward_count += count
        monitor.refresh_snapshot([engine], timeout)
        scrape = Scrape.from_registry(build_registry(monitor))
        build_page_data(monitor, name, name, 300)
        counters = {
            (sample.name, *sample.labels.values()): sample.value
            for sample in scrape.samples
            if sample.name.endswith("_total")
        }
        assert [
            key for key, value in counters.items() if value < previous_counters.get(key, 0) - 1e-9
        ] == []
        previous_counters = counters
    if not deletes_bandits:
        assert Scrape.from_engines(monitor, engine).sum_samples("rewards_total") == reward_count
