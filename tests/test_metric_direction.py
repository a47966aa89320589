"""River's selectors serve the best model, whether the metric is minimized or maximized."""

import pickle
import random

import pytest
from river import base, metrics, model_selection

from stream_bandit import UCB, AdSwitch, EpsilonGreedy, SwitchingThompson
from tests.support.custom_metrics import CUSTOM_METRICS, Closeness, NegativeError


class NoisyRegressor(base.Regressor):
    def __init__(self, index):
        self.index = index

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x["noise"] * x["scales"][self.index]


class NoisyClassifier(NoisyRegressor, base.Classifier):
    def predict_one(self, x):
        return abs(super().predict_one(x)) < 2


class Agreement(metrics.base.MeanMetric, metrics.base.ClassificationMetric):
    def _eval(self, y_true, y_pred):
        return y_true == y_pred


def get_served_index(selector, scales, y=0.0, step_count=1500):
    rng = random.Random(1)
    for _ in range(step_count):
        selector.learn_one({"noise": rng.gauss(0, 1), "scales": scales}, y)
    return selector.best_model.index


def build_regressor(metric, policy):
    return model_selection.BanditRegressor(
        [NoisyRegressor(index) for index in range(3)], metric, policy
    )


@pytest.mark.parametrize("policy", [AdSwitch, SwitchingThompson, UCB, EpsilonGreedy])
@pytest.mark.parametrize("metric", CUSTOM_METRICS)
def test_a_regressor_serves_the_best_model(metric, policy):
    assert get_served_index(build_regressor(metric(), policy(seed=1)), [9, 1, 4]) == 1


@pytest.mark.parametrize("metric", CUSTOM_METRICS)
def test_a_regressor_follows_a_change_and_survives_a_restore(metric):
    selector = build_regressor(metric(), AdSwitch(seed=1))
    assert get_served_index(selector, [float("nan"), 1, 4]) == 1
    restored = build_regressor(metric(), AdSwitch(seed=1))
    restored.policy.restore(selector.policy.snapshot())
    assert restored.policy.arms == selector.policy.arms
    assert get_served_index(restored, [float("nan"), 9, 4]) == 2


@pytest.mark.parametrize("options", [{}, {"minimize": True}, {"reward_range": (10, 500)}])
@pytest.mark.parametrize("metric", [metrics.Accuracy, Agreement])
def test_a_classifier_serves_the_best_model_for_any_policy_options(metric, options):
    models = [NoisyClassifier(index) for index in range(3)]
    selector = model_selection.BanditClassifier(models, metric(), AdSwitch(seed=1, **options))
    assert get_served_index(selector, [9, 1, 4], y=True) == 1


def test_means_are_in_the_metrics_units():
    policy = AdSwitch(reward_obj=NegativeError())
    policy.update("a", 10.0, 13.0)
    policy.update("a", 10.0, 15.0)
    assert policy.arms["a"].mean == pytest.approx(-4)


@pytest.mark.parametrize("source", ["pickle", "snapshot"])
def test_a_stored_policy_that_minimized_a_score_is_corrected_on_load(source):
    stored = AdSwitch(reward_obj=metrics.MAE())
    stored.update("low", 0.0, 0.25)
    stored.update("high", 0.0, 0.75)
    if source == "pickle":
        vars(stored).pop("_loss_sign", None)
        vars(stored)["reward_obj"] = Closeness()
        policy = pickle.loads(pickle.dumps(stored))
    else:
        policy = AdSwitch(reward_obj=Closeness())
        policy.restore(stored.snapshot())
    assert policy.ranking == ["high", "low"]
    assert policy.arms["high"].mean == pytest.approx(0.75)
