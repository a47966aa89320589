"""The policies, by their names in settings and on the command line. Each is imported on first use.

To add a policy, write its module in this package, add it to `_LEARNER_PATHS`, and export it with a
class statement in `stream_bandit.estimators.policies`.
"""

import dataclasses
import functools
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_bandit.policies.learner import Learner

# The keys equal `Rule.name`. The values are "module:class", relative to this package.
_LEARNER_PATHS = {
    "adswitch": "adswitch:AdSwitchLearner",
    "switching-thompson": "switching_thompson:SwitchingThompsonLearner",
    "adswitch-published": "published_adswitch:PublishedAdSwitchLearner",
    "two-arm-adswitch": "two_arm_adswitch:TwoArmAdSwitchLearner",
    "ucb": "ucb:UCBLearner",
    "epsilon-greedy": "epsilon_greedy:EpsilonGreedyLearner",
    "explore-then-commit": "explore_then_commit:ExploreThenCommitLearner",
}
POLICY_NAMES = tuple(_LEARNER_PATHS)
# The learner `XLearner` is exported as `stream_bandit.X`, except for the one that
# `AdSwitch.published` builds.
ESTIMATOR_CLASS_NAMES = tuple(
    path.partition(":")[2].removesuffix("Learner")
    for name, path in _LEARNER_PATHS.items()
    if name != "adswitch-published"
)
# These have settings of their own, so they are not valid in `parameters`.
_OPTION_NAMES = {"seed", "reward_range", "minimize", "clip", "reward_obj"}


@functools.cache
def load_learner_class(name: str) -> type[Learner]:
    if name not in _LEARNER_PATHS:
        raise ValueError(f"unknown policy {name!r}; the policies are {', '.join(POLICY_NAMES)}")
    learner_class: type[Learner] = pkgutil.resolve_name(f"{__package__}.{_LEARNER_PATHS[name]}")
    return learner_class


def build_policy[Policy: Learner](
    policy_class: type[Policy], parameters: Mapping[str, float], **options: Any
) -> Policy:
    """Instantiate `policy_class`. Unknown, missing or invalid `parameters` raise `ValueError`."""
    name = policy_class.rule.name
    fields = [
        field for field in dataclasses.fields(policy_class) if field.name not in _OPTION_NAMES
    ]
    field_names = [field.name for field in fields]
    for parameter in parameters:
        if parameter not in field_names:
            raise ValueError(
                f"policy {name} has no parameter {parameter!r}; it has {', '.join(field_names)}"
            )
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in parameters:
            raise ValueError(f"policy {name} needs the parameter {field.name!r}")
    try:
        return policy_class(**parameters, **options)  # type: ignore[arg-type]
    except TypeError as error:
        raise ValueError(str(error)) from None
