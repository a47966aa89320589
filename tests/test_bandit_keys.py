"""The forms of `BanditEstimator`'s parameter `by`."""

import pickle

import numpy as np
import pytest

from stream_bandit import AdSwitch, BanditEstimator, policies_in

FEATURES = ["brand", "country"]


@pytest.mark.parametrize(
    "convert", [list, tuple, set, frozenset, iter, np.array, lambda by: dict.fromkeys(by).keys()]
)
def test_each_combination_of_values_has_its_own_bandit(convert):
    model = BanditEstimator(["a", "b"], AdSwitch(seed=1), by=convert(FEATURES)).clone()
    best_arms = {("acme", "fr"): "a", ("acme", "jp"): "b", ("zen", "fr"): "b"}
    for _ in range(100):
        for key, best_arm in best_arms.items():
            x = dict(zip(FEATURES, key, strict=True))
            arm = model.predict_one(x)
            model.learn_one(x, arm == best_arm, arm=arm)
    model = pickle.loads(pickle.dumps(model))
    assert {key: policy.ranking[0] for key, policy in model.policies.items()} == best_arms


@pytest.mark.parametrize(
    ("by", "x", "expected_name"),
    [
        (["country"], {"country": "fr"}, "fr"),
        (("country",), {"country": "fr"}, "fr"),
        (("geo", "country"), {("geo", "country"): "fr"}, "fr"),
        (0, {0: "fr"}, "fr"),
        ([0, 1], {0: np.str_("fr"), 1: np.int64(7)}, "('fr', 7)"),
    ],
)
def test_a_bandit_is_named_by_its_key(by, x, expected_name):
    model = BanditEstimator(["a"], by=by)
    model.predict_one(x)
    assert list(policies_in(model)) == [expected_name]


@pytest.mark.parametrize("by", ["country", FEATURES])
def test_missing_values_share_one_bandit(by):
    model = BanditEstimator(["a"], by=by)
    for value in (float("nan"), np.float32("nan"), None):
        model.learn_one({"brand": "acme", "country": value}, 1, arm="a")
    assert [policy.step for policy in model.policies.values()] == [3]


@pytest.mark.parametrize("by", [[], (), [["country"]]])
def test_the_constructor_rejects_an_invalid_by(by):
    with pytest.raises(ValueError, match="by must be a feature name"):
        BanditEstimator(["a"], by=by)


def test_an_error_names_the_missing_or_unhashable_feature():
    model = BanditEstimator(["a"], by=FEATURES)
    with pytest.raises(KeyError, match="no feature 'country'"):
        model.predict_one({"brand": "acme"})
    with pytest.raises(TypeError, match=r"feature 'country' .* unhashable"):
        model.predict_one({"brand": "acme", "country": ["fr"]})
    assert model.policies == {}
