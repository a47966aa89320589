"""The `--policy NAME:PARAMETER=VALUE,...` option of the commands that compare policies."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stream_bandit_connectors.config import convert_setting
from stream_bandit_connectors.errors import ServiceError

if TYPE_CHECKING:
    from river.bandit.base import Policy

_RIVER_PREFIX = "river."
_MIN_HORIZON = 2  # Policies divide by log(horizon).

policy_option = click.option(
    "--policy",
    "specs",
    metavar="NAME[:PARAMETER=VALUE,...]",
    multiple=True,
    default=("adswitch", "switching-thompson", "ucb"),
    show_default=True,
    help="Repeat for each policy. Names are as for run, or River's, as in river.UCB:delta=1.",
)


def build_policies(specs: Sequence[str], horizon: int, **options: Any) -> dict[str, Policy]:
    """Build a policy for each spec. Only this package's policies get `options` and `horizon`."""
    from stream_bandit.estimators.policies import build_estimator, list_parameters

    policies: dict[str, Policy] = {}
    for spec in specs:
        name, _, parameter_text = spec.partition(":")
        parameters = (
            convert_setting("parameters", parameter_text, f"--policy {spec}")
            if parameter_text
            else {}
        )
        try:
            if name.startswith(_RIVER_PREFIX):
                policies[spec] = _build_river_policy(
                    name, parameters, options.get("minimize", False)
                )
                continue
            if "horizon" in list_parameters(name.lower()):
                parameters = {"horizon": max(horizon, _MIN_HORIZON), **parameters}
            policies[spec] = build_estimator(name.lower(), parameters, **options)
        except (TypeError, ValueError) as error:
            raise ServiceError(f"--policy {spec}: {error}") from None
    return policies


def _build_river_policy(name: str, parameters: dict[str, Any], minimize: bool) -> Policy:
    from river import bandit

    classes_by_name = {
        f"{_RIVER_PREFIX}{policy_class.__name__}": policy_class
        for policy_class in vars(bandit).values()
        if isinstance(policy_class, type)
        and issubclass(policy_class, bandit.base.Policy)
        and not issubclass(policy_class, bandit.base.ContextualPolicy)
    }
    if name not in classes_by_name:
        raise ValueError(
            f"the River policies that need no context are {', '.join(classes_by_name)}"
        )
    if minimize:
        raise ValueError("River's policies cannot minimize")
    signature = inspect.signature(classes_by_name[name])
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise ValueError(f"{error}; its parameters are {', '.join(signature.parameters)}") from None
    return classes_by_name[name](**parameters)
