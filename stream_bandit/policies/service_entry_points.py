"""Compiles the entry points that combine a policy's records with those of a table.

Each takes the addresses of the policy, of the table with its arms, and of the table's choices. The
last is 0 for a choice that waits for no reward.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from stream_bandit.jit import compile_entry_point, view_record, view_records
from stream_bandit.policies.pending import clock
from stream_bandit.policies.pending.choices import (
    append_choice,
    assign_arm,
    build_release_kernel,
    close_choice,
    find_oldest_open_choice,
)
from stream_bandit.policies.pending.cohorts import scan_window
from stream_bandit.policies.pending.records import ARM, CHOICE, TABLE
from stream_bandit.policies.pending.summaries import SUMMARY
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.weights import allocation
from stream_bandit.policies.weights.adaptive import SCRATCH

# `choose` returns these in place of an arm's index. The caller does that step, and calls it again.
NEEDS_SCAN = -1
NEEDS_WEIGHTS = -2
_TABLE_SIZE = TABLE.itemsize

type ChooseFunction = Callable[[int, int, int, float, float, float, float, int], tuple[int, float]]


class EntryPoints:
    """Those of one rule. Each is compiled, or loaded from the cache, on first use."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._release_kernel = rule.register_kernel(build_release_kernel(rule.learn_kernel))
        self._allocate_kernel: allocation.AllocateKernel = allocation.allocate_by_weights
        if rule.weights_kernel is None:
            pull_allocation = allocation.build_pull_allocation(rule.pull_kernel)
            self._allocate_kernel = rule.register_kernel(pull_allocation)

    @functools.cached_property
    def choose(self) -> ChooseFunction:
        """Returns an arm's index and its propensity. A `replayed_index` overrides the draw."""
        header_type, arm_type, header_size = self._rule.layout
        allocate = self._allocate_kernel
        uses_weights = self._rule.weights_kernel is not None

        def choose(
            address: int,
            table_address: int,
            choices_address: int,
            ts: float,
            watermark: float,
            start_time: float,
            expiry_limit: float,
            replayed_index: int,
        ) -> tuple[int, float]:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            table = view_record(table_address, TABLE)
            table_arms = view_records(table_address + _TABLE_SIZE, table.arm_count, ARM)
            choices = view_records(choices_address, table.choice_count + 1, CHOICE)
            if choices_address:
                clock.advance_clock(table, choices, ts, watermark)
            if header.refresh_countdown <= clock.get_refresh_threshold(table, watermark):
                if table.arm_count > 0:
                    return NEEDS_SCAN, 0.0
                allocation.schedule_refresh(header, 0, 0)
            if uses_weights and not header.has_weights:
                return NEEDS_WEIGHTS, 0.0
            index, propensity = allocate(header, arms, replayed_index)
            if choices_address:
                append_choice(arms, table, table_arms, choices, index, ts, start_time, expiry_limit)
                choices[table.choice_count - 1].value = propensity
            else:
                allocation.postpone_refresh(header)
            return index, propensity

        signature = "Tuple((i8, f8))(i8, i8, i8, f8, f8, f8, f8, i8)"
        return compile_entry_point(choose, signature, variant=self._rule.name)

    @functools.cached_property
    def scan(self) -> Callable[[int, int, int, float], None]:
        header_type, arm_type, header_size = self._rule.layout

        def scan(address: int, table_address: int, choices_address: int, watermark: float) -> None:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            table = view_record(table_address, TABLE)
            table_arms = view_records(table_address + _TABLE_SIZE, table.arm_count, ARM)
            choices = view_records(choices_address, table.choice_count, CHOICE)
            window_length = table.choice_count - table.window_index
            scratch = np.empty(min(window_length, table.arm_count) + 1, SUMMARY)
            arm_count = scan_window(header, arms, table, table_arms, choices, scratch, watermark)
            allocation.schedule_refresh(header, window_length, arm_count)

        return compile_entry_point(scan, "void(i8, i8, i8, f8)", variant=self._rule.name)

    @functools.cached_property
    def write_weights(self) -> Callable[[int, int], None]:
        header_type, arm_type, header_size = self._rule.layout
        weights_kernel = self._rule.weights_kernel
        assert weights_kernel is not None

        def write_weights(address: int, table_address: int) -> None:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            table = view_record(table_address, TABLE)
            table_arms = view_records(table_address + _TABLE_SIZE, table.arm_count, ARM)
            scratch = np.empty(header.offered_count, SCRATCH)
            weights_kernel(header, arms, table, table_arms, scratch)
            allocation.normalize_weights(header, arms)

        return compile_entry_point(write_weights, "void(i8, i8)", variant=self._rule.name)

    @functools.cached_property
    def close(self) -> Callable[[int, int, int, int, int, float, float, int, float], int]:
        """Closes the choice at `index`, unless that is -1, and then releases choices.

        It returns the `ChangeCause` of a change that interrupted the release. If `max_time` is
        NaN, nothing is released.
        """
        header_type, arm_type, header_size = self._rule.layout
        release_choices = self._release_kernel

        def close(
            address: int,
            table_address: int,
            choices_address: int,
            index: int,
            status: int,
            reward: float,
            ts: float,
            played_index: int,
            max_time: float,
        ) -> int:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            table = view_record(table_address, TABLE)
            table_arms = view_records(table_address + _TABLE_SIZE, table.arm_count, ARM)
            choices = view_records(choices_address, table.choice_count, CHOICE)
            if index >= 0:
                if played_index >= 0:
                    assign_arm(arms, table_arms, choices[index], played_index)
                close_choice(header, arms, table, table_arms, choices, index, status, reward, ts)
            if math.isnan(max_time):
                return 0
            return release_choices(header, arms, table, table_arms, choices, max_time).value

        signature = "i8(i8, i8, i8, i8, i8, f8, f8, i8, f8)"
        return compile_entry_point(close, signature, variant=self._rule.name)

    @functools.cached_property
    def find_deadline(self) -> Callable[[int, int, float], tuple[int, float]]:
        """Returns the index and the deadline of the oldest open choice, which must exist."""

        def find_deadline(
            table_address: int, choices_address: int, now: float
        ) -> tuple[int, float]:
            table = view_record(table_address, TABLE)
            choices = view_records(choices_address, table.choice_count, CHOICE)
            index = find_oldest_open_choice(table, choices)
            return index, clock.compute_deadline(table, choices[index], now)

        return compile_entry_point(find_deadline, "Tuple((i8, f8))(i8, i8, f8)")

    @functools.cached_property
    def align_clock(self) -> Callable[[int, int, float, bool], None]:
        """Starts the untimed choices at `time`, after lowering later times if `rewinds`."""

        def align_clock(
            table_address: int, choices_address: int, time: float, rewinds: bool
        ) -> None:
            table = view_record(table_address, TABLE)
            choices = view_records(choices_address, table.choice_count, CHOICE)
            clock.start_untimed_choices(table, choices, time)
            if rewinds:
                clock.rewind_clock(table, choices, time)

        return compile_entry_point(align_clock, "void(i8, i8, f8, b1)")


get_entry_points = functools.cache(EntryPoints)


def compile_service_kernels(rule: Rule) -> None:
    """Compile every entry point that the service may call. Each does so on first access."""
    entry_points = get_entry_points(rule)
    _ = rule.update, rule.count_only, rule.estimate_regret
    _ = rule.write_offered_list, rule.record_eviction
    _ = entry_points.choose, entry_points.scan, entry_points.close
    _ = entry_points.find_deadline, entry_points.align_clock
    if rule.weights_kernel is not None:
        _ = entry_points.write_weights
