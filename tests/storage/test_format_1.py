"""Migrates a shard that release 0.1.0 wrote. Never regenerate the files in `format_1`.

It has a bandit of each policy, whose arm `a` fails halfway, and a request id of each status.
"""

from pathlib import Path

import msgspec
import pytest

from stream_bandit.engine import Event, EventKind, Shard, from_stored_events, to_stored_events
from stream_bandit.storage import codec, log, schema
from stream_bandit.storage.formats import FORWARDED_BATCH, MANIFEST
from tests.support.engines import Harness, list_rejection_reasons

EXAMPLE = msgspec.msgpack.decode((Path(__file__).parent / "format_1/shard.msgpack").read_bytes())


def restore_example():
    harness = Harness()
    harness.records = EXAMPLE["records"]
    harness.shard = Shard.restore(harness.records, None)
    return harness


@pytest.fixture(params=["format 1", "rewritten"])
def harness(request):
    harness = restore_example()
    if request.param == "rewritten":
        harness.write_checkpoint()
        assert log.read_manifest(harness.records).version == MANIFEST.version
        harness.shard = Shard.restore(harness.records, None)
    return harness


@pytest.mark.parametrize(
    ("policy", "episode"),
    [
        ("adswitch", 2),
        ("switching-thompson", 2),
        ("adswitch-published", 2),
        ("two-arm-adswitch", 1),
        ("ucb", 1),
        ("epsilon-greedy", 1),
        ("explore-then-commit", 1),
    ],
)
def test_each_policy_keeps_what_it_learned(harness, policy, episode):
    a, b = harness.get_arms(policy).values()
    assert (a.rewards, a.total, b.rewards, b.total) == (1000, 500, 1000, 250)
    assert a.pulls + b.pulls == 2000
    assert (a.mean, b.mean) == (0 if episode == 2 else 0.5, 0.25)
    [choice] = harness.send_events({"bandit": policy, "arm": "b", "reward": 0.25})
    assert choice["episode"] == episode


def test_every_id_keeps_its_status(harness):
    assert harness.stats.rejected_counts == {"malformed": 1}
    outputs = harness.send_events(
        *({"id": request_id, "reward": 1} for request_id in ("closed", "open", "journalled")),
        {"type": "request", "id": "early", "arms": ["b"]},
    )
    assert list_rejection_reasons(outputs) == ["duplicate"]
    assert {arm: stats.total for arm, stats in harness.get_arms().items()} == {"a": 2, "b": 1.5}
    assert [choice.bandit for choice in harness.shard.process_batch([], watermark=9)] == ["held"]


def test_a_log_in_format_1_is_rewritten_before_it_is_extended():
    shard = restore_example().shard
    assert shard.needs_checkpoint
    with pytest.raises(RuntimeError, match="must store a checkpoint"):
        shard.build_commit(None)


def test_a_crash_at_any_point_of_the_rewrite_loses_nothing(monkeypatch):
    monkeypatch.setattr(log, "_MAX_TRANSACTION_BYTES", 1)
    harness = restore_example()
    expected = describe_shard(harness.shard)
    versions = []
    for writes in harness.shard.build_checkpoint():
        harness.apply_writes(writes)
        versions.append(log.read_manifest(harness.records).version)
        assert describe_shard(Shard.restore(harness.records, None)) == expected
    assert len(versions) > 3
    assert versions == [1] * (len(versions) - 1) + [MANIFEST.version]


def describe_shard(shard):
    return shard.get_stats(), [shard.get_bandit_stats(name) for name in shard.bandit_names]


@pytest.mark.parametrize(
    ("connector", "expected"),
    [
        (
            "file",
            schema.FilePosition(
                [schema.StoredInputFile(b"in.jsonl", 7, line_count=3, size=90, checksum=1234)],
                schema.StoredOutputFile(size=50, tail_checksum=99, path=b"out.jsonl"),
            ),
        ),
        ("kafka", schema.KafkaPosition(2, [schema.StoredPartition("rewards", 1, 42, 1.5)], {})),
    ],
)
def test_source_positions_are_migrated(connector, expected):
    manifest = codec.decode_msgpack(
        codec.verify_checksum(EXAMPLE["records"][log.MANIFEST_KEY]), dict
    )
    manifest["bookmark"] = EXAMPLE[connector]
    assert MANIFEST.migrate_document(manifest, version=1).source_position == expected


def test_forwarded_records_are_still_read_and_written_in_format_1():
    event = Event(EventKind.REWARD, "far", None, "a", 1.0)
    batch = FORWARDED_BATCH.read_record(EXAMPLE["forwarded"])
    assert (from_stored_events(batch.events), batch.watermark) == ([event], 2.5)

    # A worker of release 0.1.0 ignores any further fields.
    released_fields = codec.decode_msgpack(codec.verify_checksum(EXAMPLE["forwarded"]), list)
    new_batch = schema.ForwardedBatch(
        FORWARDED_BATCH.version, to_stored_events([event]), [1], 2.5, batch.sent_at
    )
    assert (
        codec.decode_msgpack(codec.encode_msgpack(new_batch), list)[: len(released_fields)]
        == released_fields
    )
