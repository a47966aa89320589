"""Simulates three payment gateways, whose success rates follow a repeating cycle of phases."""

import bisect
import random
from typing import NamedTuple

GATEWAYS = ("atlas", "borealis", "cascade")


class Phase(NamedTuple):
    start_index: int  # The first payment of the phase, counted from the start of the cycle.
    description: str
    success_rates: dict[str, float]


def _build_phase(start_index: int, description: str, *rates: float) -> Phase:
    return Phase(start_index, description, dict(zip(GATEWAYS, rates, strict=True)))


CYCLE_LENGTH = 60_000  # In payments.
_PHASES = (
    _build_phase(0, "all gateways are healthy", 0.97, 0.91, 0.84),
    _build_phase(2_000, "atlas has an outage", 0.55, 0.91, 0.84),
    _build_phase(12_000, "atlas has recovered", 0.97, 0.91, 0.84),
    _build_phase(26_000, "atlas is overloaded", 0.74, 0.91, 0.84),
    _build_phase(35_000, "borealis has an outage too", 0.74, 0.50, 0.84),
    _build_phase(45_000, "all gateways are healthy", 0.97, 0.91, 0.84),
)
_START_INDEXES = [phase.start_index for phase in _PHASES]


def get_phase(payment_index: int) -> Phase:
    return _PHASES[bisect.bisect_right(_START_INDEXES, payment_index % CYCLE_LENGTH) - 1]


class PaymentSimulator:
    """For a given `seed`, the nth payment uses the same random number with every gateway."""

    def __init__(self, seed: int, start_index: int = 0) -> None:
        self.count = start_index
        self._random = random.Random(seed)

    def simulate_payment(self, gateway: str) -> tuple[float, dict[str, float]]:
        """Return the reward (1 for success, 0 for failure) and each gateway's success rate."""
        rates = get_phase(self.count).success_rates
        self.count += 1
        return float(self._random.random() < rates[gateway]), rates
