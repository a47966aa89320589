"""Validates arm ids. `1` and `"1"` have the same string form, so a policy may hold only one."""

import operator
import re
from collections.abc import Container, Iterable
from typing import Any

from stream_bandit.policies.reports import ArmID

# What `str` returns for an integer, within the length that `int` always accepts.
_match_integer = re.compile(r"0|-?[1-9][0-9]{0,600}").fullmatch


def find_new_arms(arm_ids: Iterable[Any], known_arms: Container[ArmID]) -> list[ArmID]:
    """The distinct, validated `arm_ids` that are not in `known_arms`, in order."""
    new_arms = {
        arm if type(arm) is str else _normalize_arm(arm): None
        for arm in arm_ids
        if arm not in known_arms
    }
    for arm in new_arms:
        # Most strings are not numbers, and skip the calls.
        if type(arm) is not str or arm.lstrip("-").isdigit():
            check_arm_type(arm, known_arms)
            check_arm_type(arm, new_arms)
    return list(new_arms)


def check_arm_type(arm: object, other_arms: Container[object]) -> None:
    """Raise `ValueError` if `other_arms` holds the string form of `arm`, or its integer form."""
    converted: ArmID
    if isinstance(arm, str) and _match_integer(arm):
        converted = int(arm)
    elif hasattr(arm, "__index__"):
        converted = str(operator.index(arm))
    else:
        return
    if converted in other_arms:
        raise ValueError(
            f"arm {arm!r} ({type(arm).__name__}) and arm {converted!r} "
            f"({type(converted).__name__}) differ only by type: use one type for both"
        )


def _normalize_arm(arm: Any) -> ArmID:
    if isinstance(arm, str):
        return str.__str__(arm)  # Converts a subclass, such as `numpy.str_`, to `str`.
    try:
        return operator.index(arm)
    except TypeError:
        raise TypeError(f"arm {arm!r} is neither a string nor an integer") from None
