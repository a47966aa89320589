"""An arm that stops answering loses its pulls. Delays, batches and losses cost no arm any."""

import pytest

from stream_bandit import UCB, AdSwitch, EpsilonGreedy, SwitchingThompson
from tests.support.concurrent_calls import ARMS, DelayedClient


@pytest.fixture(params=[AdSwitch, SwitchingThompson, UCB, EpsilonGreedy])
def policy(request):
    return request.param(seed=1)


@pytest.mark.parametrize(("delay", "loss_rate"), [(0, 0), (0, 0.05), (200, 0.03)])
def test_a_leader_that_stops_answering_loses_its_pulls_and_regains_them(policy, delay, loss_rate):
    client = DelayedClient(policy, delay, loss_rate)
    assert client.run_pulls(20_000).count("a") > 17_000
    choices = client.run_pulls(10_000, silent_arms={"a"})
    assert choices.count("a") < 200 + 2 * delay
    assert 0 < choices[7500:].count("a") < choices[2500:5000].count("a")
    assert client.run_pulls(2000)[1000:].count("a") > 850
    assert policy.episode == 1


def test_the_last_arm_that_answers_gets_the_pulls(policy):
    client = DelayedClient(policy)
    client.run_pulls(5000)
    assert client.run_pulls(5000, silent_arms={"a", "b"}).count("c") > 4500


def test_silence_on_all_arms_is_not_held_against_the_leader(policy):
    client = DelayedClient(policy)
    client.run_pulls(20_000)
    choices = client.run_pulls(1000, silent_arms=ARMS)
    assert choices.count("a") > 600
    assert client.run_pulls(300).count("a") > 240


@pytest.mark.parametrize(("delay", "loss_rate"), [(2000, 0), (2000, 0.03), (0, 0.1)])
def test_no_arm_is_withheld_for_a_delay_or_losses(policy, delay, loss_rate):
    client = DelayedClient(policy, delay, loss_rate)
    for success_rates in ({"a": 0.9, "b": 0.5, "c": 0.1}, {"a": 0.1, "b": 0.5, "c": 0.9}):
        for _ in range(100):
            client.run_pulls(100, success_rates=success_rates)
            assert policy._state.arms["miss_count"].max() < 3


def run_batch(policy, silent_arm=None):
    choices = [policy.pull(ARMS) for _ in range(1000)]
    answered = [arm for arm in choices if arm != silent_arm]
    policy.update_many(answered, [0.9 if arm == "a" else 0.2 for arm in answered])
    return choices


def test_batches_keep_the_leader_until_it_stops_answering(policy):
    for _ in range(3):
        run_batch(policy)
    assert all(run_batch(policy).count("a") > 850 for _ in range(10))
    assert [run_batch(policy, silent_arm="a").count("a") for _ in range(8)][-1] < 50


def test_count_only_closes_a_pending_pull(policy):
    for _ in range(2000):
        arm = policy.pull(ARMS)
        if arm == "a" and policy.step > 300:
            policy.count_only(arm, 1)
        else:
            policy.update(arm, arm == "a")
    assert policy.arms["a"].pulls > 1700
    assert not policy._state.arms["open_count"].any()
    assert not policy._state.arms["pending_count"].any()


def test_every_policy_withholds_a_silent_arm_unless_it_is_the_only_one(build_policy):
    policy = build_policy()
    for _ in range(3000):
        if policy.pull(["silent", "b"]) == "b":
            policy.update("b", 0.5)
    assert policy.arms["silent"].pulls < 150
    copy = build_policy()
    copy.restore(policy.snapshot())
    assert [copy.pull(["silent", "b"]) for _ in range(500)] == [
        policy.pull(["silent", "b"]) for _ in range(500)
    ]
    assert {policy.pull(["silent"]) for _ in range(10)} == {"silent"}
