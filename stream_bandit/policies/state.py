"""The memory block that holds one policy's records, with its arm ids and recent changes."""

import ctypes
import struct
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np

from stream_bandit.jit import Records
from stream_bandit.policies import arm_statistics
from stream_bandit.policies.arm_ids import find_new_arms
from stream_bandit.policies.eviction import EvictionQueue
from stream_bandit.policies.offered_arms import is_valid_offered_list, rebuild_offered_list
from stream_bandit.policies.reports import ArmID, Change, ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.storage.errors import DamagedStateError, StateError
from stream_bandit.storage.formats import SNAPSHOT
from stream_bandit.storage.migrations import format_1_records, from_format_1
from stream_bandit.storage.schema import Snapshot, StoredChange

MAX_ARMS = 10_000
_INT32 = struct.Struct("i")
_INT64 = struct.Struct("q")


class State:
    """A header record followed by one record per arm.

    Kernels write through `address`, so only this class allocates, and each copy has its own block.
    """

    __slots__ = (
        "address",
        "arm_ids",
        "changes",
        "eviction_queue",
        "index_by_arm",
        "last_cause",
        "memory",
        "offered_arms",
        "rule",
    )

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.arm_ids: list[ArmID] = []
        self.index_by_arm: dict[ArmID, int] = {}
        # The arms of the last pull. An identical pull skips `set_offered_arms`.
        self.offered_arms: Any = None
        self.changes: tuple[Change, ...] = ()
        # The `ChangeCause` of the last update, as the plain integer that entry points return.
        self.last_cause: int = ChangeCause.NONE.value
        self.eviction_queue: EvictionQueue | None
        self.memory: bytearray
        self.address: int
        self._allocate_memory(b"", 0)

    @property
    def header(self) -> Records:
        return np.frombuffer(self.memory, self.rule.header_type, 1)

    @property
    def arms(self) -> Records:
        offset = self.rule.header_type.itemsize
        return np.frombuffer(self.memory, self.rule.arm_type, len(self.arm_ids), offset)

    @property
    def scale(self) -> tuple[float, float]:
        """The worst and the best reward, in the user's units."""
        worst_reward = self.header["worst_reward"].item()
        reward_span = self.header["reward_span"].item()
        return worst_reward, worst_reward + reward_span

    def to_bytes(self) -> bytes:
        return memoryview(self.memory)[: self._compute_byte_size(len(self.arm_ids))].tobytes()

    def dump_snapshot(self) -> Snapshot:
        return Snapshot(
            SNAPSHOT.version,
            self.rule.name,
            self.rule.layout_checksum,
            self.arm_ids,
            self.to_bytes(),
            [StoredChange(**msgspec.structs.asdict(change)) for change in self.changes],
            self.last_cause,
        )

    def load_snapshot(self, snapshot: Snapshot) -> None:
        """Validate `snapshot` and replace the state with it. Kernels do not check bounds."""
        rule = self.rule
        arm_ids = snapshot.arm_ids
        if snapshot.policy_name != rule.name:
            raise StateError(
                f"the snapshot is of policy {snapshot.policy_name!r}, not {rule.name!r}"
            )
        records = self._convert_to_current_layout(snapshot)
        expected_size = self._compute_byte_size(len(arm_ids))
        if len(records) != expected_size or len(set(arm_ids)) != len(arm_ids):
            raise DamagedStateError("its records do not match its arms")
        header = np.frombuffer(records, rule.header_type, 1)
        arms = np.frombuffer(records, rule.arm_type, len(arm_ids), header.nbytes)
        if not (
            header["arm_count"].item() == len(arm_ids) <= MAX_ARMS
            and is_valid_offered_list(header, arms)
            and rule.is_valid_state(header, arms)
        ):
            raise DamagedStateError("its records are inconsistent")
        self._replace_records(arm_ids, records)
        self.changes = tuple(
            Change(**msgspec.structs.asdict(change)) for change in snapshot.changes
        )
        self.last_cause = snapshot.last_cause

    def validate_new_arms(self, arm_ids: Iterable[Any]) -> list[ArmID]:
        """Return the unknown arms among `arm_ids`, in order. Raise if one is invalid."""
        return find_new_arms(arm_ids, self.index_by_arm)

    def add_arms(self, new_arms: list[ArmID], protected_indexes: set[int] | None = None) -> None:
        """Add `new_arms`. At `MAX_ARMS`, each reuses the record of the least recently offered arm.

        No arm in `protected_indexes` is evicted. The indexes of `new_arms` are added to that set.
        """
        protected_indexes = set() if protected_indexes is None else protected_indexes
        if len(protected_indexes) + len(new_arms) > MAX_ARMS:
            raise ValueError(f"one call may name at most {MAX_ARMS:,} arms")
        arm_count = min(len(self.arm_ids) + len(new_arms), MAX_ARMS)
        if self._compute_byte_size(arm_count) > len(self.memory):
            self._allocate_memory(self.to_bytes(), min(arm_count + arm_count // 8, MAX_ARMS))
        _INT64.pack_into(self.memory, self.rule.header_offsets["arm_count"], arm_count)
        indexes = []
        for arm in new_arms:
            if len(self.arm_ids) < arm_count:
                index = len(self.arm_ids)
                self.arm_ids.append(arm)
            else:
                index = self._evict_arm(protected_indexes)
                self.arm_ids[index] = arm
            self.index_by_arm[arm] = index
            protected_indexes.add(index)
            indexes.append(index)
        self._mark_arms_used(indexes)

    def find_indexes(self, arm_ids: Iterable[ArmID]) -> set[int]:
        """Return the indexes of the known arms among `arm_ids`."""
        index_by_arm = self.index_by_arm
        return {index_by_arm[arm] for arm in arm_ids if arm in index_by_arm}

    def remove_arm(self, arm_id: ArmID) -> None:
        index = self.index_by_arm[arm_id]
        self.header["arm_count"] = len(self.arm_ids) - 1
        data = self.to_bytes()
        arm_ids = self.arm_ids[:index] + self.arm_ids[index + 1 :]
        record_start = self._compute_byte_size(index)
        record_end = self._compute_byte_size(index + 1)
        self._replace_records(arm_ids, data[:record_start] + data[record_end:])
        rebuild_offered_list(self.header, self.arms)

    def set_offered_arms(self, arm_ids: Collection[ArmID]) -> None:
        """List the arms that subsequent pulls may choose, and add those that are new.

        If the same arms are already listed, no byte changes.
        """
        try:
            indexes = set(map(self.index_by_arm.__getitem__, arm_ids))
        except KeyError:
            indexes = self.find_indexes(arm_ids)
            self.add_arms(self.validate_new_arms(arm_ids), indexes)
        self.rule.write_offered_list(self.address, np.array(sorted(indexes), np.int64))

    def _evict_arm(self, protected_indexes: set[int]) -> int:
        """Forget the least recently offered arm, and return the index of its zeroed record."""
        if self.eviction_queue is None:
            self.eviction_queue = EvictionQueue(self.arms)
        index = self.eviction_queue.pop_index(protected_indexes)
        memory = self.memory
        offsets = self.rule.arm_offsets
        start = self._compute_byte_size(index)
        if memory[start + offsets["is_offered"]]:
            self.arms["is_offered"][index] = False
            rebuild_offered_list(self.header, self.arms)
            self.offered_arms = None
        self.rule.record_eviction(self.address, index)
        del self.index_by_arm[self.arm_ids[index]]
        record = bytearray(self.rule.arm_type.itemsize)
        record[offsets["generation"]] = (memory[start + offsets["generation"]] + 1) % 256
        list_entry = _INT32.unpack_from(memory, start + offsets["offered_index"])
        _INT32.pack_into(record, offsets["offered_index"], *list_entry)
        memory[start : start + len(record)] = record
        return index

    def _mark_arms_used(self, indexes: list[int]) -> None:
        """Give the arms at `indexes` the next `last_offer_number`."""
        rule = self.rule
        words = memoryview(self.memory).cast("q")
        counter_position = rule.header_offsets["offer_number"] // 8
        words[counter_position] = offer_number = words[counter_position] % 2**62 + 1
        start = (rule.header_type.itemsize + rule.arm_offsets["last_offer_number"]) // 8
        stride = rule.arm_type.itemsize // 8
        for index in indexes:
            words[start + index * stride] = offer_number

    def set_scale(self, worst: float, best: float) -> None:
        """Set the rewards that scale to 0 and 1. The scaled statistics are unchanged."""
        header = self.header
        header["worst_reward"] = worst
        header["reward_span"] = best - worst
        header["has_weights"] = False

    def rescale_records(self, worst: float, best: float) -> None:
        """Widen the scale, and transform the statistics so that they keep their meaning."""
        change = ScaleChange.from_scales(self.scale, (worst, best))
        header = self.header
        arms = self.arms
        change.map_totals(arms["total"], arms["count"])
        change.map_totals(header["evicted_best_total"], header["evicted_best_count"])
        change.map_differences(header, "committed_regret")
        self.rule.rescale_fields(header, arms, change)
        self.set_scale(worst, best)

    def reset_estimates(self) -> None:
        """Zero the estimates and the rule's own fields, but keep the lifetime counts."""
        for records, shared_fields in (
            (self.header, arm_statistics.HEADER_FIELDS),
            (self.arms, arm_statistics.ARM_FIELDS),
        ):
            for name in records.dtype.names[len(shared_fields) :]:
                records[name] = 0
        for name in ("is_bad", "count", "total", "uncommitted_count"):
            self.arms[name] = 0
        self.header["evicted_best_count"] = 0

    def _convert_to_current_layout(self, snapshot: Snapshot) -> bytes:
        rule = self.rule
        if snapshot.layout_checksum == rule.layout_checksum:
            return snapshot.records
        layout = format_1_records.LAYOUTS.get(rule.name)
        if layout is None or snapshot.layout_checksum != layout.checksum:
            raise DamagedStateError("its record layout is unknown")
        try:
            return format_1_records.convert_records(
                rule.name, snapshot.records, rule.header_type, rule.arm_type
            )
        except ValueError:
            raise DamagedStateError("its records do not match its arms") from None

    def _replace_records(self, arm_ids: list[ArmID], data: bytes) -> None:
        self.arm_ids = list(arm_ids)
        self.offered_arms = None
        self.index_by_arm = {arm: index for index, arm in enumerate(arm_ids)}
        self._allocate_memory(data, len(arm_ids))

    def _allocate_memory(self, data: bytes, capacity: int) -> None:
        self.eviction_queue = None  # It holds views of `memory`.
        # Not a numpy array, whose small auxiliary allocations would fragment the heap.
        memory = bytearray(data.ljust(self._compute_byte_size(capacity), b"\0"))
        # One statement, so that a thread that reads the policy never sees a freed address.
        self.memory, self.address = memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def _compute_byte_size(self, arm_count: int) -> int:
        return self.rule.header_type.itemsize + arm_count * self.rule.arm_type.itemsize

    def __getstate__(self) -> tuple[Any, ...]:
        # Not MessagePack, which cannot hold an arm id of more than 64 bits.
        return self.rule, msgspec.to_builtins(self.dump_snapshot(), builtin_types=[bytes])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.rule, *contents = state
        if len(contents) == 1:
            [document] = contents
        else:
            document = from_format_1.convert_pickled_state(self.rule.name, contents)
        self.load_snapshot(SNAPSHOT.migrate_document(document, version=document[0]))
