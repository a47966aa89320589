"""Random live-traffic scenarios: request rates, outcome delays, losses and changes over time."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

MAX_REQUEST_COUNT = 250_000
MAX_TICK_COUNT = 8_000


@dataclass(frozen=True, kw_only=True)
class LiveScenario:
    """Times are in seconds. An outcome is a success (reward 1) or a failure (reward 0)."""

    rate: float  # Requests per second.
    duration: float
    tick: float  # The interval between batches of requests.
    starts: list[float]  # The start time of each segment.
    means: list[list[float | None]]  # By segment and arm. None if the arm is not offered.
    delays: list[list[float]] | float  # The median delay of a success, or one by segment and arm.
    delay_sigma: float = 0.5  # The standard deviation of the logarithm of a delay.
    failure_delay: float | None = None  # The median delay of a failure. None if none is reported.
    lost_share: float = 0.0  # The share of outcomes that are lost, on every arm.
    silent_outage: bool = False  # Failures above the first segment's rate are not reported.
    # Outcomes that are due in this interval arrive at its end.
    stall: list[float] = field(default_factory=lambda: [0.0, 0.0])
    cycle_amplitude: float = 0.0  # Of a sine wave that multiplies every mean.
    cycle_period: float = 86_400.0
    wait: float = 60.0  # The service's `wait` setting.


def _draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _draw_gateway_means(rng: Generator) -> NDArray[np.float64]:
    """Return high success rates, in descending order."""
    gaps = rng.uniform(0.01, 0.07, rng.integers(1, 6))
    return rng.uniform(0.78, 0.99) - np.concatenate([[0.0], gaps.cumsum()])


def _draw_relative_means(rng: Generator, best_mean: float, arm_count: int) -> NDArray[np.float64]:
    """Return `best_mean` and `arm_count - 1` smaller means, in descending order."""
    ratios = rng.uniform(0.7, 0.95) * rng.uniform(0.75, 1.0, arm_count - 2).cumprod()
    return best_mean * np.concatenate([[1.0, rng.uniform(ratios.max(initial=0.7), 0.95)], ratios])


def _draw_starts(rng: Generator, duration: float, segment_count: int) -> list[float]:
    ends = rng.uniform(0.4, 1.6, segment_count).cumsum()
    return [0.0, *(duration * ends[:-1] / ends[-1]).tolist()]


def _draw_lost_share(rng: Generator) -> float:
    return 0.0 if rng.random() < 0.25 else _draw_log_uniform(rng, 0.002, 0.06)


def _build_scenario(
    rate: float, request_count: float, tick: float, means: NDArray[np.float64], delay: float
) -> LiveScenario:
    """Return one segment, with whole numbers of requests per tick and of ticks."""
    requests_per_tick = max(round(rate * tick), math.ceil(request_count / MAX_TICK_COUNT))
    tick_count = int(request_count) // requests_per_tick
    tick = requests_per_tick / rate
    return LiveScenario(
        rate=rate,
        duration=tick_count * tick,
        tick=tick,
        starts=[0.0],
        means=[means.tolist()],
        delays=delay,
    )


def _draw_payments(rng: Generator, rate: float, request_count: float, delay: float) -> LiveScenario:
    """Return stationary payment traffic, in which declines are reported."""
    tick = delay * rng.uniform(0.05, 0.3)
    scenario = _build_scenario(rate, request_count, tick, _draw_gateway_means(rng), delay)
    return replace(
        scenario,
        delay_sigma=rng.uniform(0.25, 0.9),
        failure_delay=delay * _draw_log_uniform(rng, 0.2, 3),
        lost_share=_draw_lost_share(rng),
        wait=float(math.ceil(delay * _draw_log_uniform(rng, 12, 80))),
    )


def _draw_busy_payments(rng: Generator) -> LiveScenario:
    delay = _draw_log_uniform(rng, 0.5, 5)
    request_count = rng.uniform(100_000, MAX_REQUEST_COUNT)
    max_rate = min(500, request_count / (200 * delay))  # The run lasts at least 200 delays.
    return _draw_payments(rng, _draw_log_uniform(rng, 40, max_rate), request_count, delay)


def _add_outages(rng: Generator, scenario: LiveScenario) -> LiveScenario:
    """Add severe and mild outages, mostly of the best arm. Each one ends."""
    normal_means = np.array(scenario.means[0], dtype=float)
    means = np.tile(normal_means, (2 * rng.integers(1, 4) + 1, 1))
    for index, row in enumerate(means[1::2]):
        arm = 0 if index == 0 or rng.random() < 0.8 else rng.integers(len(row))
        is_severe = rng.random() < 0.55
        row[arm] *= rng.uniform(0.0, 0.65) if is_severe else rng.uniform(0.72, 0.92)
    starts = _draw_starts(rng, scenario.duration, len(means))
    return replace(scenario, starts=starts, means=means.tolist())


def _generate_declines(rng: Generator) -> LiveScenario:
    """Outages in which the extra failures are reported."""
    return _add_outages(rng, _draw_busy_payments(rng))


def _generate_timeouts(rng: Generator) -> LiveScenario:
    """Outages in which the extra failures are never reported."""
    return replace(_generate_declines(rng), silent_outage=True)


def _generate_successes_only(rng: Generator) -> LiveScenario:
    """Outages in traffic that reports no failure at all."""
    return replace(_generate_declines(rng), failure_delay=None)


def _generate_low_rate(rng: Generator) -> LiveScenario:
    """Outages at a few requests per second."""
    rate = _draw_log_uniform(rng, 0.5, 10)
    delay = _draw_log_uniform(rng, 1.5, 10)
    return _add_outages(rng, _draw_payments(rng, rate, rng.uniform(20_000, 90_000), delay))


def _generate_slowdown(rng: Generator) -> LiveScenario:
    """The best arm becomes slower, and nearly all its successes still arrive within `wait`."""
    scenario = _draw_busy_payments(rng)
    segment_count = int(rng.integers(2, 4))  # In a third segment, the arm is fast again.
    delays = np.full((segment_count, len(scenario.means[0])), scenario.delays)
    delays[1, 0] *= _draw_log_uniform(rng, 1.5, 6)
    return replace(
        scenario,
        starts=_draw_starts(rng, scenario.duration, segment_count),
        means=scenario.means * segment_count,
        delays=delays.tolist(),
        wait=max(scenario.wait, math.ceil(delays[1, 0] * math.exp(3 * scenario.delay_sigma))),
    )


def _generate_stall(rng: Generator) -> LiveScenario:
    """No outcome arrives for part of `wait`, and then all of them do."""
    scenario = _draw_busy_payments(rng)
    start = scenario.duration * rng.uniform(0.25, 0.7)
    length = min(scenario.wait * rng.uniform(0.15, 0.75), scenario.duration / 5)
    failure_delay = scenario.failure_delay if rng.random() < 0.5 else None
    return replace(scenario, stall=[start, start + length], failure_delay=failure_delay)


def _draw_clicks(
    rng: Generator, rate: float, means: NDArray[np.float64], request_count: float
) -> LiveScenario:
    """Return stationary traffic that reports only successes, with a long tail of delays."""
    delay = _draw_log_uniform(rng, 5, 45)
    tick = delay * rng.uniform(0.04, 0.2)
    return replace(
        _build_scenario(rate, request_count, tick, means, delay),
        delay_sigma=rng.uniform(0.7, 1.5),
        lost_share=_draw_lost_share(rng) if rng.random() < 0.3 else 0.0,
        wait=float(math.ceil(delay * _draw_log_uniform(rng, 15, 70))),
    )


def _add_leader_changes(rng: Generator, scenario: LiveScenario, change_count: int) -> LiveScenario:
    """Add changes in which the best arm falls below the second, or another arm overtakes it."""
    rows = [np.array(scenario.means[0], dtype=float)]
    for _ in range(change_count):
        row = rows[-1].copy()
        ranking = np.argsort(-row)
        if rng.random() < 0.55:
            row[ranking[0]] = row[ranking[1]] * rng.uniform(0.4, 0.85)
        else:
            row[rng.choice(ranking[1:])] = min(row.max() * rng.uniform(1.15, 1.8), 0.55)
        rows.append(row)
    starts = _draw_starts(rng, scenario.duration, len(rows))
    return replace(scenario, starts=starts, means=[row.tolist() for row in rows])


def _generate_clicks(rng: Generator) -> LiveScenario:
    """Click rates of a few percent, whose best arm changes."""
    means = _draw_relative_means(rng, _draw_log_uniform(rng, 0.025, 0.12), int(rng.integers(3, 9)))
    rate = _draw_log_uniform(rng, 20, 150)
    scenario = _draw_clicks(rng, rate, means, rng.uniform(180_000, MAX_REQUEST_COUNT))
    return _add_leader_changes(rng, scenario, int(rng.integers(1, 4)))


def _generate_slow_converter(rng: Generator) -> LiveScenario:
    """The best arm's successes take several times longer than those of the others."""
    means = _draw_relative_means(rng, _draw_log_uniform(rng, 0.04, 0.25), int(rng.integers(2, 6)))
    delay = _draw_log_uniform(rng, 30, 250)
    delays = delay * rng.uniform(0.7, 1.3, len(means))
    delays[0] = delay * _draw_log_uniform(rng, 2, 7)
    sigma = rng.uniform(0.6, 1.3)
    wait = float(math.ceil(delays[0] * math.exp(sigma * rng.uniform(2, 3))))
    request_count = rng.uniform(100_000, MAX_REQUEST_COUNT)
    duration = wait * rng.uniform(4, 12)
    tick = duration / rng.uniform(2500, 5000)
    scenario = _build_scenario(request_count / duration, request_count, tick, means, delay)
    return replace(scenario, delays=[delays.tolist()], delay_sigma=sigma, wait=wait)


def _generate_daily_cycle(rng: Generator) -> LiveScenario:
    """All means follow one cycle for several days, and the best arm may change."""
    means = _draw_relative_means(rng, _draw_log_uniform(rng, 0.08, 0.35), int(rng.integers(3, 7)))
    request_count = rng.uniform(150_000, MAX_REQUEST_COUNT)
    rate = request_count / (86_400 * rng.uniform(2, 6))
    scenario = _draw_clicks(rng, rate, means, request_count)
    scenario = replace(scenario, cycle_amplitude=rng.uniform(0.15, 0.7))
    return _add_leader_changes(rng, scenario, int(rng.integers(0, 3)))


def _generate_headlines(rng: Generator) -> LiveScenario:
    """At each segment a new arm replaces the oldest. An arm's mean never changes."""
    offered_count = int(rng.integers(4, 13))
    segment_count = int(rng.integers(10, 36))
    max_mean = _draw_log_uniform(rng, 0.05, 0.16)
    means = max_mean * rng.uniform(rng.uniform(0.1, 0.4), 1, offered_count + segment_count - 1)
    rate = _draw_log_uniform(rng, 6, 50)
    scenario = _draw_clicks(rng, rate, means, rng.uniform(150_000, MAX_REQUEST_COUNT))
    rows = [
        [
            mean if first <= arm < first + offered_count else None
            for arm, mean in enumerate(means.tolist())
        ]
        for first in range(segment_count)
    ]
    return replace(scenario, starts=_draw_starts(rng, scenario.duration, segment_count), means=rows)


_GENERATORS: dict[str, Callable[[Generator], LiveScenario]] = {
    "declines": _generate_declines,
    "timeouts": _generate_timeouts,
    "successes-only": _generate_successes_only,
    "low-rate": _generate_low_rate,
    "slowdown": _generate_slowdown,
    "reporter-stall": _generate_stall,
    "clicks": _generate_clicks,
    "slow-converter": _generate_slow_converter,
    "daily-cycle": _generate_daily_cycle,
    "headlines": _generate_headlines,
}
FAMILIES = tuple(_GENERATORS)


def generate_scenario(family: str, seed: int) -> LiveScenario:
    """Return the same scenario for the same `family` and `seed`. Families are independent."""
    return _GENERATORS[family](np.random.default_rng([zlib.crc32(family.encode()), seed]))
