"""Episodes and change events for the policies that run the variance-aware change test."""

from dataclasses import dataclass

from stream_bandit.detectors import likelihood_ratio
from stream_bandit.detectors.hull import RISES, add_value, are_valid_hulls
from stream_bandit.detectors.likelihood_ratio import (
    Verdict,
    compute_alarm_threshold,
    find_best_split,
    raise_alarm,
    record_external_change,
)
from stream_bandit.jit import Fields, Record, Records, kernel
from stream_bandit.policies import reordering
from stream_bandit.policies.answer_order import may_be_reordered
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.regret_estimate import commit_regret_at_change
from stream_bandit.policies.reports import ArmID, ChangeCause
from stream_bandit.policies.scale_change import ScaleChange

# With fewer rewards the prior may dominate `level`, so the sample mean ranks the arm.
_MIN_REWARDS_FOR_LEVEL = 10

HEADER_FIELDS: Fields = [("threshold", "f8")]
ARM_FIELDS: Fields = [
    ("change_test", likelihood_ratio.CHANGE_TEST),
    # The policy's estimate of the current mean. It may shift before an alarm.
    ("level", "f8"),
    # The steps of the arm's last reward as a GOOD arm, and as a bad arm.
    ("last_good_step", "i8"),
    ("last_bad_step", "i8"),
    *reordering.ARM_FIELDS,
]


def has_valid_hulls(_header: Records, arms: Records) -> bool:
    return are_valid_hulls(arms["change_test"]["hull"])


def rescale_fields(arms: Records, change: ScaleChange) -> None:
    """Transform `ARM_FIELDS`. The change test's scores are invariant to that."""
    change.map_hulls(arms["change_test"]["hull"])
    change.map_levels(arms, "level")


@kernel
def detect_change(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    """Add `reward` to the arm's change test, and return the cause of a new episode, if any.

    After a change, the arm's `count` and `total` cover its rewards since the onset.
    """
    arm = arms[index]
    if arm.is_bad:
        arm.last_bad_step = header.step
    else:
        arm.last_good_step = header.step
    # Split the false-alarm risk half by reward count and half evenly, so that a rarely played arm
    # still has a usable threshold.
    risk_share = 0.5 * (
        arm.reward_count / max(header.step + header.unlearned_count, 1) + 1 / len(arms)
    )
    first_step = arm.change_test.hull.chains[RISES, 0].step
    test = arm.change_test
    add_value(test.hull, reward, header.step)
    score, side, vertex_index = find_best_split(test.hull, header.threshold)
    if score <= header.threshold:
        reordering.clear_suspicion(arm)
        return ChangeCause.NONE
    threshold = compute_alarm_threshold(test.hull, header.threshold, risk_share)
    if may_be_reordered(header, arm):
        side, vertex_index = reordering.find_confirmed_split(header, arm, reward, threshold)
    if score <= threshold or vertex_index == 0:
        return ChangeCause.NONE
    reordering.clear_suspicion(arm)
    verdict = raise_alarm(test, side, vertex_index, header.split)
    mean_reward_interval = (header.split.onset_step - first_step) / header.split.n_before
    commit_regret_at_change(header, arms, index, mean_reward_interval / 2)
    if verdict == Verdict.DUPLICATE_ALARM:
        return ChangeCause.NONE
    header.changed_arm_index = index
    for other_index in range(len(arms)):
        if other_index != index:
            record_external_change(arms[other_index].change_test, header.split.onset_step)
    return ChangeCause.BAD_ARM if _was_bad_at_onset(arm, header.split) else ChangeCause.GOOD_ARM


@kernel
def _was_bad_at_onset(arm: Record, split: Record) -> bool:
    """Whether the arm was bad at the onset. The change may have altered its status since."""
    if split.mean_after > split.mean_before:
        return bool(arm.last_bad_step >= split.onset_step)
    return bool(arm.last_good_step < split.onset_step)


@dataclass(kw_only=True, eq=False, repr=False)
class AdaptiveLearner(Learner):
    """The base of the policies that begin a new episode when an arm's mean changes."""

    false_alarm_risk: float = likelihood_ratio.DEFAULT_FALSE_ALARM_RISK

    def _build_header_values(self) -> dict[str, float]:
        return {"threshold": likelihood_ratio.compute_threshold(self.false_alarm_risk)}

    def _compute_ranking_scores(self) -> dict[ArmID, float]:
        state = self._state
        arms = state.arms
        rows = zip(state.arm_ids, arms["count"].tolist(), arms["level"].tolist(), strict=True)
        levels = {arm: level for arm, count, level in rows if count >= _MIN_REWARDS_FOR_LEVEL}
        return super()._compute_ranking_scores() | levels
