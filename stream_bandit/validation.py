"""Validates parameters and batches of numbers, before any state is modified."""

import math
from collections.abc import Collection, Sequence, ValuesView
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

MAX_MAGNITUDE = 1e100  # Of a reward or an observed value. Sums of squares must stay finite.


def is_number(value: object) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str | bytes | np.complexfloating)


def to_float(number: SupportsFloat) -> float:
    """Like `float`, but an integer that overflows becomes infinite, which fails a range check."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf  # type: ignore[operator]


def validate_integer(name: str, value: int, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not minimum <= value < 2**62:
        raise ValueError(f"{name} must be at least {minimum} and below 2**62, not {value}")
    return value


def validate_positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return value


def validate_reward_range(reward_range: Sequence[float]) -> tuple[float, float]:
    if (
        len(reward_range) != 2
        or not -MAX_MAGNITUDE <= reward_range[0] < reward_range[1] <= MAX_MAGNITUDE
    ):
        raise ValueError(f"reward_range must be a finite (low, high), not {reward_range!r}")
    return float(reward_range[0]), float(reward_range[1])


def validate_numbers(
    values: Collection[float] | NDArray[Any],
    item_name: str,
    low: float,
    high: float,
    advice: str = "",
) -> NDArray[np.float64]:
    """Return `values` as a flat float array. An error names the first invalid item."""
    array = np.asarray(list(values) if isinstance(values, ValuesView) else values)
    if array.ndim != 1:
        raise TypeError(f"expected a flat sequence with one {item_name} per item")
    if array.dtype.kind not in "biuf":
        for index, value in enumerate(values):
            if not is_number(value):
                raise TypeError(f"{item_name} {value!r} at position {index} is not a number")
        array = np.array([to_float(value) for value in values])
    numbers = np.ascontiguousarray(array, dtype=np.float64)
    is_in_range = (numbers >= low) & (numbers <= high)
    if not is_in_range.all():
        index = int(is_in_range.argmin())
        raise ValueError(
            f"{item_name} {numbers[index]} at position {index} is outside [{low:g}, {high:g}]"
            + (advice if abs(numbers[index]) <= MAX_MAGNITUDE else "")
        )
    return numbers
