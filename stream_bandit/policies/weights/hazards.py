"""How often the means are assumed to jump, and how often a bad arm is therefore checked.

Rates are per choice of the bandit, and offsets are in choices. The constants were tuned on the
generated families of `benchmarks/live_scenarios.py` and of `stream_bandit.evaluation`.
"""

import math

from stream_bandit.detectors.hull import RISES
from stream_bandit.jit import Record, kernel
from stream_bandit.policies.weights.posterior import compute_mean

# The hazard rate of a jump has three terms: the episodes so far over the choices so far, the same
# with a short offset where rewards are prompt, and the recovery of an arm that fell from the lead.
_JUMP_FACTOR = 0.35
_JUMP_OFFSET = 17_000.0
_PROMPT_JUMP_FACTOR = 0.6
_PROMPT_OFFSET = 1000.0
# A long window implies much traffic per typical delay, and so fewer jumps per choice.
_PROMPT_WINDOW_LENGTH = 20.0
_RECOVERY_JUMP_FACTOR = 0.6
_RECOVERY_OFFSET = 3000.0

# The hazard rate of a rise above the leader has the same three terms. The first falls with these
# powers of the number of arms, of the benefit's share of the rise, and of the leader's headroom.
_RISE_FACTOR = 5.0
_RISE_OFFSET = 150_000.0
_ARM_COUNT_EXPONENT = 2.6
_RISE_SIZE_EXPONENT = 1.3
_HEADROOM_EXPONENT = 1.8
_PROMPT_RISE_FACTOR = 0.025
_RECOVERY_RISE_FACTOR = 0.04
# The benefit of a rise is at most about these multiples of the leader's mean and headroom.
_MAX_BENEFIT_PER_MEAN = 2 / 3
_MAX_BENEFIT_PER_HEADROOM = 2.5


@kernel
def estimate_hazards(
    header: Record, arm: Record, change_count: float, population: Record, posterior: Record
) -> None:
    """Set the `recovery_rate` and the `hazard` of `posterior`."""
    best_mean = population.best_mean
    posterior.recovery_rate = 0.0
    if change_count > 0 and arm.peak_level > best_mean and arm.total < best_mean * arm.count:
        onset_step = arm.change_test.hull.chains[RISES, 0].step
        posterior.recovery_rate = 1 / (population.choice_count - onset_step + _RECOVERY_OFFSET)
    episodes_per_arm = (header.restart_count + 1) / header.offered_count
    posterior.hazard = (
        _JUMP_FACTOR * episodes_per_arm / (population.choice_count + _JUMP_OFFSET)
        + _PROMPT_JUMP_FACTOR * _compute_prompt_rate(header, population)
        + _RECOVERY_JUMP_FACTOR * posterior.recovery_rate
    )


@kernel
def compute_check_weight(
    header: Record, population: Record, posterior: Record, leader_mean: float
) -> float:
    """Return the weight that balances the cost of checking an arm against that of a missed rise."""
    gap = max(leader_mean - compute_mean(posterior), 0.0)
    headroom = 1 - leader_mean
    spread = math.sqrt(leader_mean * headroom / (population.concentration + 1))
    benefit = 1 / (
        1 / spread
        + 1 / (_MAX_BENEFIT_PER_MEAN * leader_mean)
        + 1 / (_MAX_BENEFIT_PER_HEADROOM * headroom)
    )
    log_factor = (
        _RISE_SIZE_EXPONENT * math.log(benefit / (benefit + gap))
        + _HEADROOM_EXPONENT * math.log(headroom)
        - _ARM_COUNT_EXPONENT * math.log(header.offered_count)
    )
    hazard = (
        _RISE_FACTOR * math.exp(log_factor) / (population.choice_count + _RISE_OFFSET)
        + _PROMPT_RISE_FACTOR * _compute_prompt_rate(header, population)
        + _RECOVERY_RISE_FACTOR * posterior.recovery_rate
    )
    rewards_to_detect = 1 + population.dispersion * leader_mean * headroom / (gap + benefit) ** 2
    return math.sqrt(hazard * benefit * rewards_to_detect / (gap + benefit / 10))


@kernel
def _compute_prompt_rate(header: Record, population: Record) -> float:
    promptness = 1 / (1 + population.window_length / _PROMPT_WINDOW_LENGTH) ** 2
    episodes_per_arm = (header.restart_count + 1) / header.offered_count
    return float(promptness * episodes_per_arm / (population.choice_count + _PROMPT_OFFSET))
