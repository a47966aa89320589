"""Exactly-once processing of a worker on the fake cluster."""

from collections import Counter

import pytest

from tests.support.fake_kafka import FakeKafkaError
from tests.support.worker_group import INPUT_TOPIC, WorkerGroup

BANDIT_COUNT = 8
COMMIT_CALLS = ["send_records", "flush", "send_offsets", "commit_transaction"]


def build_rewards(indexes):
    """Rewards without ids, so that the engine cannot hide a repeated one by deduplicating it."""
    return [
        {"bandit": f"b{index % BANDIT_COUNT}", "arm": "abc"[index % 3], "reward": index / 1024}
        for index in indexes
    ]


def summarize_rewards(events):
    """The expected result of `read_stored_rewards`."""
    summary = {}
    for event in events:
        count, total = summary.get(event["bandit"], (0, 0))
        summary[event["bandit"]] = count + 1, total + event["reward"]
    return summary


def count_by_bandit(events):
    return Counter(event["bandit"] for event in events)


def test_output_state_and_offsets_commit_atomically():
    group = WorkerGroup()
    worker = group.start_worker(0)
    rewards = build_rewards(range(20))
    group.produce_events([*rewards, {"arm": "a", "reward": 7}])
    initial_lengths = {partition: len(log) for partition, log in group.cluster.logs.items()}

    worker.process_next_batch(0)
    group.get_writer(0).flush()
    assert group.cluster.logs[group.topics.choices, 0]
    assert group.read_choices() == group.read_rejections() == []
    assert group.read_stored_rewards() == {}
    assert group.cluster.committed_offsets[INPUT_TOPIC, 0] == 0

    worker.commit_transaction()
    assert count_by_bandit(group.read_choices()) == count_by_bandit(rewards)
    assert [rejection["source"] for rejection in group.read_rejections()] == ["rewards[0]@20"]
    assert group.read_stored_rewards() == summarize_rewards(rewards)
    (transaction,) = {
        entry.transaction
        for partition, log in group.cluster.logs.items()
        for entry in log[initial_lengths[partition] :]
    }
    assert transaction.offsets[INPUT_TOPIC, 0] == 21
    assert not worker.needs_commit


def test_a_commit_flushes_then_verifies_the_topics_then_sends_offsets():
    group = WorkerGroup()
    group.start_worker(
        0, verify_topics=lambda: group.get_writer(0).call_names.append("verify_topics")
    )
    expected = ["flush", "verify_topics", "send_offsets", "commit_transaction"]
    assert group.get_writer(0).call_names[-4:] == expected


@pytest.mark.parametrize("failing_call", COMMIT_CALLS)
def test_a_restore_after_an_aborted_commit_loses_and_repeats_nothing(failing_call):
    rewards = build_rewards(range(200))
    reference = WorkerGroup()
    reference.produce_events(rewards)
    reference.run_workers([reference.start_worker(0)])

    group = WorkerGroup(max_poll_records=50)
    group.produce_events(rewards)
    worker = group.start_worker(0)
    group.run_workers([worker], duration_seconds=0.5)
    group.get_writer(0).failing_call = failing_call
    with pytest.raises(FakeKafkaError):
        group.run_workers([worker])
    assert len(group.read_choices()) == 100
    group.run_workers([group.start_worker(0)])

    assert group.read_choices() == reference.read_choices()
    assert group.read_stored_rewards() == summarize_rewards(rewards)


def test_a_former_owner_cannot_commit_even_a_watermark_message():
    group = WorkerGroup(shard_count=2)
    worker = group.start_worker(0)
    group.run_workers([worker])
    forwarded_entries = group.cluster.read_entries((group.topics.forward, 1))
    group.cluster.generation += 1

    with pytest.raises(FakeKafkaError, match="illegal generation"):
        group.run_workers([worker])
    assert group.cluster.read_entries((group.topics.forward, 1)) == forwarded_entries
    # A client sends no request for empty offsets, so the broker would not check the generation.
    last_transaction = group.cluster.logs[group.topics.forward, 1][-2].transaction
    assert last_transaction.offsets


@pytest.mark.parametrize("failing_call", COMMIT_CALLS)
@pytest.mark.parametrize("next_worker_count", [1, 2])
def test_events_are_repartitioned_exactly_once(failing_call, next_worker_count):
    group = WorkerGroup(shard_count=2, max_poll_records=30)
    rewards = build_rewards(range(400))
    group.produce_events(rewards[:200], partition_index=0)
    group.produce_events(rewards[200:], partition_index=1)
    workers = group.start_workers(2)
    group.run_workers(workers, duration_seconds=0.75)
    group.get_writer(1).failing_call = failing_call
    with pytest.raises(FakeKafkaError):
        group.run_workers(workers)
    assert 0 < group.cluster.committed_offsets[INPUT_TOPIC, 1] < 200

    group.cluster.generation += 1
    group.run_workers(group.start_workers(next_worker_count), duration_seconds=5)

    assert count_by_bandit(group.read_choices()) == count_by_bandit(rewards)
    assert group.read_stored_rewards() == summarize_rewards(rewards)
    assert group.read_rejections() == []
