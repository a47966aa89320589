"""The list of offered arms, which lets a pull skip all other records.

`arms[slot].offered_index`, for each `slot` below `header.offered_count`, holds the indexes of the
arms with `is_offered`, in ascending order.
"""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.jit import Record, Records, kernel

# With more unoffered arms than this, a step that would visit every arm visits the offered ones.
MAX_SCANNED_UNOFFERED_ARMS = 256


@kernel
def has_many_unoffered_arms(header: Record) -> bool:
    unoffered_count = header.arm_count - header.offered_count
    return bool(header.offered_count > 0 and unoffered_count > MAX_SCANNED_UNOFFERED_ARMS)


@kernel
def count_scanned_arms(header: Record) -> int:
    """Return the number of slots for `get_scanned_index`."""
    return int(header.offered_count if has_many_unoffered_arms(header) else header.arm_count)


@kernel
def get_scanned_index(header: Record, arms: Records, slot: int) -> int:
    """Enumerate all arms, or only the offered ones if `has_many_unoffered_arms`."""
    return int(arms[slot].offered_index) if has_many_unoffered_arms(header) else slot


@kernel
def write_offered_list(header: Record, arms: Records, indexes: NDArray[np.int64]) -> None:
    """Offer the arms at `indexes`, which are ascending. If they are offered already, do nothing."""
    is_unchanged = len(indexes) == header.offered_count
    for index in indexes:
        is_unchanged = is_unchanged and arms[index].is_offered
    if is_unchanged:
        return
    header.offer_number += 1
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        arm.is_offered = False
        arm.last_offer_number = header.offer_number
    for slot in range(len(indexes)):
        arms[slot].offered_index = indexes[slot]
        arms[indexes[slot]].is_offered = True
    header.offered_count = len(indexes)
    header.has_weights = False


def is_valid_offered_list(header: Records, arms: Records) -> bool:
    """Whether the stored list matches the `is_offered` flags. Kernels do not check bounds."""
    expected_indexes = np.flatnonzero(arms["is_offered"])
    offered_count = header["offered_count"].item()
    return offered_count == len(expected_indexes) and np.array_equal(
        arms["offered_index"][:offered_count], expected_indexes
    )


def rebuild_offered_list(header: Records, arms: Records) -> None:
    """Derive the list from the `is_offered` flags, after records have moved."""
    indexes = np.flatnonzero(arms["is_offered"])
    header["offered_count"] = len(indexes)
    header["has_weights"] = False
    arms["offered_index"][: len(indexes)] = indexes
