"""ε-greedy."""

from dataclasses import dataclass

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import apply_initial_pulls, find_greedy_arm, get_mean
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.offered_arms import has_many_unoffered_arms
from stream_bandit.policies.randomness import draw_uniform
from stream_bandit.policies.rule import Rule, skip_learning


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    greedy_index = find_greedy_arm(header, arms)
    chosen_index = apply_initial_pulls(header, arms, greedy_index, 1)
    if arms[chosen_index].count > 0 and draw_uniform(header) < header.epsilon:
        return _draw_offered_arm(header, arms)
    return chosen_index


@kernel
def _draw_offered_arm(header: Record, arms: Records) -> int:
    if has_many_unoffered_arms(header):
        return int(arms[int(draw_uniform(header) * header.offered_count)].offered_index)
    while True:
        index = int(draw_uniform(header) * len(arms))
        if arms[index].is_offered:
            return index


@kernel
def _write_weights(
    header: Record, arms: Records, table: Record, table_arms: Records, scratch: Records
) -> None:
    """The arms without a reward count as greedy, so that each is tried."""
    best_mean = get_mean(arms[find_greedy_arm(header, arms)])
    greedy_count = 0.0
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        arm.weight = arm.count == 0 or get_mean(arm) == best_mean
        greedy_count += arm.weight
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        greedy_share = (1 - header.epsilon) * arm.weight / greedy_count
        arm.weight = greedy_share + header.epsilon / header.offered_count


RULE = Rule(
    "epsilon-greedy",
    choose_arm=_choose_arm,
    learn_reward=skip_learning,
    write_weights=_write_weights,
    header_fields=[("epsilon", "f8")],
)


@dataclass(eq=False, repr=False)
class EpsilonGreedyLearner(Learner):
    """Plays each arm once, then the best mean, or with probability `epsilon` a random arm.

    It assumes that the means never change, and its regret grows linearly. `stream_bandit.Policy`
    lists the shared parameters.

    Parameters
    ----------
    epsilon
        The probability of choosing uniformly among the offered arms.

    Examples
    --------
    >>> from stream_bandit import EpsilonGreedy
    >>> policy = EpsilonGreedy(0.1, seed=1)
    >>> for _ in range(100):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.ranking
    ['b', 'a']

    References
    ----------
    Rebeschini, *Algorithmic Foundations of Learning*, lecture 15.
    """

    rule = RULE
    _tunable_parameters = frozenset({"epsilon"})

    epsilon: float = 0.1

    def _build_header_values(self) -> dict[str, float]:
        if not 0 <= self.epsilon <= 1:
            raise ValueError(f"epsilon must lie in [0, 1], not {self.epsilon!r}")
        return {"epsilon": self.epsilon}
