"""Damaged records, and records of other releases, in a worker's internal topics."""

import math
import zlib

import msgspec
import pytest

from stream_bandit.engine import Event, EventKind
from stream_bandit.storage import codec
from stream_bandit.storage.formats import FORWARDED_BATCH, MANIFEST
from stream_bandit.storage.log import MANIFEST_KEY
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.repartition import Watermarks, encode_batch
from tests.support.fake_kafka import START_TIME, FakeClock
from tests.support.worker_group import WorkerGroup


def encode_forwarded_reward(reward):
    event = Event(EventKind.REWARD, "shop", arm="a", reward=reward)
    (value,) = encode_batch([event], [], Watermarks(), FakeClock())
    return value


def append_forwarded_record(group, value):
    return group.cluster.append_record((group.topics.forward, 0), None, value)


def count_log_entries(group):
    return {partition: len(log) for partition, log in group.cluster.logs.items()}


@pytest.mark.parametrize(
    "damaged_value",
    [
        None,
        encode_forwarded_reward(1)[:-1],
        codec.append_checksum(codec.encode_msgpack([1, "events"])),
    ],
    ids=["null", "truncated", "wrong schema"],
)
def test_a_damaged_forwarded_record_is_rejected_and_no_other_is_lost(damaged_value):
    group = WorkerGroup()
    for value in (encode_forwarded_reward(0.5), damaged_value, encode_forwarded_reward(0.25)):
        append_forwarded_record(group, value)

    group.run_workers(group.start_workers(1))

    (rejection,) = group.read_rejections()
    assert rejection["reason"] == "malformed"
    assert rejection["source"] == f"{group.topics.forward}[0]@1"
    assert group.read_stored_rewards() == {"shop": (2, 0.75)}
    assert group.cluster.committed_offsets[group.topics.forward, 0] == 3


def test_a_newer_forwarded_record_stops_the_worker_and_is_not_skipped():
    group = WorkerGroup()
    append_forwarded_record(group, encode_forwarded_reward(0.5))
    workers = group.start_workers(1)
    group.run_workers(workers)
    version = FORWARDED_BATCH.version
    append_forwarded_record(
        group, codec.append_checksum(codec.encode_msgpack([version + 1, "unknown"]))
    )
    append_forwarded_record(group, encode_forwarded_reward(0.25))

    for _ in range(2):  # A restart stops at the same record.
        with pytest.raises(ServiceError) as raised:
            group.run_workers(workers)
        assert raised.value.message == (
            f"{group.topics.forward}[0]@1: the forwarded record has format {version + 1}, and "
            f"this release reads up to format {version}: upgrade stream-bandit"
        )
        workers = group.start_workers(1)

    assert group.cluster.committed_offsets[group.topics.forward, 0] == 1
    assert group.read_stored_rewards() == {"shop": (1, 0.5)}
    assert group.read_rejections() == []


def test_a_newer_manifest_stops_the_restore_before_any_write():
    group = WorkerGroup(shard_count=2)
    group.run_workers(group.start_workers(1))
    version = MANIFEST.version
    manifest = codec.append_checksum(codec.encode_msgpack({"version": version + 1}))
    offset = group.cluster.append_record((group.topics.state, 1), MANIFEST_KEY, manifest)
    entry_counts = count_log_entries(group)

    with pytest.raises(ServiceError) as raised:
        group.start_workers(1)

    assert raised.value.message == (
        f"{group.topics.state}[1]@{offset}: stored state has format {version + 1}, and this "
        f"release reads up to format {version}: upgrade stream-bandit"
    )
    assert count_log_entries(group) == entry_counts


def test_forwarded_records_have_the_layout_that_release_971a16c_reads():
    group = WorkerGroup(shard_count=2)
    bandit = group.find_bandit(1)
    group.produce_events([{"bandit": bandit, "id": "r1", "arm": "a", "reward": 0.5}])
    group.run_workers([group.start_worker(0)], duration_seconds=0.25)

    (entry,) = group.cluster.read_entries((group.topics.forward, 1))
    data = entry.value[:-4]
    assert entry.value[-4:] == zlib.crc32(data).to_bytes(4, "little")
    # That release ignores any fields after the first five.
    version, events, sender_shards, watermark, sent_at = msgspec.msgpack.decode(data)[:5]
    assert (version, sender_shards, watermark, sent_at) == (1, [0], math.inf, START_TIME + 0.25)
    payload = group.cluster.logs["rewards", 0][0].value
    reward_fields = [0, bandit, "r1", "a", 0.5, START_TIME, None, None]
    assert events[-1] == [*reward_fields, "rewards[0]@", 0, payload, START_TIME]


def test_a_large_batch_is_split_and_only_its_last_record_advances_the_watermark():
    events = [Event(EventKind.REWARD, position=index, payload=b"x" * 4000) for index in range(500)]
    values = list(encode_batch(events, [0], Watermarks(5.0, 3.0), FakeClock()))
    batches = [FORWARDED_BATCH.read_record(value) for value in values]
    assert max(map(len, values)) <= codec.MAX_RECORD_BYTES
    assert [event.position for batch in batches for event in batch.events] == list(range(500))
    assert [batch.sender_shards for batch in batches] == [[], [], [], [0]]
    assert (batches[-1].watermark, batches[-1].blocked_watermark) == (5.0, 3.0)
