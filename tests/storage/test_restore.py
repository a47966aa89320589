"""Batching, restarts, changes of settings and damage."""

import random

import pytest

from stream_bandit.engine import Event, EventKind, Shard, checkpoint
from stream_bandit.storage import codec, log, schema
from stream_bandit.storage.errors import NewerFormatError, StateError
from tests.support.engines import Harness, decode_documents, filter_outputs, list_rejection_reasons
from tests.support.streams import generate_mixed_traffic, generate_rewards_with_change


@pytest.mark.parametrize("seed", range(12))
def test_the_output_is_the_same_for_any_batching_and_restarts(seed):
    rng = random.Random(seed)
    events = generate_mixed_traffic(2500, seed)
    settings = {
        "wait": rng.choice([3, 20]),
        "unanswered": rng.choice(["worst", "ignore"]),
        "policy": rng.choice(["adswitch", "switching-thompson", "epsilon-greedy"]),
        "max_open_choices": rng.choice([5, 1000]),
        "bandit_ttl": rng.choice([None, 2]),
    }
    single_batch = Harness(**settings)
    many_batches = Harness(**settings)
    expected = single_batch.send_events(*events) + single_batch.end_input()
    items = decode_documents(events, many_batches.settings)
    outputs = []
    while items:
        size = rng.choice([1, 2, 30, 200])
        outputs += many_batches.process_items(items[:size])
        del items[:size]
        if rng.random() < 0.3:
            many_batches.write_commit()
            many_batches.write_checkpoint()
        if rng.random() < 0.5:
            many_batches.restart_shard()
    assert outputs + many_batches.end_input() == expected
    assert len(set(list_rejection_reasons(expected))) >= 5
    assert many_batches.dump_bandits() == single_batch.dump_bandits()
    assert many_batches.stats.rejected_counts == single_batch.stats.rejected_counts


def test_events_buffered_for_slower_partitions_survive_a_restart():
    harness = Harness()
    events = [
        Event(EventKind.REWARD, "default", f"e{n}", "a", 1.0, merge_time=n) for n in (3, 1, 4, 2)
    ]
    assert [choice.id for choice in harness.shard.process_batch(events, watermark=1)] == ["e1"]
    harness.restart_shard()
    assert [choice.id for choice in harness.shard.process_batch([], watermark=2)] == ["e2"]
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    assert [choice.id for choice in harness.shard.process_batch([], watermark=9)] == ["e3", "e4"]


def test_a_crash_in_the_middle_of_a_checkpoint_loses_nothing(monkeypatch):
    monkeypatch.setattr(log, "_MAX_TRANSACTION_BYTES", 1)
    harness = Harness()
    harness.send_events(*({"bandit": n, "arm": "a", "reward": 1} for n in range(300)))
    harness.write_commit()
    transactions = list(harness.shard.build_checkpoint())
    for writes in transactions[:-2]:
        harness.apply_writes(writes)
    harness.shard = Shard.restore(harness.records, harness.settings)
    harness.send_events({"bandit": 0, "arm": "a", "reward": 1})
    harness.restart_shard()
    assert (len(harness.processor.bandits), harness.get_arms("0")["a"].rewards) == (300, 2)
    harness.write_checkpoint()
    manifest = log.read_manifest(harness.records)
    assert len(harness.records) == 1 + manifest.end_index - manifest.start_index


def test_arms_and_parameters_can_change_without_losing_what_was_learned():
    harness = Harness(arms=("a", "b", "c"))
    harness.send_events(
        *generate_rewards_with_change(), {"type": "request", "id": 1, "arms": ["b"]}
    )
    before = harness.get_arms()
    harness.restart_shard(arms=("a", "c", "d"), parameters={"false_alarm_risk": 0.2}, wait=5)
    assert harness.get_arms() == before
    outputs = harness.send_events({"id": 1, "reward": 1}, *[{"arm": "c", "reward": 0.4}] * 50)
    assert harness.get_arms()["b"].rewards == before["b"].rewards + 1
    assert (
        {"d"} <= {choice["arm"] for choice in filter_outputs("choice", outputs)} <= {"a", "c", "d"}
    )
    assert harness.processor.bandits["default"].policy.false_alarm_risk == 0.2


@pytest.mark.parametrize(
    "change", [{"policy": "ucb"}, {"minimize": True}, {"reward_range": (0, 2)}]
)
def test_a_change_that_cannot_carry_over_is_refused_with_advice(change):
    harness = Harness()
    harness.send_events({"arm": "a", "reward": 1})
    with pytest.raises(StateError, match=r"bandit 'default'.*go back to the earlier setting"):
        harness.restart_shard(**change)


def test_state_of_a_newer_format_is_refused():
    records = {log.MANIFEST_KEY: codec.write_record(schema.Manifest(99, 0, 0, {}, None))}
    with pytest.raises(NewerFormatError, match="upgrade stream-bandit"):
        Shard.restore(records, None)


@pytest.mark.parametrize(
    ("changed_settings", "cause"),
    [
        ({"timeout": 500}, "unknown setting 'timeout'"),
        ({"bandits": {"x": {"timeout": 500}}}, "unknown setting 'timeout'"),
        ({"policy": "future"}, "unknown policy 'future'"),
    ],
)
def test_stored_settings_that_this_release_does_not_know_are_refused(changed_settings, cause):
    header = checkpoint.dump_header(Harness().processor)
    header.settings |= changed_settings
    [writes] = log.LogWriter().replace_entries([header], {}, None)
    with pytest.raises(StateError, match=f"{cause}.*upgrade stream-bandit"):
        Shard.restore(dict(writes), None)


def test_any_damage_to_the_records_is_reported():
    harness = Harness()
    rng = random.Random(1)
    harness.send_events(*generate_mixed_traffic(200, 1))
    harness.write_commit()
    harness.write_checkpoint()
    harness.send_events(*generate_mixed_traffic(50, 2))
    harness.write_commit()
    for _ in range(500):
        records = dict(harness.records)
        key = rng.choice(list(harness.records))
        data = bytearray(records.pop(key))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        truncated = harness.records[key][: rng.randrange(len(data))]
        damaged = records | rng.choice([{}, {key: bytes(data)}, {key: truncated}])
        with pytest.raises(StateError):
            Shard.restore(damaged, harness.settings)
        # With a valid checksum, damage may go undetected, but must not crash the loader.
        data = bytearray(codec.verify_checksum(harness.records[key]))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            Shard.restore(records | {key: codec.append_checksum(bytes(data))}, None)
        except StateError:
            continue
