"""Converts the arm ids of a batch to the indexes of their records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.policies.reports import ArmID
from stream_bandit.policies.state import State


def resolve_arm_indexes(state: State, arm_ids: Any) -> tuple[NDArray[np.int64], list[ArmID]]:
    """Return the record index of each of `arm_ids`, and the arms that are not yet in `state`.

    The indexes assume that the caller adds the new arms in the order returned.
    """
    if _is_small_integer_array(arm_ids):
        # A lookup table avoids a dictionary lookup for each item.
        distinct_ids = _list_distinct_in_order(arm_ids)
        lookup_table = np.zeros(int(distinct_ids.max()) + 1, np.int64)
        lookup_table[distinct_ids], new_arms = resolve_arm_indexes(state, distinct_ids.tolist())
        return lookup_table[arm_ids], new_arms
    if isinstance(arm_ids, np.ndarray):
        arm_ids = arm_ids.tolist()
    try:
        return _look_up_indexes(state.index_by_arm, arm_ids), []
    except KeyError:
        new_arms = state.validate_new_arms(arm_ids)
        index_by_arm = {arm: index for index, arm in enumerate(state.arm_ids + new_arms)}
        return _look_up_indexes(index_by_arm, arm_ids), new_arms


def _is_small_integer_array(arm_ids: Any) -> bool:
    """Whether a lookup table indexed by `arm_ids` would be no longer than `arm_ids` itself."""
    is_integer = isinstance(arm_ids, np.ndarray) and arm_ids.dtype.kind == "i" and arm_ids.ndim == 1
    return bool(is_integer and len(arm_ids) and 0 <= arm_ids.min() <= arm_ids.max() < len(arm_ids))


def _list_distinct_in_order(arm_ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the distinct `arm_ids`, in order of first occurrence."""
    first_indexes = np.full(int(arm_ids.max()) + 1, len(arm_ids))
    np.minimum.at(first_indexes, arm_ids, np.arange(len(arm_ids)))
    return arm_ids.take(np.sort(first_indexes[first_indexes < len(arm_ids)]))


def _look_up_indexes(index_by_arm: dict[ArmID, int], arm_ids: Any) -> NDArray[np.int64]:
    return np.fromiter(map(index_by_arm.__getitem__, arm_ids), np.int64, len(arm_ids))
