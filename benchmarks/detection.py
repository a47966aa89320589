"""Detection delay and false alarms, compared with ADWIN: python -m benchmarks.detection"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from river import drift

from stream_bandit import AdSwitch, ChangeDetector, SwitchingThompson

MEAN_CHANGES = [(0.95, 0.6), (0.95, 0.9), (0.03, 0.015), (0.03, 0.06), (0.5, 0.6), (0.9, 0.1)]
STEPS_BEFORE = 20_000
STEPS_AFTER = 20_000
STATIONARY_STEPS = 500_000
Sampler = Callable[[Generator, int], Any]
BINARY_SAMPLERS: list[Sampler] = [
    lambda rng, count, rate=rate: rng.random(count) < rate  # type: ignore[misc]
    for rate in (0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.97, 0.99)
]
REAL_SAMPLERS: list[Sampler] = [
    lambda rng, count: rng.random(count),
    lambda rng, count: rng.normal(0.8, 0.01, count),
    lambda rng, count: rng.beta(0.3, 8, count),
    lambda rng, count: rng.beta(40, 2, count),
    lambda rng, count: np.minimum(rng.exponential(0.05, count), 1),
    lambda rng, count: np.minimum(rng.lognormal(-6, 1.5, count), 1),
    lambda rng, count: np.minimum(rng.pareto(2.5, count) / 1000, 1),
    lambda rng, count: (rng.random(count) < 0.02) * rng.beta(1, 9, count),
    lambda rng, count: np.where(rng.random(count) < 0.001, 1, rng.normal(0.1, 0.005, count)),
    lambda rng, count: rng.integers(5, size=count) / 4,
]


def find_adwin_alarms(values: Any) -> list[int]:
    detector = drift.ADWIN()
    steps = []
    for step, value in enumerate(values.astype(float).tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            steps.append(step)
    return steps


def compute_delay(alarms: list[int]) -> int:
    return (
        next((step for step in alarms if step > STEPS_BEFORE), STEPS_BEFORE + STEPS_AFTER)
        - STEPS_BEFORE
    )


def report_delays(rng: Generator, run_count: int) -> None:
    print("| Change | Our delay | ADWIN's | Ratio | Runs with one alarm | Onset error |")
    print("|---" * 6 + "|")
    ratios = []
    for means in MEAN_CHANGES:
        streams = [
            rng.random(STEPS_BEFORE + STEPS_AFTER) < np.repeat(means, [STEPS_BEFORE, STEPS_AFTER])
            for _ in range(run_count)
        ]
        shifts_by_run = [ChangeDetector().update_many(values) for values in streams]
        our_delay = statistics.mean(
            compute_delay([shift.step for shift in shifts]) for shifts in shifts_by_run
        )
        adwin_delay = statistics.mean(
            compute_delay(find_adwin_alarms(values)) for values in streams
        )
        single_shifts = [shifts[0] for shifts in shifts_by_run if len(shifts) == 1]
        onset_error = statistics.median(
            abs(shift.onset_step - STEPS_BEFORE - 1) for shift in single_shifts
        )
        ratios.append(our_delay / adwin_delay)
        print(
            f"| {means[0]} → {means[1]} | {our_delay:.0f} | {adwin_delay:.0f} | {ratios[-1]:.2f} "
            f"| {len(single_shifts) / run_count:.1%} | {onset_error:.0f} |"
        )
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.3f}\n")


def report_false_alarms(rng: Generator, round_count: int) -> None:
    detectors: dict[str, Callable[[Any], Any]] = {
        "ChangeDetector": lambda values: ChangeDetector().update_many(values),
        "ADWIN": find_adwin_alarms,
    }
    for policy in (AdSwitch, SwitchingThompson):
        detectors[f"{policy.__name__}, 3 arms"] = lambda values, policy=policy: (
            policy().update_many(  # type: ignore[misc]
                rng.choice(3, len(values), p=[0.8, 0.15, 0.05]), values
            )
        )
    print(
        f"False alarms in each of {round_count} sets of 30 stationary runs of {STATIONARY_STEPS:,}"
    )
    for kind, samplers in (("binary", BINARY_SAMPLERS), ("real-valued", REAL_SAMPLERS)):
        alarm_counts = {name: [0] * round_count for name in detectors}
        for round_index in range(round_count):
            for sample in samplers * 3:
                values = sample(rng, STATIONARY_STEPS)
                for name, detect in detectors.items():
                    alarm_counts[name][round_index] += len(detect(values))
        for name, alarms in alarm_counts.items():
            print(f"{name}, {kind}: mean {statistics.mean(alarms):.1f}, {alarms}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split(":")[0])
    parser.add_argument("--runs", type=int, default=1000, help="for each change")
    parser.add_argument("--rounds", type=int, default=10, help="of 15 million stationary rewards")
    parser.add_argument("--seed", type=int)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    report_delays(rng, args.runs)
    report_false_alarms(rng, args.rounds)


if __name__ == "__main__":
    main()
