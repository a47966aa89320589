"""Bandits that notice when the best arm changes."""

from typing import TYPE_CHECKING

from stream_bandit.lazy_imports import build_lazy_getattr
from stream_bandit.policies.registry import ESTIMATOR_CLASS_NAMES

if TYPE_CHECKING:
    from stream_bandit.detectors.change_detector import ChangeDetector as ChangeDetector
    from stream_bandit.estimators.base import Policy as Policy
    from stream_bandit.estimators.pipeline import BanditEstimator as BanditEstimator
    from stream_bandit.estimators.pipeline import policies_in as policies_in
    from stream_bandit.estimators.policies import *  # noqa: F403
    from stream_bandit.policies.reports import Change as Change
else:
    _MODULES_BY_NAME = {
        "BanditEstimator": "estimators.pipeline",
        "Change": "policies.reports",
        "ChangeDetector": "detectors.change_detector",
        "Policy": "estimators.base",
        "policies_in": "estimators.pipeline",
        **dict.fromkeys(ESTIMATOR_CLASS_NAMES, "estimators.policies"),
    }
    __all__ = sorted(_MODULES_BY_NAME)
    __getattr__ = build_lazy_getattr(__name__, _MODULES_BY_NAME)

    def __dir__() -> list[str]:
        return __all__
