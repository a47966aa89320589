"""The posterior of one arm's current mean, when that mean may have jumped at any step.

It is a mixture of Beta distributions, oldest first. Each component is a hypothesis about the step
of the last jump, updated with the rewards since then. Beta(a, b) is stored as its mean and its
concentration, a + b.
"""

import math

import numpy as np

from stream_bandit.jit import Fields, Record, Records, build_record_type, kernel
from stream_bandit.policies.scale_change import ScaleChange

COMPONENT_COUNT = 5
# Means are clipped to [_EPSILON, 1 - _EPSILON], so that no variance is zero.
_EPSILON = 1e-12

_NOISE_WINDOW = 1000  # The effective number of rewards in the moving averages of `NOISE`.
_MIN_DISPERSION = 1e-14
_NEGLIGIBLE_WEIGHT = 1e-12
_MIN_RESCALED_VARIANCE = 1e-26

COMPONENT = build_record_type(
    [
        ("weight", "f8"),
        ("mean", "f8"),
        ("concentration", "f8"),
        # The fraction of `weight` with no jump since `detect_jump` last returned True.
        ("no_jump_share", "f8"),
    ]
)
NOISE = build_record_type(
    [
        ("reward_count", "f8"),
        ("previous_reward", "f8"),
        ("observed_difference", "f8"),  # The mean squared difference between successive rewards.
        # Its expectation if each reward were replaced by a Bernoulli draw with that mean.
        ("bernoulli_difference", "f8"),
    ]
)
# The last component is unused between updates.
ARM_FIELDS: Fields = [("components", COMPONENT, (COMPONENT_COUNT + 1,)), ("noise", NOISE)]


def rescale_fields(arms: Records, change: ScaleChange) -> None:
    """Transform `ARM_FIELDS`, after `level` has been transformed."""
    rescale_betas(arms["components"], "mean", "concentration", change)
    noise = arms["noise"]
    change.map_means(noise, "previous_reward")
    change.map_variances(noise, "observed_difference", "bernoulli_difference")
    # Expand x(1 − y) + y(1 − x) for x and y that lie between the margins, with that `mean`.
    mean = arms["level"]
    lower_margin, upper_margin, _ = change
    above_lower = np.maximum(mean - lower_margin, 0.0)
    below_upper = np.maximum(1 - upper_margin - mean, 0.0)
    increase = lower_margin * upper_margin + above_lower * upper_margin + below_upper * lower_margin
    constant = noise["previous_reward"]
    noise["bernoulli_difference"] = (noise["reward_count"] > 1) * np.where(
        noise["observed_difference"] == 0,
        2 * constant * (1 - constant),
        noise["bernoulli_difference"] + 2 * increase,
    )


def rescale_betas(
    records: Records, mean_name: str, concentration_name: str, change: ScaleChange
) -> None:
    """Transform Beta distributions by matching moments. An unused one has concentration 0."""
    means = records[mean_name]
    concentrations = records[concentration_name]
    variances = change.factor**2 * means * (1 - means) / (concentrations + 1)
    change.map_means(records, mean_name)
    means.clip(_EPSILON, 1 - _EPSILON, out=means)
    matched = means * (1 - means) / np.maximum(variances, _MIN_RESCALED_VARIANCE) - 1
    np.copyto(concentrations, np.maximum(matched, _EPSILON), where=concentrations > 0)


@kernel
def update_posterior(
    arm: Record, reward: float, jump_probability: float, mean: float, concentration: float
) -> None:
    """Add a component for a jump to Beta(`mean`, `concentration`), then apply Bayes' rule."""
    _add_component(arm, jump_probability, mean, concentration)
    # Update the noise afterwards. Otherwise an outlier would lower its own weight, which biases the
    # mean of skewed rewards.
    _update_components(arm, reward, 1 / estimate_dispersion(arm.noise))
    _update_noise(arm.noise, reward)
    _merge_with_next(arm, _find_closest_pair(arm))


@kernel
def compute_moments(arm: Record) -> tuple[float, float]:
    """Return the mean and variance of the mixture."""
    mean = variance = 0.0
    for index in range(COMPONENT_COUNT):
        mean += arm.components[index].weight * arm.components[index].mean
    for index in range(COMPONENT_COUNT):
        component = arm.components[index]
        variance += component.weight * (_compute_variance(component) + (component.mean - mean) ** 2)
    return mean, variance


@kernel
def compute_expected_improvement(arm: Record, baseline: float) -> float:
    """Return E[max(mean − `baseline`, 0)] under the mixture."""
    total = 0.0
    for index in range(COMPONENT_COUNT):
        component = arm.components[index]
        if component.weight > 0:
            total += component.weight * compute_beta_improvement(
                component.mean, component.concentration, baseline
            )
    return total


@kernel
def compute_beta_improvement(mean: float, concentration: float, baseline: float) -> float:
    """Approximate E[max(Beta − `baseline`, 0)] by the normal formula, with a KL-based z-score."""
    precision = math.sqrt((concentration + 1) / _compute_kl_variance(mean, baseline))
    z = abs(mean - baseline) * precision
    scale = baseline * (1 - baseline) * precision / (concentration + 1)
    tail = 0.4 * math.exp(-0.5 * z * z) / (1 + z + z * z) if z < 10 else 0.0
    return max(mean - baseline, 0.0) + scale * tail


@kernel
def detect_jump(arm: Record, significance_level: float) -> bool:
    """Whether P(no jump since the last detection) is at most `significance_level`.

    A detection resets that probability to 1.
    """
    no_jump_probability = 0.0
    for index in range(COMPONENT_COUNT):
        no_jump_probability += arm.components[index].weight * arm.components[index].no_jump_share
    if no_jump_probability > significance_level:
        return False
    for index in range(COMPONENT_COUNT):
        arm.components[index].no_jump_share = 1.0
    return True


@kernel
def estimate_dispersion(noise: Record) -> float:
    """Return the rewards' variance, relative to that of Bernoulli rewards with the same mean."""
    if noise.bernoulli_difference <= 0:
        return 1.0
    if noise.observed_difference == 0:  # Constant so far, but the next reward may differ.
        return float(1 / noise.reward_count)
    small_sample_factor = 1 + 2 / (noise.reward_count - 1)
    dispersion = small_sample_factor * noise.observed_difference / noise.bernoulli_difference
    return float(min(max(dispersion, _MIN_DISPERSION), 1.0))


@kernel
def clip_mean(mean: float) -> float:
    return min(max(mean, _EPSILON), 1 - _EPSILON)


@kernel
def _add_component(arm: Record, jump_probability: float, mean: float, concentration: float) -> None:
    for index in range(COMPONENT_COUNT):
        arm.components[index].weight *= 1 - jump_probability
    component = arm.components[COMPONENT_COUNT]
    component.weight = jump_probability
    component.mean = mean
    component.concentration = concentration
    component.no_jump_share = 1.0 if arm.noise.reward_count == 0 else 0.0


@kernel
def _update_noise(noise: Record, reward: float) -> None:
    """Estimate the noise from successive differences, which a jump in the mean barely affects."""
    if noise.reward_count > 0:
        previous_reward = noise.previous_reward
        observed = (reward - previous_reward) ** 2
        expected = reward * (1 - previous_reward) + previous_reward * (1 - reward)
        pair_count = min(noise.reward_count, _NOISE_WINDOW)
        noise.observed_difference += (observed - noise.observed_difference) / pair_count
        noise.bernoulli_difference += (expected - noise.bernoulli_difference) / pair_count
    noise.reward_count += 1
    noise.previous_reward = reward


@kernel
def _update_components(arm: Record, reward: float, sample_weight: float) -> None:
    """Apply Bayes' rule, counting `reward` as `sample_weight` Bernoulli trials."""
    total_weight = 0.0
    for index in range(COMPONENT_COUNT + 1):
        component = arm.components[index]
        if component.weight > 0:
            component.weight *= _compute_likelihood(component, reward, sample_weight)
            component.concentration += sample_weight
            component.mean = clip_mean(
                component.mean + (reward - component.mean) * sample_weight / component.concentration
            )
            total_weight += component.weight
    for index in range(COMPONENT_COUNT + 1):
        arm.components[index].weight /= total_weight


@kernel
def _compute_likelihood(component: Record, reward: float, sample_weight: float) -> float:
    if sample_weight == 1 and (reward == 0 or reward == 1):
        return float(component.mean if reward == 1 else 1 - component.mean)
    # Student's t with 9 degrees of freedom, so that one outlier is not classified as a jump.
    prior_share = component.concentration / (component.concentration + sample_weight)
    z_squared = (
        (reward - component.mean) ** 2
        * sample_weight
        * prior_share
        / _compute_kl_variance(reward, component.mean)
    )
    return float(math.sqrt(prior_share) / (1 + z_squared / 9) ** 5)


@kernel
def _find_closest_pair(arm: Record) -> int:
    """Return the first index of the adjacent pair whose merge loses the least information."""
    closest_index = 0
    min_loss = math.inf
    for index in range(COMPONENT_COUNT):
        older = arm.components[index]
        newer = arm.components[index + 1]
        if min(older.weight, newer.weight) == 0 or older.weight + newer.weight < _NEGLIGIBLE_WEIGHT:
            return index
        older_variance = _compute_variance(older)
        newer_variance = _compute_variance(newer)
        mean_term = (older.mean - newer.mean) ** 2 * (older_variance + newer_variance)
        variance_term = (older_variance - newer_variance) ** 2
        divergence = (mean_term + variance_term) / (older_variance * newer_variance)
        loss = divergence**2 * older.weight * newer.weight / (older.weight + newer.weight)
        if loss < min_loss:
            closest_index = index
            min_loss = loss
    return closest_index


@kernel
def _merge_with_next(arm: Record, index: int) -> None:
    """Merge two adjacent components by moment matching, which frees the last component."""
    older = arm.components[index]
    newer = arm.components[index + 1]
    if newer.weight > 0:
        newer_share = newer.weight / (older.weight + newer.weight)
        mean_difference = newer.mean - older.mean
        older_term = _compute_variance(older) + newer_share * mean_difference**2
        variance = (1 - newer_share) * older_term + newer_share * _compute_variance(newer)
        older.weight += newer.weight
        older.mean = clip_mean(older.mean + newer_share * mean_difference)
        older.concentration = max(older.mean * (1 - older.mean) / variance - 1, _EPSILON)
        older.no_jump_share += newer_share * (newer.no_jump_share - older.no_jump_share)
    for later_index in range(index + 1, COMPONENT_COUNT):
        arm.components[later_index] = arm.components[later_index + 1]


@kernel
def _compute_variance(component: Record) -> float:
    return float(component.mean * (1 - component.mean) / (component.concentration + 1))


@kernel
def _compute_kl_variance(observed: float, assumed: float) -> float:
    """Return the v for which KL(observed, assumed) is close to (observed − assumed)² / 2v."""
    point = (observed + 2 * assumed) / 3
    return point * (1 - point)
