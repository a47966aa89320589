"""Times the library's calls, and the equivalent calls in River."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from river import bandit, drift, linear_model, metrics, model_selection, optim, proba

from benchmarks.rows import Row, measure_min_seconds
from stream_bandit import UCB, AdSwitch, ChangeDetector, EpsilonGreedy, SwitchingThompson
from stream_bandit.evaluation import Scenario, simulate

RIVER_UCB = bandit.UCB(1, seed=1)
POLICY_PEER_PAIRS = [
    (EpsilonGreedy(0.1, seed=1), bandit.EpsilonGreedy(0.1, seed=1)),
    (UCB(), RIVER_UCB),
    (AdSwitch(seed=1), RIVER_UCB),
    (SwitchingThompson(seed=1), bandit.ThompsonSampling(proba.Beta(), seed=1)),
]


def _run_closed_loop(prototype: Any, outcomes: list[list[bool]]) -> None:
    policy = prototype.clone()
    arms = list(range(len(outcomes[0])))
    for outcome in outcomes:
        arm = policy.pull(arms)
        policy.update(arm, outcome[arm])


def _update_each(prototype: Any, arms: list[Any], rewards: list[float]) -> None:
    update = prototype.clone().update
    for arm, reward in zip(arms, rewards, strict=True):
        update(arm, reward)


def _detect_each(prototype: Any, values: list[float]) -> None:
    detector = prototype.clone()
    for value in values:
        detector.update(value)
        _ = detector.drift_detected


def _update_batch(prototype: Any, *batch: Any) -> None:
    prototype.clone().update_many(*batch)


def _measure_microseconds(step_count: int, *actions: Any, repeat_count: int = 5) -> list[float]:
    return [
        1e6 * seconds / step_count
        for seconds in measure_min_seconds(*actions, repeat_count=repeat_count)
    ]


def measure_pull_and_update(rng: Generator) -> Iterator[Row]:
    for arm_count in (2, 10, 100):
        step_count = 40_000 if arm_count < 100 else 10_000
        outcomes = (rng.random((step_count, arm_count)) < rng.uniform(0.1, 0.9, arm_count)).tolist()
        for policy, peer in POLICY_PEER_PAIRS:
            our_time, peer_time = _measure_microseconds(
                step_count,
                *(partial(_run_closed_loop, candidate, outcomes) for candidate in (policy, peer)),
            )
            label = f"`pull` + `update`, {policy}, {arm_count} arms"
            yield Row(
                label, our_time, f"River {peer}", peer_time, "µs", 5 if arm_count == 100 else 2
            )


def _generate_log(rng: Generator, row_count: int, means: Any) -> tuple[Any, Any]:
    arms = rng.integers(len(means), size=row_count)
    return arms, (rng.random(row_count) < means[arms]).astype(float)


def measure_batches(rng: Generator) -> Iterator[Row]:
    means = rng.uniform(0.1, 0.9, 10)
    for row_count in (10_000, 500_000):
        arms, rewards = _generate_log(rng, row_count, means)
        log_as_lists = arms.tolist(), rewards.tolist()
        outcomes = (rng.random((row_count, len(means))) < means).tolist()
        our_time, peer_time, closed_loop_time = _measure_microseconds(
            row_count,
            partial(_update_batch, AdSwitch(), arms, rewards),
            partial(_update_each, RIVER_UCB, *log_as_lists),
            partial(_run_closed_loop, RIVER_UCB, outcomes),
        )
        label = f"`update_many`, AdSwitch, {row_count:,} rewards"
        yield Row(label, our_time, "River UCB `update` loop", peer_time, "µs", 20)
        yield Row(label, our_time, "River UCB `pull` + `update` loop", closed_loop_time, "µs", 20)
        batch_time, single_time, adwin_time = _measure_microseconds(
            row_count,
            partial(_update_batch, ChangeDetector(), rewards),
            partial(_detect_each, ChangeDetector(), log_as_lists[1]),
            partial(_detect_each, drift.ADWIN(), log_as_lists[1]),
        )
        yield Row(
            f"ChangeDetector, batch of {row_count:,}",
            batch_time,
            "River ADWIN",
            adwin_time,
            "µs",
            2,
        )
    yield Row("ChangeDetector, one at a time", single_time, "River ADWIN", adwin_time, "µs")

    short_history = AdSwitch(seed=1)
    long_history = AdSwitch(seed=1)
    next_batch = _generate_log(rng, 10_000, means)
    short_history.update_many(*_generate_log(rng, 10_000, means))
    long_history.update_many(*_generate_log(rng, 10_000_000, means))
    long_history_time, short_history_time = _measure_microseconds(
        10_000,
        *(
            lambda candidate=candidate: copy.deepcopy(candidate).update_many(*next_batch)
            for candidate in (long_history, short_history)
        ),
        repeat_count=30,
    )
    yield Row(
        "AdSwitch reward at step 10,000,000",
        long_history_time,
        "at step 10,000",
        short_history_time,
        "µs",
        0.5,
    )


def measure_simulation(rng: Generator) -> Iterator[Row]:
    for arm_count, horizon, runs in ((3, 5_000, 10), (10, 100_000, 1)):
        means = rng.uniform(0.1, 0.9, (2, arm_count)).tolist()
        scenario = Scenario(horizon=horizon, starts=[0, horizon // 2], means=means)

        def run_river_loop(peer: Any, scenario: Scenario = scenario, runs: int = runs) -> None:
            for _ in range(runs):
                levels = np.repeat(scenario.means, scenario.horizon // 2, axis=0)
                _run_closed_loop(peer, (rng.random(levels.shape) < levels).tolist())

        for policy, peer in POLICY_PEER_PAIRS[1:]:
            our_time, peer_time = _measure_microseconds(
                horizon * runs,
                partial(simulate, scenario, {"policy": policy}, runs=runs, workers=1),
                partial(run_river_loop, peer),
                repeat_count=3,
            )
            label = f"`simulate`, {policy}, {arm_count} arms, {horizon:,} steps"
            yield Row(label, our_time, f"River {peer} loop", peer_time, "µs", 20)


def _train_selector(policy: Any, samples: list[tuple[dict[str, float], bool]]) -> None:
    models = [linear_model.LogisticRegression(optim.SGD(rate)) for rate in (0.001, 0.01, 0.1)]
    selector = model_selection.BanditClassifier(models, metrics.Accuracy(), policy)
    for x, y in samples:
        selector.predict_one(x)
        selector.learn_one(x, y)


def measure_selector(rng: Generator) -> Iterator[Row]:
    samples = [({"u": u, "v": v}, u + v > 0) for u, v in rng.normal(size=(20_000, 2)).tolist()]
    runs = (partial(_train_selector, policy, samples) for policy in (AdSwitch(), RIVER_UCB))
    our_time, peer_time = _measure_microseconds(len(samples), *runs)
    yield Row("`BanditClassifier` step, AdSwitch, 3 models", our_time, "River UCB", peer_time, "µs")
