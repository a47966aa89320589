"""Copies a policy's records from the layout of format 1 to the current layout.

Fields are matched by name, and a field that format 1 lacks is zero. So a new field needs no change
here, a renamed one needs its new name, and a removed one needs the prefix `removed_`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each field's name and size in bytes, in order. A size that is a multiple of 8 is aligned to 8.
type FieldSizes = dict[str, int]


class Layout(NamedTuple):
    checksum: int
    header_fields: FieldSizes  # Those that follow `_SHARED_HEADER`.
    arm_fields: FieldSizes  # Those that follow `_SHARED_ARM`.


def _list_words(names: str) -> FieldSizes:
    """Return a size of 8 bytes for each of the space-separated `names`."""
    return dict.fromkeys(names.split(), 8)


_SHARED_HEADER = {
    **_list_words("arm_count step pull_number restart_count rng_state burn_in"),
    **_list_words("worst_reward reward_span committed_regret"),
    "split": 40,
    "changed_arm_index": 8,
}
_SHARED_ARM = {
    "is_offered": 1,
    "removed_is_inactive": 1,
    "is_bad": 1,
    **_list_words("pull_count reward_count lifetime_total count total uncommitted_count"),
    **_list_words("pending_count last_pull_number removed_first_pending_pull_number"),
}
_EPISODES_ARM = _list_words("gap obligation check_countdown")
_ADAPTIVE_ARM = {"change_test": 840, **_list_words("level last_good_step last_bad_step")}

LAYOUTS = {
    "adswitch": Layout(
        0xE591FA28,
        _list_words("threshold pooled_variance next_refresh_step"),
        {
            **_EPISODES_ARM,
            **_ADAPTIVE_ARM,
            **_list_words("window_count window_deviations"),
            "is_rising": 1,
            **_list_words("variance lower_bound change_count last_change_step"),
            **_list_words("eviction_threshold peak_level check_rate check_size"),
        },
    ),
    "switching-thompson": Layout(
        0x8B63D134,
        {
            **_list_words("threshold jump_count prior_squared_error next_prior_update_step"),
            **_list_words("base_information_value information_value_per_step"),
        },
        {
            **_ADAPTIVE_ARM,
            "components": 192,
            "noise": 32,
            **_list_words("peak_level last_reward_step jump_count jump_count_at_last_reward"),
            "jitter": 8,
            "needs_probe": 1,
            **_list_words("probe_budget hazard prior_mean prior_concentration"),
            **_list_words("cached_baseline posterior_improvement prior_improvement"),
        },
    ),
    "adswitch-published": Layout(
        0xCCB3B316,
        _list_words("horizon log_horizon c1 episode_length"),
        {
            **_EPISODES_ARM,
            **_list_words("evicted_mean min_check_size lower_bound upper_bound"),
            **_list_words("max_lower_bound min_upper_bound"),
            "window_starts": 2064,
            "hull": 4160,
        },
    ),
    "two-arm-adswitch": Layout(
        0xFEC70C0B,
        {
            **_list_words("horizon log_horizon c1 c2 phase difference check_size check_start_step"),
            "round_differences": 4160,
        },
        {"is_in_pair": 1, **_list_words("sample_count sample_total estimated_mean estimate_count")},
    ),
    "ucb": Layout(0xA8F73F9F, _list_words("exploration"), {}),
    "epsilon-greedy": Layout(0x27EC88DF, _list_words("epsilon"), {}),
    "explore-then-commit": Layout(
        0x3A95BD43, _list_words("pulls_per_arm"), _list_words("exploration_mean exploration_count")
    ),
}


def convert_records(
    policy_name: str, data: bytes, header_type: np.dtype[np.void], arm_type: np.dtype[np.void]
) -> bytes:
    """Return `data` as records of the given types. Raise `ValueError` if its size is invalid."""
    layout = LAYOUTS[policy_name]
    old_header = np.frombuffer(data, _build_opaque_type(_SHARED_HEADER | layout.header_fields), 1)
    old_arm_type = _build_opaque_type(_SHARED_ARM | layout.arm_fields)
    old_arms = np.frombuffer(data[old_header.nbytes :], old_arm_type)
    header = _copy_fields(old_header, header_type)
    arms = _copy_fields(old_arms, arm_type)
    offered_indexes = np.flatnonzero(arms["is_offered"])
    header["offered_count"] = len(offered_indexes)
    arms["offered_index"][: len(offered_indexes)] = offered_indexes
    return header.data.tobytes() + arms.data.tobytes()


def _build_opaque_type(field_sizes: FieldSizes) -> np.dtype[np.void]:
    fields = [
        (name, "u1", (size,)) if size % 8 else (name, "u8", (size // 8,))
        for name, size in field_sizes.items()
    ]
    return np.dtype(fields, align=True)


def _copy_fields(source: NDArray[np.void], record_type: np.dtype[np.void]) -> NDArray[np.void]:
    fields = dict(record_type.fields or {})
    records = np.zeros(len(source), record_type)
    record_bytes = records.view(np.uint8).reshape(len(source), record_type.itemsize)
    for name in source.dtype.names or ():
        if not name.startswith("removed_"):
            field_type, offset, *_ = fields[name]
            field_bytes = source[name].view(np.uint8)
            record_bytes[:, offset : offset + field_type.itemsize] = field_bytes
    return records
