"""Reward events for the file and Kafka benchmarks."""

import json
from collections.abc import Iterator

from numpy.random import Generator

ARMS = [f"gateway-{index}" for index in range(10)]


def generate_rewards(
    rng: Generator, event_count: int, bandit_count: int
) -> Iterator[tuple[str, bytes]]:
    """Yield events as (bandit name, JSON of about 90 bytes)."""
    means = rng.uniform(0.1, 0.9, len(ARMS))
    bandit_indexes = rng.integers(bandit_count, size=event_count)
    arm_indexes = rng.integers(len(ARMS), size=event_count)
    successes = rng.random(event_count) < means[arm_indexes]
    rows = zip(bandit_indexes.tolist(), arm_indexes.tolist(), successes.tolist(), strict=True)
    for event_index, (bandit_index, arm_index, is_success) in enumerate(rows):
        bandit = f"checkout-{bandit_index}"
        ts = 1_700_000_000_000 + event_index
        event = {"bandit": bandit, "arm": ARMS[arm_index], "reward": int(is_success), "ts": ts}
        yield bandit, json.dumps(event).encode()
