"""Watermarks, blocked partitions and idle time of a worker on the fake cluster."""

import pytest

from tests.support.fake_kafka import START_TIME, Transaction, TransactionState
from tests.support.worker_group import WorkerGroup

WAIT_SECONDS = 8
MAX_SILENCE_SECONDS = 10  # As in docs/guarantees.md.


def build_request(bandit, request_id, **fields):
    return {"type": "request", "bandit": bandit, "id": request_id, **fields}


def build_reward(bandit, request_id, **fields):
    return {"bandit": bandit, "id": request_id, "reward": 1, **fields}


def list_choice_ids(group):
    return sorted(choice["id"] for choice in group.read_choices())


def start_live_group(worker_count):
    """Return a two-shard group, its workers, and a bandit of shard 0 with one learned reward.

    That reward follows its choice, from which the engine infers that clients are live.
    """
    group = WorkerGroup(shard_count=2, arms=("a",), wait=WAIT_SECONDS)
    workers = group.start_workers(worker_count)
    bandit = group.find_bandit(0)
    group.run_workers(workers)
    for build_event in (build_request, build_reward):
        group.produce_events([build_event(bandit, "first")], partition_index=1)
        group.run_workers(workers, duration_seconds=1)
    assert group.read_stored_rewards() == {bandit: (1, 1)}
    return group, workers, bandit


@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_backlog_is_merged_by_event_time(worker_count):
    group = WorkerGroup(shard_count=2, max_poll_records=100, arms=("a", "b"), wait=WAIT_SECONDS)
    # Each reward follows its request by a second, but the reader returns all requests first.
    keys = [(f"b{index % 4}", index, START_TIME - 10_000 + index) for index in range(600)]
    requests = [build_request(bandit, request_id, ts=ts) for bandit, request_id, ts in keys]
    rewards = [build_reward(bandit, request_id, ts=ts + 1) for bandit, request_id, ts in keys]
    group.produce_events(requests, partition_index=0)
    group.produce_events(rewards, partition_index=1)

    group.run_workers(group.start_workers(worker_count), duration_seconds=5)

    assert group.read_rejections() == []
    assert group.read_stored_rewards() == {f"b{index}": (150, 150) for index in range(4)}


@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_blocked_partition_delays_no_other_and_penalizes_no_arm(worker_count):
    group, workers, bandit = start_live_group(worker_count)
    transaction = Transaction()
    group.produce_events([build_request(bandit, "aborted")], 1, transaction)
    group.produce_events([build_request(bandit, "blocked")], partition_index=1)
    group.produce_events([build_request(bandit, "unblocked")], partition_index=0)
    group.run_workers(workers, duration_seconds=3)
    assert list_choice_ids(group) == ["first", "unblocked"]

    # This reward is sent in time, but stays behind the transaction for longer than the wait.
    group.produce_events([build_reward(bandit, "unblocked")], partition_index=1)
    group.run_workers(workers, duration_seconds=2 * WAIT_SECONDS)
    group.produce_events([build_request(bandit, "later")], partition_index=0)
    group.run_workers(workers, duration_seconds=1)
    assert list_choice_ids(group) == ["first", "later", "unblocked"]
    group.produce_events([build_reward(bandit, "later")], partition_index=0)
    group.cluster.end_transaction(transaction, TransactionState.ABORTED)

    # The client of the blocked request has timed out, and sends no reward.
    group.run_workers(workers, duration_seconds=3 * WAIT_SECONDS)
    assert list_choice_ids(group) == ["blocked", "first", "later", "unblocked"]
    # That choice has expired and is counted, but the policy has not learned it as a failure.
    assert group.read_stored_rewards() == {bandit: (4, 3)}
    assert group.read_stored_stats()[bandit].arms["a"].mean == 1
    assert group.read_rejections() == []


def test_a_silent_peer_is_bypassed_and_penalizes_no_arm():
    group, (worker, peer), bandit = start_live_group(worker_count=2)
    group.produce_events([build_request(bandit, "open")], partition_index=0)
    group.run_workers([worker], duration_seconds=1)
    # This reward is sent in time, but to the input partition of the peer, which has stopped.
    group.produce_events([build_reward(bandit, "open")], partition_index=1)
    group.run_workers([worker], duration_seconds=MAX_SILENCE_SECONDS - 4)
    group.produce_events([build_request(bandit, "delayed")], partition_index=0)
    group.run_workers([worker], duration_seconds=1)
    assert list_choice_ids(group) == ["first", "open"]

    group.run_workers([worker], duration_seconds=3)
    assert list_choice_ids(group) == ["delayed", "first", "open"]
    group.produce_events([build_reward(bandit, "delayed")], partition_index=0)
    group.run_workers([worker], duration_seconds=2 * WAIT_SECONDS)
    group.run_workers([peer, worker], duration_seconds=2 * WAIT_SECONDS)

    assert group.read_stored_rewards() == {bandit: (3, 3)}
    assert group.read_rejections() == []


def test_a_backlog_waits_for_a_silent_peer():
    group = WorkerGroup(shard_count=2, max_poll_records=10, arms=("a",))
    bandit = group.find_bandit(0)
    start_time = START_TIME - 10_000
    group.produce_events(
        [build_request(bandit, index, ts=start_time + index) for index in range(1000)]
    )
    worker = group.start_worker(0)
    group.run_workers([worker], duration_seconds=2 * MAX_SILENCE_SECONDS)
    assert group.read_choices() == []
    group.run_workers([worker, group.start_worker(1)], duration_seconds=10)
    assert len(group.read_choices()) == 1000


@pytest.mark.parametrize("shard_count", [1, 2])
def test_idle_time_expires_choices(shard_count):
    group = WorkerGroup(shard_count, arms=("a",), wait=WAIT_SECONDS)
    workers = group.start_workers(shard_count)
    group.produce_events([build_request("shop", "unanswered")])
    group.run_workers(workers, duration_seconds=WAIT_SECONDS)
    assert group.read_stored_rewards() == {"shop": (0, 0)}
    group.run_workers(workers, duration_seconds=2)
    assert group.read_stored_rewards() == {"shop": (1, 0)}


def test_a_suspended_worker_does_not_count_the_suspension_as_idle_time():
    group = WorkerGroup(arms=("a",), wait=WAIT_SECONDS)
    workers = group.start_workers(1)
    group.produce_events([build_request("shop", "unanswered")])
    group.run_workers(workers, duration_seconds=1)
    group.clock.advance_time(10 * WAIT_SECONDS)
    group.run_workers(workers, duration_seconds=1)
    assert group.read_stored_rewards() == {"shop": (0, 0)}
