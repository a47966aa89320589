"""The statistics that connectors read."""

import pytest

from stream_bandit.engine import ArmStats
from tests.support.engines import Harness
from tests.support.join_events import build_request, build_reward
from tests.support.streams import generate_rewards_with_change


def test_statistics_are_immutable():
    harness = Harness()
    harness.send_events(*generate_rewards_with_change(), b"{")
    stats = harness.shard.get_bandit_stats("default")
    for struct, field in (
        (stats, "step"),
        (stats.arms["a"], "mean"),
        (harness.stats, "bandit_count"),
    ):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(struct, field, 0)
    for mapping in (stats.arms, stats.change_counts, harness.stats.rejected_counts):
        with pytest.raises(TypeError):
            mapping["key"] = 0


def test_statistics_do_not_follow_later_events():
    harness = Harness()
    harness.send_events(*generate_rewards_with_change(), b"{")
    engine_stats = harness.stats
    stats = harness.shard.get_bandit_stats("default")
    harness.send_events(*generate_rewards_with_change(), b"{")
    assert harness.shard.get_bandit_stats("default").episode > 2
    assert (stats.episode, stats.change_counts) == (2, {"good-arm": 1})
    assert stats.arms["a"].reward_count == 1000
    assert engine_stats.rejected_counts == {"malformed": 1}


def test_statistics_cover_removed_and_untried_arms():
    harness = Harness(arms=("a",))
    harness.send_events(build_request("r1"), build_reward("r1", value=0.5), build_request("r2"))
    harness.restart_shard(arms=("b",))
    stats = harness.shard.get_bandit_stats("default")
    assert stats.arms == {"a": ArmStats(2, 1, 0.5, mean=0.5, is_good=True), "b": ArmStats()}
    assert stats.active_arms == ("b",)
    assert harness.shard.count_open_choices() == {("default", "a"): 1}


def test_dirty_bandits_are_reported_once_and_include_timeouts():
    harness = Harness(arms=("a",))
    harness.send_events(build_request("r", bandit="x"), build_reward("r", bandit="y", value=9))
    assert harness.shard.pop_dirty_bandits() == {"x"}
    assert harness.shard.pop_dirty_bandits() == set()
    harness.end_input()
    assert harness.shard.pop_dirty_bandits() == {"x"}


def test_unmatched_rewards_of_an_earlier_run_are_counted_separately():
    harness = Harness(arms=("a",))
    harness.send_events(build_reward("unmatched"), build_reward("matched"))
    harness.restart_shard()
    harness.send_events(build_request("matched"), build_reward("new"))
    assert harness.stats.early_outcome_count == 2
    harness.end_input()
    assert harness.stats.rejected_counts == {"unmatched": 2}
    assert harness.stats.restored_unmatched_count == 1
