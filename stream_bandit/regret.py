"""Regret against known means, for the engine and the simulator."""

from stream_bandit.jit import kernel


@kernel
def compute_step_regret(best_mean: float, played_mean: float, reward: float) -> tuple[float, float]:
    """Return one step's pseudo-regret and switching regret. Higher rewards are better.

    An arm's share of the pseudo-regret is the sum over the steps at which it was played.
    """
    return best_mean - played_mean, best_mean - reward
