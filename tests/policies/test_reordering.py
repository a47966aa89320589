"""Calls that return out of order raise no false change, and hide no real one."""

import pytest

from stream_bandit import AdSwitch, SwitchingThompson
from tests.support.concurrent_calls import (
    LATENCY_OPTIONS,
    DelayedClient,
    build_latency_calls,
    build_success_calls,
    run_concurrent_calls,
)

pytestmark = pytest.mark.parametrize("policy_class", [AdSwitch, SwitchingThompson])


@pytest.mark.parametrize("concurrency", [20, 200, 1000])
@pytest.mark.parametrize(
    ("draw_call", "options"),
    [
        (build_latency_calls(spread=0.3), LATENCY_OPTIONS),
        (build_latency_calls(spread=0.6), LATENCY_OPTIONS),
        (build_success_calls(failure_duration=5), {}),
        (build_success_calls(failure_duration=0.05), {}),
    ],
    ids=["narrow latencies", "wide latencies", "slow failures", "fast failures"],
)
def test_steady_calls_raise_no_change(policy_class, draw_call, options, concurrency):
    alarm_count = 0
    for seed in range(10):
        policy = policy_class(seed=seed, **options)
        run_concurrent_calls(policy, draw_call, concurrency, 6000, seed)
        alarm_count += policy.episode > 1
    assert alarm_count <= 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("draw_call", "options"),
    [
        (build_latency_calls(spread=0.3, change_index=5000), LATENCY_OPTIONS),
        (build_success_calls(failure_duration=1, change_index=5000), {}),
        (build_success_calls(failure_duration=5, change_index=5000), {}),
    ],
    ids=["latencies", "failures", "slow failures"],
)
def test_a_real_change_is_reported(policy_class, draw_call, options, seed):
    policy = policy_class(seed=seed, **options)
    run_concurrent_calls(policy, draw_call, 200, 10_000, seed)
    assert policy.changes[0].arm == "a"
    assert policy.changes[0].step > 4800


@pytest.mark.parametrize("delay", [0, 300])
def test_rewards_in_order_are_tested_as_if_nothing_was_pulled(policy_class, delay, monkeypatch):
    policy = policy_class(seed=1)
    reference = policy_class(seed=1)
    update = policy.update

    def update_both(arm, reward):
        update(arm, reward)
        reference.update(arm, reward)

    monkeypatch.setattr(policy, "update", update_both)
    client = DelayedClient(policy, delay)
    client.run_pulls(5000)
    client.run_pulls(2000, success_rates={"a": 0.5, "b": 0.8, "c": 0.6})
    assert policy.changes
    assert [(change.arm, change.step) for change in policy.changes] == [
        (change.arm, change.step) for change in reference.changes
    ]


def test_lost_rewards_do_not_accumulate_to_hide_a_change(policy_class):
    policy = policy_class(seed=1)
    client = DelayedClient(policy, loss_rate=0.3)
    client.run_pulls(100_000)
    client.run_pulls(4000, success_rates={"a": 0.5, "b": 0.8, "c": 0.6})
    assert [change.arm for change in policy.changes] == ["a"]
