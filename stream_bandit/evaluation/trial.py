"""One run of one policy in one scenario."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray
from river import bandit

from stream_bandit.estimators.base import Policy
from stream_bandit.evaluation import runner
from stream_bandit.evaluation.scenario import BETA_CONCENTRATION, Scenario
from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.reports import Change, ChangeCause
from stream_bandit.regret import compute_step_regret

MAX_CURVE_POINTS = 500
# The number of steps between progress reports.
_COMPILED_BATCH_STEPS = 1_000_000
_PYTHON_BATCH_STEPS = 10_000

_CURSOR = build_record_type(
    [
        ("step", "i8"),
        ("stop_step", "i8"),
        ("segment_index", "i8"),
        ("stride", "i8"),  # The number of steps between points of the curve.
        ("is_beta", "?"),
        ("switching_regret", "f8"),
    ]
)
_SEGMENT = build_record_type([("end_step", "i8"), ("best_mean", "f8")])
_DELAYED_REWARD = build_record_type([("arm", "i8"), ("reward", "f8")])


@dataclass(frozen=True, eq=False)
class Run:
    """The results of one run. Arms are indexed as in the scenario."""

    seed: int
    regret_by_arm: NDArray[np.float64]
    # The cumulative pseudo-regret at each step in `compute_curve_steps(horizon)`.
    curve: NDArray[np.float64]
    switching_regret: float
    estimated_regret: float | None  # None for a policy that makes no estimate.
    changes: list[Change]

    @property
    def pseudo_regret(self) -> float:
        return float(self.regret_by_arm.sum())


def compute_curve_steps(horizon: int) -> NDArray[np.int64]:
    """Return the steps after which a run's curve is recorded. The last is `horizon`."""
    stride = -(-horizon // MAX_CURVE_POINTS)
    return np.arange(stride, horizon + stride, stride).clip(max=horizon)


def run_trial(
    policy: bandit.base.Policy, scenario: Scenario, seed: int, on_steps: Callable[[int], object]
) -> Run:
    """Run a clone of `policy`. `seed` also shuffles the arms, so their order causes no bias."""
    policy = runner.clone_with_seed(policy, seed)
    rng = np.random.default_rng(seed)
    arm_order = rng.permutation(scenario.n_arms)
    means = np.ascontiguousarray(np.array(scenario.means, dtype=float)[:, arm_order])
    segments = np.zeros(len(means), _SEGMENT)
    segments["end_step"] = [*scenario.starts[1:], scenario.horizon]
    segments["best_mean"] = means.max(axis=1)
    steps = compute_curve_steps(scenario.horizon)
    cursor = np.zeros(1, _CURSOR)
    cursor["stride"] = steps[0]
    cursor["is_beta"] = scenario.rewards == "beta"
    regret_by_arm = np.zeros(scenario.n_arms)
    curve = np.zeros(len(steps))
    delayed_rewards = np.zeros(scenario.delay + 1, _DELAYED_REWARD)
    data = cursor, rng, segments, means, delayed_rewards, regret_by_arm, curve

    if runner.can_compile(policy, 0.0, 1.0):
        run_stepper = runner.build_compiled_stepper(_run_steps, policy, len(arm_order), data)
        batch_steps = _COMPILED_BATCH_STEPS
    else:
        run_stepper = runner.build_python_stepper(_run_steps, policy, len(arm_order), data)
        batch_steps = _PYTHON_BATCH_STEPS
    completed_steps = 0
    changes = []
    while completed_steps < scenario.horizon:
        cursor["stop_step"] = min(completed_steps + batch_steps, scenario.horizon)
        run_stepper()
        if isinstance(policy, Policy) and policy.drift_detected:
            change = policy.changes[-1]
            changes.append(replace(change, arm=int(arm_order[int(change.arm)])))
        on_steps(cursor["step"].item() - completed_steps)
        completed_steps = cursor["step"].item()
    estimated_regret = policy.estimated_regret if isinstance(policy, Policy) else None
    switching_regret = cursor["switching_regret"].item()
    return Run(
        seed,
        regret_by_arm[arm_order.argsort()],
        curve.cumsum(),
        switching_regret,
        estimated_regret,
        changes,
    )


@kernel
def _run_steps(
    pull: Callable[..., int],
    update: Callable[..., ChangeCause],
    header: Record,
    arms: Records,
    cursors: Records,
    rng: Generator,
    segments: Records,
    means: NDArray[np.float64],
    delayed_rewards: Records,
    regret_by_arm: NDArray[np.float64],
    curve: NDArray[np.float64],
) -> ChangeCause:
    cursor = cursors[0]
    cause = ChangeCause.NONE
    step = int(cursor["step"])
    stop_step = int(cursor["stop_step"])
    segment_index = int(cursor["segment_index"])
    is_beta = bool(cursor["is_beta"])
    stride = int(cursor["stride"])
    buffer_length = len(delayed_rewards)
    while step < stop_step and cause == ChangeCause.NONE:
        if step == segments[segment_index]["end_step"]:
            segment_index += 1
        arm = pull(header, arms)
        mean = means[segment_index, arm]
        reward = _draw_reward(rng, mean, is_beta)
        pseudo_regret, switching_regret = compute_step_regret(
            segments[segment_index]["best_mean"], mean, reward
        )
        regret_by_arm[arm] += pseudo_regret
        curve[step // stride] += pseudo_regret
        cursor["switching_regret"] += switching_regret
        # A ring buffer of delay + 1 entries, so the next entry is the one that is due.
        newest = delayed_rewards[step % buffer_length]
        newest["arm"] = arm
        newest["reward"] = reward
        step += 1
        if step >= buffer_length:
            oldest = delayed_rewards[step % buffer_length]
            cause = update(header, arms, oldest["arm"], oldest["reward"])
    cursor["step"] = step
    cursor["segment_index"] = segment_index
    return cause


@kernel
def _draw_reward(rng: Generator, mean: float, is_beta: bool) -> float:
    if is_beta and 0 < mean < 1:
        return rng.beta(BETA_CONCENTRATION * mean, BETA_CONCENTRATION * (1 - mean))
    return 1.0 if rng.random() < mean else 0.0
