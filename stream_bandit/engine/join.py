"""Tracks each request id from its first event until its outcome or its deadline."""

import math

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.deduplication import DeduplicationCache, FinishedId, build_status_error
from stream_bandit.engine.early_outcomes import EarlyOutcome
from stream_bandit.engine.event_time import EventTime
from stream_bandit.engine.events import Event, Output
from stream_bandit.engine.learning import close_choice, release_choices
from stream_bandit.engine.pending import PendingChoices, RequestKey, Status
from stream_bandit.engine.settings import EngineSettings
from stream_bandit.engine.timers import Expired, TimerQueue

_REWARDED = Status.REWARDED


class Join:
    def __init__(
        self,
        settings: EngineSettings,
        bandits: dict[str, Bandit],
        dirty_bandits: set[str],
        time: EventTime,
    ) -> None:
        self.pending_count = 0  # Open choices and early outcomes.
        self.max_pending_count = settings.max_open_choices
        self.closed_early_count = 0
        self.restored_unmatched_count = 0
        self.early_outcomes: dict[RequestKey, EarlyOutcome] = {}
        max_wait = max(each.wait for each in (settings, *settings.bandits.values()))
        self.finished_ids = DeduplicationCache(ttl=max_wait)
        self.timers = TimerQueue(bandits, self.early_outcomes, settings.bandit_ttl)
        self._bandits = bandits
        self._dirty_bandits = dirty_bandits
        self._time = time

    def find_choice(self, bandit: Bandit, key: RequestKey) -> FinishedId | None:
        """Return the earlier choice with the id of `key`, whether it is open or finished."""
        pending = bandit.pending
        if pending is not None and key[1] in pending.index_by_id:
            index = pending.index_by_id[key[1]]
            return FinishedId(pending.arms[index], Status.OPEN, pending.values[index])
        return self.finished_ids.get_id(key)

    def find_status(self, key: RequestKey) -> Status | None:
        """Return the status of an id that has no open choice, or None if the id is new."""
        if key in self.early_outcomes:
            return Status.EARLY
        finished = self.finished_ids.get_id(key)
        return None if finished is None else finished.status

    def free_capacity(self, outputs: list[Output]) -> None:
        """At `max_open_choices`, time out what has the earliest deadline."""
        while self.pending_count >= self.max_pending_count:
            if expired := self.timers.find_oldest(self._time.watermark.time):
                self.closed_early_count += 1
                self._time_out(expired, outputs)

    def add_choice(
        self, bandit: Bandit, pending: PendingChoices, request: Event, request_id: str, arm: str
    ) -> None:
        """Give the newest choice in the table of `pending` its id."""
        pending.index_by_id[request_id] = len(pending.ids)
        pending.ids.append(request_id)
        pending.arms.append(arm)
        self.pending_count += 1
        if request.means:
            pending.means_by_id[request_id] = request.means
        if request.ts is None:
            self._time.untimed_bandits[bandit.name] = bandit
        if not pending.has_timer:
            pending.has_timer = True
            deadline = self._time.watermark.time + bandit.settings.wait
            self.timers.add_wait_timer(deadline, bandit.name)

    def add_early_outcome(self, key: RequestKey, outcome: Event, wait: float) -> None:
        now = self._time.watermark.time
        early = EarlyOutcome(outcome, wait, None if outcome.ts is None else now)
        if outcome.ts is None:
            self._time.untimed_outcomes[key] = early
        self.early_outcomes[key] = early
        self.pending_count += 1
        self.timers.add_wait_timer(now + wait, *key)

    def pop_early_outcome(self, key: RequestKey) -> EarlyOutcome | None:
        self._time.untimed_outcomes.pop(key, None)
        self.pending_count -= key in self.early_outcomes
        return self.early_outcomes.pop(key, None)

    def add_unrequested_id(self, key: RequestKey, arm: str, has_choice: bool) -> None:
        """Remember the id of a reward that names its arm and has no request."""
        finished = FinishedId(arm, Status.UNREQUESTED if has_choice else _REWARDED)
        self.finished_ids.add_id(key, finished, self._time)

    def close_choice(
        self,
        bandit: Bandit,
        pending: PendingChoices,
        index: int,
        outcome: Event | None,
        outputs: list[Output],
    ) -> None:
        """Close the choice at `index` with its outcome, or with None after a timeout."""
        request_id: str = pending.ids[index]  # type: ignore[assignment]
        del pending.index_by_id[request_id]
        pending.ids[index] = None
        bandit.last_event_time = self._time.watermark.time
        self.pending_count -= 1
        if outcome is None:
            status = Status.EXPIRED
        else:
            status = Status.CANCELLED if outcome.reward is None else _REWARDED
        finished = FinishedId(pending.arms[index], status, pending.values[index])
        self.finished_ids.add_id((bandit.name, request_id), finished, self._time)
        means = pending.means_by_id.pop(request_id, None) if pending.means_by_id else None
        close_choice(bandit, pending, index, status, outcome, means, self._time, outputs)
        self._dirty_bandits.add(bandit.name)

    def validate_outcome_time(self, bandit: Bandit, request_id: str, ts: float) -> None:
        """Under the rules of release 0.1.0, reject an outcome whose `ts` is past the deadline."""
        pending = bandit.pending
        if pending is None or (index := pending.index_by_id.get(request_id)) is None:
            raise build_status_error(Status.EXPIRED, request_id)
        choice = pending.choices[index]
        if ts > max(choice["start_time"], choice["time"]) + bandit.settings.wait:
            raise build_status_error(Status.EXPIRED, request_id)

    def expire_timers(self, now: float, outputs: list[Output]) -> None:
        now = min(now, self._time.expiry_limit)
        while expired := self.timers.find_oldest(now, before=now):
            self._time_out(expired, outputs)
        while bandit := self.timers.pop_idle_bandit(min(now, self._time.watermark.time)):
            del self._bandits[bandit.name]
            self._time.untimed_bandits.pop(bandit.name, None)
            self._dirty_bandits.add(bandit.name)

    def expire_all(self, outputs: list[Output]) -> None:
        """Time out everything, and learn every choice."""
        now = self._time.watermark.time
        while expired := self.timers.find_oldest(now):
            self._time_out(expired, outputs)
        for bandit in self._bandits.values():
            if bandit.pending is not None:
                release_choices(bandit, now, math.inf, outputs)
                self._dirty_bandits.add(bandit.name)

    def rewind_time(self, now: float) -> None:
        """Lower all later times to `now`, after the watermark has moved back."""
        for bandit in self._bandits.values():
            bandit.last_event_time = min(bandit.last_event_time, now)
            bandit.align_clock(now, rewinds=True)
        for early in self.early_outcomes.values():
            early.start_time = min(early.start_time or now, now)
        self.timers.rebuild_timers()

    def _time_out(self, expired: Expired, outputs: list[Output]) -> None:
        if isinstance(expired, EarlyOutcome):
            self.pop_early_outcome((expired.event.bandit, expired.event.id or ""))
            self.restored_unmatched_count += expired.is_restored
            outputs.append(expired.build_rejection())
        else:
            bandit, pending, index = expired
            bandit.unanswered_count += 1
            self.close_choice(bandit, pending, index, None, outputs)
