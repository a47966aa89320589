"""SwitchingThompson as a distribution: a power of each arm's odds of beating the leader."""

import math

from stream_bandit.jit import Record, kernel
from stream_bandit.policies.level_posterior import COMPONENT_COUNT
from stream_bandit.policies.weights.adaptive import build_weights_kernel
from stream_bandit.policies.weights.posterior import add_component

_UNOBSERVED_JUMP_FACTOR = 0.35
_MIN_COMPONENT_WEIGHT = 1e-5
_MIN_JUMP_PROBABILITY = 1e-4


@kernel
def _count_changes(arm: Record) -> float:
    return float(arm.jump_count)


@kernel
def _describe_arm(header: Record, arm: Record, population: Record, posterior: Record) -> None:
    """Add the arm's mixture, and a jump since its last reward."""
    idle_steps = header.step - arm.last_reward_step
    jump_probability = min(_UNOBSERVED_JUMP_FACTOR * posterior.hazard * idle_steps, 0.5)
    for index in range(COMPONENT_COUNT):
        component = arm.components[index]
        if component.weight > _MIN_COMPONENT_WEIGHT:
            weight = (1 - jump_probability) * component.weight
            add_component(posterior, weight, component.mean, component.concentration)
    if jump_probability > _MIN_JUMP_PROBABILITY:
        add_component(posterior, jump_probability, arm.prior_mean, arm.prior_concentration)


@kernel
def _weigh_arm(probability: float) -> float:
    """Thompson sampling would use the odds themselves, which explores too long."""
    odds = probability / (1 - probability) if probability < 0.5 else 1.0
    return odds * math.sqrt(odds) * (1 + odds) / 2


write_weights = build_weights_kernel(_count_changes, _describe_arm, _weigh_arm)
