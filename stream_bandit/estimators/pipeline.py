"""Bandits inside River pipelines."""

import operator
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from river import base

from stream_bandit.estimators.bandit_keys import KeyFeatures, get_key, normalize_key_features
from stream_bandit.estimators.base import Policy
from stream_bandit.estimators.policies import AdSwitch
from stream_bandit.policies.arm_ids import check_arm_type
from stream_bandit.policies.reports import ArmID, Change

DEFAULT_KEY = "default"


class BanditEstimator(base.Estimator):
    """Ends a pipeline: `predict_one` gives an arm, and `learn_one` takes the arm and its reward.

    Parameters
    ----------
    arms
        The arms to choose from, unless `predict_one` is given others.
    policy
        The policy that each bandit is a clone of. The default is `AdSwitch()`.
    by
        A feature name, or a list of them. Each value, or combination of values, has its own bandit.
    max_bandits
        The maximum number of distinct keys that `by` may produce.

    Examples
    --------
    >>> from river import compose
    >>> model = compose.Select("country") | BanditEstimator(["a", "b"], by="country")
    >>> for _ in range(200):
    ...     for x, best in [({"country": "fr"}, "a"), ({"country": "jp"}, "b")]:
    ...         arm = model.predict_one(x)
    ...         model.learn_one(x, arm == best, arm=arm)
    >>> {name: policy.ranking[0] for name, policy in policies_in(model).items()}
    {'fr': 'a', 'jp': 'b'}
    """

    def __init__(
        self,
        arms: Sequence[ArmID],
        policy: Policy | None = None,
        by: KeyFeatures | None = None,
        max_bandits: int = 100_000,
    ) -> None:
        if isinstance(arms, str) or not len(arms):
            raise ValueError(f"arms must be a sequence of at least one arm, not {arms!r}")
        # A list, because River's `clone` treats some tuples as nested estimators.
        self.arms = list(arms)
        self.by = normalize_key_features(by)
        self.max_bandits = max_bandits
        self.policy = AdSwitch() if policy is None else policy
        self.policies: dict[Hashable, Policy] = {}
        self.last_change: Change | None = None
        self.drift_detected = False
        self._last_choice: dict[Hashable, ArmID] = {}

    def predict_one(self, x: Mapping[Any, Any], arms: Sequence[ArmID] | None = None) -> ArmID:
        key, policy = self._resolve_bandit(x)
        arm = self._last_choice[key] = policy.pull(self.arms if arms is None else arms)
        self.policies[key] = policy
        return arm

    def learn_one(self, x: Mapping[Any, Any], y: float, arm: ArmID | None = None) -> None:
        """Learn the reward `y` of `arm`.

        `arm` defaults to the bandit's last choice if that has no reward yet, or else to a new
        choice.
        """
        key, policy = self._resolve_bandit(x)
        if arm is None:
            arm = self._last_choice[key] if key in self._last_choice else policy.pull(self.arms)
        elif arm not in policy._state.index_by_arm:
            # Before its first pull the policy has no arms, so compare the type with `self.arms`.
            check_arm_type(arm, self.arms)
        policy.update(arm, y)
        self.policies[key] = policy
        self._last_choice.pop(key, None)
        self.drift_detected = policy.drift_detected
        if self.drift_detected:
            self.last_change = policy.last_change

    def _resolve_bandit(self, x: Mapping[Any, Any]) -> tuple[Hashable, Policy]:
        """Return the key of `x` and its policy. The caller stores a new policy on success."""
        by = self.by
        key: Hashable = x.get(by) if type(by) is str else None
        # Fast path: one feature's string or integer value needs no validation.
        if type(key) is not str and type(key) is not int:
            key = DEFAULT_KEY if by is None else get_key(x, by)
        if key in self.policies:
            return key, self.policies[key]
        if len(self.policies) >= self.max_bandits:
            raise ValueError(
                f"{self.by!r} has more than {self.max_bandits:,} values: raise max_bandits, or "
                "check that no earlier step scales it"
            )
        seed = self.policy.seed
        if seed is not None and self.by is not None:
            seed = operator.index(seed) << 32 | zlib.crc32(repr(key).encode())
        return key, self.policy.clone({"seed": seed})

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"arms": ["a", "b"], "policy": AdSwitch(seed=1)}


def policies_in(model: object) -> dict[str, Policy]:
    """The live policies in a pipeline, selector, wrapper or `BanditEstimator`, by name.

    A keyed bandit is named by its key, and any other `default`. Where a model holds several of one
    name, the later ones get `#2`, `#3` and so on.
    """
    policies_by_name: dict[str, Policy] = {}
    for key, policy in _find_policies(model, set()):
        name = str(key)
        suffix = 1
        while name in policies_by_name:
            suffix += 1
            name = f"{key}#{suffix}"
        policies_by_name[name] = policy
    return policies_by_name


def _find_policies(model: object, visited_ids: set[int]) -> Iterator[tuple[Hashable, Policy]]:
    if not isinstance(model, base.Base) or id(model) in visited_ids:
        return
    visited_ids.add(id(model))
    if isinstance(model, Policy):
        yield DEFAULT_KEY, model
    elif isinstance(model, BanditEstimator):
        yield from list(model.policies.items())
    else:
        for value in list(vars(model).values()):
            members = value.values() if isinstance(value, dict) else value
            for member in list(members) if isinstance(value, dict | list | tuple) else [value]:
                yield from _find_policies(member, visited_ids)
