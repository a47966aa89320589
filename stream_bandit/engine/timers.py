"""The timer queue: it tells which choice, early outcome or idle bandit is due in event time.

A timer is never cancelled or postponed. Its deadline is a lower bound, and when it fires, the
actual deadline is looked up. A bandit therefore needs one timer for all its open choices.
"""

import heapq
import math
from collections.abc import Mapping

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.early_outcomes import EarlyOutcome
from stream_bandit.engine.pending import PendingChoices, RequestKey

# The deadline, the bandit's name, and the id of an early outcome, or "" for an open choice.
type _Timer = tuple[float, str, str]
# A bandit with the index of its oldest open choice, or an early outcome.
type Expired = tuple[Bandit, PendingChoices, int] | EarlyOutcome


class TimerQueue:
    def __init__(
        self,
        bandits: Mapping[str, Bandit],
        early_outcomes: Mapping[RequestKey, EarlyOutcome],
        bandit_ttl: float | None,
    ) -> None:
        self.next_deadline = math.inf
        self._bandits = bandits
        self._early_outcomes = early_outcomes
        self._bandit_ttl = bandit_ttl
        # Two heaps, so that `find_oldest` need not pass over the idle timers.
        self._wait_timers: list[_Timer] = []
        self._idle_timers: list[tuple[float, str]] = []

    def add_wait_timer(self, deadline: float, bandit_name: str, request_id: str = "") -> None:
        heapq.heappush(self._wait_timers, (deadline, bandit_name, request_id))
        self.next_deadline = min(self.next_deadline, deadline)

    def add_idle_timer(self, bandit: Bandit) -> None:
        if self._bandit_ttl is not None:
            deadline = bandit.last_event_time + self._bandit_ttl
            heapq.heappush(self._idle_timers, (deadline, bandit.name))
            self.next_deadline = min(self.next_deadline, deadline)

    def rebuild_timers(self) -> None:
        """Replace all timers by ones that fire at once, after a restore or a move back in time."""
        self._wait_timers = [(-math.inf, *key) for key in self._early_outcomes]
        self._idle_timers = []
        for name, bandit in self._bandits.items():
            self.add_idle_timer(bandit)
            if bandit.pending is not None:
                bandit.pending.has_timer = True
                self._wait_timers.append((-math.inf, name, ""))
        heapq.heapify(self._wait_timers)
        self.next_deadline = -math.inf

    def find_oldest(self, now: float, before: float = math.inf) -> Expired | None:
        """Return what has the earliest deadline, if that is before `before`.

        The caller must remove it.
        """
        timers = self._wait_timers
        while timers and timers[0][0] < before:
            lower_bound, name, request_id = timers[0]
            if (found := self._find_deadline(name, request_id, now)) is None:
                heapq.heappop(timers)
            elif found[0] <= lower_bound or (found[0] < before and len(timers) == 1):
                return found[1]
            else:
                heapq.heapreplace(timers, (found[0], name, request_id))
        return None

    def pop_idle_bandit(self, now: float) -> Bandit | None:
        """Return a bandit with no open choice and no event within `bandit_ttl`.

        Once there is none, update `next_deadline`.
        """
        timers = self._idle_timers
        while self._bandit_ttl is not None and timers and timers[0][0] < now:
            bandit = self._bandits[heapq.heappop(timers)[1]]
            bandit.last_event_time = bandit.last_event_time or now  # 0 is before any timestamp.
            if bandit.pending is not None and bandit.pending.index_by_id:
                heapq.heappush(timers, (now + self._bandit_ttl, bandit.name))
            elif bandit.last_event_time + self._bandit_ttl < now:
                return bandit
            else:
                self.add_idle_timer(bandit)
        self.next_deadline = self._wait_timers[0][0] if self._wait_timers else math.inf
        if timers:
            self.next_deadline = min(self.next_deadline, timers[0][0])
        return None

    def _find_deadline(
        self, name: str, request_id: str, now: float
    ) -> tuple[float, Expired] | None:
        if request_id:
            early = self._early_outcomes.get((name, request_id))
            return None if early is None else (early.compute_deadline(now), early)
        bandit = self._bandits.get(name)
        if bandit is None or (pending := bandit.pending) is None:
            return None
        if not pending.index_by_id:
            pending.has_timer = False
            return None
        find_deadline = bandit.entry_points.find_deadline
        index, deadline = find_deadline(pending.address, pending.choices_address, now)
        return deadline, (bandit, pending, index)
