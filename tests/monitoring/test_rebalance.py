"""Metrics of two workers on a real broker."""

from tests.monitoring.scraping import Scrape
from tests.support.processes import fetch_page, find_free_port, wait_until

BANDITS = {f"shop-{index}" for index in range(12)}


def fetch_reward_counts(port):
    samples = Scrape(fetch_page(port, "/metrics")).select_samples("rewards_total")
    return {sample.labels["bandit"]: sample.value for sample in samples}


def test_a_bandits_series_move_with_its_partition_and_keep_their_counts(broker, start_worker):
    topic = broker.create_topic(partition_count=2)
    first_port = find_free_port()
    second_port = find_free_port()
    broker.produce_events(
        topic, [{"bandit": name, "arm": "a", "reward": 1} for name in BANDITS] * 5
    )
    expected_counts = dict.fromkeys(BANDITS, 5)

    def fetch_counts_of_both_workers():
        """Return None until each worker has a bandit."""
        counts = fetch_reward_counts(first_port), fetch_reward_counts(second_port)
        return counts if all(counts) else None

    start_worker(topic, port=first_port)
    wait_until(
        lambda: fetch_reward_counts(first_port) == expected_counts,
        timeout=120,
        description="all bandits",
    )
    start_worker(topic, port=second_port)
    first_counts, second_counts = wait_until(
        fetch_counts_of_both_workers, timeout=120, description="the rebalance"
    )
    assert first_counts.keys().isdisjoint(second_counts)
    assert first_counts | second_counts == expected_counts
