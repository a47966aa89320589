"""AdSwitch as a distribution: the GOOD arms share equally, and bad arms get little but checks."""

import math

from stream_bandit.detectors.hull import FALLS, RISES
from stream_bandit.jit import Record, kernel
from stream_bandit.policies.weights.adaptive import build_weights_kernel
from stream_bandit.policies.weights.posterior import add_component, clip_probability

# An arm is GOOD if it is better than the leader with this probability.
_MIN_GOOD_PROBABILITY = 0.3
# Below that, its weight is this power of the probability, so good rewards prolong a check.
_BAD_ARM_EXPONENT = 1.6

# The prior of a change: its odds relative to the hazard rate, and the mean after it.
_RISE_FACTOR = 2.5
_FALL_FACTOR = 0.4
_ONSET_SPREAD = 0.02  # A vertex also stands for onsets near it, by this share of its age.
_PRIOR_COUNT = 8.0
_PEAK_WEIGHT = 0.6
_PEAK_WEIGHT_AFTER_FALL = 0.9
_MIN_ODDS = 1e-4
_MAX_LOG_RATIO = 50.0


@kernel
def _count_changes(arm: Record) -> float:
    return float(arm.change_count)


@kernel
def _describe_arm(header: Record, arm: Record, population: Record, posterior: Record) -> None:
    """Add the mean of the episode, and the means since the change test's candidate onsets."""
    hull = arm.change_test.hull
    dispersion = population.dispersion
    episode_prior_count = population.concentration * dispersion
    episode_count = arm.count + episode_prior_count
    episode_mean = (arm.total + episode_prior_count * population.mean) / episode_count
    add_component(posterior, 1.0, episode_mean, episode_count / dispersion)
    peak_weight = _PEAK_WEIGHT_AFTER_FALL if posterior.recovery_rate > 0 else _PEAK_WEIGHT
    peak = max(arm.peak_level, episode_mean)
    prior_mean = population.mean + peak_weight * (peak - population.mean)
    prior_count = _PRIOR_COUNT * dispersion
    total_odds = 1.0
    for side in (RISES, FALLS):
        hazard = posterior.hazard * (_RISE_FACTOR if side == RISES else _FALL_FACTOR)
        for index in range(1, hull.chain_lengths[side]):
            onset = hull.chains[side, index]
            count = hull.count - onset.count
            total = hull.total - onset.total + count * hull.origin
            mean = (total + prior_count * prior_mean) / (count + prior_count)
            # Half a reward of prior keeps the earlier mean off the ends of the range.
            earlier_mean = (episode_mean * (arm.count + 0.5) - total) / (onset.count + 0.5)
            log_ratio = _compute_log_ratio(earlier_mean, onset.count, mean, count) / dispersion
            onset_steps = (header.step - onset.step + 1) * (1 / count + _ONSET_SPREAD)
            odds = hazard * onset_steps * math.exp(min(log_ratio, _MAX_LOG_RATIO))
            odds /= math.sqrt(1 + count / prior_count)
            if odds > _MIN_ODDS:
                add_component(posterior, odds, mean, (count + prior_count) / dispersion)
                total_odds += odds
    for index in range(posterior.component_count):
        posterior.components[index].weight /= total_odds


@kernel
def _compute_log_ratio(
    mean_before: float, n_before: float, mean_after: float, n_after: float
) -> float:
    """Approximate the Bernoulli log-likelihood ratio of a change, with no logarithm."""
    shift = mean_after - mean_before
    point = clip_probability(mean_before + shift / 3)
    return shift * shift * n_before * n_after / (2 * (n_before + n_after) * point * (1 - point))


@kernel
def _weigh_arm(probability: float) -> float:
    if probability > _MIN_GOOD_PROBABILITY:
        return 1.0
    return math.pow(probability, _BAD_ARM_EXPONENT)


write_weights = build_weights_kernel(_count_changes, _describe_arm, _weigh_arm)
