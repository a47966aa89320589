"""Rewards that name their arm, keyed bandits, and rejections."""

import pytest

from stream_bandit.engine import BanditSettings
from tests.support.engines import Harness, filter_outputs, list_rejection_reasons
from tests.support.streams import generate_rewards_with_change


def test_each_reward_is_followed_by_a_choice_and_one_change_gives_one_event():
    outputs = Harness().send_events(*generate_rewards_with_change())
    [change] = filter_outputs("change", outputs)
    assert len(filter_outputs("choice", outputs)) == 3000
    assert (change["arm"], change["episode"], change["test"]) == ("a", 2, "good-arm")
    assert abs(change["onset_step"] - 1501) < 20 < change["step"] - 1480
    assert outputs[change["step"]]["episode"] == 2


def test_choices_can_be_turned_off():
    assert [
        o["type"] for o in Harness(choices=False).send_events(*generate_rewards_with_change())
    ] == ["change"]


def test_bandits_do_not_affect_each_other():
    x_events = [{**event, "bandit": "x"} for event in generate_rewards_with_change()]
    y_events = [{**event, "bandit": "y"} for event in generate_rewards_with_change(seed=2)]
    outputs = Harness().send_events(
        *(event for pair in zip(y_events, x_events, strict=True) for event in pair)
    )
    assert [output for output in outputs if output["bandit"] == "x"] == Harness().send_events(
        *x_events
    )


def test_one_bandit_can_have_its_own_settings():
    harness = Harness(bandits={"slow": BanditSettings(policy="ucb", reward_range=(0, 900))})
    outputs = harness.send_events(
        *({"bandit": name, "arm": "a", "reward": 300} for name in ("slow", "x"))
    )
    assert [output["type"] for output in outputs] == ["choice", "rejected"]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"arm": "a", "reward": 1.5}, "reward-out-of-range"),
        ({"bandit": "new", "arm": "a", "reward": -1, "ts": 2e9}, "reward-out-of-range"),
        ({"arm": "z", "reward": 1}, "unknown-arm"),
        ({"type": "request", "id": 1, "arms": ["a", "z"]}, "unknown-arm"),
        ({"arm": "a"}, "missing-field"),
        ({"type": "request"}, "missing-field"),
        ({"arm": "a", "reward": "nan"}, "invalid-field"),
        ({"arm": "a" * 300, "reward": 1}, "invalid-field"),
        ({"arm": "a", "reward": 1, "ts": "soon"}, "invalid-field"),
        (b"[1]", "malformed"),
        (b'{"arm": "\xff", "reward": 1}', "malformed"),
        (b'{"x": ' + b"[" * 70 + b"]" * 70 + b"}", "too-deep"),
        pytest.param(b"[" * 200_000, "too-deep", id="brackets"),
        pytest.param({"arm": "a", "reward": 1, "x": "x" * 300_000}, "too-large", id="large"),
    ],
)
def test_an_invalid_event_is_rejected_with_its_source_and_changes_nothing(event, reason):
    valid_events = generate_rewards_with_change(20)
    harness = Harness(arms=("a", "b", "c"))
    control = Harness(arms=("a", "b", "c"))
    outputs = harness.send_events(*valid_events[:10], event, *valid_events[10:])
    rejection = outputs.pop(10)
    assert (rejection["reason"], rejection["source"]) == (reason, "line:11")
    assert outputs == control.send_events(*valid_events)
    assert list(harness.processor.bandits) == ["default"]
    assert harness.stats.rejected_counts == {reason: 1}


def test_limits_on_bandits_and_arms():
    harness = Harness(max_bandits=2, policy="two-arm-adswitch", parameters={"horizon": 100})
    events = [{"bandit": b, "arm": a, "reward": 1} for b, a in ["xa", "xb", "xc", "ya", "za"]]
    assert list_rejection_reasons(harness.send_events(*events)) == [
        "too-many-arms",
        "too-many-bandits",
    ]
    assert list_rejection_reasons(Harness().send_events({"type": "request", "id": 1})) == [
        "no-arms"
    ]


@pytest.mark.parametrize(
    ("minimize", "pseudo_regret", "regret"),
    [(False, {"a": 0, "b": 1.0}, 0.25), (True, {"a": 0.5, "b": 0}, 1.25)],
)
def test_means_turn_on_exact_regret(minimize, pseudo_regret, regret):
    harness = Harness(minimize=minimize)
    means = {"a": 0.75, "b": 0.25}
    harness.send_events(
        *({"arm": a, "reward": r, "means": means} for a, r in [("a", 1), ("b", 0), ("b", 1)])
    )
    stats = harness.shard.get_bandit_stats("default")
    assert {name: arm.pseudo_regret for name, arm in stats.arms.items()} == pseudo_regret
    assert stats.regret == regret
