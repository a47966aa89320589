"""`PolicyCollector`: the metrics of policies that are embedded in a user's program."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import CollectorRegistry
from river import compose

from stream_bandit import AdSwitch, BanditEstimator
from stream_bandit.engine import Engine, EngineSettings
from stream_bandit_connectors.monitoring.embedded import PolicyCollector
from stream_bandit_connectors.monitoring.monitor import Monitor
from tests.monitoring.scraping import Scrape, build_rewards


def register_collector(model, **options):
    registry = CollectorRegistry()
    registry.register(PolicyCollector(model, **options))
    return registry


def test_a_policy_gives_the_same_metrics_as_in_the_service():
    events = build_rewards("default", "a", 300) + build_rewards("default", "a", 100, 0.0)
    engine = Engine(EngineSettings())
    policy = AdSwitch()
    registry = register_collector(policy)
    engine.process_batch(events)
    for event in events:
        policy.update(event.arm, event.reward)
        policy.pull(["a"])
    embedded_scrape = Scrape.from_registry(registry)
    service_scrape = Scrape.from_engines(Monitor(500), engine)

    def get_bandit_samples(scrape):
        return {
            (sample.name, *sample.labels.values()): "timestamp" in sample.name or sample.value
            for sample in scrape.samples
            if "bandit" in sample.labels and "unanswered" not in sample.name
        }

    embedded_scrape.assert_promtool_accepts()
    assert embedded_scrape.sum_samples("changes_total") == 1
    assert get_bandit_samples(embedded_scrape) == get_bandit_samples(service_scrape)


def test_no_change_is_lost_between_scrapes():
    policy = AdSwitch()
    registry = register_collector(policy)
    for batch_index in range(40):
        policy.update_many(["a"] * 300, [batch_index % 2] * 300)
    assert (
        Scrape.from_registry(registry).sum_samples("changes_total")
        == policy.episode - 1
        > len(policy.changes)
    )


def test_keyed_bandits_in_a_pipeline_are_exported_once_created_up_to_max_series():
    model = compose.Select("shop") | BanditEstimator(["a"], by="shop")
    registry = register_collector(model, max_series=3)
    assert Scrape.from_registry(registry).samples == []
    for shop in [*range(20), *["busy"] * 30]:
        model.learn_one({"shop": shop}, 1)
    scrape = Scrape.from_registry(registry)
    assert scrape.sum_samples("rewards_total") == 50
    assert scrape.sum_samples("rewards_total", bandit="busy") == 30
    assert len(scrape.select_samples("rewards_total")) == 3 + 1


def test_a_dict_names_the_bandits_and_may_be_edited():
    policies = {"search": AdSwitch(), "ads": AdSwitch()}
    registry = register_collector(policies)
    policies["ads"].update("a", 1)
    assert Scrape.from_registry(registry).get_label_values("episode", "bandit") == {"search", "ads"}
    del policies["search"]
    policies["ads"] = AdSwitch()
    policies["ads"].pull(["b"])
    scrape = Scrape.from_registry(registry)
    assert scrape.get_label_values("episode", "bandit") == {"ads"}
    assert scrape.get_label_values("choices_total", "arm") == {"b"}


def test_scrapes_succeed_while_another_thread_adds_arms():
    policy = AdSwitch()
    original_interval = sys.getswitchinterval()
    collector = PolicyCollector(policy, max_series=5)

    def add_arms():
        for step in range(200_000):
            policy.update(step // 100, 1)

    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(add_arms)
            while not future.done():
                list(collector.collect())
            future.result()
    finally:
        sys.setswitchinterval(original_interval)
    assert Scrape.from_registry(collector).sum_samples("rewards_total") == 200_000


def test_an_invalid_model_or_a_second_collector_raises_immediately():
    with pytest.raises(TypeError, match="policy or a River model"):
        PolicyCollector([AdSwitch()])
    with pytest.raises(ValueError, match="Duplicated"):
        register_collector(AdSwitch()).register(PolicyCollector(AdSwitch()))
