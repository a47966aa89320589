"""The base class of the policies. The service uses it directly, as River is slow to import."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stream_bandit.policies import automatic_range
from stream_bandit.policies.arm_ids import check_arm_type
from stream_bandit.policies.batch_indexes import resolve_arm_indexes
from stream_bandit.policies.randomness import derive_rng_state
from stream_bandit.policies.report_builders import build_arm_stats, build_change
from stream_bandit.policies.reports import ArmID, ArmStats, Change, ChangeCause, EvictedArms
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.state import MAX_ARMS, State
from stream_bandit.storage import codec
from stream_bandit.storage.errors import StateError
from stream_bandit.storage.formats import SNAPSHOT
from stream_bandit.validation import (
    MAX_MAGNITUDE,
    is_number,
    to_float,
    validate_integer,
    validate_numbers,
    validate_reward_range,
)

MAX_RETAINED_CHANGES = 20
_RANGE_ADVICE = ": pass reward_range=None, or declare a reward_range that includes it"
_ABSENT: Any = object()
# Entry points return plain integers, which compare faster than enum members.
_NO_CHANGE = ChangeCause.NONE.value


@dataclass(kw_only=True, eq=False, repr=False)
class Learner:
    """A rule with its parameters and state. `stream_bandit.Policy` describes the parameters."""

    rule: ClassVar[Rule]
    max_offered_arms: ClassVar[int] = MAX_ARMS
    # The policy's own parameters that may be assigned after construction.
    _tunable_parameters: ClassVar[frozenset[str]] = frozenset()

    seed: int | None = None
    reward_range: tuple[float, float] | None = (0.0, 1.0)
    minimize: bool = False
    clip: bool = False
    burn_in: int = 0

    def __post_init__(self) -> None:
        state = State(self.rule)
        if self.reward_range is None:
            low, high = automatic_range.INITIAL_RANGE
            state.header["provisional_count"] = automatic_range.PROVISIONAL_REWARD_COUNT
        else:
            low, high = validate_reward_range(self.reward_range)
        state.header["rng_state"] = derive_rng_state(self.seed)
        self._apply_parameters(state)
        self._set_scale(state, *((high, low) if self.minimize else (low, high)))
        self._state = state

    def _build_header_values(self) -> dict[str, float]:
        """Validate the policy's own parameters, and return the header fields that they set."""
        return {}

    def pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        """Choose one of `arm_ids`."""
        state = self._state
        if type(arm_ids) is not type(state.offered_arms) or arm_ids != state.offered_arms:
            self.offer_arms(arm_ids)
        return state.arm_ids[state.rule.pull(state.address)]

    def update(self, arm_id: ArmID, reward: Any, y_pred: Any = _ABSENT) -> None:
        """Learn an arm's reward, or with a metric as `reward_obj`, its `y_true` and `y_pred`."""
        state = self._state
        try:
            is_fast_path = y_pred is _ABSENT and self._low <= reward <= self._high
            index = state.index_by_arm[arm_id]
        except KeyError, TypeError:
            is_fast_path = False
        if not is_fast_path:
            if y_pred is not _ABSENT:
                reward = self._score_prediction(arm_id, reward, y_pred)
            if reward is None and y_pred is not _ABSENT:
                state.last_cause = _NO_CHANGE
                return
            index, reward = self._prepare_update(arm_id, reward)
        state.last_cause = cause = state.rule.update(state.address, index, reward)
        if cause:
            self.record_change()

    def update_many(
        self, arms: Sequence[ArmID] | NDArray[Any], rewards: Sequence[float] | NDArray[Any]
    ) -> list[Change]:
        """Equivalent to a loop over `update`, but validates first. Returns the changes."""
        if len(arms) != len(rewards):
            raise ValueError(f"got {len(arms)} arms and {len(rewards)} rewards")
        values = self._validate_rewards(rewards)
        state = self._state
        arm_indexes, new_arms = resolve_arm_indexes(state, arms)
        if len(state.arm_ids) + len(new_arms) > MAX_ARMS:
            arm_ids = state.arm_ids + new_arms
            return self._update_with_evictions([arm_ids[index] for index in arm_indexes], values)
        changes = []
        next_index = 0
        remaining_new_arms = iter(new_arms)
        while next_index < len(values):
            # The kernel stops before a new arm or a reward out of bounds, and after each change.
            if arm_indexes[next_index] == len(state.arm_ids):
                state.add_arms([next(remaining_new_arms)])
            self.fit_range(values.item(next_index))
            next_index, state.last_cause = state.rule.update_many(
                state.address, arm_indexes, values, next_index, self._low, self._high
            )
            if state.last_cause:
                changes.append(self.record_change())
        return changes

    def fit_range(self, reward: float) -> float:
        """Extend an automatic range for `reward`, or apply `clip`. Return the value to learn.

        Call it once for each reward outside `reward_bounds`. An invalid one raises `ValueError`.
        """
        if self._low <= reward <= self._high:
            return reward
        reward = self._validate_reward(reward)
        if not self._has_automatic_range:
            return reward
        state = self._state
        automatic_range.extend_range(state, reward)
        self._cache_automatic_bounds(state)
        low, high = sorted(state.scale)
        return min(max(reward, low), high)

    def count_only(self, arm_id: ArmID, reward: float) -> None:
        """Add a reward that predates a change to the lifetime counts, but not to the estimates."""
        index, reward = self._prepare_update(arm_id, reward)
        state = self._state
        state.last_cause = _NO_CHANGE
        state.rule.count_only(state.address, index, reward)

    def retire(self, arm_id: ArmID) -> None:
        """Delete an arm and free its memory. Omitting it from `pull` would keep its state."""
        state = self._state
        if arm_id not in state.index_by_arm:
            check_arm_type(arm_id, state.index_by_arm)
            raise ValueError(f"unknown arm {arm_id!r}")
        regret_before = self.estimated_regret
        state.remove_arm(arm_id)
        removed_regret = max(regret_before - self.estimated_regret, 0.0)
        state.header["committed_regret"] += removed_regret / abs(state.header["reward_span"].item())

    @property
    def reward_bounds(self) -> tuple[float, float]:
        """The lowest and highest reward that need no change of range.

        An automatic range reports (0, 0) until its second nonzero reward.
        """
        return self._low, self._high

    @property
    def drift_detected(self) -> bool:
        """True just after the update that began an episode."""
        return self._state.last_cause != _NO_CHANGE

    @property
    def episode(self) -> int:
        changes = self._state.changes
        return changes[-1].episode if changes else 1

    @property
    def changes(self) -> tuple[Change, ...]:
        """The last 20 changes, oldest first."""
        return self._state.changes

    @property
    def last_change(self) -> Change | None:
        return self.changes[-1] if self.changes else None

    @property
    def step(self) -> int:
        """The number of rewards learned."""
        step: int = self._state.header["step"].item()
        return step

    @property
    def estimated_regret(self) -> float:
        """The cumulative regret against the best arm, estimated from the rewards alone."""
        return self.rule.estimate_regret(self._state.address)

    @property
    def arms(self) -> dict[ArmID, ArmStats]:
        return build_arm_stats(self._state)

    @property
    def evicted_arms(self) -> EvictedArms:
        """The summed lifetime counts of the arms that were evicted at the arm limit."""
        header = self._state.header
        return EvictedArms(
            header["evicted_pull_count"].item(),
            header["evicted_reward_count"].item(),
            header["evicted_total"].item(),
        )

    @property
    def ranking(self) -> list[ArmID]:
        """The arms from best to worst, by their current means."""
        scores = self._compute_ranking_scores()
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def snapshot(self) -> bytes:
        """Serialize the learned state. The parameters are not included."""
        return codec.write_record(self._state.dump_snapshot())

    def restore(self, data: bytes) -> None:
        """Replace the learned state with a snapshot. The policy keeps its own parameters."""
        state = State(self.rule)
        state.load_snapshot(SNAPSHOT.read_record(data))
        self._reconcile_scale(state)
        self._apply_parameters(state)
        self._state = state

    # The engine uses these, as it passes pending choices to the kernels itself.

    @property
    def state(self) -> State:
        return self._state

    def find_or_add_arm(self, arm_id: ArmID) -> int:
        """Return the index of the arm's record."""
        state = self._state
        if arm_id not in state.index_by_arm:
            state.add_arms(state.validate_new_arms([arm_id]))
        return state.index_by_arm[arm_id]

    def _reconcile_scale(self, restored: State) -> None:
        """Raise `StateError` unless `restored` has this policy's reward range and direction."""
        scale = restored.scale
        expected_scale = self._state.scale
        if self._has_automatic_range:
            _check_direction(scale, self.minimize)
            self._cache_automatic_bounds(restored)
        elif scale != expected_scale:
            raise StateError(
                f"the snapshot's rewards run from {scale[0]:g} (worst) to {scale[1]:g} (best), "
                f"but this policy's run from {expected_scale[0]:g} to {expected_scale[1]:g}"
            )

    def offer_arms(self, arm_ids: Iterable[ArmID]) -> None:
        if isinstance(arm_ids, str):
            raise TypeError(f"expected a sequence of arms, not the string {arm_ids!r}")
        state = self._state
        offered_arms = list(arm_ids)
        if not offered_arms:
            raise ValueError("there are no arms to choose from")
        if (
            len(offered_arms) > self.max_offered_arms
            and len(set(offered_arms)) > self.max_offered_arms
        ):
            raise ValueError(f"{self} chooses among at most {self.max_offered_arms:,} arms")
        state.set_offered_arms(offered_arms)
        # A list is copied, because the caller may modify it between pulls.
        state.offered_arms = arm_ids if type(arm_ids) in (range, tuple) else offered_arms

    def _score_prediction(self, arm_id: ArmID, y_true: Any, y_pred: Any) -> float | None:
        raise TypeError("only a River policy scores predictions")

    def _prepare_update(self, arm_id: ArmID, reward: Any) -> tuple[int, float]:
        """The slow path of `update`: validate the reward and the arm, then add the arm if new."""
        if not is_number(reward):
            raise TypeError(f"reward {reward!r} for arm {arm_id!r} is not a number")
        value = self._validate_reward(to_float(reward), f" for arm {arm_id!r}")
        index = self.find_or_add_arm(arm_id)
        # The lifetime total includes all of an outlier. The kernel clips what it learns.
        self.fit_range(value)
        return index, value

    def _update_with_evictions(
        self, arm_ids: list[ArmID], rewards: NDArray[np.float64]
    ) -> list[Change]:
        """The slow path of `update_many`, for a batch whose new arms exceed the arm limit."""
        if len(set(arm_ids)) > MAX_ARMS:
            raise ValueError(f"one call may name at most {MAX_ARMS:,} arms")
        state = self._state
        protected_indexes = state.find_indexes(arm_ids)
        changes = []
        for arm_id, reward in zip(arm_ids, rewards.tolist(), strict=True):
            if arm_id not in state.index_by_arm:
                state.add_arms([arm_id], protected_indexes)
            self.update(arm_id, reward)
            if state.last_cause:
                changes.append(state.changes[-1])
        return changes

    def _validate_reward(self, reward: float, context: str = "") -> float:
        """Return `reward`, clipped under `clip`. `context` follows it in an error message."""
        if self._has_automatic_range:
            low, high = -MAX_MAGNITUDE, MAX_MAGNITUDE
        else:
            low, high = self._low, self._high
            if self.clip and not math.isnan(reward):
                reward = min(max(reward, low), high)
        if not low <= reward <= high:
            advice = _RANGE_ADVICE if abs(reward) <= MAX_MAGNITUDE else ""
            raise ValueError(f"reward {reward!r}{context} is outside [{low:g}, {high:g}]{advice}")
        return reward

    def _validate_rewards(self, rewards: Sequence[float] | NDArray[Any]) -> NDArray[np.float64]:
        if self._has_automatic_range:
            return validate_numbers(rewards, "reward", -MAX_MAGNITUDE, MAX_MAGNITUDE)
        if self.clip:
            values = validate_numbers(rewards, "reward", -math.inf, math.inf)
            return values.clip(self._low, self._high)
        return validate_numbers(rewards, "reward", self._low, self._high, _RANGE_ADVICE)

    @property
    def _has_automatic_range(self) -> bool:
        return self.reward_range is None

    def _cache_automatic_bounds(self, state: State) -> None:
        is_provisional = state.header["provisional_count"].item() > 0
        self._low, self._high = (0.0, 0.0) if is_provisional else sorted(state.scale)

    def _set_scale(self, state: State, worst: float, best: float) -> None:
        state.set_scale(worst, best)
        self._low, self._high = min(worst, best), max(worst, best)
        if self._has_automatic_range:
            self._cache_automatic_bounds(state)

    def _apply_parameters(self, state: State) -> None:
        """Validate the parameters and write them to the header record, where kernels read them."""
        fields = {
            "burn_in": validate_integer("burn_in", self.burn_in, minimum=0),
            **self._build_header_values(),
        }
        header = state.header
        for name, value in fields.items():
            header[name] = value

    def record_change(self) -> Change:
        state = self._state
        change = build_change(state)
        state.changes = (*state.changes[1 - MAX_RETAINED_CHANGES :], change)
        return change

    def _compute_ranking_scores(self) -> dict[ArmID, float]:
        """Return the value by which each arm is ranked."""
        state = self._state
        arms = state.arms
        rows = zip(state.arm_ids, arms["count"].tolist(), arms["total"].tolist(), strict=True)
        return {arm: total / count if count else -math.inf for arm, count, total in rows}

    def __str__(self) -> str:
        return type(self).__name__.removesuffix("Learner")


def _check_direction(scale: tuple[float, float], minimize: bool) -> None:
    worst, best = scale
    if not (worst > best if minimize else worst < best) or not math.isfinite(best - worst):
        raise StateError(
            f"the snapshot's rewards run from {worst:g} (worst) to {best:g} (best), "
            f"but this policy has minimize={minimize}"
        )
