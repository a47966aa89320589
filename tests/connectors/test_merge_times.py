"""The `merge_time` of each event of an input partition, and the merge of a backlog by it."""

import itertools
import random

import pytest

from stream_bandit.engine import Event, EventKind
from stream_bandit_connectors.kafka import input_partition
from stream_bandit_connectors.kafka.merge_times import MergeTimeAssigner
from tests.support.fake_kafka import START_TIME, Transaction
from tests.support.worker_group import WorkerGroup

BACKLOG_START_TIME = START_TIME - 1_000_000


def build_timestamps(intervals):
    return list(itertools.accumulate(intervals, initial=BACKLOG_START_TIME))


def compute_merge_times(timestamps, batch_size, stored_time=0.0):
    assigner = MergeTimeAssigner(stored_time)
    events = [Event(EventKind.REWARD, ts=ts, position=index) for index, ts in enumerate(timestamps)]
    ready_events = []
    for start in range(0, len(events), batch_size):
        ready_events += assigner.add_items(events[start : start + batch_size])
    ready_events += assigner.release_held_items()
    assert ready_events == events
    return [event.merge_time for event in events]


@pytest.mark.parametrize("batch_size", [1, 101, 500])
@pytest.mark.parametrize(("interval_seconds", "outlier_count"), [(0.1, 1), (0.1, 20), (2, 2)])
def test_outliers_keep_their_order_and_delay_no_event(interval_seconds, outlier_count, batch_size):
    timestamps = build_timestamps([interval_seconds] * 400)
    outliers = [timestamps[100] + 900] * outlier_count
    merge_times = compute_merge_times([*timestamps[:100], *outliers, *timestamps[100:]], batch_size)
    assert merge_times == [*timestamps[:100], *[timestamps[99]] * outlier_count, *timestamps[100:]]


def test_an_outlier_just_after_a_restore_delays_no_event():
    first, *timestamps = build_timestamps([0.1] * 10)
    assert compute_merge_times([first + 900, *timestamps], 5, first) == [first, *timestamps]


@pytest.mark.parametrize("stored_time", [0.0, BACKLOG_START_TIME - 1])
@pytest.mark.parametrize(
    "intervals",
    [[300] * 80, [7200] * 80, [*[0.01] * 300, 500, *[0.01] * 900, 5000, *[0.01] * 20]],
    ids=["sparse", "hourly", "gaps"],
)
def test_events_after_a_gap_keep_their_timestamps(intervals, stored_time):
    timestamps = build_timestamps(intervals)
    assert compute_merge_times(timestamps, 7, stored_time) == timestamps


def test_a_late_event_is_merged_at_the_watermark():
    timestamps = build_timestamps([300] * 50)
    merge_times = compute_merge_times([*timestamps[:24], BACKLOG_START_TIME, *timestamps[24:]], 7)
    assert merge_times == [*timestamps[:24], *timestamps[23:]]


@pytest.mark.parametrize("seed", range(5))
def test_merge_times_do_not_depend_on_the_batch_size(seed):
    rng = random.Random(seed)
    timestamps = [
        rng.choices([ts, ts + rng.uniform(-2000, 2000), None], [97, 2, 1])[0]
        for ts in build_timestamps(rng.choices([0.2, 30, 3000], [500, 2, 1], k=3000))
    ]
    expected = compute_merge_times(timestamps, len(timestamps))
    for batch_size in (1, 3, 100):
        assert compute_merge_times(timestamps, batch_size) == expected


def build_request(request_id, ts):
    return {"type": "request", "bandit": "shop", "id": request_id, "ts": ts}


def build_reward(request_id, ts):
    return {"bandit": "shop", "id": request_id, "reward": 1, "ts": ts}


def list_choice_ids(group):
    return [int(choice["id"]) for choice in group.read_choices()]


@pytest.mark.parametrize(("worker_count", "max_poll_records"), [(1, 9), (2, 200)])
def test_a_backlog_with_gaps_and_a_sparse_partition_is_answered_in_order(
    worker_count, max_poll_records
):
    group = WorkerGroup(3, max_poll_records, arms=("a",), unanswered="ignore")
    timestamps = build_timestamps([*[0.1] * 400, 200, *[0.1] * 400, 9000, *[0.1] * 30])
    for index, ts in enumerate(timestamps):
        # Partition 1 has a gap of its own, and partition 2 is sparse.
        partition_index = 2 if index % 100 == 0 else 0 if 250 < index < 380 else index % 2
        group.produce_events([build_request(index, ts)], partition_index)
    group.run_workers(group.start_workers(worker_count), duration_seconds=40)
    assert list_choice_ids(group) == list(range(len(timestamps)))


@pytest.mark.parametrize("max_poll_records", [1, 50])
def test_a_backlog_joins_rewards_with_outlying_timestamps(max_poll_records):
    group = WorkerGroup(2, max_poll_records, arms=("a",), wait=8)
    timestamps = build_timestamps([0.5] * 199)
    requests = [build_request(index, ts) for index, ts in enumerate(timestamps)]
    rewards = [build_reward(index, ts + 1) for index, ts in enumerate(timestamps)]
    # Merged at their own timestamps, these requests would follow their rewards by 900 s.
    for request in requests[120:125]:
        request["ts"] += 900
    group.produce_events(requests, partition_index=0)
    group.produce_events(rewards, partition_index=1)
    group.run_workers(group.start_workers(1), duration_seconds=110)
    assert group.read_rejections() == []
    assert list_choice_ids(group) == list(range(200))


def test_held_records_are_processed_once_after_a_restart():
    group = WorkerGroup(2, max_poll_records=5, arms=("a",))
    timestamps = build_timestamps([*[0.1] * 119, 500, *[0.1] * 79])
    events = [build_request(index, ts) for index, ts in enumerate(timestamps)]
    events.insert(122, {"type": "invalid"})
    group.produce_events(events)
    # The worker reads 130 records, of which the last 10 await confirmation.
    group.run_workers(group.start_workers(1), duration_seconds=26 * 0.25)
    assert list_choice_ids(group) == list(range(120))
    group.run_workers(group.start_workers(1), duration_seconds=10)
    assert list_choice_ids(group) == list(range(200))
    assert len(group.read_rejections()) == 1


@pytest.mark.parametrize("is_blocked", [False, True])
def test_a_live_request_with_an_outlying_timestamp_is_answered(is_blocked):
    group = WorkerGroup(2, arms=("a",))
    workers = group.start_workers(2)
    group.produce_events([build_request(0, START_TIME - 10), build_request(1, START_TIME + 86_400)])
    if is_blocked:
        group.produce_events([build_request(2, START_TIME)], transaction=Transaction())
    group.run_workers(workers, duration_seconds=3)
    assert list_choice_ids(group) == [0, 1]
    group.run_workers(group.start_workers(1))
    assert list_choice_ids(group) == [0, 1]


@pytest.mark.parametrize("corrected_index", [300, 30], ids=["always", "until corrected"])
def test_a_partition_whose_clock_is_ahead_blocks_no_other(corrected_index, monkeypatch):
    monkeypatch.setattr(input_partition, "_MAX_BUFFERED_EVENTS", 65)
    group = WorkerGroup(2, max_poll_records=10, arms=("a",), unanswered="ignore")
    for index, ts in enumerate(build_timestamps([0.1] * 299)):
        skew = 2_000_000 if index < corrected_index else 0
        group.produce_events([build_request(index, ts + skew)], partition_index=0)
        group.produce_events([build_request(1000 + index, ts)], partition_index=1)
    group.run_workers(group.start_workers(1), duration_seconds=30)
    assert sorted(list_choice_ids(group)) == [*range(300), *range(1000, 1300)]
