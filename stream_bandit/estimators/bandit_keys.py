"""Derives a bandit's key from the features that `by` names."""

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any

import numpy as np

type KeyFeatures = Hashable | Iterable[Hashable]


def normalize_key_features(by: KeyFeatures) -> Hashable | list[Hashable]:
    """Return one feature name or a tuple as it is, and any other collection of names as a list."""
    if isinstance(by, str | bytes) or not isinstance(by, Iterable):
        return by
    # A set's order differs between processes, and the key seeds its bandit.
    names = sorted(by, key=repr) if isinstance(by, Set) else list(by)
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise ValueError(f"by must be a feature name or a list of at least one, not {by!r}")
    return by if isinstance(by, tuple) else names


def get_key(x: Mapping[Any, Any], by: Hashable | list[Hashable]) -> Hashable:
    """The value of the feature `by`, or the tuple of values if `by` names several."""
    # A tuple can also be the name of one feature.
    if not (isinstance(by, list) or (isinstance(by, tuple) and by not in x)):
        return _get_value(x, by)
    if len(by) == 1:
        return _get_value(x, by[0])
    values = [_get_value(x, name) for name in by]
    # `str` of a tuple uses its items' `repr`, which would put numpy type names in the bandit's
    # name.
    return tuple([value.item() if isinstance(value, np.generic) else value for value in values])


def _get_value(x: Mapping[Any, Any], name: Hashable) -> Hashable:
    if name not in x:
        raise KeyError(f"there is no feature {name!r}; the features are {list(x)}")
    value: Hashable = x[name]
    if type(value) is str:
        return value
    try:
        hash(value)
    except TypeError:
        raise TypeError(f"feature {name!r} in by has the unhashable value {value!r}") from None
    # NaN is unequal to itself, so each NaN would create a new bandit.
    return None if isinstance(value, float | np.floating) and math.isnan(value) else value
