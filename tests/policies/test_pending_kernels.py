"""The delay model and the censored likelihood, against slow reference implementations."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from stream_bandit.policies.pending import delay_model
from stream_bandit.policies.pending.records import ARM, GAIN, HISTORY
from stream_bandit.policies.weights import censored_likelihood, posterior
from stream_bandit.policies.weights.posterior import POSTERIOR


class RecordView:
    """A numpy record whose fields are attributes, on which kernels run as plain Python."""

    def __init__(self, record):
        self.__dict__["record"] = record

    def __getattr__(self, name):
        value = self.record[name]
        return [RecordView(item) for item in value] if value.dtype.names else value

    def __setattr__(self, name, value):
        self.record[name] = value


def build_record(record_type):
    return RecordView(np.zeros(1, record_type)[0])


def fit_window(delays, ages):
    estimate = build_record(delay_model.DELAY_ESTIMATE)
    for delay, age in zip(delays, ages, strict=True):
        age_bin = int(delay_model.to_position(age))
        delay_model.add_window_delay(estimate, delay_model.encode_delay(delay), age_bin, 1.0)
    delay_model.fit_cdf(estimate, build_record(HISTORY), GAIN, estimate.cdf, 0.0)
    return estimate.cdf


def compute_lynden_bell(delays, ages, edges):
    """P(delay < edge | delay < last edge), each factor from the choices that are old enough."""
    probabilities = [1.0]
    for lower, upper in reversed(list(itertools.pairwise(edges))):
        at_risk = delays[(ages >= upper) & (delays < upper)]
        probabilities.insert(0, probabilities[0] * np.mean(at_risk < lower))
    return np.array(probabilities)


@pytest.mark.parametrize("seed", range(5))
def test_the_delay_model_corrects_for_young_choices(seed):
    rng = np.random.default_rng(seed)
    median = math.exp(rng.uniform(-3, 6))
    sigma = rng.uniform(0.4, 1.2)
    ages = rng.uniform(0, median * math.exp(2.2 * sigma), 20_000)
    delays = rng.lognormal(math.log(median), sigma, len(ages))
    has_arrived = delays < ages
    cdf = fit_window(delays[has_arrived], ages[has_arrived])

    bins = np.arange(-2, 4) + int(delay_model.to_position(median))
    edges = np.array([delay_model.to_seconds(index) for index in bins])
    assert cdf[bins] / cdf[bins[-1]] == pytest.approx(
        compute_lynden_bell(delays[has_arrived], ages[has_arrived], edges), abs=0.002
    )
    true_cdf = stats.lognorm(sigma, scale=median).cdf(edges)
    assert cdf[bins] == pytest.approx(true_cdf, abs=0.04)
    naive_cdf = np.array([np.mean(delays[has_arrived] < edge) for edge in edges])
    assert np.abs(naive_cdf - true_cdf).max() > 0.05


def test_positions_increase_and_stay_inside_the_histogram():
    seconds = [-1, 0, *np.geomspace(1e-9, 1e12, 500)]
    codes = [delay_model.encode_delay(value) for value in seconds]
    assert codes == sorted(codes)
    assert codes[0] == 0
    assert codes[-1] <= delay_model.MAX_DELAY_CODE
    assert delay_model.to_seconds(delay_model.to_position(2.5)) == pytest.approx(2.5)


def draw_cohorts(rng, means, size, loss_share):
    """One cohort for each of `means`, oldest first."""
    arm = build_record(ARM)
    arm.cohort_count = len(means)
    for cohort, mean, probability in zip(
        arm.cohorts, means, np.linspace(0.99, 0.2, len(means)), strict=False
    ):
        cohort.gain_probability = probability
        cohort.loss_probability = loss_share * probability
        shares = [mean * probability, (1 - mean) * loss_share * probability, 0]
        cohort.gain, cohort.loss, cohort.open_count = rng.multinomial(size, shares)
        cohort.step_count = size
    return arm


def apply_cohorts(arm, components, hazard):
    result = build_record(POSTERIOR)
    result.hazard = hazard
    for component in components:
        posterior.add_component(result, *component)
    jumps = np.zeros((3, censored_likelihood.JUMP_COUNT))
    censored_likelihood.apply_cohorts(result, arm, 0.0, jumps)
    return result


@pytest.mark.parametrize("seed", range(20))
def test_the_censored_posterior_matches_numerical_integration(seed):
    rng = np.random.default_rng(seed)
    true_mean = rng.uniform(0.05, 0.9)
    arm = draw_cohorts(rng, [true_mean] * 6, int(rng.integers(30, 300)), rng.choice([0, 0.9]))
    components = [(0.7, min(true_mean + 0.03, 0.95), 200.0), (0.3, 0.5, 4.0)]
    result = apply_cohorts(arm, components, hazard=0.0)

    grid = np.linspace(0, 1, 20_001)[1:-1]
    log_likelihood = sum(
        cohort.gain * np.log(grid)
        + cohort.loss * np.log1p(-grid)
        + cohort.open_count
        * np.log1p(-grid * cohort.gain_probability - (1 - grid) * cohort.loss_probability)
        for cohort in arm.cohorts
    )
    densities = [
        weight
        * stats.beta(mean * count, (1 - mean) * count).pdf(grid)
        * np.exp(log_likelihood - log_likelihood.max())
        for weight, mean, count in components
    ]
    for component, density in zip(result.components, densities, strict=False):
        mean = np.average(grid, weights=density)
        deviation = math.sqrt(np.average((grid - mean) ** 2, weights=density))
        variance = component.mean * (1 - component.mean) / (component.concentration + 1)
        assert component.weight == pytest.approx(density.sum() / np.sum(densities), abs=0.03)
        assert component.mean == pytest.approx(mean, abs=0.15 * deviation)
        assert math.sqrt(variance) == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("loss_share", [0, 0.9])
@pytest.mark.parametrize("new_mean", [0.05, 0.55, 0.9])
def test_a_jump_among_the_pending_choices_overrides_a_long_history(new_mean, loss_share):
    arm = draw_cohorts(np.random.default_rng(1), [0.9] * 3 + [new_mean] * 5, 200, loss_share)
    result = apply_cohorts(arm, [(1.0, 0.9, 1e5)], hazard=1e-6)
    assert posterior.compute_mean(result) == pytest.approx(new_mean, abs=0.08)


@pytest.mark.parametrize("seed", range(10))
def test_the_z_score_of_two_components_matches_sampling(seed):
    rng = np.random.default_rng(seed)
    pair = build_record(POSTERIOR)
    mean = rng.uniform(0.05, 0.9)
    for shift in (0, rng.uniform(0, 0.05)):
        posterior.add_component(pair, 0.5, mean + shift, rng.uniform(100, 2000))
    first, second = (
        rng.beta(each.mean * each.concentration, (1 - each.mean) * each.concentration, 100_000)
        for each in pair.components[:2]
    )
    z_score = posterior.compute_z_score(*pair.components[:2], 0.0)
    assert stats.norm.cdf(z_score) == pytest.approx(np.mean(first > second), abs=0.03)
