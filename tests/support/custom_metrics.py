"""Regression metrics of each direction and sign. All prefer the smaller error."""

import math

from river import metrics


class NegativeError(metrics.base.MeanMetric, metrics.base.RegressionMetric):
    bigger_is_better = True

    def _eval(self, y_true, y_pred):
        return -abs(y_true - y_pred)


class Closeness(NegativeError):
    def _eval(self, y_true, y_pred):
        return math.exp(-abs(y_true - y_pred))


class HitRate(NegativeError):
    def _eval(self, y_true, y_pred):
        return abs(y_true - y_pred) < 2


class Profit(NegativeError):
    def _eval(self, y_true, y_pred):
        return 300 - 100 * abs(y_true - y_pred)


class NegatedMAE(metrics.MAE):
    """Its per-sample value is a loss, but `get` returns the negated mean."""

    bigger_is_better = True

    def get(self):
        return -super().get()


class LogError(metrics.MAE):
    """A loss that can be negative."""

    def _eval(self, y_true, y_pred):
        return math.log(abs(y_true - y_pred) + 0.1)


CUSTOM_METRICS = [NegativeError, Closeness, HitRate, Profit, NegatedMAE, LogError]
