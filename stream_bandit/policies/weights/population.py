"""Describes the offered arms together. The distribution of their means is a new arm's prior."""

from stream_bandit.jit import Record, Records, build_record_type, kernel
from stream_bandit.policies.weights.posterior import clip_probability

POPULATION = build_record_type(
    [
        ("mean", "f8"),
        ("concentration", "f8"),
        ("best_mean", "f8"),
        ("dispersion", "f8"),  # The rewards' variance, relative to that of Bernoulli rewards.
        ("window_length", "f8"),
        ("choice_count", "f8"),  # Learned, or in the window.
    ]
)
_UNIFORM_CONCENTRATION = 2.0
_MIN_CONCENTRATION = 0.7
_VARIANCE_FACTOR = 10.0  # The prior is this much wider than the known means suggest.
_MIN_VARIANCE = 1e-12


@kernel
def describe_population(
    header: Record, arms: Records, window_length: int, population: Record
) -> None:
    population.window_length = window_length
    population.choice_count = header.step + window_length
    population.dispersion = _estimate_dispersion(header, arms)
    arm_count = total = total_of_squares = best_mean = 0.0
    for slot in range(header.offered_count):
        arm = arms[arms[slot].offered_index]
        if arm.count > 0:
            mean = arm.total / arm.count
            sampling_variance = (mean * (1 - mean) + 1 / arm.count) / (arm.count + 3)
            arm_count += 1
            total += mean
            total_of_squares += mean * mean + sampling_variance
            best_mean = max(best_mean, mean)
    population.best_mean = best_mean
    population.mean = 0.5
    population.concentration = _UNIFORM_CONCENTRATION
    if arm_count > 1:
        mean = total / arm_count
        variance = _VARIANCE_FACTOR * max(total_of_squares / arm_count - mean * mean, _MIN_VARIANCE)
        population.mean = mean = clip_probability(mean + (0.5 - mean) / (1 + header.step))
        population.concentration = max(mean * (1 - mean) / variance - 1, _MIN_CONCENTRATION)


@kernel
def _estimate_dispersion(header: Record, arms: Records) -> float:
    deviations = bernoulli_deviations = 0.0
    for slot in range(header.offered_count):
        hull = arms[arms[slot].offered_index].change_test.hull
        if hull.count > 0:
            mean = hull.origin + hull.total / hull.count
            deviations += hull.sum_of_squares - hull.total**2 / hull.count
            bernoulli_deviations += hull.count * mean * (1 - mean)
    if bernoulli_deviations <= _MIN_VARIANCE:
        return 1.0
    # The second term keeps a few similar rewards from suggesting that there is no noise.
    dispersion = deviations / bernoulli_deviations + (header.offered_count / header.step) ** 2
    return float(min(max(dispersion, _MIN_VARIANCE), 1.0))
