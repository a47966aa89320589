"""The draw of each choice, and its propensity."""

import math
import random
from collections import Counter

import pytest

from stream_bandit.engine import Engine, EngineSettings, Event, EventKind
from stream_bandit.policies.registry import POLICY_NAMES
from tests.support.closed_loop import GATEWAY_MEANS, draw_delay, respond_as_gateway, run_closed_loop
from tests.support.engines import Harness
from tests.support.join_events import build_request, build_reward

RANDOMIZED_POLICIES = ["adswitch", "switching-thompson", "epsilon-greedy"]


def assert_true_propensities(choices, arms, tolerance):
    for arm in arms:
        inverse_weights = [1 / choice.propensity for choice in choices if choice.arm == arm]
        mean = sum(inverse_weights) / len(choices)
        standard_error = math.hypot(*inverse_weights) / len(choices)
        assert abs(mean - 1) < min(4 * standard_error, tolerance), arm


@pytest.mark.parametrize("policy", RANDOMIZED_POLICIES)
def test_an_arms_mean_inverse_weight_is_one(policy):
    """The leader fails every 40 seconds, so the weights keep changing."""

    def respond(arm, now, rng):
        mean = 0.5 if arm == "abc"[int(now / 40) % 3] else GATEWAY_MEANS[arm]
        return respond_as_gateway(mean, rng, draw_delay(rng))

    result = run_closed_loop(respond, rate=200, duration=800, policy=policy)
    choices = [choice for _, choice in result.choices]
    assert min(choice.propensity for choice in choices) < 0.05
    assert_true_propensities(choices, "abc", tolerance=0.15)


@pytest.mark.parametrize("policy", RANDOMIZED_POLICIES)
def test_the_choices_after_direct_rewards_have_true_propensities(policy):
    rng = random.Random(1)
    engine = Engine(EngineSettings(arms=("a", "b", "c"), policy=policy))
    choices = []
    arm = "a"
    for step in range(150_000):
        mean = 0.5 if arm == "abc"[step // 5000 % 3] else GATEWAY_MEANS[arm]
        event = Event(EventKind.REWARD, "default", None, arm, float(rng.random() < mean))
        choices.append(engine.process_batch([event])[-1])
        arm = choices[-1].arm
    assert_true_propensities(choices, "abc", tolerance=0.15)


def test_the_weights_cover_only_the_arms_of_the_request():
    harness = Harness(arms=("a", "b", "c", "d"))
    offers = [["a", "b", "c", "d"], ["b", "d"], ["c"]]
    choices = harness.send_events(*(build_request(n, arms=offers[n % 3]) for n in range(30)))
    for index, choice in enumerate(choices):
        assert choice["arm"] in offers[index % 3]
        assert choice["propensity"] == 1 / len(offers[index % 3])


def test_a_repeated_request_gets_its_first_propensity_also_after_a_restart():
    harness = Harness(arms=("a", "b"))
    first_choices = harness.send_events(build_request("open"), build_request("closed"))
    harness.send_events(
        build_reward("closed"), *[{"arm": arm, "reward": arm == "a"} for arm in "ab" * 50]
    )
    harness.write_commit()
    harness.write_checkpoint()
    harness.restart_shard()
    *repeated_choices, new_choice = harness.send_events(
        *map(build_request, ["open", "closed", "new"])
    )
    assert repeated_choices == first_choices
    assert new_choice["propensity"] > 0.9


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_new_bandits_do_not_all_start_with_the_same_arm(policy):
    arms = ("a", "b") if policy == "two-arm-adswitch" else ("a", "b", "c")
    needs_horizon = policy in ("adswitch-published", "two-arm-adswitch")
    harness = Harness(
        arms=arms, policy=policy, parameters={"horizon": 500} if needs_horizon else {}
    )
    choices = harness.send_events(*(build_request(1, bandit=f"b{n}") for n in range(300)))
    counts = Counter(choice["arm"] for choice in choices)
    assert [counts[arm] for arm in arms] == pytest.approx([300 / len(arms)] * len(arms), abs=30)
    assert {choice["propensity"] for choice in choices} == {1 / len(arms)}


@pytest.mark.parametrize("policy", RANDOMIZED_POLICIES)
def test_burn_in_comes_before_the_weights(policy):
    result = run_closed_loop(
        lambda arm, _now, _rng: (arm == "a", 0.01),
        rate=10,
        duration=60,
        policy=policy,
        parameters={"burn_in": 100},
    )
    assert [result.count_choices(arm, 0, 30) for arm in "abc"] == [100] * 3
    assert result.compute_share("a", 30) > 0.85
