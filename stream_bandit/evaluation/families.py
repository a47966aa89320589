"""Generators of random scenarios. A generator's docstring is its description in `--list`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray

from stream_bandit.evaluation.scenario import Scenario


def _generate_abrupt_changes(rng: Generator) -> Scenario:
    """A short run in which a few arms jump to any level."""
    means = _draw_means(rng, _draw_integer(rng, 3, 8), _draw_integer(rng, 3, 9), 0.05, 0.95)
    return _build_scenario(rng, _draw_integer(rng, 4_000, 30_000), means)


def _generate_small_steps(rng: Generator) -> Scenario:
    """A short run in which the arms move by small steps."""
    steps = rng.uniform(-0.25, 0.25, (_draw_integer(rng, 4, 8), _draw_integer(rng, 3, 6)))
    steps *= rng.random(steps.shape) < rng.uniform(0.5, 1)
    means = rng.uniform(0.2, 0.9, steps.shape[1]) + steps.cumsum(axis=0)
    return _build_scenario(rng, _draw_integer(rng, 4_000, 30_000), means.clip(0.03, 0.97))


def _generate_click_rates(rng: Generator) -> Scenario:
    """Click rates of a few percent."""
    max_mean = rng.uniform(0.04, 0.1)
    means = _draw_means(
        rng, _draw_integer(rng, 4, 9), _draw_integer(rng, 4, 11), max_mean / 8, max_mean
    )
    return _build_scenario(rng, _draw_integer(rng, 150_000, 500_000), means)


def _generate_stationary(rng: Generator) -> Scenario:
    """Nothing changes."""
    low = rng.uniform(0.05, 0.55)
    means = rng.uniform(low, low + 0.4, (1, _draw_integer(rng, 4, 20)))
    return _build_scenario(rng, _draw_integer(rng, 40_000, 150_000), means)


def _generate_outages(rng: Generator) -> Scenario:
    """High success rates, with outages that end."""
    base_means = (
        rng.uniform(0.92, 0.99) - rng.uniform(0.01, 0.05, _draw_integer(rng, 3, 7)).cumsum() + 0.01
    )
    means = np.tile(base_means, (2 * _draw_integer(rng, 3, 9) + 1, 1))
    for row in means[1::2]:
        row[0 if rng.random() < 0.7 else rng.integers(len(row))] = rng.uniform(0.2, 0.8)
    lengths = rng.uniform(0.5, 1.5, len(means))
    lengths[1::2] *= rng.uniform(0.15, 0.6)
    return _build_scenario(rng, _draw_integer(rng, 80_000, 250_000), means, lengths)


def _generate_delayed_outages(rng: Generator) -> Scenario:
    """Outages that end, with rewards that arrive late."""
    return replace(_generate_outages(rng), delay=_draw_integer(rng, 50, 600))


def _generate_rising_arm(rng: Generator) -> Scenario:
    """A poor arm becomes the best for a while, and the leader stays as it was."""
    max_mean = rng.uniform(0.4, 0.7)
    base_means = np.linspace(max_mean, max_mean * rng.uniform(0.2, 0.6), _draw_integer(rng, 3, 9))
    means = np.tile(base_means, (_draw_integer(rng, 3, 7), 1))
    for row in means[1::2]:
        row[rng.integers(1, len(row))] = max_mean + rng.uniform(0.08, 0.25)
    return _build_scenario(rng, _draw_integer(rng, 50_000, 150_000), means)


def _generate_drift(rng: Generator) -> Scenario:
    """Slow, continuous drift."""
    arm_count = _draw_integer(rng, 3, 7)
    time = np.linspace(0, 2 * math.pi, 200)[:, None]
    angles = time * rng.uniform(0.5, 3, arm_count) + rng.uniform(0, 2 * math.pi, arm_count)
    means = 0.5 + rng.uniform(0.15, 0.35) * np.sin(angles)
    return _build_scenario(rng, _draw_integer(rng, 50_000, 150_000), means, np.ones(len(means)))


def _generate_many_arms(rng: Generator) -> Scenario:
    """Dozens of arms, of which many change at once."""
    means = _draw_means(
        rng, _draw_integer(rng, 25, 80), _draw_integer(rng, 5, 13), 0.02, rng.uniform(0.4, 0.9)
    )
    return _build_scenario(rng, _draw_integer(rng, 100_000, 250_000), means)


def _generate_low_noise(rng: Generator) -> Scenario:
    """Real-valued scores with little noise."""
    low = rng.uniform(0.2, 0.65)
    high = low + rng.uniform(0.1, 0.3)
    means = _draw_means(rng, _draw_integer(rng, 4, 10), _draw_integer(rng, 4, 12), low, high)
    return replace(_build_scenario(rng, _draw_integer(rng, 25_000, 80_000), means), rewards="beta")


def _generate_transients(rng: Generator) -> Scenario:
    """Real-valued scores that often leave their usual level for a short time."""
    base_means = rng.uniform(0.2, 0.95, _draw_integer(rng, 6, 14))
    means = np.tile(base_means, (_draw_integer(rng, 80, 250), 1))
    is_transient = rng.random(means.shape) < rng.uniform(0.05, 0.4, len(base_means))
    means = np.where(is_transient, rng.uniform(0.05, 0.95, means.shape), means)
    return replace(_build_scenario(rng, _draw_integer(rng, 40_000, 100_000), means), rewards="beta")


FAMILIES: dict[str, Callable[[Generator], Scenario]] = {
    "abrupt": _generate_abrupt_changes,
    "stairs": _generate_small_steps,
    "clicks": _generate_click_rates,
    "steady": _generate_stationary,
    "outages": _generate_outages,
    "late-outages": _generate_delayed_outages,
    "sleepers": _generate_rising_arm,
    "waves": _generate_drift,
    "crowd": _generate_many_arms,
    "quiet": _generate_low_noise,
    "spikes": _generate_transients,
}


def generate(family: str, seed: int) -> Scenario:
    """Return the scenario of `family` for `seed`."""
    if family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}; the families are {', '.join(FAMILIES)}")
    generate_scenario = FAMILIES[family]
    return replace(
        generate_scenario(np.random.default_rng(seed)), about=generate_scenario.__doc__ or ""
    )


def _draw_integer(rng: Generator, minimum: int, maximum: int) -> int:
    """Draw an integer from a log-uniform distribution."""
    return round(float(minimum * (maximum / minimum) ** rng.random()))


def _draw_means(
    rng: Generator, arm_count: int, segment_count: int, low: float, high: float
) -> NDArray[np.float64]:
    """Draw a table of means. Each segment resamples a random subset of the previous segment's."""
    means = rng.uniform(low, high, (segment_count, arm_count))
    change_probability = rng.uniform(0.2, 0.6)
    for segment in range(1, segment_count):
        is_unchanged = rng.random(arm_count) > change_probability
        is_unchanged[rng.integers(arm_count)] = False
        means[segment, is_unchanged] = means[segment - 1, is_unchanged]
    return means


def _build_scenario(
    rng: Generator, horizon: int, means: NDArray[Any], lengths: NDArray[Any] | None = None
) -> Scenario:
    lengths = rng.uniform(0.5, 1.5, len(means)) if lengths is None else lengths
    starts = (lengths.cumsum() - lengths) / lengths.sum() * horizon
    return Scenario(horizon=horizon, means=means.tolist(), starts=starts.astype(int).tolist())
