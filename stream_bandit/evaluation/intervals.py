"""Confidence intervals."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

CONFIDENCE = 0.95


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval."""

    mean: float
    low: float
    high: float


def compute_mean_interval(samples: ArrayLike) -> Interval:
    """Return Student's t interval for the mean of independent samples; unbounded for one."""
    values = np.asarray(samples, dtype=float)
    mean = float(values.mean())
    count = len(values)
    if count < 2:
        return Interval(mean, -math.inf, math.inf)
    radius = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / math.sqrt(count))
    return Interval(mean, mean - radius, mean + radius)


def compute_weighted_interval(
    values: NDArray[np.float64], weights: NDArray[np.float64], low: float, high: float
) -> Interval:
    """Return the weighted mean of `values`, which lie in [low, high], and its interval.

    As in the Agresti-Coull interval, two pseudo-observations are added at each end of the range, so
    that a constant sample does not give an interval of zero width.
    """
    pseudo_weight = (weights**2).sum() / weights.sum()
    padded_values = np.append(values, [low, low, high, high])
    normalized_weights = np.append(weights, [pseudo_weight] * 4) / (
        weights.sum() + 4 * pseudo_weight
    )
    centre = float(normalized_weights @ padded_values)
    radius = float(
        ndtri((1 + CONFIDENCE) / 2) * np.linalg.norm(normalized_weights * (padded_values - centre))
    )
    mean = float(np.average(values, weights=weights))
    return Interval(
        mean, min(max(centre - radius, low), mean), max(min(centre + radius, high), mean)
    )
