"""Adapts a learner to River's policy interface. No other module implements its private members."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import bandit, utils

from stream_bandit.estimators import metric_rewards
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.reports import ArmID, ArmStats, Change
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.policies.state import State


@dataclass(kw_only=True, eq=False, repr=False)
class Policy(Learner, bandit.base.Policy):
    """The base of every policy.

    Parameters
    ----------
    seed
        Makes the choices reproducible.
    reward_range
        The lowest and highest reward, or None to derive them from the rewards.
    minimize
        Whether lower rewards are better, as for costs and latencies.
    clip
        Whether to clip a reward that is out of range, instead of raising `ValueError`.
    burn_in
        The number of rewards that each arm receives before the policy's own rule applies.
    reward_obj
        The metric that scores `update(arm, y_true, y_pred)`. River's model selectors set it.
        Its direction and values override `minimize` and `reward_range`.
    """

    reward_obj: Any = None

    def __post_init__(self) -> None:
        metric_rewards.check_reward_obj(self.reward_obj)
        super().__post_init__()
        if metric_rewards.is_unbounded(self.reward_obj):
            self._set_scale(self._state, self._loss_sign * metric_rewards.INITIAL_RANGE_WIDTH, 0.0)
        elif metric_rewards.is_metric(self.reward_obj):
            self._set_scale(self._state, 0.0, 1.0)

    def update_many(
        self, arms: Sequence[ArmID] | NDArray[Any], rewards: Sequence[float] | NDArray[Any]
    ) -> list[Change]:
        if metric_rewards.is_unbounded(self.reward_obj):
            raise TypeError(
                "a policy that scores a loss learns through update(arm, y_true, y_pred)"
            )
        return super().update_many(arms, rewards)

    def restore(self, data: bytes) -> None:
        super().restore(data)
        self._align_with_metric()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        self._align_with_metric()

    @functools.cached_property
    def _loss_sign(self) -> float:
        return metric_rewards.get_loss_sign(self.reward_obj)

    def _score_prediction(self, arm_id: ArmID, y_true: Any, y_pred: Any) -> float | None:
        sign = self._loss_sign
        loss = metric_rewards.compute_loss(self.reward_obj, sign, y_true, y_pred)
        if loss is None:
            return None
        low, high = (self._low, self._high) if sign > 0 else (-self._high, -self._low)
        if metric_rewards.needs_new_range(loss, low, high):
            self._state.validate_new_arms([arm_id])  # Reject an invalid arm before rescaling.
            best_mean = min((sign * mean for mean in self._get_means().values()), default=loss)
            fitted_range = metric_rewards.fit_range(loss, low, high, best_mean)
            if fitted_range != (low, high):
                low, high = fitted_range
                self._rescale_rewards(sign * high, sign * low)
        return sign * min(loss, high)

    @property
    def _has_automatic_range(self) -> bool:
        return self.reward_range is None and not metric_rewards.is_metric(self.reward_obj)

    def _get_means(self) -> dict[ArmID, float]:
        return {arm: stats.mean for arm, stats in self.arms.items() if stats.mean is not None}

    def _rescale_rewards(self, worst: float, best: float) -> None:
        """Change the scale. A wider one keeps all that was learned."""
        change = ScaleChange.from_scales(self._state.scale, (worst, best))
        if min(change) >= 0 and self._high - self._low > metric_rewards.INITIAL_RANGE_WIDTH:
            self._state.rescale_records(worst, best)
            self._set_scale(self._state, worst, best)
        else:
            self._restart_on_scale(worst, best)

    def _restart_on_scale(self, worst: float, best: float) -> None:
        """Restart on a new scale, with each arm's mean as its only reward to keep the ranking."""
        state = self._state
        regret = self.estimated_regret
        means = self._get_means()
        step = self.step
        state.reset_estimates()
        self._apply_parameters(state)
        self._set_scale(state, worst, best)
        for arm, mean in means.items():
            reward = min(max(mean, self._low), self._high)
            state.rule.learn(state.address, state.index_by_arm[arm], reward)
        state.arms["uncommitted_count"] = 0
        state.header["step"] = step
        state.header["committed_regret"] = regret / abs(best - worst)

    def _reconcile_scale(self, restored: State) -> None:
        if metric_rewards.is_metric(self.reward_obj):
            self._set_scale(restored, *restored.scale)
        else:
            super()._reconcile_scale(restored)

    def _align_with_metric(self) -> None:
        """Reverse a stored scale whose direction contradicts that of `reward_obj`."""
        worst, best = self._state.scale
        if metric_rewards.is_metric(self.reward_obj) and self._loss_sign * (worst - best) < 0:
            self._rescale_rewards(best, worst)

    def __setattr__(self, name: str, value: Any) -> None:
        # Kernels read parameters from the header record, so an assignment must update it too.
        if name in self.__dataclass_fields__ and hasattr(self, "_state"):
            if name not in self._mutable_attributes:
                raise AttributeError(f"{name} cannot change: use clone({{{name!r}: ...}})")
            dataclasses.replace(self, **{name: value})  # Raises if `value` is invalid.
            object.__setattr__(self, name, value)
            self._apply_parameters(self._state)
        else:
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        fields = sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
        non_default_names = [
            field.name for field in fields if np.any(getattr(self, field.name) != field.default)
        ]
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in non_default_names)
        title = f"{self}({arguments})"
        arms = self.arms
        if not arms:
            return title
        rows = [_format_table_row(arm, arms[arm]) for arm in self.ranking]
        headers = ["Arm", "Mean", "Pulls", "Rewards", "Good"]
        columns = [list(column) for column in zip(*rows, strict=True)]
        table = utils.pretty.print_table(headers, columns)
        return f"{title}, episode {self.episode}\n{table}"

    # River's selectors and evaluators read the names below.

    _pull = Learner.pull

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"burn_in", "clip", *self._tunable_parameters}

    @property
    def _n(self) -> int:  # type: ignore[override]
        return self.step

    @property
    def _counts(self) -> Mapping[ArmID, int]:  # type: ignore[override]
        return _RewardCounts(self._state)

    def _best_arm(self, arm_ids: Iterable[ArmID]) -> ArmID:
        scores = self._compute_ranking_scores()
        return max(arm_ids, key=lambda arm: scores.get(arm, -math.inf))


class _RewardCounts(Mapping[ArmID, int]):
    """A live view of each arm's reward count, 0 for an unknown arm, for River's selectors."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __getitem__(self, arm_id: ArmID) -> int:
        index = self._state.index_by_arm.get(arm_id)
        return 0 if index is None else int(self._state.arms["reward_count"].item(index))

    def __iter__(self) -> Iterator[ArmID]:
        return iter(self._state.arm_ids)

    def __len__(self) -> int:
        return len(self._state.arm_ids)


def _format_table_row(arm: ArmID, stats: ArmStats) -> tuple[str, ...]:
    mean = "-" if stats.mean is None else f"{stats.mean:.4g}"
    return str(arm), mean, f"{stats.pulls:,}", f"{stats.rewards:,}", "yes" if stats.good else "no"
