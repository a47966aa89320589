"""Turns a prediction into a reward, for River's model selectors.

A score is a metric's value for one sample. A loss is a score, negated if higher scores are better.
"""

import copy
import math
from typing import Any

from river import metrics, stats
from river.metrics.base import MeanMetric

INITIAL_RANGE_WIDTH = 1e-100  # The width of the range before the first nonzero loss.
_MAX_LOSS = 1e90
# A loss above the range extends it to this multiple of the loss, so that rescaling is rare.
_HEADROOM = 32.0
# The multiple for a negative loss. Those are usually bounded, and a narrow range learns faster.
_NEGATIVE_HEADROOM = 2.0
# The range is capped at this multiple of the best model's mean loss, so that a diverging model does
# not mask the differences between the others.
_MAX_RANGE_FACTOR = 1000.0
# The range shrinks if the losses fall below this fraction of its upper end.
_MIN_RANGE_FRACTION = 1e-9


def check_reward_obj(reward_obj: object) -> None:
    if reward_obj is None or type(reward_obj) is stats.Mean:
        return
    if not is_metric(reward_obj):
        raise ValueError(
            f"{type(reward_obj).__name__} cannot score one sample at a time. Use Accuracy, "
            "LogLoss or CrossEntropy for classifiers, and MAE, MSE or RMSE for regressors."
        )


def is_metric(reward_obj: object) -> bool:
    return isinstance(reward_obj, metrics.Accuracy | MeanMetric)


def is_unbounded(reward_obj: object) -> bool:
    return isinstance(reward_obj, MeanMetric)


def get_loss_sign(metric: Any) -> float:
    """The factor that turns a score into a loss: 1 if lower scores are better, else -1."""
    if not isinstance(metric, MeanMetric):
        return -1.0
    # `bigger_is_better` describes `get()`, which a subclass may derive from the mean by negation.
    metric_copy = copy.copy(metric)
    results = []
    for mean_score in (0.25, 0.5):
        metric_copy._mean = stats.Mean()
        metric_copy._mean.update(mean_score)
        try:
            results.append(metric_copy.get())
        except ArithmeticError, ValueError:
            results.append(math.nan)
    is_decreasing = results[1] < results[0]
    return 1.0 if getattr(metric, "bigger_is_better", False) == is_decreasing else -1.0


def compute_loss(reward_obj: object, loss_sign: float, y_true: Any, y_pred: Any) -> float | None:
    """The loss for one sample, or None if the model gave no prediction to score."""
    if isinstance(reward_obj, metrics.Accuracy):
        return loss_sign * float(y_true == y_pred)
    if not isinstance(reward_obj, MeanMetric):
        raise TypeError("update(arm, y_true, y_pred) needs a metric as reward_obj")
    if y_pred is None or (isinstance(y_pred, dict) and not y_pred):
        return None
    if isinstance(y_true, float) and not math.isfinite(y_true):
        raise ValueError(f"{type(reward_obj).__name__} needs a finite y_true, not {y_true!r}")
    try:
        loss = loss_sign * float(reward_obj._eval(y_true, y_pred))
    except OverflowError:
        loss = math.inf
    if -_MAX_LOSS < loss < _MAX_LOSS:
        return loss
    return -_MAX_LOSS if loss < 0 else _MAX_LOSS  # NaN counts as the worst loss.


def needs_new_range(loss: float, low: float, high: float) -> bool:
    return not low <= loss <= high or INITIAL_RANGE_WIDTH < abs(loss) < _MIN_RANGE_FRACTION * high


def fit_range(loss: float, low: float, high: float, best_mean: float) -> tuple[float, float]:
    """Return the new lowest and highest loss of the range, which always includes 0."""
    if loss < low:
        low = _NEGATIVE_HEADROOM * loss
    magnitude = max(best_mean, -low)
    if loss < high:
        if max(abs(loss), magnitude) < _MIN_RANGE_FRACTION * high:
            high = _HEADROOM * max(loss, best_mean, 0.0) or INITIAL_RANGE_WIDTH
    elif high - low <= INITIAL_RANGE_WIDTH:
        high = _HEADROOM * loss
    elif (extended_high := min(_HEADROOM * loss, _MAX_RANGE_FACTOR * magnitude)) > 4 * high:
        high = extended_high
    return low, high
