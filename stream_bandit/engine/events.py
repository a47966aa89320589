"""The engine's input events, outputs and rejections."""

import enum
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from stream_bandit.storage.schema import StoredEvent

MAX_PAYLOAD_BYTES = 4096
_MAX_DETAIL_LENGTH = 1000
_from_timestamp = datetime.fromtimestamp


class EventKind(enum.IntEnum):
    """Clients send the first three, and connectors the rest. The values are stored."""

    REWARD = 0
    REQUEST = 1
    CANCEL = 2
    IDLE = 3  # The input was empty for `ts` seconds.
    PAUSE = 4  # The input ended at time `ts`, and a later run may continue it.
    RESUME = 5  # Sent by release 0.1.0 after downtime, and ignored.
    END = 6  # The input ended permanently.
    HOLD = 7  # Until the next `HOLD`, no choice with a deadline after time `ts` expires.


_KINDS_BY_CODE = {kind.value: kind for kind in EventKind}


class Event(msgspec.Struct, gc=False):
    """One decoded input event. Times are epoch seconds."""

    kind: EventKind
    bandit: str = ""
    id: str | None = None
    arm: str | None = None
    reward: float | None = None
    ts: float | None = None
    arms: tuple[str, ...] | None = None
    means: dict[str, float] | None = None
    source: str = ""  # Followed by `position`, it locates the event in the input.
    position: int = 0
    payload: bytes = b""
    merge_time: float = 0.0  # The sort key among the events of several partitions.


class Choice(msgspec.Struct, tag="choice", gc=False):
    bandit: str
    id: str | None
    arm: str
    propensity: float
    episode: int
    ts: datetime | None


class ChangeEvent(msgspec.Struct, tag="change", gc=False):
    bandit: str
    episode: int
    arm: str
    test: str
    mean_before: float
    mean_after: float
    n_before: int
    n_after: int
    step: int
    onset_step: int
    ts: datetime | None


class RejectionReason(enum.StrEnum):
    """The `reason` field of a rejection, and the `reason` label of its metric."""

    CANCELLED = "cancelled"
    DELETED_UNREAD = "deleted-unread"
    DUPLICATE = "duplicate"
    INVALID_FIELD = "invalid-field"
    LATE = "late"
    MALFORMED = "malformed"
    MISSING_FIELD = "missing-field"
    NO_ARMS = "no-arms"
    REWARD_OUT_OF_RANGE = "reward-out-of-range"
    TOO_DEEP = "too-deep"
    TOO_LARGE = "too-large"
    TOO_MANY_ARMS = "too-many-arms"
    TOO_MANY_BANDITS = "too-many-bandits"
    UNKNOWN_ARM = "unknown-arm"
    UNMATCHED = "unmatched"


class Rejection(msgspec.Struct, tag="rejected", gc=False):
    reason: RejectionReason
    detail: str
    source: str
    payload: str
    bandit: str | None = None


type Output = Choice | ChangeEvent | Rejection


class RejectedEventError(Exception):
    """An event is invalid. `reason` labels a metric, and `detail` explains the cause."""

    def __init__(self, reason: RejectionReason, detail: str) -> None:
        self.reason = reason
        self.detail = detail

    def reject_payload(
        self, source: str, position: int, payload: bytes, bandit: str | None = None
    ) -> Rejection:
        text = payload[:MAX_PAYLOAD_BYTES].decode(errors="replace").rstrip("\r\n")
        detail = self.detail[:_MAX_DETAIL_LENGTH]
        return Rejection(self.reason, detail, f"{source}{position}", text, bandit)

    def reject_event(self, event: Event) -> Rejection:
        return self.reject_payload(event.source, event.position, event.payload, event.bandit)


def to_datetime(ts: float | None) -> datetime | None:
    return None if ts is None else _from_timestamp(ts, UTC)


def to_stored_events(events: Iterable[Event]) -> list[StoredEvent]:
    return [
        StoredEvent(
            event.kind,
            event.bandit,
            event.id,
            event.arm,
            event.reward,
            event.ts,
            event.arms,
            event.means,
            event.source,
            event.position,
            event.payload,
            event.merge_time,
        )
        for event in events
    ]


def from_stored_events(stored_events: Iterable[StoredEvent]) -> list[Event]:
    return [
        Event(
            _KINDS_BY_CODE[stored.kind],
            stored.bandit,
            stored.id,
            stored.arm,
            stored.reward,
            stored.ts,
            stored.arms,
            stored.means,
            stored.source,
            stored.position,
            stored.payload,
            stored.merge_time,
        )
        for stored in stored_events
    ]
