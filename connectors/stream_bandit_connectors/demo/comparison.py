"""Compares policies on the same simulated payments. Each policy is one bandit of one engine."""

import queue
import threading
from collections import Counter, deque

from stream_bandit.engine import (
    BanditSettings,
    ChangeEvent,
    Choice,
    Engine,
    EngineSettings,
    Event,
    EventKind,
    compile_kernels,
)
from stream_bandit_connectors.demo.gateways import GATEWAYS, PaymentSimulator

# The value of the `policy` setting, by bandit name.
POLICIES = {"AdSwitch": "adswitch", "SwitchingThompson": "switching-thompson", "UCB": "ucb"}
PAYMENTS_PER_SECOND = 1000
_MAX_PAYMENTS_PER_ADVANCE = 5000  # For each policy.


class PolicyRun:
    """Routes the simulated payments with one policy."""

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.payments = PaymentSimulator(seed)
        self._next_gateway = GATEWAYS[0]
        self._recent_choices: deque[str] = deque(maxlen=PAYMENTS_PER_SECOND)

    @property
    def shares(self) -> dict[str, float]:
        """Each gateway's fraction of the recent choices."""
        counts = Counter(self._recent_choices)
        total_count = max(len(self._recent_choices), 1)
        return {gateway: counts[gateway] / total_count for gateway in GATEWAYS}

    def route_payment(self, engine: Engine, ts: float) -> list[ChangeEvent]:
        """Pay through the last chosen gateway, and send the reward to get the next choice."""
        reward, rates = self.payments.simulate_payment(self._next_gateway)
        event = Event(
            EventKind.REWARD, self.name, arm=self._next_gateway, reward=reward, ts=ts, means=rates
        )
        outputs = engine.process_batch([event])
        [self._next_gateway] = [output.arm for output in outputs if isinstance(output, Choice)]
        self._recent_choices.append(self._next_gateway)
        return [output for output in outputs if isinstance(output, ChangeEvent)]


class Comparison:
    """Compiles the first policy at once, and the others in a background thread.

    A policy is added to `runs` when it is compiled, and starts from the first payment.
    """

    def __init__(self, seed: int, stop: threading.Event) -> None:
        bandits = {
            name: BanditSettings(policy=policy, arms=GATEWAYS, seed=seed)
            for name, policy in POLICIES.items()
        }
        self.engine = Engine(EngineSettings(bandits=bandits))
        self.runs: list[PolicyRun] = []
        self._seed = seed
        self._stop = stop
        self._compiled_names: queue.SimpleQueue[str] = queue.SimpleQueue()
        first_name, *other_names = POLICIES
        self._compile_policies([first_name])
        self._compiler_thread = threading.Thread(target=self._compile_policies, args=[other_names])
        self._compiler_thread.start()

    def advance_runs(self, payment_count: int, now: float) -> list[ChangeEvent]:
        """Advance each run towards `payment_count`, and return the changes that were detected."""
        while not self._compiled_names.empty():
            self.runs.append(PolicyRun(self._compiled_names.get(), self._seed))
        changes = []
        for run in self.runs:
            # Always use `now`: a reward dated before the last change is counted but not learned.
            for _ in range(min(payment_count - run.payments.count, _MAX_PAYMENTS_PER_ADVANCE)):
                changes += run.route_payment(self.engine, now)
        return changes

    def has_reached(self, payment_count: int) -> bool:
        """Whether every policy is compiled and has routed at least `payment_count` payments."""
        have_all_started = not self._compiler_thread.is_alive() and self._compiled_names.empty()
        return have_all_started and all(run.payments.count >= payment_count for run in self.runs)

    def _compile_policies(self, names: list[str]) -> None:
        for name in names:
            if not self._stop.is_set():
                compile_kernels(EngineSettings(policy=POLICIES[name]))
                self._compiled_names.put(name)
