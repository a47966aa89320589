"""`HOLD` keeps windows open while their rewards may be delayed in the input."""

import math

import pytest

from stream_bandit.engine import Event, EventKind, deduplication
from tests.support.engines import Harness, list_rejection_reasons
from tests.support.join_events import START_TIME


@pytest.mark.parametrize("limit", [START_TIME, 0.0, -math.inf])
def test_an_id_stays_cached_while_its_duplicate_may_be_delayed(monkeypatch, limit):
    monkeypatch.setattr(deduplication, "MIN_CACHE_SIZE", 10)
    harness = Harness(wait=2)
    rewards = [{"id": n, "arm": "a", "reward": 1, "ts": START_TIME + n} for n in range(100)]
    harness.send_events(rewards[0])
    harness.process_items([Event(EventKind.HOLD, ts=limit)])
    harness.send_events(*rewards[1:])
    assert list_rejection_reasons(harness.send_events(rewards[0])) == ["duplicate"]


@pytest.mark.parametrize("storage", ["memory", "journal", "checkpoint"])
def test_no_window_closes_past_the_expiry_limit(storage):
    harness = Harness(arms=("a",), wait=10)
    harness.send_events(*({"type": "request", "id": n, "ts": START_TIME + 5 * n} for n in range(3)))
    harness.process_items([Event(EventKind.HOLD, ts=START_TIME + 12)])
    if storage == "checkpoint":
        harness.write_commit()
        harness.write_checkpoint()
    if storage != "memory":
        harness.restart_shard()

    harness.send_events({"bandit": "other", "arm": "a", "reward": 1, "ts": START_TIME + 100})
    assert harness.stats.open_choice_count == 2
    assert (
        list_rejection_reasons(harness.send_events({"id": 1, "reward": 1, "ts": START_TIME + 13}))
        == []
    )

    harness.process_items([Event(EventKind.HOLD, ts=math.inf)])
    assert harness.stats.open_choice_count == 0
    assert (harness.get_arms()["a"].rewards, harness.get_arms()["a"].total) == (3, 1)
