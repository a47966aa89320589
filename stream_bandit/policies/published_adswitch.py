"""AdSwitch with the rules and constants of its paper."""

import math
from dataclasses import dataclass

from stream_bandit.detectors import hull as convex_hull
from stream_bandit.detectors.hull import FALLS, RISES
from stream_bandit.detectors.likelihood_ratio import describe_split, find_best_split
from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies import episodes
from stream_bandit.policies.learner import Learner
from stream_bandit.policies.offered_arms import count_scanned_arms, get_scanned_index
from stream_bandit.policies.regret_estimate import commit_regret_at_change
from stream_bandit.policies.reports import ChangeCause
from stream_bandit.policies.rule import Rule
from stream_bandit.policies.scale_change import ScaleChange
from stream_bandit.validation import validate_integer, validate_positive

# Eviction tests windows from a geometric grid of starts. Slot 0 is the episode's start, and
# level z holds the last four steps that are odd multiples of 2**z.
_LEVEL_COUNT = 32
_STARTS_PER_LEVEL = 4
_SLOT_COUNT = 1 + _LEVEL_COUNT * _STARTS_PER_LEVEL


@kernel
def _choose_arm(header: Record, arms: Records) -> int:
    arm_count = count_scanned_arms(header)
    rate = math.sqrt((header.restart_count + 1) / (arm_count * header.horizon * header.log_horizon))
    for position in range(arm_count):
        arm = arms[get_scanned_index(header, arms, position)]
        if arm.is_bad:
            size = episodes.draw_check(header, arm, rate, arm.min_check_size)
            if size > 0:
                arm.obligation = max(arm.obligation, math.ceil(2 * header.log_horizon / size**2))
    return episodes.choose_round_robin(header, arms)


@kernel
def _learn_reward(header: Record, arms: Records, index: int, reward: float) -> ChangeCause:
    header.episode_length += 1
    _update_bounds(header, arms[index], reward)
    arm_count = count_scanned_arms(header)
    # The updated arm is tested last, because it may be missing from the scanned arms.
    for position in range(arm_count + 1):
        tested_index = get_scanned_index(header, arms, position) if position < arm_count else index
        arm = arms[tested_index]
        if _has_bad_arm_changed(arm) if arm.is_bad else arm.max_lower_bound > arm.min_upper_bound:
            cause = ChangeCause.BAD_ARM if arm.is_bad else ChangeCause.GOOD_ARM
            _begin_episode(header, arms, tested_index)
            return cause
    _evict_arms(header, arms)
    _record_window_start(header, arms)
    return ChangeCause.NONE


@kernel
def _update_bounds(header: Record, arm: Record, reward: float) -> None:
    """Update the tightest confidence bounds of the current suffixes, and of the whole episode."""
    convex_hull.add_value(arm.hull, reward, header.step)
    radius = math.sqrt(2 * header.log_horizon)
    arm.lower_bound, _ = convex_hull.find_tightest_bound(arm.hull, RISES, radius)
    arm.upper_bound, _ = convex_hull.find_tightest_bound(arm.hull, FALLS, radius)
    is_first = arm.hull.count == 1
    arm.max_lower_bound = arm.lower_bound if is_first else max(arm.max_lower_bound, arm.lower_bound)
    arm.min_upper_bound = arm.upper_bound if is_first else min(arm.min_upper_bound, arm.upper_bound)


@kernel
def _has_bad_arm_changed(arm: Record) -> bool:
    return bool(
        max(arm.lower_bound - arm.evicted_mean, arm.evicted_mean - arm.upper_bound) > arm.gap / 4
    )


@kernel
def _evict_arms(header: Record, arms: Records) -> None:
    good_count = 0
    for position in range(count_scanned_arms(header)):
        good_count += not arms[get_scanned_index(header, arms, position)].is_bad
    if good_count == 0:  # The last GOOD arm was retired.
        for position in range(count_scanned_arms(header)):
            episodes.admit_arm(arms[get_scanned_index(header, arms, position)])
    level_count = min(int(math.log2(header.episode_length)) + 1, _LEVEL_COUNT)
    for slot in range(1 + level_count * _STARTS_PER_LEVEL if good_count > 1 else 0):
        _evict_by_window(header, arms, slot, header.c1 * header.log_horizon)


@kernel
def _evict_by_window(header: Record, arms: Records, slot: int, threshold: float) -> None:
    best_mean = -math.inf
    for position in range(count_scanned_arms(header)):
        arm = arms[get_scanned_index(header, arms, position)]
        count, total = _get_window_sums(arm, slot)
        if count > 0 and not arm.is_bad:
            best_mean = max(best_mean, total / count)
    for position in range(count_scanned_arms(header)):
        arm = arms[get_scanned_index(header, arms, position)]
        count, total = _get_window_sums(arm, slot)
        shortfall = best_mean * count - total
        if (
            count >= 2
            and not arm.is_bad
            and shortfall * shortfall * (count - 1) > threshold * count * count
        ):
            episodes.evict_arm(arm, shortfall / count)
            arm.evicted_mean = total / count
            arm.min_check_size = episodes.compute_min_check_size(arm.gap / 16)


@kernel
def _get_window_sums(arm: Record, slot: int) -> tuple[float, float]:
    """Return the number and sum of the arm's rewards since the window start in `slot`."""
    return arm.count - arm.window_starts[slot, 0], arm.total - arm.window_starts[slot, 1]


@kernel
def _record_window_start(header: Record, arms: Records) -> None:
    """Store each arm's prefix sums in the grid slot of the current step."""
    level = 0
    odd_factor = header.episode_length
    while odd_factor % 2 == 0 and level < _LEVEL_COUNT - 1:
        level += 1
        odd_factor //= 2
    slot = 1 + level * _STARTS_PER_LEVEL + odd_factor // 2 % _STARTS_PER_LEVEL
    for position in range(count_scanned_arms(header)):
        arm = arms[get_scanned_index(header, arms, position)]
        arm.window_starts[slot, 0] = arm.count
        arm.window_starts[slot, 1] = arm.total


@kernel
def _begin_episode(header: Record, arms: Records, changed_index: int) -> None:
    hull = arms[changed_index].hull
    _, side, vertex_index = find_best_split(hull, -math.inf)
    describe_split(hull, hull.chains[side, vertex_index], header.split)
    commit_regret_at_change(header, arms, changed_index)
    header.changed_arm_index = changed_index
    header.episode_length = 0
    for index in range(len(arms)):
        arm = arms[index]
        episodes.admit_arm(arm)
        convex_hull.clear_hull(arm.hull)
        arm.count = arm.total = arm.max_lower_bound = arm.min_upper_bound = 0.0
        for slot in range(_SLOT_COUNT):
            arm.window_starts[slot, 0] = arm.window_starts[slot, 1] = 0.0


def _is_valid_state(header: Records, arms: Records) -> bool:
    has_valid_sizes = bool((arms["min_check_size"] >= 0).all())
    return (
        convex_hull.are_valid_hulls(arms["hull"])
        and has_valid_sizes
        and 0 <= header["episode_length"].item() < 2**62
    )


def _rescale_fields(header: Records, arms: Records, change: ScaleChange) -> None:
    change.map_hulls(arms["hull"])
    change.map_means(arms, "evicted_mean")
    change.map_differences(arms, "gap")
    change.map_totals(arms["window_starts"][..., 1], arms["window_starts"][..., 0])
    # The confidence radius is proportional to the range, so the old bounds are too tight.
    arms["lower_bound"] = arms["max_lower_bound"] = 0.0
    arms["upper_bound"] = arms["min_upper_bound"] = 1.0


RULE = Rule(
    "adswitch-published",
    choose_arm=_choose_arm,
    learn_reward=_learn_reward,
    rescale_fields=_rescale_fields,
    header_fields=[
        ("horizon", "f8"),
        ("log_horizon", "f8"),
        ("c1", "f8"),
        ("episode_length", "i8"),
    ],
    arm_fields=[
        *episodes.ARM_FIELDS,
        ("evicted_mean", "f8"),
        ("min_check_size", "f8"),
        ("lower_bound", "f8"),
        ("upper_bound", "f8"),
        ("max_lower_bound", "f8"),
        ("min_upper_bound", "f8"),
        ("window_starts", "f8", (_SLOT_COUNT, 2)),
        ("hull", convex_hull.build_hull_type(64)),
    ],
    is_valid_state=_is_valid_state,
)


@dataclass(eq=False, repr=False)
class PublishedAdSwitchLearner(Learner):
    """AdSwitch as published, and as `AdSwitch.published` returns it.

    Its regret is O(√(K(L+1)T·log T)) for L changes. `stream_bandit.Policy` lists the shared
    parameters.

    Parameters
    ----------
    horizon
        The number of steps T.
    c1
        The eviction constant. The proof needs about 32; smaller values evict sooner.

    Examples
    --------
    >>> from stream_bandit import AdSwitch
    >>> policy = AdSwitch.published(20_000, seed=1)
    >>> for step in range(20_000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, (arm == "a") == (step < 10_000))
    >>> policy.episode, policy.ranking
    (2, ['b', 'a'])

    References
    ----------
    Auer, Gajane and Ortner, *Adaptively Tracking the Best Bandit Arm with an Unknown Number of
    Distribution Changes*, COLT 2019.
    """

    rule = RULE
    _tunable_parameters = frozenset({"horizon", "c1"})

    horizon: int
    c1: float = 32.0

    def _build_header_values(self) -> dict[str, float]:
        horizon = validate_integer("horizon", self.horizon, minimum=2)
        return {
            "horizon": horizon,
            "log_horizon": math.log(horizon),
            "c1": validate_positive("c1", self.c1),
        }
