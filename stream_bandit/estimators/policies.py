"""Exports each policy as a River estimator. Pickles name this module.

A policy's rule, parameters and documentation are on its learner, in `stream_bandit.policies`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, dataclass_transform

from stream_bandit.estimators.base import Policy
from stream_bandit.policies.adswitch import AdSwitchLearner
from stream_bandit.policies.epsilon_greedy import EpsilonGreedyLearner
from stream_bandit.policies.explore_then_commit import ExploreThenCommitLearner
from stream_bandit.policies.published_adswitch import PublishedAdSwitchLearner
from stream_bandit.policies.registry import build_policy, load_learner_class
from stream_bandit.policies.switching_thompson import SwitchingThompsonLearner
from stream_bandit.policies.two_arm_adswitch import TwoArmAdSwitchLearner
from stream_bandit.policies.ucb import UCBLearner

POLICIES: dict[str, type[Policy]] = {}  # By registry name. `_export_policy` fills it.


@dataclass_transform(eq_default=False)
def _export_policy[PolicyClass: type[Policy]](policy_class: PolicyClass) -> PolicyClass:
    """Give `policy_class` its learner's docstring and a constructor, and add it to `POLICIES`."""
    name = policy_class.rule.name
    policy_class.__doc__ = load_learner_class(name).__doc__
    dataclass(policy_class, eq=False, repr=False)
    POLICIES[name] = policy_class
    return policy_class


@_export_policy
class AdSwitch(AdSwitchLearner, Policy):
    @staticmethod
    def published(horizon: int, c1: float = 32.0, **options: Any) -> PublishedAdSwitch:
        """Build the form with the paper's rules and constants, to which its theorem applies."""
        return PublishedAdSwitch(horizon, c1, **options)


@_export_policy
class SwitchingThompson(SwitchingThompsonLearner, Policy): ...


@_export_policy
class PublishedAdSwitch(PublishedAdSwitchLearner, Policy): ...


@_export_policy
class TwoArmAdSwitch(TwoArmAdSwitchLearner, Policy): ...


@_export_policy
class UCB(UCBLearner, Policy): ...


@_export_policy
class EpsilonGreedy(EpsilonGreedyLearner, Policy): ...


@_export_policy
class ExploreThenCommit(ExploreThenCommitLearner, Policy): ...


def build_estimator(name: str, parameters: Mapping[str, float], **options: Any) -> Policy:
    """Build the River policy called `name`. An invalid name or parameter raises `ValueError`."""
    return build_policy(POLICIES[load_learner_class(name).rule.name], parameters, **options)


def list_parameters(name: str) -> tuple[str, ...]:
    """List the parameters that are specific to the policy called `name`."""
    return load_learner_class(name).__match_args__
