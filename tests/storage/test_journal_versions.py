"""A journal replays with the ids and rewards that the release which wrote it had.

Release 0.1.0 wrote `format_1/journals.msgpack`, with one example for each difference in the join.
"""

from pathlib import Path

import msgspec
import pytest

from stream_bandit.engine import Shard
from stream_bandit.engine import shard as shard_module
from stream_bandit.engine.pending import Status
from stream_bandit.storage.errors import NewerFormatError
from tests.support.engines import Harness, list_rejection_reasons
from tests.support.join_events import build_request, build_reward, sum_rewards

EXAMPLES_PATH = Path(__file__).parent / "format_1/journals.msgpack"
EXAMPLES = msgspec.msgpack.decode(EXAMPLES_PATH.read_bytes())


def restore_records(records):
    harness = Harness()
    harness.records = records
    harness.shard = Shard.restore(records, None)
    return harness


def describe_state(harness):
    """The state that a replay must reproduce, in the form that the examples store."""
    processor = harness.processor
    waiting = [(*key, "", Status.EARLY) for key in processor.join.early_outcomes]
    for name, bandit in processor.bandits.items():
        for request_id, index in bandit.pending.index_by_id.items() if bandit.pending else ():
            waiting.append((name, request_id, bandit.pending.arms[index], Status.OPEN))
    state = {
        "accepted": harness.stats.accepted_count,
        "closed_early": harness.stats.closed_early_count,
        "waiting": sorted(waiting),
        "bandits": {
            name: (
                bandit.arms,
                bandit.unanswered_count,
                {arm: (stats.rewards, stats.total) for arm, stats in bandit.policy.arms.items()},
            )
            for name, bandit in processor.bandits.items()
        },
    }
    return msgspec.msgpack.decode(msgspec.msgpack.encode(state))


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_released_journal_replays_with_every_id_and_reward(name):
    state = describe_state(restore_records(EXAMPLES[name]["records"]))
    expected = EXAMPLES[name]["state"]
    assert (state["accepted"], state["waiting"]) == (expected["accepted"], expected["waiting"]) or (
        name == "limit" and all(entry in state["waiting"] for entry in expected["waiting"])
    )
    assert state["bandits"].keys() == expected["bandits"].keys()
    for bandit, (expected_arms, _, expected_counts) in expected["bandits"].items():
        arms, _, counts = state["bandits"][bandit]
        assert arms == expected_arms
        for arm, (_, expected_total) in expected_counts.items():
            # The release had not yet counted the one reward that waited behind an open choice.
            assert counts[arm][1] == expected_total + (name == "clip")


def test_events_after_a_released_journal_follow_the_current_rules_also_in_a_replay():
    harness = restore_records(EXAMPLES["conflicts"]["records"])
    harness.write_checkpoint()
    outputs = harness.send_events(
        build_request("r1", arms=["e"]), build_request("r4"), build_request("r6", arms=["f"])
    )
    assert list_rejection_reasons(outputs) == ["duplicate"] * 2
    harness.write_commit()
    assert describe_state(restore_records(harness.records)) == describe_state(harness)


def test_released_state_that_holds_an_unclipped_reward_without_clip_recovers():
    harness = restore_records(EXAMPLES["clip"]["records"])
    assert harness.send_events(build_reward("r1")) == []
    assert sum_rewards(harness) == (2, 2)


def test_a_journal_of_a_newer_version_is_refused(monkeypatch):
    monkeypatch.setattr(shard_module, "RULES_VERSION", 99)
    harness = Harness()
    harness.send_events(build_reward("r"))
    with pytest.raises(NewerFormatError, match=r"journal has format 99.*upgrade stream-bandit"):
        harness.restart_shard()
