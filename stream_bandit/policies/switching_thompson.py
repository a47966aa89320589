"""A Bayesian policy for means that jump. docs/algorithms.md explains its rules."""

import math
from dataclasses import dataclass

from stream_bandit.detectors.hull import FALLS
from stream_bandit.detectors.likelihood_ratio import find_best_split_on_side
from stream_bandit.jit import Fields, Record, Records, kernel
from stream_bandit.policies import adaptive, level_posterior
from stream_bandit.policies.arm_statistics import (
    apply_initial_pulls,
    estimate_pending_count,
    is_preferred,
)
from stream_bandit.policies.level_posterior import (
    clip_mean,
    compute_beta_improvement,
    compute_expected_improvement,
    compute_moments,
)
from stream_bandit.policies.offered_arms import has_many_unoffered_arms
from stream_bandit.policies.randomness import draw_uniform
from stream_bandit.policies.regret_estimate import commit_regret_at_levels
from stream_bandit.policies.reordering import needs_confirmation
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.policies.weights.switching_thompson import write_weights

# The information value multiplies an arm's expected improvement. It is in pulls, and these values
# are for five arms and 5,000 steps between jumps.
_BASE_INFORMATION_VALUE = 145.0
_INFORMATION_VALUE_PER_IDLE_STEP = 0.34
# The information value falls with this power of `arm_count`.
_ARM_COUNT_EXPONENT = 0.2
_UNOBSERVED_JUMP_DISCOUNT = 0.35

# The hazard rate of a jump.
_BANDIT_HAZARD = 0.5
_HAZARD_PER_OWN_JUMP = 0.7
_INITIAL_OFFSET = 350.0  # In steps.
_CROSS_ARM_HAZARD = 1.8
_JUMP_SIGNIFICANCE_LEVEL = 0.014

# The prior of a mean after a jump. The population is the set of all arms' levels.
_PEAK_WEIGHT = 0.4
_PEAK_WEIGHT_AFTER_FALL = 0.75
_POPULATION_VARIANCE_FACTOR = 4.5
_POPULATION_WEIGHT = 6.0  # In jumps.
_MIN_PRIOR_CONCENTRATION = 1.5

# An arm whose change-test score suggests a decrease is probed until the test raises an alarm, or
# its `probe_budget` is spent.
_MIN_PROBE_SCORE = 2.0
_PROBE_INTERVAL = 33.0  # In steps.
_PROBES_PER_REWARD = 1 / 30
_MAX_PROBE_BUDGET = 40.0

_INITIAL_PULL_COUNT = 3
_PRIOR_UPDATE_INTERVAL = 64
_BASELINE_TOLERANCE = 0.03  # The drift of `cached_baseline`, relative to the gap, that is ignored.

_HEADER_FIELDS: Fields = [
    ("jump_count", "f8"),
    # The summed squared error of `prior_mean` over all jumps.
    ("prior_squared_error", "f8"),
    # Set by `_update_population_prior_if_due`.
    ("next_prior_update_step", "i8"),
    ("base_information_value", "f8"),
    ("information_value_per_step", "f8"),
    ("population_mean", "f8"),
    ("population_variance", "f8"),  # 0 before the first update.
]
_ARM_FIELDS: Fields = [
    ("peak_level", "f8"),  # The highest lower confidence bound of `level` so far.
    ("last_reward_step", "i8"),  # 0 before the first reward.
    ("jump_count", "f8"),
    ("jump_count_at_last_reward", "f8"),  # The value of `header.jump_count` at the last reward.
    ("jitter", "f8"),
    ("needs_probe", "?"),
    ("probe_budget", "f8"),
    # Set by `_update_population_prior_if_due`.
    ("hazard", "f8"),
    ("prior_mean", "f8"),
    ("prior_concentration", "f8"),
    # The expected improvements without and with a new jump, cached for `cached_baseline`. A
    # `cached_baseline` of 0 invalidates them.
    ("cached_baseline", "f8"),
    ("posterior_improvement", "f8"),
    ("prior_improvement", "f8"),
]


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    _update_population_prior_if_due(header, arms)
    baseline = 0.0  # The highest expected mean of the offered arms.
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        jump_probability = _compute_jump_probability(header, arm)
        baseline = max(baseline, _compute_expected_mean(arm, jump_probability))
    best_index = -1
    best_score = -math.inf
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        score = _compute_score(header, arms[index], baseline)
        if is_preferred(arms, index, score, best_index, best_score):
            best_index = index
            best_score = score
    chosen_index = apply_initial_pulls(header, arms, best_index, _INITIAL_PULL_COUNT)
    # Jitter keeps the probes from synchronizing with periodic traffic.
    arms[chosen_index].jitter = draw_uniform(header) - 0.5
    return chosen_index


@kernel
def _compute_score(header: Record, arm: Record, baseline: float) -> float:
    """Return information value × expected improvement, minus the arm's gap to `baseline`."""
    jump_probability = _compute_jump_probability(header, arm)
    gap = baseline - _compute_expected_mean(arm, jump_probability)
    if arm.cached_baseline == 0 or abs(arm.cached_baseline - baseline) > _BASELINE_TOLERANCE * gap:
        arm.cached_baseline = clip_mean(baseline)
        arm.posterior_improvement = compute_expected_improvement(arm, arm.cached_baseline)
        arm.prior_improvement = compute_beta_improvement(
            arm.prior_mean, arm.prior_concentration, arm.cached_baseline
        )
    expected_improvement = (
        (1 - jump_probability) * arm.posterior_improvement
        + jump_probability * _UNOBSERVED_JUMP_DISCOUNT * arm.prior_improvement
    )
    idle_steps = (
        max(header.pull_number, header.step) + 1 - max(arm.last_pull_number, arm.last_reward_step)
    )
    if arm.needs_probe and idle_steps > _PROBE_INTERVAL * (1 + arm.jitter):
        return math.inf
    information_value = (
        header.base_information_value / (1 + estimate_pending_count(header, arm))
        + header.information_value_per_step * idle_steps
    )
    return float(information_value * (1 + arm.jitter) * expected_improvement - gap)


@kernel
def _compute_jump_probability(header: Record, arm: Record) -> float:
    """Return the probability that the arm's mean has jumped since its last reward."""
    if arm.last_reward_step == 0:
        return 1.0
    odds = arm.hazard * (header.step - arm.last_reward_step)
    odds += (
        _CROSS_ARM_HAZARD * (header.jump_count - arm.jump_count_at_last_reward) / header.arm_count
    )
    return float(odds / (1 + odds))


@kernel
def _compute_expected_mean(arm: Record, jump_probability: float) -> float:
    return float(arm.level + jump_probability * (arm.prior_mean - arm.level))


@kernel
def _learn_reward(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    _update_population_prior_if_due(header, arms)
    arm = arms[index]
    _initialize_prior_if_new(header, arm)
    level_posterior.update_posterior(
        arm, reward, _compute_jump_probability(header, arm), arm.prior_mean, arm.prior_concentration
    )
    arm.level, variance = compute_moments(arm)
    arm.peak_level = max(arm.peak_level, arm.level - 2 * math.sqrt(variance))
    if level_posterior.detect_jump(arm, _JUMP_SIGNIFICANCE_LEVEL):
        header.jump_count += 1
        arm.jump_count += 1
        header.prior_squared_error += (arm.level - arm.prior_mean) ** 2 + variance
        header.next_prior_update_step = header.step
    arm.last_reward_step = header.step
    arm.jump_count_at_last_reward = header.jump_count
    arm.cached_baseline = 0.0
    cause = adaptive.detect_change(header, arms, index, reward)
    _update_probe_state(arm)
    return cause


@kernel
def _update_probe_state(arm: Record) -> None:
    """Flag a possible decrease. The policy often stops playing such an arm before its alarm."""
    has_fallen = (
        find_best_split_on_side(arm.change_test.hull, FALLS, _MIN_PROBE_SCORE)[0] > _MIN_PROBE_SCORE
    )
    probe_budget = arm.probe_budget - 1 if has_fallen else arm.probe_budget + _PROBES_PER_REWARD
    arm.probe_budget = min(max(probe_budget, 0.0), _MAX_PROBE_BUDGET)
    arm.needs_probe = (has_fallen and probe_budget > 0) or needs_confirmation(arm)


@kernel
def _update_population_prior_if_due(header: Record, arms: Records) -> None:
    """Update every arm's prior if that is due, and give a prior to each new offered arm."""
    has_new_arm = arms[len(arms) - 1].prior_concentration == 0
    has_many_arms = has_many_unoffered_arms(header) or header.has_evicted_arms
    is_outdated = header.population_variance == 0 if has_many_arms else has_new_arm
    if is_outdated or header.step >= header.next_prior_update_step:
        _update_population_prior(header, arms)
    elif has_many_arms:
        for slot in range(header.offered_count):
            _initialize_prior_if_new(header, arms[arms[slot].offered_index])


@kernel
def _initialize_prior_if_new(header: Record, arm: Record) -> None:
    if arm.prior_concentration == 0:
        _update_hazard(header, arm)
        _update_arm_prior(header, arm, header.population_mean, header.population_variance)


@kernel
def _update_hazard(header: Record, arm: Record) -> None:
    expected_jumps = _BANDIT_HAZARD / header.arm_count + _HAZARD_PER_OWN_JUMP * arm.jump_count
    arm.hazard = expected_jumps / (header.step + _INITIAL_OFFSET)


@kernel
def _update_population_prior(header: Record, arms: Records) -> None:
    """Re-estimate each arm's hazard rate, post-jump prior and status from all the arms."""
    header.next_prior_update_step = (
        header.step + 1 + min(header.step // 16, max(_PRIOR_UPDATE_INTERVAL, len(arms)))
    )
    commit_regret_at_levels(header, arms)
    _update_information_value(header)
    population_mean, population_variance, best_lower_bound = _compute_population_moments(arms)
    header.population_mean = population_mean
    header.population_variance = population_variance
    for index in range(len(arms)):
        arm = arms[index]
        _update_hazard(header, arm)
        _update_arm_prior(header, arm, population_mean, population_variance)
        arm.is_bad = (
            arm.last_reward_step > 0
            and arm.level + 2 * math.sqrt(compute_moments(arm)[1]) < best_lower_bound
        )


@kernel
def _compute_population_moments(arms: Records) -> tuple[float, float, float]:
    """Return the mean and variance of the arms' levels, and their highest lower bound."""
    arm_count = mean = deviations = best_lower_bound = 0.0
    for index in range(len(arms)):
        if arms[index].last_reward_step > 0:
            level, variance = compute_moments(arms[index])
            arm_count += 1
            delta = level - mean
            mean += delta / arm_count
            deviations += delta * (level - mean) + variance
            best_lower_bound = max(best_lower_bound, level - 2 * math.sqrt(variance))
    if arm_count > 1:
        return mean, deviations / arm_count, best_lower_bound
    return 0.5, 0.25, best_lower_bound  # The widest distribution on [0, 1].


@kernel
def _update_information_value(header: Record) -> None:
    """Scale the information value by the square root of the expected steps between jumps."""
    steps_between_jumps = (header.step + _INITIAL_OFFSET) / (header.jump_count + 2)
    arm_count_factor = (5 / header.arm_count) ** _ARM_COUNT_EXPONENT
    header.base_information_value = (
        _BASE_INFORMATION_VALUE * arm_count_factor * math.sqrt(steps_between_jumps / 5_000)
    )
    header.information_value_per_step = _INFORMATION_VALUE_PER_IDLE_STEP * arm_count_factor


@kernel
def _update_arm_prior(
    header: Record, arm: Record, population_mean: float, population_variance: float
) -> None:
    """Set the post-jump prior, whose mean lies between `population_mean` and the arm's peak."""
    mean = population_mean
    if arm.last_reward_step > 0:
        has_fallen = arm.jump_count > 0 and arm.peak_level > arm.level
        peak_weight = _PEAK_WEIGHT_AFTER_FALL if has_fallen else _PEAK_WEIGHT
        mean = clip_mean(
            population_mean + peak_weight * (max(arm.peak_level, arm.level) - population_mean)
        )
    max_variance = mean * (1 - mean)
    population_estimate = min(
        _POPULATION_VARIANCE_FACTOR * population_variance,
        max_variance / (1 + _MIN_PRIOR_CONCENTRATION),
    )
    variance = (_POPULATION_WEIGHT * population_estimate + header.prior_squared_error) / (
        _POPULATION_WEIGHT + header.jump_count
    )
    arm.prior_mean = mean
    arm.cached_baseline = 0.0
    arm.prior_concentration = max(max_variance / variance - 1, _MIN_PRIOR_CONCENTRATION)


def _rescale_fields(header: Records, arms: Records, change: ScaleChange) -> None:
    adaptive.rescale_fields(arms, change)
    level_posterior.rescale_fields(arms, change)
    level_posterior.rescale_betas(arms, "prior_mean", "prior_concentration", change)
    change.map_levels(arms, "peak_level")
    change.map_variances(header, "prior_squared_error")
    arms["cached_baseline"] = 0.0
    # The next pull or update recomputes the population's moments.
    header["next_prior_update_step"] = header["step"]


RULE = Rule(
    "switching-thompson",
    choose_arm=_choose_arm,
    learn_reward=_learn_reward,
    write_weights=write_weights,
    rescale_fields=_rescale_fields,
    header_fields=adaptive.HEADER_FIELDS + _HEADER_FIELDS,
    arm_fields=adaptive.ARM_FIELDS + level_posterior.ARM_FIELDS + _ARM_FIELDS,
    is_valid_state=adaptive.has_valid_hulls,
)


@dataclass(eq=False, repr=False)
class SwitchingThompsonLearner(adaptive.AdaptiveLearner):
    """Plays the arm with the highest expected reward plus information value.

    Each arm's posterior allows for jumps in its mean. Their hazard rate and the distribution of new
    means are learned. It has the lowest regret of these policies in simulation, and no proven
    regret bound. `stream_bandit.Policy` lists the shared parameters.

    Parameters
    ----------
    false_alarm_risk
        The approximate probability of an alarm in 500,000 stationary rewards. A higher value
        shortens the detection delay.

    Examples
    --------
    >>> from stream_bandit import SwitchingThompson
    >>> policy = SwitchingThompson(seed=1)
    >>> for step in range(2000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, 0.5 if arm == "b" else step < 1000)
    >>> policy.episode, policy.last_change.arm, policy.ranking
    (2, 'a', ['b', 'a'])
    """

    rule = RULE
    _tunable_parameters = frozenset({"false_alarm_risk"})
