"""The posterior of an arm's current mean, from which the service's weights are computed.

It is a mixture of Beta distributions, each stored as its mean and its concentration a + b. It is
scratch memory: a policy describes what it has learned, and the pending choices update that.
"""

import math

from stream_bandit.jit import Record, build_record_type, kernel

_MAX_COMPONENT_COUNT = 26  # One for each vertex of a hull, and two jumps among the pending choices.
_EPSILON = 1e-12

_SHARPNESS = 1.53  # Multiplies z-scores. A calibrated posterior would explore too long.
# The likeliest component gets two margins, so that early bad luck does not starve the best arm: a
# variance that matters only for small samples, and this power of the choices per reward of the arm.
_SMALL_SAMPLE_VARIANCE = 2.0
_HORIZON_EXPONENT = 0.25
_MIN_Z_SCORE = -6.0
_MIN_LEADER_WEIGHT = 1e-4
_MIN_PAIR_WEIGHT = 1e-6

_COMPONENT = build_record_type([("weight", "f8"), ("mean", "f8"), ("concentration", "f8")])
POSTERIOR = build_record_type(
    [
        ("hazard", "f8"),  # The probability of a jump at each choice of the bandit.
        ("recovery_rate", "f8"),  # 1 / the choices since the arm fell from the lead, or 0.
        ("component_count", "i8"),
        ("components", _COMPONENT, (_MAX_COMPONENT_COUNT,)),
    ]
)


@kernel
def clip_probability(probability: float) -> float:
    return min(max(probability, _EPSILON), 1 - _EPSILON)


@kernel
def add_component(posterior: Record, weight: float, mean: float, concentration: float) -> None:
    component = posterior.components[posterior.component_count]
    component.weight = weight
    component.mean = clip_probability(mean)
    component.concentration = concentration
    posterior.component_count += 1


@kernel
def compute_mean(posterior: Record) -> float:
    mean = 0.0
    for index in range(posterior.component_count):
        mean += posterior.components[index].weight * posterior.components[index].mean
    return mean


@kernel
def compute_exceedance(posterior: Record, leader: Record, population: Record) -> float:
    """Return an optimistic probability that the arm's mean exceeds that of `leader`."""
    probability = 0.0
    for index in range(posterior.component_count):
        component = posterior.components[index]
        added_variance = 0.0
        weight = component.weight
        if weight > 0.5:
            added_variance = _SMALL_SAMPLE_VARIANCE / (component.concentration + 1) ** 2
            reward_count = component.concentration * population.dispersion
            weight *= max(population.choice_count / (reward_count + 10), 1.0) ** _HORIZON_EXPONENT
        for leader_index in range(leader.component_count):
            other = leader.components[leader_index]
            if other.weight > _MIN_LEADER_WEIGHT and weight * other.weight > _MIN_PAIR_WEIGHT:
                z_score = _SHARPNESS * compute_z_score(component, other, added_variance)
                if z_score > _MIN_Z_SCORE:
                    probability += weight * other.weight * math.erfc(-z_score * math.sqrt(0.5)) / 2
    return probability


@kernel
def compute_z_score(first: Record, second: Record, added_variance: float) -> float:
    """Standardize the gap. As in KL divergence, each variance is taken between the two means."""
    gap = first.mean - second.mean
    first_point = first.mean - gap * (1 / 3)
    second_point = second.mean + gap * (1 / 3)
    variance = added_variance + first_point * (1 - first_point) / (first.concentration + 1)
    variance += second_point * (1 - second_point) / (second.concentration + 1)
    return float(gap / math.sqrt(variance))
