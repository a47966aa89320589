"""Holds the outcomes that arrived before their requests."""

import msgspec

from stream_bandit.engine.events import Event, RejectedEventError, Rejection, RejectionReason


class EarlyOutcome(msgspec.Struct, gc=False):
    event: Event
    wait: float
    start_time: float | None  # The watermark when it arrived. None until one is known.
    is_restored: bool = False  # Whether an earlier run received it.

    def compute_deadline(self, now: float) -> float:
        """The event's own time counts only once the watermark `now` is within `wait` of it."""
        start_time = now if self.start_time is None else self.start_time
        ts = self.event.ts
        if ts is not None and start_time < ts <= now + self.wait:
            start_time = ts
        return start_time + self.wait

    def build_rejection(self) -> Rejection:
        detail = f"no request with id {self.event.id!r} came within the wait"
        return RejectedEventError(RejectionReason.UNMATCHED, detail).reject_event(self.event)
