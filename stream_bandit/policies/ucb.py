"""The upper confidence bound policy."""

import math
from dataclasses import dataclass

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import (
    apply_initial_pulls,
    estimate_pending_count,
    get_mean,
    is_preferred,
)
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.rule import Rule, skip_learning
from stream_bandit.validation import validate_positive


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    radius_factor = header.exploration * math.log(max(header.step, 1)) / 2
    best_index = -1
    best_bound = -math.inf
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        arm = arms[index]
        # Pending pulls narrow the bound, which spreads a burst of pulls over several arms.
        bound = get_mean(arm) + math.sqrt(
            radius_factor / max(arm.count + estimate_pending_count(header, arm), 1)
        )
        if is_preferred(arms, index, bound, best_index, best_bound):
            best_index = index
            best_bound = bound
    return apply_initial_pulls(header, arms, best_index, 1)


RULE = Rule(
    "ucb", choose_arm=_choose_arm, learn_reward=skip_learning, header_fields=[("exploration", "f8")]
)


@dataclass(eq=False, repr=False)
class UCBLearner(Learner):
    """Plays each arm once, then the largest mean + √(exploration · log(t − 1) / (2 · count)).

    It assumes that the means never change. `stream_bandit.Policy` lists the shared parameters.

    Parameters
    ----------
    exploration
        Scales the confidence radius. Above 1, regret grows as log T.

    Examples
    --------
    >>> from stream_bandit import UCB
    >>> policy = UCB()
    >>> for _ in range(100):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.arms["b"].pulls
    96

    References
    ----------
    Rebeschini, *Algorithmic Foundations of Learning*, lecture 15.
    """

    rule = RULE
    _tunable_parameters = frozenset({"exploration"})

    exploration: float = 2.0

    def _build_header_values(self) -> dict[str, float]:
        return {"exploration": validate_positive("exploration", self.exploration)}
