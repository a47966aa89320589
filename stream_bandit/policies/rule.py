"""Declares a policy's record types and kernels, and compiles its entry points."""

import functools
import importlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.jit import (
    Fields,
    Record,
    Records,
    build_record_type,
    compile_entry_point,
    kernel,
    view_record,
    view_records,
)
from stream_bandit.policies import arm_statistics, eviction, offered_arms, regret_estimate
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.policies.shared_steps import (
    ChooseKernel,
    LearnKernel,
    build_learn_kernel,
    build_pull_kernel,
    build_update_kernel,
    count_without_learning,
)


class Rule:
    """A policy's record types and kernels. All-zero records must be a valid initial state.

    `choose_arm(header, arms)` returns the index of an offered arm.

    `learn_reward(header, arms, index, reward)` runs after the scaled reward has been added to the
    arm's statistics, and returns a `ChangeCause`.

    `write_weights(header, arms, table, table_arms, scratch)` sets each offered arm's `weight`, from
    which the service draws. Without it, the service uses `choose_arm`, with a propensity of 1.

    `is_valid_state(header, arms)` checks each stored field that kernels use as an index or a loop
    bound.

    `rescale_fields(header, arms, change)` transforms the rule's own fields that are in units of the
    scaled reward, when the reward range grows.

    Assign the rule to `RULE` in the module that defines `choose_arm`: pickles look it up there.
    """

    def __init__(
        self,
        name: str,
        *,
        choose_arm: ChooseKernel,
        learn_reward: LearnKernel,
        write_weights: Callable[..., None] | None = None,
        header_fields: Fields | None = None,
        arm_fields: Fields | None = None,
        is_valid_state: Callable[[Records, Records], bool] = lambda _header, _arms: True,
        rescale_fields: Callable[[Records, Records, ScaleChange], None] = lambda *_: None,
    ) -> None:
        self.name = name
        self.is_valid_state = is_valid_state
        self.rescale_fields = rescale_fields
        self.header_type = build_record_type(arm_statistics.HEADER_FIELDS + (header_fields or []))
        self.arm_type = build_record_type(arm_statistics.ARM_FIELDS + (arm_fields or []))
        self.layout = self.header_type, self.arm_type, self.header_type.itemsize
        self.header_offsets = _get_field_offsets(self.header_type)
        self.arm_offsets = _get_field_offsets(self.arm_type)
        self.layout_checksum = _compute_layout_checksum(self.header_type, self.arm_type)
        self._module_name = choose_arm.__module__
        self.pull_kernel = self.register_kernel(build_pull_kernel(choose_arm))
        self.learn_kernel = self.register_kernel(build_learn_kernel(learn_reward))
        self.update_kernel = self.register_kernel(build_update_kernel(self.learn_kernel))
        self.weights_kernel = write_weights and self.register_kernel(write_weights)

    def register_kernel[Function: Callable[..., Any]](self, function: Function) -> Function:
        """Make `function` pickle as a reference to this rule, for numba's cache key."""
        attribute_name = f"_{function.__name__}_kernel"
        setattr(self, attribute_name, function)
        function.__module__ = self._module_name
        function.__qualname__ = f"RULE.{attribute_name}"
        return function

    def __reduce__(self) -> tuple[Callable[[str], Rule], tuple[str]]:
        return _rule_of, (self._module_name,)

    @functools.cached_property
    def pull(self) -> Callable[[int], int]:
        header_type, arm_type, header_size = self.layout
        pull_kernel = self.pull_kernel

        def pull(address: int) -> int:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            return pull_kernel(header, arms)

        return compile_entry_point(pull, "i8(i8)", variant=self.name)

    @functools.cached_property
    def update(self) -> Callable[[int, int, float], int]:
        header_type, arm_type, header_size = self.layout
        update_kernel = self.update_kernel

        def update(address: int, index: int, reward: float) -> int:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            return update_kernel(header, arms, index, reward).value

        return compile_entry_point(update, "i8(i8, i8, f8)", variant=self.name)

    @functools.cached_property
    def learn(self) -> Callable[[int, int, float], int]:
        header_type, arm_type, header_size = self.layout
        learn_kernel = self.learn_kernel

        def learn(address: int, index: int, reward: float) -> int:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            return learn_kernel(header, arms, index, reward).value

        return compile_entry_point(learn, "i8(i8, i8, f8)", variant=self.name)

    @functools.cached_property
    def update_many(
        self,
    ) -> Callable[
        [int, NDArray[np.int64], NDArray[np.float64], int, float, float], tuple[int, int]
    ]:
        """Learns the reward at `next_index`, and continues until the caller is needed.

        That is after a change, or before a new arm or a reward outside [`low`, `high`].
        """
        header_type, arm_type, header_size = self.layout
        update_kernel = self.update_kernel

        def update_many(
            address: int,
            arm_indexes: NDArray[np.int64],
            rewards: NDArray[np.float64],
            next_index: int,
            low: float,
            high: float,
        ) -> tuple[int, int]:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            while True:
                cause = update_kernel(header, arms, arm_indexes[next_index], rewards[next_index])
                next_index += 1
                if (
                    cause != ChangeCause.NONE
                    or next_index == len(arm_indexes)
                    or arm_indexes[next_index] >= len(arms)
                    or not low <= rewards[next_index] <= high
                ):
                    return next_index, cause.value

        signature = "UniTuple(i8, 2)(i8, i8[::1], f8[::1], i8, f8, f8)"
        return compile_entry_point(update_many, signature, variant=self.name)

    @functools.cached_property
    def count_only(self) -> Callable[[int, int, float], None]:
        header_type, arm_type, header_size = self.layout

        def count_only(address: int, index: int, reward: float) -> None:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            count_without_learning(header, arms[index], reward)

        return compile_entry_point(count_only, "void(i8, i8, f8)", variant=self.name)

    @functools.cached_property
    def write_offered_list(self) -> Callable[[int, NDArray[np.int64]], None]:
        header_type, arm_type, header_size = self.layout

        def write_offered_list(address: int, indexes: NDArray[np.int64]) -> None:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            offered_arms.write_offered_list(header, arms, indexes)

        return compile_entry_point(write_offered_list, "void(i8, i8[::1])", variant=self.name)

    @functools.cached_property
    def record_eviction(self) -> Callable[[int, int], None]:
        header_type, arm_type, header_size = self.layout

        def record_eviction(address: int, index: int) -> None:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            eviction.record_eviction(header, arms, index)

        return compile_entry_point(record_eviction, "void(i8, i8)", variant=self.name)

    @functools.cached_property
    def estimate_regret(self) -> Callable[[int], float]:
        header_type, arm_type, header_size = self.layout

        def estimate_regret(address: int) -> float:
            header = view_record(address, header_type)
            arms = view_records(address + header_size, header.arm_count, arm_type)
            return float(
                regret_estimate.estimate_scaled_regret(header, arms) * abs(header.reward_span)
            )

        return compile_entry_point(estimate_regret, "f8(i8)", variant=self.name)


def _rule_of(module: str) -> Rule:
    """Load the rule of a pickled policy. Released pickles name this function."""
    rule: Rule = importlib.import_module(module).RULE
    return rule


def _get_field_offsets(record_type: np.dtype[np.void]) -> dict[str, int]:
    return {name: field[1] for name, field in (record_type.fields or {}).items()}


def _compute_layout_checksum(*record_types: np.dtype[np.void]) -> int:
    """Identify the fields' types and offsets. Renaming a field leaves the checksum unchanged."""

    def remove_names(fields: Any) -> Any:
        if isinstance(fields, str):
            return fields
        return [(remove_names(field_type), *shape) for _name, field_type, *shape in fields]

    return zlib.crc32(repr([remove_names(dtype.descr) for dtype in record_types]).encode())


@kernel
def skip_learning(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    """The `learn_reward` kernel of a policy that needs only the shared arm statistics."""
    return ChangeCause.NONE
