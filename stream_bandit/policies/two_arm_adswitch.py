"""AdSwitch for two arms."""

import math
from dataclasses import dataclass
from enum import IntEnum

from stream_bandit.detectors import hull as convex_hull
from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import get_mean, is_preferred
from stream_bandit.policies.episodes import compute_min_check_size
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.randomness import draw_uniform
from stream_bandit.policies.regret_estimate import commit_regret
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.validation import validate_integer, validate_positive


class _Phase(IntEnum):
    ESTIMATING = 0
    EXPLOITING = 1
    CHECKING = 2


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    first = int(arms[0].offered_index)
    if header.offered_count < 2:
        return first
    second = int(arms[1].offered_index)
    if _find_active_pair(header, arms) != (first, second):
        _begin_estimation(header, arms, first, second)
    if header.phase == _Phase.EXPLOITING:
        _draw_check(header, arms)
    if header.phase == _Phase.EXPLOITING:
        return second if arms[first].is_bad else first
    return second if is_preferred(arms, second, 0, first, 0) else first


@kernel
def _draw_check(header: Record, arms: Records) -> None:
    """Begin a check of size d with probability d·√((ℓ+1)/T), for d = 1/2, 1/4, ... down to Δ̂."""
    draw = draw_uniform(header) / math.sqrt((header.restart_count + 2) / header.horizon)
    size = 0.5
    min_size = compute_min_check_size(abs(header.difference))
    while draw > size and size >= min_size:
        draw -= size
        size /= 2
    if size >= min_size:
        header.phase = _Phase.CHECKING
        header.check_size = size
        header.check_start_step = header.step + 1
        _clear_samples(header, arms)


@kernel
def _learn_reward(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    if _find_active_pair(header, arms)[1] < 0 and len(arms) >= 2:
        _begin_estimation(header, arms, 0, 1)
    arms[index].sample_count += 1
    arms[index].sample_total += reward
    first, second = _find_active_pair(header, arms)
    if second < 0 or header.phase == _Phase.EXPLOITING:
        return ChangeCause.NONE
    sample_count = min(arms[first].sample_count, arms[second].sample_count)
    if header.phase == _Phase.ESTIMATING and sample_count >= 1:
        _complete_round(header, arms, first, second)
    elif (
        header.phase == _Phase.CHECKING
        and sample_count >= header.c2 * header.log_horizon / header.check_size**2
    ):
        return _complete_check(header, arms, first, second)
    return ChangeCause.NONE


@kernel
def _complete_round(header: Record, arms: Records, first: int, second: int) -> None:
    """Complete a round. Start exploiting once a suffix of rounds shows a significant difference."""
    convex_hull.add_value(
        header.round_differences,
        _compute_sample_mean(arms[first]) - _compute_sample_mean(arms[second]),
        header.step,
    )
    _clear_samples(header, arms)
    radius = math.sqrt(header.c1 * header.log_horizon / 2)
    for side in range(2):
        bound, difference = convex_hull.find_tightest_bound(header.round_differences, side, radius)
        if (bound > 0) if side == convex_hull.RISES else (bound < 0):
            header.phase = _Phase.EXPLOITING
            header.difference = difference
            arms[second if difference > 0 else first].is_bad = True
            for index in (first, second):
                arms[index].estimated_mean = get_mean(arms[index])
                arms[index].estimate_count = arms[index].count
            return


@kernel
def _complete_check(header: Record, arms: Records, first: int, second: int) -> ChangeCause:
    """End a check. Begin a new episode if the difference between the arms has changed."""
    difference = _compute_sample_mean(arms[first]) - _compute_sample_mean(arms[second])
    if abs(difference - header.difference) <= header.check_size / 4:
        header.phase = _Phase.EXPLOITING
        return ChangeCause.NONE
    header.changed_arm_index = (
        first if _compute_mean_shift(arms[first]) >= _compute_mean_shift(arms[second]) else second
    )
    arm = arms[header.changed_arm_index]
    split = header.split
    split.mean_before = arm.estimated_mean
    split.n_before = arm.estimate_count
    split.mean_after = _compute_sample_mean(arm)
    split.n_after = arm.sample_count
    split.onset_step = header.check_start_step
    commit_regret(header, arms)
    for index in (first, second):
        arms[index].count = arms[index].total = 0.0
    _begin_estimation(header, arms, first, second)
    return ChangeCause.CHECK


@kernel
def _begin_estimation(header: Record, arms: Records, first: int, second: int) -> None:
    """Make two arms the active pair, and begin to estimate their difference."""
    header.phase = _Phase.ESTIMATING
    convex_hull.clear_hull(header.round_differences)
    for index in _find_active_pair(header, arms):
        if index >= 0:
            arms[index].is_in_pair = arms[index].is_bad = False
    arms[first].is_in_pair = arms[second].is_in_pair = True
    header.first_index = first
    header.second_index = second
    _clear_samples(header, arms)


@kernel
def _find_active_pair(header: Record, arms: Records) -> tuple[int, int]:
    """Return the indexes of the two arms being compared, with -1 for a missing one."""
    first = header.first_index
    second = header.second_index
    if 0 <= first < second < len(arms) and arms[first].is_in_pair and arms[second].is_in_pair:
        return first, second
    first = second = -1
    for index in range(len(arms) - 1, -1, -1):
        if arms[index].is_in_pair:
            first, second = index, first
    header.first_index = first
    header.second_index = second
    return first, second


@kernel
def _clear_samples(header: Record, arms: Records) -> None:
    for index in (header.first_index, header.second_index):
        arms[index].sample_count = arms[index].sample_total = 0.0


@kernel
def _compute_sample_mean(arm: Record) -> float:
    return float(arm.sample_total / arm.sample_count)


@kernel
def _compute_mean_shift(arm: Record) -> float:
    return float(abs(_compute_sample_mean(arm) - arm.estimated_mean))


def _rescale_fields(header: Records, arms: Records, change: ScaleChange) -> None:
    change.map_differences(header, "difference")
    change.map_differences(header["round_differences"], "origin")
    change.map_hull_offsets(header["round_differences"])
    change.map_totals(arms["sample_total"], arms["sample_count"])
    change.map_means(arms, "estimated_mean")


RULE = Rule(
    "two-arm-adswitch",
    choose_arm=_choose_arm,
    learn_reward=_learn_reward,
    rescale_fields=_rescale_fields,
    header_fields=[
        *[(name, "f8") for name in ("horizon", "log_horizon", "c1", "c2")],
        ("phase", "i8"),
        # Δ̂, signed: the mean of the pair's first arm minus that of its second.
        ("difference", "f8"),
        ("check_size", "f8"),
        ("check_start_step", "i8"),
        ("round_differences", convex_hull.build_hull_type(64)),
        # A cache of the arms with `is_in_pair`. `_find_active_pair` validates it at each use.
        ("first_index", "i8"),
        ("second_index", "i8"),
    ],
    arm_fields=[
        ("is_in_pair", "?"),
        # The number and sum of the rewards in the current round or check.
        ("sample_count", "f8"),
        ("sample_total", "f8"),
        ("estimated_mean", "f8"),
        ("estimate_count", "f8"),
    ],
    is_valid_state=lambda header, _arms: convex_hull.are_valid_hulls(header["round_differences"]),
)


@dataclass(eq=False, repr=False)
class TwoArmAdSwitchLearner(Learner):
    """Estimates the gap between two arms, plays the better one, and checks the gap at random.

    Its regret is O(log T·√((L+1)T)) for L changes. `stream_bandit.Policy` lists the shared
    parameters.

    Parameters
    ----------
    horizon
        The number of steps T.
    c1, c2
        They scale the lengths of the estimation phase and of a check. The paper gives no values.
        With the defaults, a check on stationary arms fails with a probability of the order of 1/T.

    Examples
    --------
    >>> from stream_bandit import TwoArmAdSwitch
    >>> policy = TwoArmAdSwitch(20_000, seed=1)
    >>> for step in range(20_000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, (arm == "a") == (step < 10_000))
    >>> policy.episode, policy.ranking
    (2, ['b', 'a'])

    References
    ----------
    Auer, Gajane and Ortner, *Adaptively Tracking the Best Arm with an Unknown Number of
    Distribution Changes*, EWRL 2018.
    """

    rule = RULE
    _tunable_parameters = frozenset({"horizon", "c1", "c2"})
    max_offered_arms = 2

    horizon: int
    c1: float = 64.0
    c2: float = 32.0

    def _build_header_values(self) -> dict[str, float]:
        horizon = validate_integer("horizon", self.horizon, minimum=2)
        constants = {"c1": validate_positive("c1", self.c1), "c2": validate_positive("c2", self.c2)}
        return {"horizon": horizon, "log_horizon": math.log(horizon), **constants}
