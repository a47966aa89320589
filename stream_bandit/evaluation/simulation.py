"""Runs several policies in one scenario, over many seeds."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from river import bandit

from stream_bandit.evaluation.intervals import Interval, compute_mean_interval
from stream_bandit.evaluation.runner import can_compile, validate_policy
from stream_bandit.evaluation.scenario import Scenario
from stream_bandit.evaluation.trial import Run, run_trial
from stream_bandit.validation import validate_integer

MAX_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """One policy's runs, in the order of their seeds, and their averages."""

    runs: list[Run]

    @property
    def pseudo_regret(self) -> Interval:
        return compute_mean_interval([run.pseudo_regret for run in self.runs])

    @property
    def switching_regret(self) -> Interval:
        return compute_mean_interval([run.switching_regret for run in self.runs])

    @property
    def regret_by_arm(self) -> NDArray[np.float64]:
        return np.asarray(np.mean([run.regret_by_arm for run in self.runs], axis=0))

    @property
    def curve(self) -> list[Interval]:
        """The cumulative pseudo-regret at each step in `compute_curve_steps(horizon)`."""
        return [
            compute_mean_interval(point) for point in np.array([run.curve for run in self.runs]).T
        ]

    @property
    def changes_per_run(self) -> float:
        return sum(len(run.changes) for run in self.runs) / len(self.runs)


def simulate(
    scenario: Scenario,
    policies: Mapping[str, bandit.base.Policy],
    *,
    runs: int = 20,
    first_seed: int = 0,
    workers: int | None = None,
    on_steps: Callable[[int], object] = lambda _step_count: None,
) -> dict[str, Outcome]:
    """Run a clone of each policy once for each seed. The result does not depend on `workers`.

    This package's policies run compiled, on `workers` threads (by default, one for each core).
    Other River policies run in Python, on one thread. `on_steps` is a progress callback that
    receives the number of steps in each completed batch.

    Examples
    --------
    >>> from stream_bandit import UCB
    >>> scenario = Scenario(horizon=100, means=[[0.0, 1.0]])
    >>> simulate(scenario, {"ucb": UCB()}, runs=2)["ucb"].regret_by_arm.tolist()
    [4.0, 0.0]
    """
    if validate_integer("runs", runs, minimum=1) > MAX_RUNS:
        raise ValueError(f"runs must be at most {MAX_RUNS:,}, not {runs:,}")
    seeds = range(validate_integer("first_seed", first_seed, minimum=0), first_seed + runs)
    thread_count = validate_integer(
        "workers", (os.cpu_count() or 1) if workers is None else workers, 1
    )
    for name, policy in policies.items():
        validate_policy(name, policy, scenario.n_arms, minimize=False)
    return {
        name: _run_trials(policy, scenario, seeds, thread_count, on_steps)
        for name, policy in policies.items()
    }


def _run_trials(
    policy: bandit.base.Policy,
    scenario: Scenario,
    seeds: range,
    thread_count: int,
    on_steps: Callable[[int], object],
) -> Outcome:
    stop_event = threading.Event()

    def report_progress(step_count: int) -> None:
        if stop_event.is_set():
            raise CancelledError
        on_steps(step_count)

    with ThreadPoolExecutor(thread_count if can_compile(policy, 0.0, 1.0) else 1) as pool:
        try:
            return Outcome(
                list(
                    pool.map(lambda seed: run_trial(policy, scenario, seed, report_progress), seeds)
                )
            )
        finally:
            stop_event.set()  # After Ctrl-C or an error, cancel the runs in progress.
