"""Explore, then commit."""

import math
from dataclasses import dataclass

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import apply_initial_pulls, get_mean
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.validation import validate_integer


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    best_index = -1
    best_score = -math.inf
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        arm = arms[index]
        score = arm.exploration_mean if arm.count >= header.pulls_per_arm else -math.inf
        if best_index < 0 or score > best_score:
            best_index = index
            best_score = score
    return apply_initial_pulls(header, arms, best_index, header.pulls_per_arm)


@kernel
def _learn_reward(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    arm = arms[index]
    # The exploration mean is frozen once it covers `pulls_per_arm` rewards.
    if arm.count <= header.pulls_per_arm or arm.exploration_count < header.pulls_per_arm:
        arm.exploration_mean = get_mean(arm)
        arm.exploration_count = arm.count
    return ChangeCause.NONE


def _rescale_fields(header: Records, arms: Records, change: ScaleChange) -> None:
    change.map_means(arms, "exploration_mean")


RULE = Rule(
    "explore-then-commit",
    choose_arm=_choose_arm,
    learn_reward=_learn_reward,
    rescale_fields=_rescale_fields,
    header_fields=[("pulls_per_arm", "i8")],
    arm_fields=[("exploration_mean", "f8"), ("exploration_count", "f8")],
)


@dataclass(eq=False, repr=False)
class ExploreThenCommitLearner(Learner):
    """Plays round-robin until each arm has `pulls_per_arm` rewards, then only the best arm.

    A new arm gets the same exploration phase. While the best arm is not offered, the second best is
    played. `stream_bandit.Policy` lists the shared parameters.

    Parameters
    ----------
    pulls_per_arm
        The number of rewards that estimate the mean of each arm.

    Examples
    --------
    >>> from stream_bandit import ExploreThenCommit
    >>> policy = ExploreThenCommit(10)
    >>> for _ in range(100):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.arms["a"].pulls
    10

    References
    ----------
    Rebeschini, *Algorithmic Foundations of Learning*, lecture 15.
    """

    rule = RULE
    _tunable_parameters = frozenset({"pulls_per_arm"})

    pulls_per_arm: int = 100

    def _build_header_values(self) -> dict[str, float]:
        return {"pulls_per_arm": validate_integer("pulls_per_arm", self.pulls_per_arm, minimum=1)}
