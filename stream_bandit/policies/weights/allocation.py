"""The allocation step: turns a policy's weights into probabilities, and draws an arm."""

from collections.abc import Callable

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.arm_statistics import record_pull
from stream_bandit.policies.randomness import draw_uniform
from stream_bandit.policies.shared_steps import ChooseKernel

# The weights are recomputed after this many choices, and after this share of the window more.
_REFRESH_INTERVAL = 8.0
_REFRESH_WINDOW_SHARE = 1 / 48
_POSTPONED_SHARE = 0.8  # Of a choice.
_MIN_STEPS_TO_POSTPONE = 2000
_INITIAL_REFRESH_SHARE = 1 / 16  # Of all choices so far. It shortens the first intervals.


# (header, arms, replayed_index): returns the chosen index and its propensity.
type AllocateKernel = Callable[[Record, Records, int], tuple[int, float]]


@kernel
def allocate_by_weights(header: Record, arms: Records, replayed_index: int) -> tuple[int, float]:
    index = _draw_arm(header, arms)
    index = replayed_index if replayed_index >= 0 else index
    arm = arms[index]
    arm.pull_count += 1
    # A rare arm's reward is the most informative, so its choice hastens the next refresh.
    rarity = 1 / (arm.weight * header.offered_count + 1e-9)
    header.refresh_countdown -= min(max(rarity, 1.0), _REFRESH_INTERVAL)
    return index, arm.weight


def build_pull_allocation(pull: ChooseKernel) -> AllocateKernel:
    """For a rule without weights. Only its first pull of each arm is made random."""

    @kernel
    def allocate(header: Record, arms: Records, replayed_index: int) -> tuple[int, float]:
        header.refresh_countdown -= 1
        untried_count = 0
        for slot in range(header.offered_count):
            arm = arms[arms[slot].offered_index]
            untried_count += arm.pull_count + arm.reward_count == 0
        if untried_count > 0:
            for slot in range(header.offered_count):
                arm = arms[arms[slot].offered_index]
                arm.weight = (arm.pull_count + arm.reward_count == 0) / untried_count
            index = _draw_arm(header, arms)
            record_pull(header, arms[index])
        else:
            index = pull(header, arms)
        if replayed_index >= 0:
            arms[index].pull_count -= 1
            arms[replayed_index].pull_count += 1
            index = replayed_index
        return index, 1 / max(untried_count, 1)

    return allocate


@kernel
def normalize_weights(header: Record, arms: Records) -> None:
    """Make the offered arms' weights sum to 1. Arms that are in their `burn_in` take it all."""
    burn_in_count = 0
    total = 0.0
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        burn_in_count += _is_in_burn_in(header, arm)
        total += arm.weight
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        if burn_in_count > 0:
            arm.weight = _is_in_burn_in(header, arm) / burn_in_count
        else:
            arm.weight /= total
    header.has_weights = True
    if burn_in_count > 0:
        header.refresh_countdown = 1.0


@kernel
def _draw_arm(header: Record, arms: Records) -> int:
    """Return the index of an offered arm, with the probability in its `weight`."""
    remainder = draw_uniform(header)
    chosen_index = arms[0].offered_index
    for slot in range(header.offered_count):
        index = arms[slot].offered_index
        if arms[index].weight > 0:
            chosen_index = index
            remainder -= arms[index].weight
            if remainder < 0:
                break
    return int(chosen_index)


@kernel
def schedule_refresh(header: Record, window_length: int, window_arm_count: int) -> None:
    """Set the number of choices until the next weights, which keeps their amortized cost O(1)."""
    header.has_weights = False
    interval = min(_REFRESH_INTERVAL, 1 + _INITIAL_REFRESH_SHARE * (header.step + window_length))
    header.refresh_countdown = interval + _REFRESH_WINDOW_SHARE * window_length + window_arm_count


@kernel
def postpone_refresh(header: Record) -> None:
    """Refresh less often after direct rewards, where an alarm comes at once and forces it."""
    if header.step > _MIN_STEPS_TO_POSTPONE and header.burn_in == 0:
        header.refresh_countdown += _POSTPONED_SHARE


@kernel
def _is_in_burn_in(header: Record, arm: Record) -> bool:
    return bool(max(arm.pull_count, arm.reward_count) < header.burn_in)
