"""The routers of the live benchmark: the engine, and re-implementations of two common methods."""

import enum
import functools
from collections.abc import Callable

import numpy as np

from benchmarks.live_simulator import Floats, Indexes, Router, Traffic
from stream_bandit.engine import ChangeEvent, Choice, Engine, EngineSettings, Event, EventKind

START_TIME = 1_800_000_000.0
BANDIT = "live"
HEDGING_SHARE = 0.05


class EngineRouter:
    """The engine with default settings, apart from `wait`."""

    def __init__(self, traffic: Traffic, seed: int, policy: str) -> None:
        scenario = traffic.scenario
        self.alarms: list[tuple[float, int | None]] = []  # The time and arm of each change event.
        self._engine = Engine(EngineSettings(policy=policy, wait=scenario.wait, seed=seed))
        # Arms are offered in the order of their shuffled names, so that the best is not the first.
        labels = np.random.default_rng(seed).permutation(len(scenario.means[0]))
        self._names = [f"arm{label}" for label in labels]
        self._arms_by_name = {name: arm for arm, name in enumerate(self._names)}
        self._request_count = 0
        self._rewards: list[Event] = []

    def observe_outcomes(self, request_ids: Indexes, rewards: Floats, times: Floats) -> None:
        outcomes = zip(request_ids.tolist(), rewards.tolist(), times.tolist(), strict=True)
        self._rewards = [
            Event(EventKind.REWARD, BANDIT, str(request_id), reward=reward, ts=START_TIME + time)
            for request_id, reward, time in outcomes
        ]

    def choose_arms(self, now: float, request_count: int, offered_arms: Indexes) -> Indexes:
        names = tuple(sorted(self._names[arm] for arm in offered_arms.tolist()))
        requests = [
            Event(EventKind.REQUEST, BANDIT, str(request_id), ts=START_TIME + now, arms=names)
            for request_id in range(self._request_count, self._request_count + request_count)
        ]
        self._request_count += request_count
        arms = []
        for output in self._engine.process_batch(self._rewards + requests):
            if type(output) is Choice:
                arms.append(self._arms_by_name[output.arm])
            elif type(output) is ChangeEvent:
                self.alarms.append((now, self._arms_by_name.get(output.arm)))
        return np.array(arms)


class DiscountedThompson:
    """Beta posteriors, whose counts all decay by `1 - 1 / memory` for each new observation."""

    def __init__(self, arm_count: int, rng: np.random.Generator, memory: int) -> None:
        self._rng = rng
        self._discount = 1 - 1 / memory
        self._counts = np.zeros(arm_count)
        self._successes = np.zeros(arm_count)

    def add_observations(self, arms: Indexes, rewards: Floats) -> None:
        decay = self._discount ** len(arms)
        self._counts = decay * self._counts + np.bincount(arms, None, len(self._counts))
        self._successes = decay * self._successes + np.bincount(arms, rewards, len(self._counts))

    def correct_failures(self, arms: Indexes, rewards: Floats, ages: Indexes) -> None:
        """Give `rewards` to observations that were added as failures, `ages` observations ago."""
        self._successes += np.bincount(arms, rewards * self._discount**ages, len(self._counts))

    def draw_arms(self, count: int, offered_arms: Indexes) -> Indexes:
        successes = self._successes[offered_arms]
        failures = self._counts[offered_arms] - successes
        samples = self._rng.beta(1 + successes, 1 + failures, (count, len(offered_arms)))
        return offered_arms[samples.argmax(axis=1)]


class SlidingWindow:
    """The best success rate over each arm's last `size` observations, with uniform hedging."""

    def __init__(self, arm_count: int, rng: np.random.Generator, size: int) -> None:
        self._rng = rng
        self._size = size
        self._windows = [np.zeros(0)] * arm_count
        self._rates = np.ones(arm_count)  # An arm without observations is tried first.

    def add_observations(self, arms: Indexes, rewards: Floats) -> None:
        for arm in set(arms.tolist()):
            window = np.concatenate([self._windows[arm], rewards[arms == arm]])[-self._size :]
            self._windows[arm] = window
            self._rates[arm] = window.sum() / len(window)

    def draw_arms(self, count: int, offered_arms: Indexes) -> Indexes:
        rates = self._rates[offered_arms]
        best_arms = offered_arms[rates == rates.max()]
        hedging_draws, arm_draws = self._rng.random((2, count))
        return np.where(
            hedging_draws < HEDGING_SHARE,
            offered_arms[(arm_draws * len(offered_arms)).astype(np.int64)],
            best_arms[(arm_draws * len(best_arms)).astype(np.int64)],
        )


class Feedback(enum.StrEnum):
    """When a peer learns a choice. Without an outcome within `wait`, it is a failure."""

    ON_OUTCOME = "on outcome"
    ON_WINDOW_CLOSE = "on window close"
    PENDING_AS_FAILURE = "pending as failure"


class PeerRouter:
    def __init__(
        self,
        traffic: Traffic,
        seed: int,
        method: type[DiscountedThompson | SlidingWindow],
        memory: int,
        feedback: Feedback,
    ) -> None:
        scenario = traffic.scenario
        [rng] = np.random.default_rng(seed).spawn(1)  # Independent of the traffic's draws.
        self._model = method(len(scenario.means[0]), rng, memory)
        self._feedback = feedback
        tick_size = round(scenario.rate * scenario.tick)
        self._deadlines = np.repeat(traffic.tick_times + scenario.wait, tick_size)
        self._arms = np.zeros(len(self._deadlines), np.int64)
        self._rewards = np.zeros(len(self._deadlines))
        self._is_learned = np.zeros(len(self._deadlines), bool)
        self._request_count = 0
        self._closed_count = 0

    def observe_outcomes(self, request_ids: Indexes, rewards: Floats, times: Floats) -> None:
        if not len(request_ids):
            return
        is_on_time = times <= self._deadlines[request_ids]
        request_ids, rewards = request_ids[is_on_time], rewards[is_on_time]
        self._rewards[request_ids] = rewards
        if self._feedback is Feedback.ON_OUTCOME:
            self._is_learned[request_ids] = True
            self._model.add_observations(self._arms[request_ids], rewards)
        elif self._feedback is Feedback.PENDING_AS_FAILURE:
            ages = self._request_count - request_ids
            self._model.correct_failures(self._arms[request_ids], rewards, ages)

    def choose_arms(self, now: float, request_count: int, offered_arms: Indexes) -> Indexes:
        if self._feedback is not Feedback.PENDING_AS_FAILURE:
            self._close_windows(now)
        arms = self._model.draw_arms(request_count, offered_arms)
        self._arms[self._request_count : self._request_count + request_count] = arms
        self._request_count += request_count
        if self._feedback is Feedback.PENDING_AS_FAILURE:
            self._model.add_observations(arms, np.zeros(request_count))
        return arms

    def _close_windows(self, now: float) -> None:
        end = self._deadlines.searchsorted(now, side="right")
        request_ids = (
            self._closed_count + (~self._is_learned[self._closed_count : end]).nonzero()[0]
        )
        self._closed_count = end
        if len(request_ids):
            self._model.add_observations(self._arms[request_ids], self._rewards[request_ids])


PEERS: dict[str, Callable[[Traffic, int], Router]] = {
    f"discounted TS, memory {memory}, {feedback}": functools.partial(
        PeerRouter, method=DiscountedThompson, memory=memory, feedback=feedback
    )
    for memory in (1_000, 3_000, 10_000, 100_000)
    for feedback in Feedback
} | {
    f"window {size} with {HEDGING_SHARE:.0%} hedging, {feedback}": functools.partial(
        PeerRouter, method=SlidingWindow, memory=size, feedback=feedback
    )
    for size in (125, 1_000)
    for feedback in (Feedback.ON_OUTCOME, Feedback.ON_WINDOW_CLOSE)
}
