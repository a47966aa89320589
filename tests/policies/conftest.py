import pytest

from stream_bandit.estimators.policies import POLICIES, list_parameters
from stream_bandit.policies.registry import POLICY_NAMES

# A policy needs an entry only if its defaults do not suit runs of about 2,000 steps.
PARAMETER_OVERRIDES = {
    "adswitch-published": {"horizon": 10**9, "c1": 1},
    "two-arm-adswitch": {"c1": 4, "c2": 8},
    "explore-then-commit": {"pulls_per_arm": 20},
}


@pytest.fixture(params=POLICY_NAMES)
def build_policy(request):
    name = request.param
    parameters = {"horizon": 2000} if "horizon" in list_parameters(name) else {}
    parameters |= PARAMETER_OVERRIDES.get(name, {})
    return lambda **options: POLICIES[name](**{"seed": 1, **parameters, **options})
