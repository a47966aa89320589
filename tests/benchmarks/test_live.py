"""The scenarios, simulator and peers of the live benchmark."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.live_routers import PEERS, EngineRouter
from benchmarks.live_scenarios import FAMILIES, MAX_REQUEST_COUNT, LiveScenario, generate_scenario
from benchmarks.live_simulator import Traffic, count_false_alarms

OUTAGE = LiveScenario(
    rate=100,
    duration=100,
    tick=0.5,
    starts=[0, 50],
    means=[[0.9, 0.6], [0.2, 0.6]],
    delays=1.0,
    delay_sigma=0.1,
    failure_delay=1.0,
    wait=5,
)


class FirstArmRouter:
    def __init__(self):
        self.rewards = {}  # By request id.
        self.times = []

    def observe_outcomes(self, request_ids, rewards, times):
        self.rewards.update(zip(request_ids, rewards, strict=True))
        self.times += times.tolist()

    def choose_arms(self, now, request_count, offered_arms):
        assert not self.times or self.times[-1] <= now
        return np.zeros(request_count, int)


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_scenarios_are_valid_and_depend_only_on_the_seed(family):
    for seed in range(20):
        scenario = generate_scenario(family, seed)
        assert scenario == generate_scenario(family, seed) != generate_scenario(family, seed + 1)
        means = np.array(scenario.means, dtype=float) * (1 + scenario.cycle_amplitude)
        assert 0 <= np.nanmin(means) < np.nanmax(means) <= 1
        assert len(scenario.starts) == len(means)
        assert round(scenario.rate * scenario.duration) <= MAX_REQUEST_COUNT


@pytest.mark.parametrize(
    ("changes", "expected_shares"),
    [
        ({}, [0.8, 0.2]),
        ({"lost_share": 0.5}, [0.4, 0.1]),
        ({"silent_outage": True}, [0.1, 0.2]),
        ({"failure_delay": None}, [0, 0.2]),
        ({"stall": [60, 80]}, [0.8, 0.2]),
    ],
)
def test_the_reported_shares_of_failures_and_successes_in_an_outage(changes, expected_shares):
    scenario = replace(OUTAGE, **changes)
    router = FirstArmRouter()
    result = Traffic(scenario, seed=1).run_router(router)
    rewards = [router.rewards.get(request_id) for request_id in range(5000, 9000)]
    shares = [rewards.count(reward) / len(rewards) for reward in (0, 1)]
    assert shares == pytest.approx(expected_shares, abs=0.025)
    assert result.pseudo_regret == pytest.approx(5000 * 0.4)
    assert router.times == sorted(router.times)
    assert not any(scenario.stall[0] <= time < scenario.stall[1] for time in router.times)


def test_successes_after_the_wait_count_as_regret():
    scenario = replace(OUTAGE, starts=[0], means=[[0.9, 0.6]], delays=[[OUTAGE.wait, 1]])
    result = Traffic(scenario, seed=1).run_router(FirstArmRouter())
    assert result.pseudo_regret == pytest.approx(10_000 * (0.6 - 0.9 / 2))


def test_each_step_explains_one_later_alarm_on_its_arm():
    assert count_false_alarms(OUTAGE, [(55, 0)]) == 0
    assert count_false_alarms(OUTAGE, [(45, 0), (55, 0), (56, 0), (57, 1), (58, None)]) == 4


@pytest.mark.parametrize("name", [name for name in PEERS if "1000," in name or "125" in name])
def test_a_peer_with_a_short_memory_follows_the_best_arm(name):
    traffic = Traffic(OUTAGE, seed=1)
    arms = traffic.run_router(PEERS[name](traffic, 1)).arms
    assert arms[60:100].mean() < 0.25
    assert arms[160:].mean() > 0.75


def test_the_engine_reports_an_outage_on_the_right_arm():
    traffic = Traffic(OUTAGE, seed=1)
    router = EngineRouter(traffic, seed=3, policy="adswitch")
    assert traffic.run_router(router).arms[160:].mean() > 0.75
    assert len(router.alarms) > count_false_alarms(OUTAGE, router.alarms)
