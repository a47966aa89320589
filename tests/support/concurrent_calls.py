"""Drives a policy with calls that overlap, are delayed, or never return."""

import heapq
import math
import random
from collections import deque

ARMS = ("a", "b", "c")
SUCCESS_RATES = {"a": 0.9, "b": 0.8, "c": 0.6}
MEDIAN_LATENCIES = {"a": 300, "b": 400, "c": 600}
LATENCY_OPTIONS = {"minimize": True, "reward_range": None}


class DelayedClient:
    """Reports Bernoulli rewards in the order of their pulls, `delay` pulls late."""

    def __init__(self, policy, delay=0, loss_rate=0.0):
        self.policy = policy
        self.delay = delay
        self.loss_rate = loss_rate
        self.rng = random.Random(1)
        self.queue = deque()

    def run_pulls(self, pull_count, silent_arms=(), success_rates=SUCCESS_RATES):
        """Return the chosen arms. Those in `silent_arms` give no reward."""
        choices = []
        for _ in range(pull_count):
            arm = self.policy.pull(ARMS)
            choices.append(arm)
            is_lost = arm in silent_arms or self.rng.random() < self.loss_rate
            self.queue.append(None if is_lost else (arm, self.rng.random() < success_rates[arm]))
            if len(self.queue) > self.delay and (outcome := self.queue.popleft()):
                self.policy.update(*outcome)
        return choices


def run_concurrent_calls(policy, draw_call, concurrency, call_count, seed):
    """Keep `concurrency` calls in flight, and learn each as it returns.

    `draw_call(rng, arm, call_index)` returns a call's duration and reward.
    """
    rng = random.Random(seed)
    in_flight = []
    time = 0.0
    for call_index in range(call_count):
        arm = policy.pull(ARMS)
        duration, reward = draw_call(rng, arm, call_index)
        heapq.heappush(in_flight, (time + duration, arm, reward))
        if len(in_flight) == concurrency:
            time, *outcome = heapq.heappop(in_flight)
            policy.update(*outcome)
    for _, *outcome in sorted(in_flight):
        policy.update(*outcome)


def build_latency_calls(spread, change_index=math.inf):
    """The reward is a lognormal duration. That of arm `a` doubles at `change_index`."""

    def draw_call(rng, arm, call_index):
        factor = 2 if arm == "a" and call_index >= change_index else 1
        latency = factor * MEDIAN_LATENCIES[arm] * rng.lognormvariate(0, spread)
        return latency, latency

    return draw_call


def build_success_calls(failure_duration, change_index=math.inf):
    """A success takes about 1. The success rate of arm `a` falls to 0.5 at `change_index`."""

    def draw_call(rng, arm, call_index):
        rate = 0.5 if arm == "a" and call_index >= change_index else SUCCESS_RATES[arm]
        is_success = rng.random() < rate
        return rng.lognormvariate(0, 0.3) * (1 if is_success else failure_duration), is_success

    return draw_call
