"""Estimates the distribution of the delay between a choice and its reward.

A *position* is a duration on a logarithmic scale, whose integer part is a histogram bin. Young
choices can show only short delays, so the estimate is Lynden-Bell's for truncated data: it
multiplies reverse hazards, each measured on the choices that are old enough to show it.
"""

import math

from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.pending.records import BIN_COUNT

BINS_PER_DOUBLING = 2
_MIN_SECONDS = 2.0**-10  # The end of bin 0, which is linear. The last bin begins at 24 days.
_MAX_POSITION = BIN_COUNT - 1e-2
_CODES_PER_BIN = 256
MAX_DELAY_CODE = BIN_COUNT * _CODES_PER_BIN - 1

_MAX_HISTORY_MASS = 2000.0  # In rewards. Above it, a histogram is multiplied by _HISTORY_DECAY.
_HISTORY_DECAY = 0.75
_MIN_HISTORY_MASS = 150.0  # The window supplements a history fully up to it, and not past twice it.
# An unobserved bin's reverse hazard is extrapolated as the previous bin's to the power 1.5.
_MAX_EXTRAPOLATED_HAZARD = 0.85
_EXTRAPOLATION_WEIGHT = 6.0  # In rewards.
_EXTRAPOLATION_WEIGHT_WITH_PRIOR = 0.1
_NEGLIGIBLE_HAZARD = 1e-4

# One channel of one arm, or of all arms.
DELAY_ESTIMATE = build_record_type(
    [
        # The window's mass by delay, and by age. A reward counts only below the bin of its age.
        ("delay_masses", "f4", (BIN_COUNT,)),
        ("age_masses", "f4", (BIN_COUNT,)),
        ("window_mass", "f8"),
        ("cdf", "f4", (BIN_COUNT + 1,)),  # At the start of each bin.
    ]
)


@kernel
def to_position(seconds: float) -> float:
    if seconds <= _MIN_SECONDS:
        return max(seconds, 0.0) * (0.999 / _MIN_SECONDS)
    return min(1 + BINS_PER_DOUBLING * math.log2(seconds / _MIN_SECONDS), _MAX_POSITION)


@kernel
def to_seconds(position: float) -> float:
    """The inverse of `to_position`, from 1 on."""
    return float(_MIN_SECONDS * math.exp2((position - 1) / BINS_PER_DOUBLING))


@kernel
def encode_delay(seconds: float) -> int:
    return int(to_position(seconds) * _CODES_PER_BIN)


@kernel
def decode_position(delay_code: int) -> float:
    return (delay_code + 0.5) / _CODES_PER_BIN


@kernel
def record_delay(history: Record, channel: int, delay_code: int, mass: float) -> None:
    """Add the delay of a released choice."""
    history.delay_masses[channel, delay_code // _CODES_PER_BIN] += mass
    history.delay_totals[channel] += mass
    if history.delay_totals[channel] > _MAX_HISTORY_MASS:
        scale_delays(history, channel, _HISTORY_DECAY)


@kernel
def scale_delays(history: Record, channel: int, factor: float) -> None:
    history.delay_totals[channel] *= factor
    for index in range(BIN_COUNT):
        mass = history.delay_masses[channel, index] * factor
        history.delay_masses[channel, index] = mass if mass > 1e-9 else 0.0  # No subnormals.


@kernel
def clear_estimate(estimate: Record) -> None:
    estimate.window_mass = 0.0
    for index in range(BIN_COUNT):
        estimate.delay_masses[index] = estimate.age_masses[index] = 0.0


@kernel
def needs_window(history: Record, channel: int) -> bool:
    return bool(history.delay_totals[channel] < 2 * _MIN_HISTORY_MASS)


@kernel
def add_window_delay(estimate: Record, delay_code: int, age_bin: int, mass: float) -> None:
    delay_bin = delay_code // _CODES_PER_BIN
    if delay_bin < age_bin:
        estimate.delay_masses[delay_bin] += mass
        estimate.age_masses[age_bin] += mass
        estimate.window_mass += mass


@kernel
def merge_estimate(target: Record, source: Record) -> None:
    target.window_mass += source.window_mass
    for index in range(BIN_COUNT):
        target.delay_masses[index] += source.delay_masses[index]
        target.age_masses[index] += source.age_masses[index]


@kernel
def fit_cdf(
    estimate: Record, history: Record, channel: int, prior_cdf: Records, prior_mass: float
) -> None:
    """Set `estimate.cdf`, shrunk toward `prior_cdf`. It is all zero without any reward."""
    window_weight = min(max(2 - history.delay_totals[channel] / _MIN_HISTORY_MASS, 0.0), 1.0)
    cdf = estimate.cdf
    at_risk = hazard = total_mass = 0.0
    weight = _EXTRAPOLATION_WEIGHT if prior_mass < 1 else _EXTRAPOLATION_WEIGHT_WITH_PRIOR
    for index in range(BIN_COUNT):  # `cdf` holds the hazards after this loop.
        mass = history.delay_masses[channel, index] + window_weight * estimate.delay_masses[index]
        if prior_mass > 0:
            mass += prior_mass * (prior_cdf[index + 1] - prior_cdf[index])
        at_risk = max(at_risk - window_weight * estimate.age_masses[index], 0.0) + mass
        if total_mass == 0:
            hazard = 1.0
        elif mass > 0 or hazard > _NEGLIGIBLE_HAZARD:
            hazard = min(hazard, _MAX_EXTRAPOLATED_HAZARD)
            extrapolated_mass = weight * hazard * math.sqrt(hazard)
            hazard = (mass + extrapolated_mass) / (at_risk + weight)
        else:
            hazard = 0.0
        total_mass += mass
        cdf[index] = hazard
    cdf[BIN_COUNT] = probability = 1.0 if total_mass > 0 else 0.0
    for index in range(BIN_COUNT - 1, -1, -1):
        probability *= 1 - cdf[index]
        cdf[index] = probability


@kernel
def evaluate_cdf(cdf: Records, position: float) -> float:
    index = int(position)
    return float(cdf[index] + (position - index) * (cdf[index + 1] - cdf[index]))


@kernel
def find_tail_bin(cdf: Records, tail_probability: float) -> int:
    """Return the first bin that delays reach with at most `tail_probability`."""
    index = BIN_COUNT
    while index > 1 and cdf[index - 1] >= cdf[BIN_COUNT] - tail_probability:
        index -= 1
    return index
