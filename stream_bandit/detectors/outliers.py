"""Excludes an isolated extreme value, which would inflate the variance and mask later changes.

This is for streams with no declared range. A policy's rewards are bounded, and none is excluded.
"""

from stream_bandit.detectors.hull import add_value, clear_hull
from stream_bandit.jit import Record, build_record_type, kernel

_MIN_VALUE_COUNT = 30
_MIN_SQUARED_Z_SCORE = 20.0**2
_MIN_OUTLIER_INTERVAL = 1000  # In steps. More frequent outliers are part of the distribution.

# The last excluded value and its step. The step is 0 if there is none.
OUTLIER = build_record_type([("value", "f8"), ("step", "i8")])


@kernel
def screen_outlier(last_outlier: Record, hull: Record, value: float, step: int) -> bool:
    """Whether to exclude `value`. If the next value is also extreme, both are added to `hull`."""
    offset = value - hull.origin
    if hull.count == _MIN_VALUE_COUNT and step == _MIN_VALUE_COUNT + 1 and _contains_outlier(hull):
        clear_hull(hull)
    if hull.min_offset <= offset <= hull.max_offset or hull.count < _MIN_VALUE_COUNT:
        return False
    mean = hull.total / hull.count
    other_deviations = hull.sum_of_squares - hull.total * mean
    if not _dominates_variance((offset - mean) ** 2, other_deviations, hull.count):
        return False
    if last_outlier.step == 0 or step - last_outlier.step > _MIN_OUTLIER_INTERVAL:
        last_outlier.value = value
        last_outlier.step = step
        return True
    if step == last_outlier.step + 1:
        add_value(hull, last_outlier.value, last_outlier.step)
    return False


@kernel
def _contains_outlier(hull: Record) -> bool:
    """Whether the initial values, which were added untested, include an outlier."""
    mean = hull.total / hull.count
    squared_deviation = (
        max(hull.max_offset - mean, mean - hull.min_offset) ** 2 * hull.count / (hull.count - 1)
    )
    return _dominates_variance(
        squared_deviation,
        hull.sum_of_squares - hull.total * mean - squared_deviation,
        hull.count - 1,
    )


@kernel
def _dominates_variance(squared_deviation: float, other_deviations: float, count: float) -> bool:
    # If the other values are constant, this is the rare value of a two-valued stream.
    return (
        squared_deviation * 1e-13 < other_deviations < squared_deviation
        and squared_deviation * count > _MIN_SQUARED_Z_SCORE * other_deviations
    )
