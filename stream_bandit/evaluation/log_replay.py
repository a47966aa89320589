"""Off-policy evaluation: estimates each policy's mean reward from a log of choices.

A policy's choice is held until the policy learns a reward. It learns from a row with that arm with
probability (minimum propensity) / (the row's propensity). This rejection sampling makes every
choice equally likely to get a reward, so the policy behaves as it would online. Every row with the
chosen arm counts towards the estimate, weighted by 1 / propensity.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import bandit

from stream_bandit.evaluation import runner
from stream_bandit.evaluation.intervals import Interval, compute_weighted_interval
from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.arm_ids import check_arm_type
from stream_bandit.policies.reports import ArmID, ChangeCause
from stream_bandit.validation import MAX_MAGNITUDE, validate_integer, validate_numbers

MIN_PROPENSITY = 1e-12
_ROW = build_record_type([("arm", "i8"), ("reward", "f8"), ("is_sampled", "?")])
_CURSOR = build_record_type([("row_index", "i8"), ("choice", "i8")])
_NO_CHOICE = -1


@dataclass(frozen=True)
class Estimate:
    """One policy's mean reward per choice, or None if the log holds none of its choices."""

    reward: Interval | None
    matched: int  # The number of rows with the arm that the policy chose.
    # The number of rewards learned: the length of the equivalent online run.
    learned: int
    # The total weight of the matched rows, divided by the number of rows. Its expectation is 1.
    coverage: float

    @property
    def has_anomalous_coverage(self) -> bool:
        """Whether `coverage` differs from 1 by at least 0.1 plus four standard errors."""
        standard_error = self.coverage / math.sqrt(max(self.matched, 1))
        return abs(self.coverage - 1) >= 0.1 + 4 * standard_error

    @property
    def has_low_coverage(self) -> bool:
        """Whether the log holds too few of the policy's choices for a reliable estimate."""
        return self.coverage < 1 and self.has_anomalous_coverage


@dataclass(frozen=True)
class Replay:
    rows: int
    logged_reward: float
    minimize: bool
    estimates: dict[str, Estimate]

    @property
    def contenders(self) -> list[str]:
        """The policies whose intervals overlap that of the best. One name means a clear winner."""
        bounds = {
            name: self._get_ranking_bounds(estimate) for name, estimate in self.estimates.items()
        }
        best_lower_bound = max(lower_bound for lower_bound, _ in bounds.values())
        return [
            name for name, (_, upper_bound) in bounds.items() if upper_bound >= best_lower_bound
        ]

    @property
    def verdict(self) -> str:
        *others, last = self.contenders
        if others:
            return (
                f"The log is too small to rank {', '.join(others)} and {last}: "
                "any of them could be the best."
            )
        if len(self.estimates) == 1:
            return f"There is no other policy to rank {last} against."
        return f"{last} is the best: its interval is clear of all the others."

    def _get_ranking_bounds(self, estimate: Estimate) -> tuple[float, float]:
        """Return the interval of `estimate`, negated if necessary so that higher is better."""
        if estimate.reward is None or estimate.has_low_coverage:
            return -math.inf, math.inf
        _, low, high = estimate.reward
        return (-high, -low) if self.minimize else (low, high)


def replay(
    arms: Sequence[ArmID],
    rewards: Sequence[float] | NDArray[Any],
    policies: Mapping[str, bandit.base.Policy],
    *,
    propensities: Sequence[float] | NDArray[Any] | None = None,
    minimize: bool = False,
    seed: int = 0,
) -> Replay:
    """Replay a log, in its order, to a clone of each policy.

    A row's propensity is the probability with which the logging policy chose its arm. Without
    them, each arm's frequency in the log is used. With `minimize`, lower rewards rank higher.

    Examples
    --------
    >>> from stream_bandit import UCB, EpsilonGreedy
    >>> policies = {"ucb": UCB(), "uniform": EpsilonGreedy(1.0)}
    >>> replay(["a", "b"] * 500, [0, 1] * 500, policies).verdict
    'ucb is the best: its interval is clear of all the others.'
    """
    if len(arms) == 0 or not policies:
        raise ValueError("replay needs at least one row and one policy")
    for column_name, column in (("rewards", rewards), ("propensities", propensities)):
        if column is not None and len(column) != len(arms):
            raise ValueError(f"got {len(arms)} arms and {len(column)} {column_name}")
    index_by_arm = {arm: index for index, arm in enumerate(dict.fromkeys(arms))}
    for arm in index_by_arm:
        check_arm_type(arm, index_by_arm)
    rows = np.zeros(len(arms), _ROW)
    rows["arm"] = [index_by_arm[arm] for arm in arms]
    rows["reward"] = validate_numbers(rewards, "reward", -MAX_MAGNITUDE, MAX_MAGNITUDE)
    if propensities is None:
        row_propensities = np.bincount(rows["arm"])[rows["arm"]] / len(rows)
    else:
        row_propensities = validate_numbers(propensities, "propensity", MIN_PROPENSITY, 1.0)
    # A child generator, because a synthetic log may have been generated from the same seed.
    [rng] = np.random.default_rng(validate_integer("seed", seed, minimum=0)).spawn(1)
    rows["is_sampled"] = rng.random(len(rows)) * row_propensities < row_propensities.min()
    for name, policy in policies.items():
        runner.validate_policy(name, policy, len(index_by_arm), minimize)
    estimates = {
        name: _estimate_reward(
            runner.clone_with_seed(policy, seed), rows, len(index_by_arm), 1 / row_propensities
        )
        for name, policy in policies.items()
    }
    return Replay(len(rows), float(rows["reward"].mean()), minimize, estimates)


def _estimate_reward(
    policy: bandit.base.Policy, rows: Records, arm_count: int, weights: NDArray[np.float64]
) -> Estimate:
    low, high = rows["reward"].min().item(), rows["reward"].max().item()
    cursor = np.array([(0, _NO_CHOICE)], _CURSOR)
    is_matched = np.zeros(len(rows), bool)
    build_stepper = (
        runner.build_compiled_stepper
        if runner.can_compile(policy, low, high)
        else runner.build_python_stepper
    )
    run_stepper = build_stepper(_replay_rows, policy, arm_count, (cursor, rows, is_matched))
    while cursor["row_index"].item() < len(rows):
        run_stepper()
    rewards = rows["reward"][is_matched]
    weights = weights[is_matched]
    reward = compute_weighted_interval(rewards, weights, low, high) if len(rewards) else None
    learned_count = int(rows["is_sampled"][is_matched].sum())
    return Estimate(reward, len(rewards), learned_count, float(weights.sum() / len(rows)))


@kernel
def _replay_rows(
    pull: Callable[..., int],
    update: Callable[..., ChangeCause],
    header: Record,
    arms: Records,
    cursors: Records,
    rows: Records,
    is_matched: NDArray[np.bool_],
) -> ChangeCause:
    cursor = cursors[0]
    cause = ChangeCause.NONE
    row_index = int(cursor["row_index"])
    choice = int(cursor["choice"])
    while row_index < len(rows) and cause == ChangeCause.NONE:
        if choice == _NO_CHOICE:
            choice = pull(header, arms)
        row = rows[row_index]
        if row["arm"] == choice:
            is_matched[row_index] = True
            if row["is_sampled"]:
                cause = update(header, arms, choice, row["reward"])
                choice = _NO_CHOICE
        row_index += 1
    cursor["row_index"] = row_index
    cursor["choice"] = choice
    return cause
