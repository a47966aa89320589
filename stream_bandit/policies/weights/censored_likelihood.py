"""Updates an arm's posterior with its cohorts, and adds a component for a jump among them.

With mean m, a choice has reported a gain with probability m·F, and a loss with probability
(1 - m)·G, where F and G are its cohort's `gain_probability` and `loss_probability`.
"""

import math

import numpy as np

from stream_bandit.jit import Record, Records, kernel
from stream_bandit.policies.weights.posterior import add_component, clip_probability

_NEWTON_STEP_COUNT = 6
_MAX_LOGIT_STEP = 1.5
_NEGLIGIBLE_WEIGHT = 1e-12

# The means after a jump, as factors on the odds of the mean before it. They are equally likely.
# After the first _SILENT_JUMP_COUNT of them, the additional failures are not reported.
_ODDS_FACTORS = np.exp([-9, -4, -2.5, -1.2, -0.6, -6, -3.5, -2, -1.1, -0.5, 0, 0.5, 1.1, 2, 3.5])
_SILENT_JUMP_COUNT = 5
JUMP_COUNT = len(_ODDS_FACTORS)
_MAX_CENTER = 0.98  # Around a higher mean, no factor would reach a partial outage.
_MIN_LOSS_PROBABILITY = 0.02  # Relative to F. An outage may report failures for the first time.


@kernel
def apply_cohorts(posterior: Record, arm: Record, best_mean: float, jumps: Records) -> None:
    """`best_mean` is that of the best arm. `jumps` is scratch memory of shape (3, JUMP_COUNT)."""
    max_log_weight = -math.inf
    reference_mean = 0.0
    for index in range(posterior.component_count):
        component = posterior.components[index]
        log_weight = math.log(component.weight) + _update_component(component, arm)
        component.weight = log_weight
        if log_weight > max_log_weight:
            max_log_weight = log_weight
            reference_mean = component.mean
    total_weight = 0.0
    for index in range(posterior.component_count):
        component = posterior.components[index]
        component.weight = math.exp(component.weight - max_log_weight)
        total_weight += component.weight
    no_jump_probability = _filter_jumps(arm, reference_mean, best_mean, posterior.hazard, jumps)
    for index in range(posterior.component_count):
        posterior.components[index].weight *= no_jump_probability / total_weight
    _add_jump_component(posterior, jumps, 0.0, reference_mean)
    _add_jump_component(posterior, jumps, reference_mean, 1.0)


@kernel
def _update_component(component: Record, arm: Record) -> float:
    """Update a Beta component by Laplace's method, and return its log marginal likelihood."""
    prior_mean = component.mean
    prior_gain = component.concentration * prior_mean
    prior_loss = component.concentration - prior_gain
    gain = loss = exposure = 0.0
    for index in range(arm.cohort_count):
        cohort = arm.cohorts[index]
        gain += cohort.gain
        loss += cohort.loss
        exposure += cohort.open_count * cohort.gain_probability
    mean = clip_probability(
        (prior_gain + gain) / (component.concentration + gain + loss + exposure)
    )
    curvature = 0.0
    for _ in range(_NEWTON_STEP_COUNT):
        # The derivatives of the log posterior with respect to the logit of `mean`.
        slope = (prior_gain + gain) * (1 - mean) - (prior_loss + loss) * mean
        curvature = (prior_gain + gain) * (1 - mean) ** 2 + (prior_loss + loss) * mean**2
        for index in range(arm.cohort_count):
            cohort = arm.cohorts[index]
            difference = cohort.loss_probability - cohort.gain_probability
            ratio = mean * (1 - mean) * difference / _compute_open_probability(cohort, mean)
            slope += cohort.open_count * ratio
            curvature += cohort.open_count * ratio * ratio
        step = min(max(slope / curvature, -_MAX_LOGIT_STEP), _MAX_LOGIT_STEP)
        odds = mean / (1 - mean) * math.exp(step)
        mean = clip_probability(odds / (1 + odds))
        if step * step * curvature < 0.01:
            break
    log_likelihood = gain * math.log(mean) + loss * math.log(1 - mean)
    for index in range(arm.cohort_count):
        cohort = arm.cohorts[index]
        if cohort.open_count > 0:
            log_likelihood += cohort.open_count * math.log(_compute_open_probability(cohort, mean))
    log_prior = prior_gain * math.log(mean / prior_mean)
    log_prior += prior_loss * math.log((1 - mean) / (1 - prior_mean))
    component.mean = mean
    component.concentration = curvature / (mean * (1 - mean))
    return float(
        log_likelihood + log_prior + math.log(prior_gain * (1 - prior_mean) / curvature) / 2
    )


@kernel
def _compute_open_probability(cohort: Record, mean: float) -> float:
    return float(1 - mean * cohort.gain_probability - (1 - mean) * cohort.loss_probability)


@kernel
def _filter_jumps(
    arm: Record, reference_mean: float, best_mean: float, hazard: float, jumps: Records
) -> float:
    """Run a hidden Markov filter over the cohorts, and return the probability of no jump.

    It leaves the means after a jump in `jumps[0]`, and their probabilities in `jumps[1]`.
    """
    means, probabilities, log_ratios = jumps[0], jumps[1], jumps[2]
    # An arm that has failed entirely can return to the level of the others.
    center = min(max(reference_mean, best_mean / 4), _MAX_CENTER)
    for index in range(JUMP_COUNT):
        odds = _ODDS_FACTORS[index] * center / (1 - center)
        means[index] = clip_probability(odds / (1 + odds))
        probabilities[index] = 0.0
    no_jump_probability = 1.0
    for cohort_index in range(arm.cohort_count):
        cohort = arm.cohorts[cohort_index]
        jump_probability = min(hazard * cohort.step_count, 0.5)
        max_log_ratio = 0.0
        for index in range(JUMP_COUNT):
            is_silent = index < _SILENT_JUMP_COUNT
            log_ratios[index] = _compute_log_ratio(cohort, means[index], reference_mean, is_silent)
            max_log_ratio = max(max_log_ratio, log_ratios[index])
        no_jump_probability *= (1 - jump_probability) * math.exp(-max_log_ratio)
        total = no_jump_probability
        for index in range(JUMP_COUNT):
            prior = (1 - jump_probability) * probabilities[index] + jump_probability / JUMP_COUNT
            probabilities[index] = prior * math.exp(log_ratios[index] - max_log_ratio)
            total += probabilities[index]
        no_jump_probability /= total
        for index in range(JUMP_COUNT):
            probabilities[index] /= total
    return no_jump_probability


@kernel
def _compute_log_ratio(
    cohort: Record, mean: float, reference_mean: float, is_silent: bool
) -> float:
    """The log-likelihood ratio of the cohort after a jump to `mean`, against no jump."""
    loss_probability = max(cohort.loss_probability, 1e-9)
    reference_loss = (1 - reference_mean) * loss_probability
    if is_silent:
        # Between a timeout of the successes only, and a loss of all outcomes alike.
        loss = reference_loss * math.sqrt(min(mean / reference_mean, 1.0))
    else:
        min_loss = (reference_mean - mean) * _MIN_LOSS_PROBABILITY * cohort.gain_probability
        loss = max((1 - mean) * loss_probability, min_loss)
    log_ratio = 0.0
    if cohort.gain > 0:
        log_ratio += cohort.gain * math.log(mean / reference_mean)
    if cohort.loss > 0:
        log_ratio += cohort.loss * math.log(loss / reference_loss)
    if cohort.open_count > 0:
        open_probability = max(1 - mean * cohort.gain_probability - loss, 1e-9)
        reference_probability = _compute_open_probability(cohort, reference_mean)
        log_ratio += cohort.open_count * math.log(open_probability / reference_probability)
    return log_ratio


@kernel
def _add_jump_component(posterior: Record, jumps: Records, low: float, high: float) -> None:
    """Add one component with the moments of the jumps to means in (`low`, `high`]."""
    means, probabilities = jumps[0], jumps[1]
    weight = total = total_of_squares = 0.0
    for index in range(JUMP_COUNT):
        if low < means[index] <= high:
            weight += probabilities[index]
            total += probabilities[index] * means[index]
            total_of_squares += probabilities[index] * means[index] ** 2
    if weight > _NEGLIGIBLE_WEIGHT:
        mean = clip_probability(total / weight)
        max_variance = mean * (1 - mean)
        variance = max(total_of_squares / weight - mean * mean, 0.0) + max_variance**2 * 0.03
        add_component(posterior, weight, mean, max(max_variance / variance - 1, 1.0))
