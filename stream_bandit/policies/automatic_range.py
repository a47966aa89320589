"""Derives the reward range from the rewards, for `reward_range=None`.

The range includes 0 and grows to include each reward. An isolated outlier widens it only a little
and is clipped, because a range far wider than the rewards would hide the gaps between arms.
"""

import math

from stream_bandit.policies.state import State
from stream_bandit.validation import MAX_MAGNITUDE

INITIAL_RANGE = (0.0, 1.0)  # A placeholder until the first nonzero reward.
# The range is provisional until this many nonzero rewards, because the first may be an outlier.
PROVISIONAL_REWARD_COUNT = 2

_MIN_MAGNITUDE = 1e-100
# The least extension, as a fraction of the width. It limits the rescalings during a steady rise.
_MIN_GROWTH = 0.25
# These are multiples of the largest magnitude in the range.
_OUTLIER_THRESHOLD = 8.0
_OUTLIER_GROWTH = 2.0
# An outlier this soon after another shows that both belong to the distribution.
_OUTLIER_MEMORY_STEPS = 1000


def extend_range(state: State, reward: float) -> None:
    """Change the scale of `state` so that it includes `reward`, unless that is an outlier."""
    provisional_count = state.header["provisional_count"].item()
    if reward != 0 and provisional_count > 0:
        state.header["provisional_count"] = provisional_count - 1
        if provisional_count == PROVISIONAL_REWARD_COUNT:
            _set_first_range(state, reward)
        else:
            _shrink_first_outlier(state, reward)
    low, high = sorted(state.scale)
    if low <= reward <= high:
        return
    target = _limit_outlier(state, reward)
    headroom = _MIN_GROWTH * (high - low)
    if reward > high:
        high = min(max(target, high + headroom), MAX_MAGNITUDE)
    else:
        low = max(min(target, low - headroom), -MAX_MAGNITUDE)
    state.rescale_records(*_orient_range(state, low, high))


def _set_first_range(state: State, reward: float) -> None:
    """Replace the placeholder. All earlier rewards were 0, so any width fits them."""
    magnitude = max(abs(reward), _MIN_MAGNITUDE)
    worst, best = _orient_range(state, 0.0, magnitude)
    if reward > 0:
        state.set_scale(worst, best)
    else:
        # 0 moves to the other end of the scale, so the statistics are mirrored.
        state.set_scale(0.0 - worst, 0.0 - best)
        state.rescale_records(0.0 - best, 0.0 - worst)


def _shrink_first_outlier(state: State, reward: float) -> None:
    """If the first nonzero reward is an outlier beside `reward`, clip it by shrinking the scale."""
    magnitude = max(abs(reward), _MIN_MAGNITUDE)
    worst, best = state.scale
    first_magnitude = max(abs(worst), abs(best))
    if first_magnitude > _OUTLIER_THRESHOLD * magnitude:
        _record_outlier(state, first_magnitude)
        factor = _OUTLIER_GROWTH * magnitude / first_magnitude
        state.set_scale(worst * factor, best * factor)


def _limit_outlier(state: State, reward: float) -> float:
    """Return the value that the range must include: `reward`, or less if it is an outlier."""
    header = state.header
    usual_magnitude = max(map(abs, state.scale))
    if header["step"].item() - header["outlier_step"].item() <= _OUTLIER_MEMORY_STEPS:
        usual_magnitude = max(usual_magnitude, header["outlier_magnitude"].item())
    if abs(reward) <= _OUTLIER_THRESHOLD * usual_magnitude:
        return reward
    _record_outlier(state, abs(reward))
    return math.copysign(_OUTLIER_GROWTH * usual_magnitude, reward)


def _record_outlier(state: State, magnitude: float) -> None:
    header = state.header
    header["outlier_magnitude"] = magnitude
    header["outlier_step"] = header["step"]


def _orient_range(state: State, low: float, high: float) -> tuple[float, float]:
    """Return the worst and the best of `low` and `high`."""
    return (low, high) if state.header["reward_span"].item() > 0 else (high, low)
