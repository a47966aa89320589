"""Fills numba's cache with the service's entry points, so that a container need not compile."""

from stream_bandit.policies.registry import POLICY_NAMES, load_learner_class
from stream_bandit.policies.service_entry_points import compile_service_kernels

for name in POLICY_NAMES:
    compile_service_kernels(load_learner_class(name).rule)
    print(f"compiled {name}")
