"""The memory of one bandit's pending-choice table."""

import ctypes

import numpy as np
from numpy.typing import NDArray

from stream_bandit.jit import Records
from stream_bandit.policies.pending.delay_model import MAX_DELAY_CODE
from stream_bandit.policies.pending.records import (
    ARM,
    CHOICE,
    COHORT_COUNT,
    TABLE,
    UNKNOWN_DELAY,
    ChoiceStatus,
)
from stream_bandit.storage.errors import DamagedStateError

# A compaction has a fixed cost, so the capacity grows with use even if few choices are retained.
_INITIAL_CAPACITY = 8
_MAX_SPARE_CAPACITY = 256


class PendingTable:
    """Two blocks: the table record followed by one record per arm, and the choices.

    Kernels write through the addresses, so only this class allocates.
    """

    __slots__ = (
        "_choice_memory",
        "_memory",
        "address",
        "arm_count",
        "capacity",
        "choices_address",
        "values",
    )

    def __init__(self) -> None:
        self._set_memory(bytes(TABLE.itemsize))
        self._set_choices(b"", _INITIAL_CAPACITY)

    @property
    def header(self) -> Records:
        return np.frombuffer(self._memory, TABLE, 1)

    @property
    def choices(self) -> Records:
        return np.frombuffer(self._choice_memory, CHOICE, self.header["choice_count"].item())

    def reserve_arms(self, arm_count: int) -> None:
        added_count = arm_count + arm_count // 8 - self.arm_count
        self._set_memory(bytes(self._memory) + bytes(added_count * ARM.itemsize))

    def compact_choices(self) -> NDArray[np.bool_]:
        """Drop the choices that are closed and released. Return the mask of those that remain."""
        header = self.header
        choices = self.choices
        is_retained: NDArray[np.bool_] = choices["status"] == ChoiceStatus.OPEN
        is_retained[header["window_index"].item() :] = True
        header["open_index"] = 0
        for name in ("window_index", "silence_index", "choice_count"):
            header[name] = np.count_nonzero(is_retained[: header[name].item()])
        count = header["choice_count"].item()
        spare_capacity = max(count // 3, min(2 * self.capacity, _MAX_SPARE_CAPACITY))
        self._set_choices(choices.compress(is_retained).tobytes(), count + spare_capacity)
        return is_retained

    def dump_records(self) -> tuple[bytes, bytes]:
        return bytes(self._memory), self.choices.tobytes()

    def load_records(self, table_data: bytes, choice_data: bytes, policy_arm_count: int) -> None:
        """Validate and load the result of `dump_records`. Kernels do not check bounds."""
        arm_count, remainder = divmod(len(table_data) - TABLE.itemsize, ARM.itemsize)
        if arm_count < 0 or remainder or len(choice_data) % CHOICE.itemsize:
            raise DamagedStateError("a table of pending choices has the wrong size")
        header = np.frombuffer(table_data, TABLE, 1)[0]
        arms = np.frombuffer(table_data, ARM, arm_count, TABLE.itemsize)
        choices = np.frombuffer(choice_data, CHOICE)
        indexes = [header[name] for name in ("open_index", "window_index", "silence_index")]
        delay_codes = choices["delay_code"]
        if not (
            (header["arm_count"], header["choice_count"]) == (arm_count, len(choices))
            and 0 <= min(indexes) <= max(indexes) <= len(choices)
            and (choices["status"][: header["open_index"]] != ChoiceStatus.OPEN).all()
            and 0 <= header["silent_arm_index"] < max(min(arm_count, policy_arm_count), 1)
            and (choices["arm_index"] < min(arm_count, policy_arm_count)).all()
            and ((delay_codes <= MAX_DELAY_CODE) | (delay_codes == UNKNOWN_DELAY)).all()
            and np.isfinite(choices["time"].sum() + header["time"] + header["outcome_skew"])
            and (arms["scan_number"] <= header["scan_number"]).all()
            and ((arms["cohort_count"] >= 0) & (arms["cohort_count"] <= COHORT_COUNT)).all()
        ):
            raise DamagedStateError("a table of pending choices is inconsistent")
        self._set_memory(table_data)
        self._set_choices(choice_data, len(choices) + _INITIAL_CAPACITY)

    def _set_memory(self, data: bytes) -> None:
        self._memory = bytearray(data)
        self.address = _get_address(self._memory)
        self.header["arm_count"] = self.arm_count = (len(data) - TABLE.itemsize) // ARM.itemsize

    def _set_choices(self, data: bytes, capacity: int) -> None:
        self._choice_memory = bytearray(data.ljust(capacity * CHOICE.itemsize, b"\0"))
        self.choices_address = _get_address(self._choice_memory)
        self.capacity = capacity
        # The `value` of each choice, which is its first field. A view is faster than numpy.
        self.values = memoryview(self._choice_memory).cast("d")[:: CHOICE.itemsize // 8]


def _get_address(memory: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
