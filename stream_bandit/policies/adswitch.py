"""AdSwitch with variance-aware tests and no horizon. docs/algorithms.md explains its rules."""

import math
from dataclasses import dataclass

from stream_bandit.detectors.hull import FALLS, RISES
from stream_bandit.detectors.likelihood_ratio import find_best_split_on_side
from stream_bandit.jit import Fields, Record, Records, kernel
from stream_bandit.policies import adaptive, episodes
from stream_bandit.policies.randomness import draw_uniform
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.policies.weights.adswitch import write_weights

# Eviction. The threshold on z²/2 is _EVICTION_FACTOR · log(1 + count / _EVICTION_COUNT_SCALE).
_EVICTION_FACTOR = 0.22
_EVICTION_COUNT_SCALE = 60.0
_LOWER_BOUND_WIDTH = 0.4  # In standard errors.
_VARIANCE_PRIOR_WEIGHT = 0.5  # The weight of `pooled_variance` in an arm's variance.
_SKEW_CORRECTION = 0.6  # The weight of gap² in the variance of a gap.
_MIN_RISE_SCORE = 3.0  # The change-test score above which an arm `is_rising`.

# The hazard rate, which sets how often bad arms are checked. The offsets are in steps.
_BASE_HAZARD = 2.0
_HAZARD_PER_EPISODE = 0.05
_HAZARD_PER_OWN_CHANGE = 0.2
_RECOVERY_HAZARD = 0.04
_INITIAL_OFFSET = 5000.0
_RECOVERY_OFFSET = 450.0
_CHECK_VARIANCE_COST = 0.3

# The size of change that a check tests for, as weights of the gap and of the levels' spread.
_SIZE_PER_GAP = 0.8
_SIZE_PER_SPREAD = 0.6

_HEADER_FIELDS: Fields = [("pooled_variance", "f8"), ("next_refresh_step", "i8")]
_ARM_FIELDS: Fields = [
    # The window that `level` averages: the rewards since the arm's last change, or since the onset
    # of a suspected rise.
    ("window_count", "f8"),
    ("window_deviations", "f8"),
    ("is_rising", "?"),
    ("variance", "f8"),
    ("lower_bound", "f8"),  # `level` minus _LOWER_BOUND_WIDTH standard errors.
    ("change_count", "f8"),
    ("last_change_step", "i8"),
    # Set by `_refresh_arms`.
    ("eviction_threshold", "f8"),  # The z²/2 that evicts another arm when this one is the leader.
    ("peak_level", "f8"),  # The highest lower confidence bound of `level` so far.
    ("check_rate", "f8"),
    ("check_size", "f8"),
]


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    leader = _find_leader(header, arms, offered_only=True)
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        _update_status(arm, leader)
        if arm.is_bad:
            _start_check_if_due(header, arm)
    return episodes.choose_round_robin(header, arms)


@kernel
def _find_leader(header: Record, arms: Records, offered_only: bool) -> Record:
    """Return the record of the arm with the highest `lower_bound`."""
    best_index = 0
    best_bound = -math.inf
    for slot in range(header.offered_count if offered_only else len(arms)):
        index = arms[slot].offered_index if offered_only else slot
        arm = arms[index]
        if arm.lower_bound > best_bound and arm.window_count > 0:
            best_index = index
            best_bound = arm.lower_bound
    return arms[best_index]


@kernel
def _update_status(arm: Record, leader: Record) -> None:
    """Evict the arm if its gap to `leader` is significant. Otherwise admit it to GOOD."""
    gap = leader.level - arm.level
    scaled_variance = _compute_gap_variance(arm, leader) * (leader.window_count + arm.window_count)
    if (
        arm.window_count >= 2
        and gap > 0
        and gap * gap * arm.window_count * leader.window_count
        > 2 * leader.eviction_threshold * scaled_variance
    ):
        episodes.evict_arm(arm, gap)
    else:
        episodes.admit_arm(arm)


@kernel
def _compute_gap_variance(arm: Record, leader: Record) -> float:
    """Weight the leader's variance most, as KL divergence does: an arm's own may be near zero."""
    gap = leader.level - arm.level
    return float((arm.variance + 2 * leader.variance) * (1 / 3) + _SKEW_CORRECTION * gap * gap)


@kernel
def _start_check_if_due(header: Record, arm: Record) -> None:
    arm.check_countdown -= arm.check_rate
    if arm.check_countdown < 0:
        arm.check_countdown = 0.5 + draw_uniform(header)
        arm.obligation = max(arm.obligation, 1.0)


@kernel
def _learn_reward(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    arm = arms[index]
    if arm.is_bad and arm.check_size > 0:
        # A reward above `level` extends the check and one below shortens it, whatever its delay.
        arm.obligation += (reward - arm.level) / arm.check_size
    cause = adaptive.detect_change(header, arms, index, reward)
    _update_level(arm)
    _update_lower_bound(header, arm)
    if cause != ChangeCause.NONE:
        _begin_episode(header, arms, arm)
    if header.step >= header.next_refresh_step:
        _refresh_arms(header, arms)
    return cause


@kernel
def _update_level(arm: Record) -> None:
    """Set `level`. If a bad arm's latest rewards suggest a rise, average only those."""
    hull = arm.change_test.hull
    count = hull.count
    total = hull.total
    sum_of_squares = hull.sum_of_squares
    if arm.is_bad or arm.is_rising:
        score, onset_index = find_best_split_on_side(hull, RISES, _MIN_RISE_SCORE)
        arm.is_rising = (
            score > _MIN_RISE_SCORE and find_best_split_on_side(hull, FALLS, score)[0] == score
        )
        if arm.is_rising:
            onset = hull.chains[RISES, onset_index]
            count -= onset.count
            total -= onset.total
            sum_of_squares -= onset.sum_of_squares
    arm.window_count = count
    arm.level = hull.origin + total / count
    arm.window_deviations = max(sum_of_squares - total * total / count, 0.0)


@kernel
def _update_lower_bound(header: Record, arm: Record) -> None:
    prior_deviations = _VARIANCE_PRIOR_WEIGHT * header.pooled_variance
    degrees_of_freedom = arm.window_count - 1 + _VARIANCE_PRIOR_WEIGHT
    arm.variance = (arm.window_deviations + prior_deviations) / degrees_of_freedom
    arm.lower_bound = arm.level - _LOWER_BOUND_WIDTH * math.sqrt(arm.variance / arm.window_count)


@kernel
def _begin_episode(header: Record, arms: Records, changed_arm: Record) -> None:
    """Schedule an immediate check of each bad arm. The unchanged arms keep their rewards."""
    changed_arm.change_count += 1
    changed_arm.last_change_step = header.next_refresh_step = header.step
    for index in range(len(arms)):
        arms[index].check_countdown = 0.0


@kernel
def _refresh_arms(header: Record, arms: Records) -> None:
    """Update every arm's status and check rate. The interval keeps the amortized cost O(1)."""
    header.next_refresh_step = header.step + min(1 + header.step // 8, 16 + 4 * len(arms))
    level_spread = _update_pooled_variance(header, arms)
    for index in range(len(arms)):
        arm = arms[index]
        if arm.window_count > 0:
            _update_lower_bound(header, arm)
            scaled_count = arm.window_count / _EVICTION_COUNT_SCALE
            arm.eviction_threshold = _EVICTION_FACTOR * math.log(1 + scaled_count)
            standard_error = math.sqrt(arm.variance / arm.window_count)
            arm.peak_level = max(arm.peak_level, arm.level - 2 * standard_error)
    leader = _find_leader(header, arms, offered_only=False)
    for index in range(len(arms)):
        _update_status(arms[index], leader)
        if level_spread > 0:
            _schedule_checks(header, arms[index], leader, level_spread)


@kernel
def _update_pooled_variance(header: Record, arms: Records) -> float:
    """Set `pooled_variance`, and return the standard deviation of the arms' levels."""
    arm_count = mean = between_arms = within_arms = 0.0
    for index in range(len(arms)):
        arm = arms[index]
        if arm.window_count > 0:
            arm_count += 1
            delta = arm.level - mean
            mean += delta / arm_count
            between_arms += delta * (arm.level - mean)
            within_arms += arm.window_deviations / arm.window_count
    header.pooled_variance = (between_arms + within_arms) / arm_count
    return math.sqrt(between_arms / arm_count)


@kernel
def _schedule_checks(header: Record, arm: Record, leader: Record, level_spread: float) -> None:
    gap = max(leader.level - arm.level, 0.0)
    arm.check_size = _SIZE_PER_GAP * gap + _SIZE_PER_SPREAD * level_spread
    # The rate balances the regret of checking against the regret of a missed rise.
    cost = (
        arm.check_size + _CHECK_VARIANCE_COST * _compute_gap_variance(arm, leader) / arm.check_size
    )
    arm.check_rate = math.sqrt(_compute_hazard(header, arm, leader) * level_spread / cost)


@kernel
def _compute_hazard(header: Record, arm: Record, leader: Record) -> float:
    """Return a rate proportional to the probability that the arm overtakes `leader` this step."""
    expected_changes = (
        _BASE_HAZARD / (header.arm_count - 1) ** 2 + _HAZARD_PER_OWN_CHANGE * arm.change_count
    )
    expected_changes += _HAZARD_PER_EPISODE * (header.restart_count + 1) / header.arm_count
    hazard = expected_changes / (header.step + _INITIAL_OFFSET)
    if arm.change_count > 0 and arm.peak_level > leader.level:
        hazard += _RECOVERY_HAZARD / (header.step - arm.last_change_step + _RECOVERY_OFFSET)
    return float(hazard)


def _rescale_fields(header: Records, arms: Records, change: ScaleChange) -> None:
    adaptive.rescale_fields(arms, change)
    change.map_levels(arms, "lower_bound", "peak_level")
    change.map_differences(arms, "gap", "check_size")
    change.map_variances(arms, "window_deviations", "variance")
    change.map_variances(header, "pooled_variance")


RULE = Rule(
    "adswitch",
    choose_arm=_choose_arm,
    learn_reward=_learn_reward,
    write_weights=write_weights,
    rescale_fields=_rescale_fields,
    header_fields=adaptive.HEADER_FIELDS + _HEADER_FIELDS,
    arm_fields=episodes.ARM_FIELDS + adaptive.ARM_FIELDS + _ARM_FIELDS,
    is_valid_state=adaptive.has_valid_hulls,
)


@dataclass(eq=False, repr=False)
class AdSwitchLearner(adaptive.AdaptiveLearner):
    """Plays the GOOD arms round-robin, checks the others, and restarts when a mean changes.

    This form has no horizon and no proven regret bound; `AdSwitch.published` has both.
    `stream_bandit.Policy` lists the shared parameters.

    Parameters
    ----------
    false_alarm_risk
        The approximate probability of an alarm in 500,000 stationary rewards. A higher value
        shortens the detection delay.

    Examples
    --------
    >>> from stream_bandit import AdSwitch
    >>> policy = AdSwitch(seed=1)
    >>> for step in range(2000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, 0.5 if arm == "b" else step < 1000)
    >>> policy.episode, policy.last_change.arm, policy.ranking
    (2, 'a', ['b', 'a'])

    References
    ----------
    Auer, Gajane and Ortner, *Adaptively Tracking the Best Bandit Arm with an Unknown Number of
    Distribution Changes*, COLT 2019.
    """

    rule = RULE
    _tunable_parameters = frozenset({"false_alarm_risk"})
