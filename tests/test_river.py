"""Our policies and detector inside River's own estimators."""

import math
import random

import numpy as np
import pytest
from river import (
    base,
    checks,
    compose,
    drift,
    forest,
    metrics,
    model_selection,
    naive_bayes,
    preprocessing,
)

from stream_bandit import AdSwitch, BanditEstimator, ChangeDetector, SwitchingThompson, policies_in

SWAP_STEP = 10_000


class NoisyClassifier(base.Classifier):
    """Reads the label from `x`, and predicts it with an accuracy that changes at `SWAP_STEP`."""

    def __init__(self, before, after):
        self.before = before
        self.after = after

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        is_correct = x["uniform_draw"] < (self.before if x["step"] < SWAP_STEP else self.after)
        prediction = x["label"] == is_correct
        return {prediction: 0.9, not prediction: 0.1}


class NoisyRegressor(base.Regressor):
    def __init__(self, before, after):
        self.before = before
        self.after = after

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x["label"] + x["noise"] * (self.before if x["step"] < SWAP_STEP else self.after)


def measure_swap_delay(selector, seed):
    rng = random.Random(seed)
    last_wrong_step = 0
    for step in range(SWAP_STEP + 2000):
        label = rng.random() < 0.5
        x = {"step": step, "label": label, "uniform_draw": rng.random(), "noise": rng.gauss(0, 1)}
        selector.learn_one(x, label)
        if step == SWAP_STEP - 1:
            assert selector.best_model is selector.models[0]
        if step >= SWAP_STEP and selector.best_model is not selector.models[1]:
            last_wrong_step = step
    return last_wrong_step - SWAP_STEP


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", [metrics.Accuracy, metrics.LogLoss, metrics.MAE, metrics.MSE])
def test_best_model_follows_a_swap(metric, seed):
    if issubclass(metric, metrics.base.RegressionMetric):
        selector_class = model_selection.BanditRegressor
        models = [NoisyRegressor(200, 500), NoisyRegressor(500, 200)]
    else:
        selector_class = model_selection.BanditClassifier
        models = [NoisyClassifier(0.9, 0.7), NoisyClassifier(0.7, 0.9)]
    selector = selector_class(models, metric(), AdSwitch(seed=seed))
    assert measure_swap_delay(selector, seed) < 500
    assert policies_in(selector)["default"].last_change.step > SWAP_STEP


class DivergingRegressor(base.Regressor):
    """Its error grows tenfold with each training sample."""

    def __init__(self, error):
        self.error = error

    def learn_one(self, x, y):
        self.error *= 10

    def predict_one(self, x):
        return x["label"] + self.error


@pytest.mark.parametrize("policy", [AdSwitch, SwitchingThompson])
@pytest.mark.parametrize("metric", [metrics.MAE, metrics.MSE])
@pytest.mark.parametrize("error", [1e-3, 1e30, 1e300, math.nan])
def test_a_diverging_model_is_dropped_and_the_others_are_still_ranked(policy, metric, error):
    models = [DivergingRegressor(error), NoisyRegressor(5, 5), NoisyRegressor(2, 2)]
    selector = model_selection.BanditRegressor(models, metric(), policy(seed=1))
    rng = random.Random(1)
    served_indexes = []
    for step in range(1500):
        selector.learn_one({"step": step, "label": 1.0, "noise": rng.gauss(0, 1)}, 1.0)
        served_indexes.append(selector.models.index(selector.best_model))
        has_diverged = step > 30 and not selector.models[0].error <= 100
        assert not (has_diverged and served_indexes[-1] == 0)
    assert set(served_indexes[-500:]) == {2}
    assert selector.policy.step == sum(arm.rewards for arm in selector.policy.arms.values()) == 1500


def test_the_loss_range_grows_when_all_errors_increase():
    models = [NoisyRegressor(2, 5e6), NoisyRegressor(5, 2e6)]
    selector = model_selection.BanditRegressor(models, metrics.MAE(), AdSwitch(seed=1))
    assert measure_swap_delay(selector, 1) < 500


def test_a_range_may_be_an_array():
    assert "reward_range=array([0, 5])" in repr(AdSwitch(reward_range=np.array([0, 5])))


@pytest.mark.parametrize("metric", [metrics.F1, metrics.ROCAUC, metrics.CohenKappa, metrics.R2])
def test_a_metric_that_needs_many_samples_is_rejected(metric):
    with pytest.raises(ValueError, match="Use Accuracy"):
        AdSwitch().clone({"reward_obj": metric()})


def test_a_selector_accepts_models_that_cannot_predict_yet():
    models = [naive_bayes.GaussianNB(), naive_bayes.GaussianNB()]
    selector = model_selection.BanditClassifier(models, metrics.Accuracy(), AdSwitch(seed=1))
    assert measure_accuracy_after_drift(selector, drift_step=10**6) > 0.9


def measure_accuracy_after_drift(model, drift_step=2000):
    rng = random.Random(1)
    accuracy = metrics.Accuracy()
    for step in range(3000):
        x = {"u": rng.random(), "v": rng.random()}
        y = (x["u"] > 0.5) == (step < drift_step)
        if step > 2500:
            accuracy.update(y, model.predict_one(x))
        model.learn_one(x, y)
    return accuracy.get()


def test_the_detector_makes_river_retrain_a_classifier():
    assert measure_accuracy_after_drift(naive_bayes.GaussianNB()) < 0.3
    model = drift.DriftRetrainingClassifier(naive_bayes.GaussianNB(), ChangeDetector())
    assert measure_accuracy_after_drift(model) > 0.9


def test_the_detector_works_in_an_adaptive_forest():
    detectors = {"drift_detector": ChangeDetector(), "warning_detector": ChangeDetector(0.9)}
    model = forest.ARFClassifier(3, max_features=2, seed=1, **detectors)
    assert measure_accuracy_after_drift(model) > 0.9
    assert model.n_drifts_detected() >= 3


def test_the_estimator_passes_rivers_checks():
    for parameters in BanditEstimator._unit_test_params():
        checks.check_estimator(BanditEstimator(**parameters))


def test_a_pipeline_keeps_a_bandit_per_feature_value_and_shows_its_changes():
    scale = compose.Select("amount") | preprocessing.StandardScaler()
    bandits = BanditEstimator(["a", "b"], AdSwitch(seed=1), by="country")
    model = (scale + compose.Select("country")) | bandits
    rng = random.Random(1)
    for step in range(4000):
        x = {"country": ("fr", "jp")[step % 2], "amount": rng.random()}
        best_arm = "b" if x["country"] == "jp" or step > 2000 else "a"
        arm = model.predict_one(x)
        model.learn_one(x, rng.random() < (0.9 if arm == best_arm else 0.2), arm=arm)
    policies = policies_in(model)
    assert {name: (policy.ranking[0], policy.episode) for name, policy in policies.items()} == {
        "fr": ("b", 2),
        "jp": ("b", 1),
    }
    assert bandits.last_change == policies["fr"].last_change
    assert model.predict_one(x, arms=["c"]) == "c"


def test_the_estimator_rejects_a_missing_feature_an_invalid_reward_and_too_many_bandits():
    model = BanditEstimator(["a"], by="user", max_bandits=1)
    with pytest.raises(KeyError, match="no feature 'user'"):
        model.predict_one({"usr": 1})
    with pytest.raises(ValueError, match="outside"):
        model.learn_one({"user": 1}, 7, arm="a")
    assert model.policies == {}
    model.learn_one({"user": 1}, 1, arm="a")
    with pytest.raises(ValueError, match="max_bandits"):
        model.predict_one({"user": 2})
