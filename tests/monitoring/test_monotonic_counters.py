"""Counters never decrease when policies are edited or labels are reassigned."""

import random

import pytest

from stream_bandit import AdSwitch
from stream_bandit.engine import Engine, EngineSettings
from stream_bandit_connectors.monitoring.embedded import PolicyCollector
from stream_bandit_connectors.monitoring.monitor import Monitor
from tests.monitoring.scraping import Scrape, build_rewards


def record_rewards(policy, **counts):
    for arm, count in counts.items():
        for _ in range(count):
            policy.update(policy.pull([arm]), 1)
    return policy


def get_reward_counts(collector, label="arm"):
    return {
        sample.labels[label]: sample.value
        for sample in Scrape.from_registry(collector).select_samples("rewards_total")
    }


def assert_no_counter_decreased(scrape, previous):
    """Return the counters of `scrape`, to pass as `previous` in the next call."""
    counters = [sample for sample in scrape.samples if sample.name.endswith("_total")]
    current = {(sample.name, *sample.labels.values()): sample.value for sample in counters}
    assert [key for key in current if current[key] < previous.get(key, 0)] == []
    return current


def test_other_keeps_the_counts_of_a_retired_arm():
    policy = record_rewards(AdSwitch(), a=50, b=40, c=33)
    collector = PolicyCollector(policy, max_series=2)
    assert get_reward_counts(collector) == {"a": 50, "b": 40, "other": 33}
    policy.retire("c")
    assert get_reward_counts(collector) == {"a": 50, "b": 40, "other": 33}


def test_a_retired_arm_loses_its_labelled_series():
    policy = record_rewards(AdSwitch(), a=50, b=40, c=3, d=2)
    collector = PolicyCollector(policy, max_series=2)
    Scrape.from_registry(collector)
    policy.retire("a")
    assert get_reward_counts(collector) == {"b": 40, "c": 0, "other": 55}


def test_an_arm_that_returns_between_scrapes_continues_its_count():
    policy = record_rewards(AdSwitch(), a=50)
    collector = PolicyCollector(policy)
    Scrape.from_registry(collector)
    policy.retire("a")
    record_rewards(policy, a=5)
    assert get_reward_counts(collector) == {"a": 55}


def test_a_restored_snapshot_is_not_counted_again():
    policy = record_rewards(AdSwitch(), a=50)
    snapshot = policy.snapshot()
    collector = PolicyCollector(record_rewards(policy, a=30))
    Scrape.from_registry(collector)
    policy.restore(snapshot)
    assert get_reward_counts(collector) == {"a": 80}
    record_rewards(policy, a=5)
    assert get_reward_counts(collector) == {"a": 85}


def test_counts_continue_when_bandits_are_removed_or_replaced():
    counts = {"w": 3, "x": 40, "y": 4, "z": 50}
    policies = {name: record_rewards(AdSwitch(), a=count) for name, count in counts.items()}
    collector = PolicyCollector(policies, max_series=2)
    assert get_reward_counts(collector, "bandit") == {"x": 40, "z": 50, "other": 7}
    del policies["w"]
    policies["z"] = record_rewards(AdSwitch(), a=5)
    assert get_reward_counts(collector, "bandit") == {"x": 40, "z": 55, "other": 7}
    del policies["x"]
    assert get_reward_counts(collector, "bandit") == {"y": 0, "z": 55, "other": 47}


def test_changes_of_a_replacement_policy_are_added():
    policies = {"x": AdSwitch()}
    collector = PolicyCollector(policies)
    for expected_count in (1, 2):
        policies["x"] = AdSwitch()
        Scrape.from_registry(collector)
        policies["x"].update_many(["a"] * 600, [1] * 300 + [0] * 300)
        assert Scrape.from_registry(collector).sum_samples("changes_total") == expected_count


@pytest.mark.parametrize("max_series", [1, 3, 8, 100])
def test_no_counter_decreases_under_random_edits(max_series):
    rng = random.Random(max_series)
    policies = {}
    snapshots = []
    previous = {}
    collector = PolicyCollector(policies, max_series=max_series)
    for _ in range(400):
        for _ in range(rng.randint(1, 3)):
            name = rng.choice("vwxyz")
            policy = policies.setdefault(name, AdSwitch(seed=1))
            action = rng.choice(["update"] * 6 + ["retire", "restore", "replace", "remove"])
            if action == "update":
                arm = policy.pull([rng.choice("abcd")])
                count = rng.choice([1, 10, 200])
                policy.update_many([arm] * count, [rng.randrange(2)] * count)
                snapshots.append(policy.snapshot())
            elif action == "retire" and policy.arms:
                policy.retire(rng.choice(list(policy.arms)))
            elif action == "restore" and snapshots:
                policy.restore(rng.choice(snapshots))
            elif action == "replace":
                policies[name] = AdSwitch(seed=1)
            elif action == "remove":
                del policies[name]
        previous = assert_no_counter_decreased(Scrape.from_registry(collector), previous)


@pytest.mark.parametrize("max_series", [1, 3, 8])
def test_no_counter_of_the_service_decreases_while_labels_are_reassigned(max_series):
    rng = random.Random(max_series)
    engine = Engine(EngineSettings())
    monitor = Monitor(max_series)
    previous = {}
    means = {"a": 0.1, "b": 0.7, "c": 0.3}
    for batch_index in range(150):
        count = rng.choice([1, 1, 1, 4 * batch_index])
        events = build_rewards(
            rng.choice("vwxyz"), rng.choice("abc"), count, rng.randrange(2), means=means
        )
        engine.process_batch(events)
        previous = assert_no_counter_decreased(Scrape.from_engines(monitor, engine), previous)
