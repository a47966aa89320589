"""Runs a loop of pulls and updates: compiled for this package's policies, in Python for others.

A loop is a kernel `loop(pull, update, header, arms, *data)`. It keeps its position in `data`, and
returns early with the `ChangeCause` if `update` began an episode. The types in `data` must be the
same at every use, since a loop is compiled once for each rule.

A stepper is a function without arguments that runs a loop until it returns.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import numba
from river import bandit

from stream_bandit.estimators.base import Policy
from stream_bandit.jit import compile_entry_point, view_record, view_records
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule

type Loop = Callable[..., ChangeCause]

_COMPILE_LOCK = threading.Lock()
_ENTRY_POINTS: dict[tuple[Loop, Rule], Callable[..., int]] = {}


def validate_policy(name: str, policy: object, arm_count: int, minimize: bool) -> None:
    """Raise `TypeError` or `ValueError` if `policy` cannot be evaluated on this problem."""
    if not isinstance(policy, bandit.base.Policy):
        raise TypeError(f"{name} must be an instance of a River bandit policy, not {policy!r}")
    if isinstance(policy, bandit.base.ContextualPolicy):
        raise TypeError(f"{name} needs a context, which evaluation does not provide")
    if isinstance(policy, Policy) and policy.minimize != minimize:
        direction = "lower" if minimize else "higher"
        raise ValueError(
            f"{name} has minimize={policy.minimize}, but {direction} rewards are better"
        )
    if isinstance(policy, Policy) and arm_count > policy.max_offered_arms:
        raise ValueError(
            f"{name} takes at most {policy.max_offered_arms:,} arms, not {arm_count:,}"
        )


def clone_with_seed(policy: bandit.base.Policy, seed: int) -> bandit.base.Policy:
    """Return a clone of `policy`, with `seed` if its constructor accepts one."""
    return policy.clone({"seed": seed} if _accepts_seed(type(policy)) else {})


@functools.cache
def _accepts_seed(policy_class: type) -> bool:
    return "seed" in inspect.signature(policy_class).parameters


def can_compile(policy: bandit.base.Policy, low: float, high: float) -> bool:
    """Whether the kernels alone reproduce `pull` and `update` for rewards in [low, high]."""
    return (
        isinstance(policy, Policy)
        and (type(policy).pull, type(policy).update) == (Policy.pull, Policy.update)
        and policy._low <= low <= high <= policy._high
    )


def build_python_stepper(
    loop: Loop, policy: bandit.base.Policy, arm_count: int, data: tuple[Any, ...]
) -> Callable[[], object]:
    """Return a stepper that interprets `loop`, passing `policy` as `header`."""
    return functools.partial(loop, _pull_arm, _update_policy, policy, list(range(arm_count)), *data)


def build_compiled_stepper(
    loop: Loop, policy: Any, arm_count: int, data: tuple[Any, ...]
) -> Callable[[], object]:
    """Return a compiled stepper, which releases the GIL. `can_compile` must be true."""
    policy.offer_arms(range(arm_count))
    key = loop, policy.rule
    with _COMPILE_LOCK:
        if key not in _ENTRY_POINTS:
            _ENTRY_POINTS[key] = _compile_loop(*key, numba.typeof(data))
    run_loop = _ENTRY_POINTS[key]
    state = policy._state

    def run_stepper() -> None:
        state.last_cause = run_loop(state.address, data)
        if state.last_cause:
            policy.record_change()

    return run_stepper


def _pull_arm(policy: bandit.base.Policy, arms: list[Any]) -> Any:
    return policy.pull(arms)


def _update_policy(policy: Any, _arms: list[Any], arm: int, reward: float) -> ChangeCause:
    policy.update(int(arm), float(reward))
    if isinstance(policy, Policy) and policy.drift_detected:
        return ChangeCause(policy._state.last_cause)
    return ChangeCause.NONE


def _compile_loop(loop: Loop, rule: Rule, data_type: Any) -> Callable[..., int]:
    header_type, arm_type, header_size = rule.layout
    pull = rule.pull_kernel
    update = rule.update_kernel

    def run_loop(address: int, data: tuple[Any, ...]) -> int:
        header = view_record(address, header_type)
        arms = view_records(address + header_size, header.arm_count, arm_type)
        return loop(pull, update, header, arms, *data).value

    signature = numba.int64(numba.int64, data_type)
    return compile_entry_point(
        run_loop, signature, variant=f"{loop.__name__}_{rule.name}", nogil=True
    )
