"""Plays a `LiveScenario` in a closed loop: requests, choices, and late or missing outcomes."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from benchmarks.live_scenarios import LiveScenario

type Indexes = NDArray[np.int64]
type Floats = NDArray[np.float64]


class Router(Protocol):
    """Chooses arms. Request ids count from 0, in the order of the choices."""

    def observe_outcomes(self, request_ids: Indexes, rewards: Floats, times: Floats) -> None:
        """Receive the outcomes since the last tick, in order of arrival."""

    def choose_arms(self, now: float, request_count: int, offered_arms: Indexes) -> Indexes: ...


class LiveResult(NamedTuple):
    pseudo_regret: float  # On each arm's rate of successes that arrive within `wait`.
    arms: Indexes  # By tick and request.


class Traffic:
    """The random draws of one run. Every router gets the same ones."""

    def __init__(self, scenario: LiveScenario, seed: int) -> None:
        self.scenario = scenario
        self.tick_times = scenario.tick * np.arange(round(scenario.duration / scenario.tick))
        shape = len(self.tick_times), round(scenario.rate * scenario.tick)
        rng = np.random.default_rng(seed)
        # A request succeeds if its draw is below the mean of its arm.
        self._success_draws = rng.random(shape)
        self._delay_factors = rng.lognormal(0.0, scenario.delay_sigma, shape)
        self._delay_factors[rng.random(shape) < scenario.lost_share] = math.inf
        means = np.array(scenario.means, dtype=float)
        self._normal_means = means[0]
        self._offered_arms = [np.flatnonzero(np.isfinite(row)) for row in means]
        self._delays = np.broadcast_to(np.array(scenario.delays, dtype=float), means.shape)
        self._segments = np.digitize(self.tick_times, scenario.starts) - 1
        cycle = np.sin(math.tau * self.tick_times / scenario.cycle_period)
        self._means = means[self._segments] * (1 + scenario.cycle_amplitude * cycle[:, None])

    def run_router(self, router: Router) -> LiveResult:
        arms = np.empty(self._success_draws.shape, np.int64)
        tick_size = arms.shape[1]
        rewards = np.empty(arms.size)
        arrival_times = np.empty(arms.size)
        in_flight_ids = np.empty(0, np.int64)
        for tick_index, now in enumerate(self.tick_times.tolist()):
            is_due = arrival_times[in_flight_ids] <= now
            due_ids = in_flight_ids[is_due]
            due_ids = due_ids[arrival_times[due_ids].argsort(kind="stable")]
            router.observe_outcomes(due_ids, rewards[due_ids], arrival_times[due_ids])
            offered_arms = self._offered_arms[self._segments[tick_index]]
            arms[tick_index] = router.choose_arms(now, tick_size, offered_arms)
            new_ids = slice(tick_index * tick_size, (tick_index + 1) * tick_size)
            rewards[new_ids], arrival_times[new_ids] = self._compute_outcomes(
                tick_index, arms[tick_index]
            )
            reported_ids = new_ids.start + (arrival_times[new_ids] < math.inf).nonzero()[0]
            in_flight_ids = np.concatenate([in_flight_ids[~is_due], reported_ids])
        return LiveResult(self._compute_pseudo_regret(arms), arms)

    def _compute_outcomes(self, tick_index: int, arms: Indexes) -> tuple[NDArray[np.bool_], Floats]:
        """Return each success, and its time of arrival. That is infinite if it is not reported."""
        scenario = self.scenario
        draws = self._success_draws[tick_index]
        is_success = draws < self._means[tick_index][arms]
        success_delays = self._delays[self._segments[tick_index]][arms]
        delays = np.where(is_success, success_delays, scenario.failure_delay or math.inf)
        if scenario.silent_outage:
            delays[~is_success & (draws < self._normal_means[arms])] = math.inf
        times = self.tick_times[tick_index] + delays * self._delay_factors[tick_index]
        stall_start, stall_end = scenario.stall
        if stall_start < stall_end:
            times[(stall_start <= times) & (times < stall_end)] = stall_end
        return is_success, times

    def _compute_pseudo_regret(self, arms: Indexes) -> float:
        scenario = self.scenario
        z_scores = (np.log(self._delays) - math.log(scenario.wait)) / scenario.delay_sigma
        on_time_shares = np.vectorize(math.erfc)(z_scores / math.sqrt(2)) / 2
        values = self._means * on_time_shares[self._segments]
        gaps = np.nanmax(values, axis=1, keepdims=True) - values
        return float(np.take_along_axis(gaps, arms, axis=1).sum())


def count_false_alarms(scenario: LiveScenario, alarms: Iterable[tuple[float, int | None]]) -> int:
    """Count the alarms, as (time, arm) in order, that outnumber the arm's earlier steps."""
    has_step = np.abs(np.diff(np.array(scenario.means, dtype=float), axis=0)) > 0
    step_times = np.array(scenario.starts[1:])
    explained_counts = np.zeros(has_step.shape[1], np.int64)
    false_alarm_count = 0
    for time, arm in alarms:
        if arm is not None and explained_counts[arm] < has_step[step_times <= time, arm].sum():
            explained_counts[arm] += 1
        else:
            false_alarm_count += 1
    return false_alarm_count
