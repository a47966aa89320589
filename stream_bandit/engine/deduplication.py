"""Remembers finished request ids, and rejects events that conflict with an id's earlier use."""

import math
from collections.abc import Collection

import msgspec

from stream_bandit.engine.event_time import EventTime
from stream_bandit.engine.events import Event, RejectedEventError, RejectionReason
from stream_bandit.engine.pending import RequestKey, Status

MIN_CACHE_SIZE = 100_000
MAX_CACHE_SIZE = 1_000_000

_REJECTIONS_BY_STATUS = {
    Status.REWARDED: (RejectionReason.DUPLICATE, "id {!r} already has a reward"),
    Status.UNREQUESTED: (RejectionReason.DUPLICATE, "id {!r} already has a reward and a choice"),
    Status.EARLY: (
        RejectionReason.DUPLICATE,
        "id {!r} already has a reward or cancellation waiting for its request",
    ),
    Status.CANCELLED: (RejectionReason.CANCELLED, "request {!r} was cancelled"),
    Status.EXPIRED: (RejectionReason.LATE, "the wait window of request {!r} has closed"),
}


class FinishedId(msgspec.Struct, gc=False):
    arm: str
    status: Status
    propensity: float = math.nan  # NaN is unknown, and is output as null.


class DeduplicationCache:
    """Holds the last `MIN_CACHE_SIZE` ids, and up to `MAX_CACHE_SIZE` from the last `ttl` seconds.

    It evicts a whole generation at once, so that eviction has no cost per id.
    """

    def __init__(self, ttl: float) -> None:
        self.current_generation: dict[RequestKey, FinishedId] = {}
        self.previous_generation: dict[RequestKey, FinishedId] = {}
        self.generation_start_time = 0.0
        self._ttl = ttl

    def __len__(self) -> int:
        return len(self.current_generation) + len(self.previous_generation)

    def get_id(self, key: RequestKey) -> FinishedId | None:
        return self.current_generation.get(key) or self.previous_generation.get(key)

    def add_id(self, key: RequestKey, finished: FinishedId, time: EventTime) -> None:
        """Record an id. Duplicates from after `time.expiry_limit` may still be in the input."""
        generation = self.current_generation
        if not generation:
            self.generation_start_time = time.watermark.time
        generation[key] = finished
        if len(generation) >= MIN_CACHE_SIZE:
            now = time.watermark.time  # 0 in a stream without timestamps.
            is_expired = now == 0 or abs(now - self.generation_start_time) > self._ttl
            is_expired &= time.expiry_limit > self.generation_start_time + self._ttl
            if is_expired or len(generation) >= MAX_CACHE_SIZE:
                self.previous_generation = generation
                self.current_generation = {}


def validate_repeated_request(request: Event, previous: FinishedId, arms: Collection[str]) -> None:
    """Raise `RejectedEventError` unless `previous.arm` is a valid answer to `request`."""
    if previous.status is Status.UNREQUESTED:
        raise build_status_error(previous.status, request.id)
    if previous.arm not in (request.arms or arms):
        raise RejectedEventError(
            RejectionReason.DUPLICATE,
            f"id {request.id!r} already has arm {previous.arm!r}, which is not in arms; "
            "use a new id",
        )


def build_status_error(status: Status, request_id: str | None) -> RejectedEventError:
    """The error for an event whose `request_id` already has `status`."""
    reason, detail = _REJECTIONS_BY_STATUS[status]
    return RejectedEventError(reason, detail.format(request_id))
