"""Immutable statistics. They share nothing with the engine, so any thread may read them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

import msgspec

from stream_bandit.policies.reports import Change

if TYPE_CHECKING:
    from stream_bandit.engine.bandit import Bandit
    from stream_bandit.policies.learner import Learner

_EMPTY_MAPPING: Mapping[str, float] = MappingProxyType({})


class ArmStats(msgspec.Struct, frozen=True, gc=False):
    choice_count: int = 0
    reward_count: int = 0
    reward_sum: float = 0.0
    pseudo_regret: float = 0.0
    mean: float | None = None  # Since the arm's last change. None without a reward.
    is_good: bool | None = None  # None until the policy has seen the arm.


class BanditStats(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    name: str
    policy_name: str  # As in the `policy` setting.
    policy_class_name: str
    minimize: bool
    worst_reward: float
    step: int
    episode: int
    episode_length: int  # In rewards.
    episode_start: float | None  # In event time. None if events have no timestamps.
    recent_changes: tuple[Change, ...]
    change_counts: Mapping[str, int]  # By test name.
    unanswered_count: int
    estimated_regret: float
    regret: float | None  # None unless events have `means`.
    arms: Mapping[str, ArmStats]
    active_arms: tuple[str, ...]  # Those that a request without `arms` can get.
    retired_arms: ArmStats = ArmStats()  # The summed counts of the arms that have left `arms`.

    @property
    def pseudo_regret(self) -> float | None:
        if self.regret is None:
            return None
        return sum(arm.pseudo_regret for arm in (*self.arms.values(), self.retired_arms))


class EngineStats(msgspec.Struct, frozen=True, kw_only=True):
    bandit_count: int
    accepted_count: int  # Includes early outcomes, which may be rejected later.
    rejected_counts: Mapping[str, int]  # By reason.
    # The `unmatched` rejections since the restore, of outcomes that an earlier run accepted.
    restored_unmatched_count: int
    open_choice_count: int
    early_outcome_count: int
    closed_early_count: int  # By `max_open_choices`.


def read_policy_stats(name: str, policy: Learner, bandit: Bandit | None = None) -> BanditStats:
    """Read a policy, and the counters of the engine's `bandit` if it belongs to one."""
    regret_by_arm = (bandit and bandit.pseudo_regret_by_arm) or _EMPTY_MAPPING
    active_arms = bandit.arms if bandit else ()
    arms = {}
    for arm_id, arm in policy.arms.items():
        regret = regret_by_arm.get(str(arm_id), 0.0)
        arms[str(arm_id)] = ArmStats(arm.pulls, arm.rewards, arm.total, regret, arm.mean, arm.good)
    for arm_name in active_arms:
        if arm_name not in arms:
            arms[arm_name] = ArmStats()
    evicted = policy.evicted_arms
    evicted_regret = sum(regret for arm, regret in regret_by_arm.items() if arm not in arms)
    step = policy.step
    changes = policy.changes
    return BanditStats(
        name=name,
        policy_name=policy.rule.name,
        policy_class_name=str(policy),
        minimize=policy.minimize,
        worst_reward=bandit.state.scale[0] if bandit else 0.0,
        step=step,
        episode=policy.episode,
        episode_length=step - (changes[-1].step if changes else 0),
        episode_start=(bandit and bandit.episode_start) or None,
        recent_changes=changes,
        change_counts=MappingProxyType(dict((bandit and bandit.change_counts) or ())),
        unanswered_count=bandit.unanswered_count if bandit else 0,
        estimated_regret=policy.estimated_regret,
        regret=bandit.regret if bandit and regret_by_arm else None,
        arms=MappingProxyType(arms),
        active_arms=active_arms,
        retired_arms=ArmStats(evicted.pulls, evicted.rewards, evicted.total, evicted_regret),
    )
