"""Decides which events move the watermark, and gives untimed ones their start time."""

import math

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.early_outcomes import EarlyOutcome
from stream_bandit.engine.pending import RequestKey
from stream_bandit.engine.watermark import Watermark

_MAX_TIME = 1e300  # Without timestamps, nothing limits a bandit's clock.


class EventTime:
    def __init__(self) -> None:
        self.watermark = Watermark()
        self.expiry_limit = math.inf  # Set by `HOLD`: later rewards may be delayed in the input.
        # While requests have timestamps, those of their outcomes do not move the watermark. A
        # reporter whose clock is ahead would otherwise expire the choices that it reports on.
        self.has_timed_requests = False
        # These wait from the next timestamp.
        self.untimed_bandits: dict[str, Bandit] = {}
        self.untimed_outcomes: dict[RequestKey, EarlyOutcome] = {}

    def get_release_limit(self) -> float:
        """The time up to which a bandit's clock counts for the age of its choices."""
        now = self.watermark.time or _MAX_TIME
        return now if now < self.expiry_limit else self.expiry_limit

    def start_untimed_waits(self, time: float) -> None:
        for bandit in self.untimed_bandits.values():
            bandit.align_clock(time, rewinds=False)
        for early in self.untimed_outcomes.values():
            early.start_time = time
        self.untimed_bandits.clear()
        self.untimed_outcomes.clear()
