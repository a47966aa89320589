"""The service's bandit metrics, for policies in a user's own program."""

import threading
import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from river import base

from stream_bandit.estimators.base import Policy
from stream_bandit.estimators.pipeline import DEFAULT_KEY, policies_in
from stream_bandit_connectors.monitoring.bandit_metrics import PREFIX, build_bandit_metrics
from stream_bandit_connectors.monitoring.cardinality import CardinalityLimiter
from stream_bandit_connectors.monitoring.embedded_source import EmbeddedSource
from stream_bandit_connectors.settings import Settings

_READ_TIMEOUT_SECONDS = 1.0  # For the unlabelled bandits of one scrape.
_DEFAULTS = Settings()


class PolicyCollector(Collector):
    """Reads policies at scrape time, so that `pull` and `update` cost nothing extra.

    Parameters
    ----------
    model
        A policy, a River model that holds policies, or a dict of those by bandit name.
    max_series
        The maximum number of bandit and arm pairs with labelled series.
    """

    def __init__(self, model: object, max_series: int = _DEFAULTS.max_series) -> None:
        if max_series < 1:
            raise ValueError(f"max_series must be at least 1, not {max_series}")
        for member in model.values() if isinstance(model, Mapping) else [model]:
            # An estimator is valid without a policy, since it may create one later.
            if not isinstance(member, base.Estimator) and not policies_in(member):
                raise TypeError(f"expected a stream-bandit policy or a River model, not {member!r}")
        self._model = model
        self._lock = threading.Lock()
        self._source = EmbeddedSource()
        self._limiter = CardinalityLimiter(max_series)
        self._limiter.set_sources([self._source])

    def describe(self) -> Iterator[Metric]:
        return build_bandit_metrics([], None)

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            self._update_series()
            metrics = build_bandit_metrics(self._limiter.list_series(), self._limiter.sum_other())
        for metric in metrics:
            # Only the service has wait windows.
            if metric.samples and metric.name != f"{PREFIX}unanswered_choices":
                yield metric

    def _update_series(self) -> None:
        policies = self._find_policies()
        for name in set(self._source.bandit_names) - policies.keys():
            self._limiter.remove_bandit(self._source, name)
        labelled_names = {series.stats.name for series in self._limiter.list_series()}
        self._source.set_policies(policies, labelled_names)
        self._limiter.update_series(time.time(), _READ_TIMEOUT_SECONDS)

    def _find_policies(self) -> dict[str, Policy]:
        if not isinstance(self._model, Mapping):
            return policies_in(self._model)
        return {
            str(name) if key == DEFAULT_KEY else f"{name}/{key}": policy
            for name, model in list(self._model.items())
            for key, policy in policies_in(model).items()
        }
