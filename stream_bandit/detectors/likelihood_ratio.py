"""The variance-aware test for a change in a stream's mean.

The score of a split into n1 + n2 = n values is the larger of two statistics, minus the
multiple-testing penalty log(n²/(n1·n2)). Neither statistic needs a declared range, and both are
invariant to shifting and scaling the values.
"""

import math
from enum import IntEnum

from stream_bandit.detectors.hull import (
    add_value,
    build_hull_type,
    discard_prefix,
    estimate_count_before,
)
from stream_bandit.jit import Record, build_record_type, kernel


class Verdict(IntEnum):
    """The result of testing a stream after one more value. Pickles store the values."""

    STATIONARY = 0
    WARNING = 1
    DUPLICATE_ALARM = 2  # Further evidence of the change that began the current episode.
    ALARM = 3


DEFAULT_FALSE_ALARM_RISK = 0.05
WARNING_MARGIN = 4.0  # The alarm threshold minus the warning threshold.

# Measured on stationary streams: the probability of a false alarm in 500,000 values is about
# exp(_RISK_OFFSET - threshold).
_RISK_OFFSET = 6.0
_MIN_PENALTY = math.log(4)
# Beyond about this many values the threshold grows logarithmically, which limits the cumulative
# false-alarm probability of an unbounded stream.
_LONG_STREAM_LENGTH = 100_000
# The minimum z²/2 for two onsets to be distinct. An onset's estimation error is about 1 on this
# scale.
_MIN_ONSET_SEPARATION = 8.0
_MIN_SUFFIX_LENGTH = 3  # A shorter suffix may consist of outliers.
# The reduction in squared deviations, in variances, that moves an onset.
_MIN_ONSET_GAIN = 20.0

CHANGE_TEST = build_record_type(
    [
        ("hull", build_hull_type(12)),
        # The value of `hull.count` at the change that began the current episode.
        ("count_at_change", "f8"),
    ]
)
SPLIT = build_record_type(
    [
        ("mean_before", "f8"),
        ("mean_after", "f8"),
        ("n_before", "f8"),
        ("n_after", "f8"),
        ("onset_step", "i8"),
    ]
)


def compute_threshold(false_alarm_risk: float) -> float:
    if not 0 < false_alarm_risk < 1:
        raise ValueError(f"false_alarm_risk must lie between 0 and 1, not {false_alarm_risk!r}")
    return _RISK_OFFSET - math.log(false_alarm_risk)


@kernel
def update_test(
    test: Record,
    value: float,
    step: int,
    warning_threshold: float,
    threshold: float,
    risk_share: float,
    split: Record,
) -> Verdict:
    """Add `value` and test the stream. After an alarm, duplicate or not, `split` holds the change.

    A score above `warning_threshold` is at least a warning. `risk_share` is this stream's fraction
    of the false-alarm probability that `threshold` corresponds to.
    """
    hull = test.hull
    add_value(hull, value, step)
    score, side, index = find_best_split(hull, warning_threshold)
    if score <= warning_threshold:
        return Verdict.STATIONARY
    if score <= compute_alarm_threshold(hull, threshold, risk_share):
        return Verdict.WARNING
    return raise_alarm(test, side, index, split)


@kernel
def compute_alarm_threshold(hull: Record, threshold: float, risk_share: float) -> float:
    return threshold + math.log((1 + hull.count / _LONG_STREAM_LENGTH) / risk_share)


@kernel
def raise_alarm(test: Record, side: int, index: int, split: Record) -> Verdict:
    """Write the change at a chain's vertex to `split`, and discard the values before it."""
    hull = test.hull
    vertex = hull.chains[side, _refine_onset(hull, side, index)]
    describe_split(hull, vertex, split)
    is_duplicate = test.count_at_change > 0 and _is_duplicate_alarm(test, split)
    discard_prefix(hull, vertex)
    # The retained values may be noise. A reversal that begins right after them is a duplicate
    # alarm.
    test.count_at_change = hull.count
    return Verdict.DUPLICATE_ALARM if is_duplicate else Verdict.ALARM


@kernel
def _refine_onset(hull: Record, side: int, index: int) -> int:
    """Return `index`, or that of a later split with a much better least-squares fit.

    The self-normalised statistic saturates as a jump grows, so it locates a large jump poorly.
    """
    if is_two_valued(hull):
        return index  # The likelihood ratio is exact.
    for later_index in range(index + 1, hull.chain_lengths[side]):
        vertex = hull.chains[side, later_index]
        before, after = compute_deviations(hull, vertex)
        earlier_before, earlier_after = compute_deviations(hull, hull.chains[side, index])
        gain = earlier_before + earlier_after - before - after
        # With outliers, the deviations after the split would exceed `gain`.
        if (
            hull.count - vertex.count >= _MIN_SUFFIX_LENGTH
            and gain > after + _MIN_ONSET_GAIN * before / vertex.count
        ):
            index = later_index
    return index


@kernel
def is_two_valued(hull: Record) -> bool:
    """Whether nearly all values lie at the two ends of their range."""
    mean = hull.total / hull.count
    variance = hull.sum_of_squares / hull.count - mean * mean
    return bool(variance > 0.99 * (mean - hull.min_offset) * (hull.max_offset - mean))


@kernel
def compute_deviations(hull: Record, vertex: Record) -> tuple[float, float]:
    """Return the sum of squared deviations of each side of a split from its own mean."""
    before = vertex.sum_of_squares - vertex.total**2 / vertex.count
    after = (
        hull.sum_of_squares
        - vertex.sum_of_squares
        - (hull.total - vertex.total) ** 2 / (hull.count - vertex.count)
    )
    return before, after


@kernel
def record_external_change(test: Record, onset_step: int) -> None:
    """Record the onset of another stream's change, which may have affected this stream too."""
    test.count_at_change = estimate_count_before(test.hull, onset_step)


@kernel
def _is_duplicate_alarm(test: Record, split: Record) -> bool:
    """Whether too few values lie between this onset and the previous one to distinguish them."""
    hull = test.hull
    count_between = abs(split.n_before - test.count_at_change)
    variance = hull.sum_of_squares / hull.count - (hull.total / hull.count) ** 2
    shift = split.mean_after - split.mean_before
    return bool(shift * shift * count_between < 2 * _MIN_ONSET_SEPARATION * variance)


@kernel
def describe_split(hull: Record, vertex: Record, split: Record) -> None:
    """Write the counts and means on each side of `vertex` to `split`."""
    split.n_before = vertex.count
    split.n_after = hull.count - vertex.count
    split.mean_before = hull.origin + vertex.total / split.n_before
    split.mean_after = hull.origin + (hull.total - vertex.total) / split.n_after
    split.onset_step = vertex.step


@kernel
def find_best_split(hull: Record, min_score: float) -> tuple[float, int, int]:
    """Return the highest score, at least `min_score`, with its chain and vertex index."""
    best_score = min_score
    best_side = 0
    best_index = 0
    for side in range(2):
        score, index = find_best_split_on_side(hull, side, best_score)
        if score > best_score:
            best_score = score
            best_side = side
            best_index = index
    return best_score, best_side, best_index


@kernel
def find_best_split_on_side(hull: Record, side: int, min_score: float) -> tuple[float, int]:
    """Return the highest score on one chain, with its vertex index. It is at least `min_score`."""
    count = hull.count
    mean = hull.total / count
    variance = hull.sum_of_squares / count - mean * mean
    best_score = min_score
    best_index = 0
    if variance <= 0:
        return best_score, best_index
    # Chi-squared bounds both statistics, which excludes most splits without a logarithm.
    screening_bound = (min_score + _MIN_PENALTY) * variance / count
    for index in range(1, hull.chain_lengths[side]):
        vertex = hull.chains[side, index]
        excess = vertex.total - vertex.count * mean
        pair_count = vertex.count * (count - vertex.count)
        if excess * excess <= screening_bound * pair_count:
            continue
        penalty = math.log(count * count / pair_count)
        if excess * excess * count <= (best_score + penalty) * variance * pair_count:
            continue
        statistic = compute_statistic(hull, vertex)
        if statistic - penalty > best_score:
            best_score = statistic - penalty
            best_index = index
    return best_score, best_index


@kernel
def compute_statistic(hull: Record, vertex: Record) -> float:
    """Return the score of the split at `vertex`, before the multiple-testing penalty."""
    return max(
        _compute_bernoulli_statistic(hull, vertex), _compute_self_normalised_statistic(hull, vertex)
    )


@kernel
def _compute_bernoulli_statistic(hull: Record, vertex: Record) -> float:
    """The Bernoulli log-likelihood ratio over the observed range: best for two-valued streams."""
    n_after = hull.count - vertex.count
    value_range = hull.max_offset - hull.min_offset
    overall_mean = (hull.total / hull.count - hull.min_offset) / value_range
    mean_before = (vertex.total / vertex.count - hull.min_offset) / value_range
    mean_after = ((hull.total - vertex.total) / n_after - hull.min_offset) / value_range
    return float(
        vertex.count * _compute_kl_divergence(mean_before, overall_mean)
        + n_after * _compute_kl_divergence(mean_after, overall_mean)
    )


@kernel
def _compute_self_normalised_statistic(hull: Record, vertex: Record) -> float:
    """A self-normalised z²/2: best for low-variance real values, and robust to a few outliers.

    The variance is one third the split's own squared deviations and two thirds their expectation,
    as in Delyon's inequality, which holds for any distribution with a finite variance.
    """
    mean = hull.total / hull.count
    weight = vertex.count / hull.count
    deviations = hull.sum_of_squares - hull.total * mean
    deviations_before = vertex.sum_of_squares - 2 * mean * vertex.total + vertex.count * mean * mean
    deviations_after = deviations - deviations_before
    observed_variance = (1 - weight) ** 2 * deviations_before + weight**2 * deviations_after
    expected_variance = weight * (1 - weight) * deviations
    excess = vertex.total - vertex.count * mean
    return float(1.5 * excess * excess / (observed_variance + 2 * expected_variance))


@kernel
def _compute_kl_divergence(p: float, q: float) -> float:
    """The Kullback-Leibler divergence of Bernoulli(p) from Bernoulli(q)."""
    success_term = p * math.log(p / q) if p > 0 else 0.0
    failure_term = (1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0
    return success_term + failure_term
