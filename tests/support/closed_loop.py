"""Drives an engine in a closed loop, in event time: requests, choices, and delayed outcomes."""

import heapq
import random
from dataclasses import dataclass, field

from stream_bandit.engine import ChangeEvent, Choice, Engine, EngineSettings, Event, EventKind
from tests.support.join_events import START_TIME

GATEWAY_MEANS = {"a": 0.95, "b": 0.9, "c": 0.85}


@dataclass
class LoopResult:
    engine: Engine
    events: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    choices: list = field(default_factory=list)  # Each is (seconds, choice).
    changes: list = field(default_factory=list)  # Each is (seconds, change).

    def count_choices(self, arm, start=0, end=float("inf")):
        return sum(choice.arm == arm and start <= time < end for time, choice in self.choices)

    def compute_share(self, arm, start=0, end=float("inf")):
        total = sum(start <= time < end for time, _ in self.choices)
        return self.count_choices(arm, start, end) / total

    @property
    def rejected_count(self):
        return sum(self.engine.get_stats().rejected_counts.values())


def run_closed_loop(
    respond,
    *,
    rate,
    duration,
    arms=tuple(GATEWAY_MEANS),
    seed=0,
    get_skew=None,
    get_request_skew=None,
    **settings,
):
    """`respond(arm, seconds, rng)` returns a reward and its delay, or None for no outcome.

    `get_skew(seconds)` is the lead of the clock that gives the outcomes their timestamps, and
    `get_request_skew(index)` that of a request's clock.
    """
    rng = random.Random(seed)
    result = LoopResult(Engine(EngineSettings(arms=arms, seed=seed, **settings)))
    in_flight = []
    for index in range(round(rate * duration)):
        now = index / rate
        events = []
        while in_flight and in_flight[0][0] <= now:
            time, request_id, reward = heapq.heappop(in_flight)
            ts = START_TIME + time + (get_skew(time) if get_skew else 0)
            events.append(Event(EventKind.REWARD, "default", request_id, None, reward, ts))
        ts = START_TIME + now + (get_request_skew(index) if get_request_skew else 0)
        events.append(Event(EventKind.REQUEST, "default", str(index), ts=ts))
        outputs = result.engine.process_batch(events)
        result.events += events
        result.outputs += outputs
        for output in outputs:
            if isinstance(output, ChangeEvent):
                result.changes.append((now, output))
            elif isinstance(output, Choice):
                result.choices.append((now, output))
                if outcome := respond(output.arm, now, rng):
                    heapq.heappush(in_flight, (now + outcome[1], output.id, float(outcome[0])))
    return result


def draw_delay(rng, median=2.0):
    return median * rng.lognormvariate(0, 0.5)


def respond_as_gateway(mean, rng, delay, reports_failures=True):
    """One outcome in 100 is lost."""
    is_success = rng.random() < mean
    if rng.random() < 0.01 or not (is_success or reports_failures):
        return None
    return is_success, delay
