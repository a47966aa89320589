import copy
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import rel_entr

from stream_bandit import AdSwitch, ChangeDetector, SwitchingThompson


def compute_reference_score(values):
    """A reference implementation of the statistic, with no hull, prefix sums or screening."""
    count = len(values)
    best_score = -math.inf
    if np.ptp(values) == 0:
        return best_score
    scaled = (values - values.min()) / np.ptp(values)
    deviations = values - values.mean()
    for split in range(1, count):
        bernoulli_statistic = sum(
            len(part)
            * rel_entr([part.mean(), 1 - part.mean()], [scaled.mean(), 1 - scaled.mean()]).sum()
            for part in (scaled[:split], scaled[split:])
        )
        weights = (np.arange(count) < split) - split / count
        variance = (weights**2 @ deviations**2 + 2 * (weights**2).sum() * values.var()) / 3
        self_normalised_statistic = (weights @ values) ** 2 / variance / 2
        best_score = max(
            best_score,
            max(bernoulli_statistic, self_normalised_statistic)
            - math.log(count * count / (split * (count - split))),
        )
    return best_score


def generate_stream(rng, kind, means, sizes):
    levels = np.repeat(means, sizes)
    if kind == "binary":
        return (rng.random(len(levels)) < levels).astype(float)
    return rng.beta(8 * levels, 8 * (1 - levels))


@pytest.mark.parametrize("kind", ["binary", "real"])
def test_the_first_alarm_matches_a_scan_of_every_split(kind):
    extra_delays = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        values = generate_stream(
            rng, kind, rng.permutation([0.15, 0.8]), [rng.integers(30, 60), 60]
        )
        threshold = 6 - math.log(0.05)
        expected = next(
            count
            for count in range(20, len(values) + 1)
            if compute_reference_score(values[:count]) > threshold + math.log1p(count / 1e5)
        )
        extra_delays.append(ChangeDetector().update_many(values)[0].step - expected)
    assert extra_delays == [0] * 12


@pytest.mark.parametrize("kind", ["binary", "real"])
def test_one_change_gives_one_alarm_with_an_accurate_onset(kind):
    for seed in range(10):
        values = generate_stream(np.random.default_rng(seed), kind, [0.9, 0.6], [5000, 5000])
        [shift] = ChangeDetector().update_many(values)
        assert abs(shift.onset_step - 5001) < 50
        assert shift.mean_before == pytest.approx(0.9, abs=0.02)
        assert shift.n_before + shift.n_after == shift.step < 5200


STATIONARY_SAMPLERS = {
    "1%": lambda rng, count: rng.random(count) < 0.01,
    "50%": lambda rng, count: rng.random(count) < 0.5,
    "99%": lambda rng, count: rng.random(count) < 0.99,
    "skewed": lambda rng, count: np.minimum(rng.lognormal(-5, 1.2, count), 1),
    "quiet": lambda rng, count: rng.normal(0.5, 1e-4, count),
}


@pytest.mark.parametrize("detector_class", [ChangeDetector, AdSwitch, SwitchingThompson])
def test_stationary_streams_rarely_raise_an_alarm(detector_class):
    alarm_count = 0
    rng = np.random.default_rng(1)
    for draw in STATIONARY_SAMPLERS.values():
        arms = () if detector_class is ChangeDetector else (rng.integers(3, size=500_000),)
        alarm_count += len(detector_class().update_many(*arms, draw(rng, 500_000)))
    assert alarm_count <= 1


def test_shifting_and_scaling_the_values_changes_nothing():
    values = generate_stream(np.random.default_rng(1), "real", [0.5, 0.6, 0.4], [2000] * 3)
    steps = [
        [shift.step for shift in ChangeDetector().update_many(offset + scale * values)]
        for offset, scale in [(0, 1), (1e6, 1), (0, 1e-9), (5, -300)]
    ]
    assert len(steps[0]) == 2
    assert steps == [steps[0]] * 4


def test_a_higher_false_alarm_risk_shortens_the_delay():
    values = generate_stream(np.random.default_rng(2), "binary", [0.5, 0.6], [3000, 5000])
    high_risk_step, low_risk_step = (
        ChangeDetector(risk).update_many(values)[0].step for risk in (0.5, 1e-4)
    )
    assert 3000 < high_risk_step < low_risk_step


def test_a_loop_equals_a_batch_and_warns_before_but_never_with_an_alarm():
    values = generate_stream(np.random.default_rng(3), "binary", [0.1, 0.3], [2000, 2000])
    detector = ChangeDetector()
    states = []
    for value in values:
        detector.update(bool(value))
        states.append((detector.warning_detected, detector.drift_detected))
    alarm_index = states.index((False, True))
    assert states[alarm_index - 1] == (True, False)
    assert (True, True) not in states
    assert ChangeDetector().update_many(values) == [detector.last_change]


def test_a_convex_increase_that_overflows_the_hull_reports_only_increases():
    shifts = ChangeDetector().update_many(np.linspace(0, 1, 20_000) ** 2)
    assert shifts
    assert all(shift.mean_after > shift.mean_before for shift in shifts)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda detector: pickle.loads(pickle.dumps(detector))]
)
def test_a_copy_is_independent(duplicate):
    detector = ChangeDetector()
    detector.update_many([0, 1] * 200)
    detector_copy = duplicate(detector)
    assert detector_copy.update_many([1] * 100) == detector.update_many([1] * 100) != []


@pytest.mark.parametrize("value", [math.nan, math.inf, None, "1"])
def test_an_invalid_value_changes_nothing(value):
    detector = ChangeDetector()
    pickle_before = pickle.dumps(detector)
    with pytest.raises((ValueError, TypeError)):
        detector.update(value)
    with pytest.raises((ValueError, TypeError), match="position 1"):
        detector.update_many([0, value])
    assert pickle.dumps(detector) == pickle_before


@pytest.mark.parametrize("index", [0, 12, 2000])
@pytest.mark.parametrize("outlier", [3e4, -1e6])
def test_an_isolated_outlier_raises_no_alarm_and_masks_no_change(index, outlier):
    values = np.random.default_rng(1).normal(np.repeat([100, 150], 5000), 10)
    values[index] = outlier
    [shift] = ChangeDetector().update_many(values)
    assert 5000 < shift.step < 5030


@pytest.mark.parametrize("level", [400, 40_000])
@pytest.mark.parametrize("seed", range(5))
def test_a_large_jump_in_real_values_is_reported_at_its_size(seed, level):
    values = np.random.default_rng(seed).normal(np.repeat([120, level], 4000), 20)
    [shift] = ChangeDetector().update_many(values)
    [change] = AdSwitch(reward_range=(0, 50_000)).update_many(["a"] * len(values), values)
    for report in (shift, change):
        assert report.onset_step == 4001
        assert report.mean_after == pytest.approx(level, abs=4 * 20 / report.n_after**0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.float32(0.5), np.True_, Decimal("0.5"), Fraction(1, 2)])
def test_a_batch_accepts_every_number_type_that_a_loop_does(value):
    looped = AdSwitch(seed=1)
    batched = AdSwitch(seed=1)
    detector = ChangeDetector()
    rewards = {"a": value, "b": Decimal(1)}
    for arm, reward in rewards.items():
        looped.update(arm, reward)
        detector.update(reward)
    batched.update_many(rewards.keys(), rewards.values())
    assert batched.snapshot() == looped.snapshot()
