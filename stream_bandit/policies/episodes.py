"""Shared by both forms of AdSwitch: the GOOD set, round-robin play and sampling obligations."""

from stream_bandit.jit import Fields, Record, Records, kernel
from stream_bandit.policies.arm_statistics import find_greedy_arm, is_preferred
from stream_bandit.policies.randomness import draw_exponential, draw_uniform

ARM_FIELDS: Fields = [
    ("gap", "f8"),  # A bad arm's gap to the best mean when it was evicted.
    # The pulls left in its longest sampling obligation. One pull counts for all.
    ("obligation", "f8"),
    # The cumulative check rate left until the next check, or 0 if not drawn.
    ("check_countdown", "f8"),
]


@kernel
def evict_arm(arm: Record, gap: float) -> None:
    arm.is_bad = True
    arm.gap = gap


@kernel
def admit_arm(arm: Record) -> None:
    arm.is_bad = False
    arm.obligation = 0.0


@kernel
def draw_check(header: Record, arm: Record, rate: float, min_size: float) -> float:
    """Return the size of change to check a bad arm for at this step, or 0 for no check.

    Each size d = 1/2, 1/4, ..., `min_size` has probability d · `rate`. One exponential waiting time
    replaces a Bernoulli draw for each size at each step.
    """
    if arm.check_countdown <= 0:
        arm.check_countdown = draw_exponential(header)
    arm.check_countdown -= rate * (1 - min_size)
    if arm.check_countdown > 0:
        return 0.0
    size = 0.5
    draw = draw_uniform(header) * (1 - min_size)
    while draw > size and size > min_size:
        draw -= size
        size /= 2
    return size


@kernel
def compute_min_check_size(lower_limit: float) -> float:
    """Return the smallest of 1/2, 1/4, ... that is at least `lower_limit`, or else 1/2."""
    size = 0.5
    while size / 2 >= lower_limit and size > 2.0**-40:
        size /= 2
    return size


@kernel
def choose_round_robin(header: Record, arms: Records) -> int:
    """Choose the least recently pulled of the GOOD arms and the bad arms with an obligation."""
    chosen_index = -1
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        arm = arms[index]
        if (not arm.is_bad or arm.obligation > 0) and is_preferred(arms, index, 0, chosen_index, 0):
            chosen_index = index
    if chosen_index < 0:
        return find_greedy_arm(header, arms)
    arms[chosen_index].obligation -= arms[chosen_index].is_bad
    return chosen_index
