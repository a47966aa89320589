"""Repartitions events by bandit key, and propagates each sender's watermarks.

A worker writes the events of remote shards, which other workers own, to the forward topic. Each
record also carries the worker's watermarks. A record without events is a watermark message.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from stream_bandit.engine import Event, to_stored_events
from stream_bandit.storage import codec
from stream_bandit.storage.formats import FORWARDED_BATCH
from stream_bandit.storage.schema import ForwardedBatch
from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import ProducerRecord

_HEARTBEAT_SECONDS = 1.0  # The longest interval between a worker's watermark messages.
# An older message no longer shows that its sender has no lag: `sent_at` then caps its watermark.
_WATERMARK_TTL_SECONDS = 5.0
_MAX_SILENCE_SECONDS = 10.0


class Watermarks(NamedTuple):
    """The progress of a set of input partitions, in event time."""

    # The unblocked partitions have been read up to this time. Infinite if they have no lag.
    watermark: float = -math.inf
    # The blocked partitions may hold unread events from this time on. Infinite if there are none.
    blocked_watermark: float = math.inf


class Outbox:
    """Buffers the events for remote shards until the next commit."""

    def __init__(self, local_shards: list[int], shard_count: int, clock: Clock) -> None:
        self.events_by_shard: defaultdict[int, list[Event]] = defaultdict(list)
        self._local_shards = local_shards
        self._remote_shards = [index for index in range(shard_count) if index not in local_shards]
        self._clock = clock
        self._sent_watermarks = Watermarks()
        self._next_heartbeat_time = 0.0

    def is_watermark_due(self, watermarks: Watermarks) -> bool:
        """Whether every remote shard needs a record, even one without events."""
        return bool(self._remote_shards) and (
            watermarks != self._sent_watermarks
            or self._clock.get_monotonic_time() > self._next_heartbeat_time
        )

    def drain_records(self, watermarks: Watermarks) -> Iterator[list[ProducerRecord]]:
        """Empty the outbox. Yield the forward-topic records of one remote shard at a time."""
        is_watermark_due = self.is_watermark_due(watermarks)
        for shard_index in self._remote_shards:
            events = self.events_by_shard.pop(shard_index, [])
            if events or is_watermark_due:
                values = encode_batch(events, self._local_shards, watermarks, self._clock)
                yield [(shard_index, None, value) for value in values]
        if is_watermark_due:
            self._sent_watermarks = watermarks
            self._next_heartbeat_time = self._clock.get_monotonic_time() + _HEARTBEAT_SECONDS


def encode_batch(
    events: list[Event], sender_shards: list[int], watermarks: Watermarks, clock: Clock
) -> Iterator[bytes]:
    """Yield record values of at most `MAX_RECORD_BYTES`. Only the last names `sender_shards`."""
    batch = ForwardedBatch(
        version=FORWARDED_BATCH.version,
        events=to_stored_events(events),
        sender_shards=sender_shards,
        watermark=watermarks.watermark,
        sent_at=clock.get_wall_time(),
        blocked_watermark=watermarks.blocked_watermark,
    )
    value = codec.write_record(batch)
    if len(value) <= codec.MAX_RECORD_BYTES or len(events) <= 1:
        yield value
    else:
        middle = len(events) // 2
        yield from encode_batch(events[:middle], [], Watermarks(watermarks.watermark), clock)
        yield from encode_batch(events[middle:], sender_shards, watermarks, clock)


@dataclass(slots=True)
class _SenderProgress:
    """The fields of a sender's last `ForwardedBatch`."""

    received_at: float  # Monotonic time. Infinite while the sender is bypassed.
    watermark: float = -math.inf
    sent_at: float = 0.0
    blocked_watermark: float = math.inf


class SenderTracker:
    """Tracks the watermarks that one shard has received from the remote shards."""

    def __init__(self, remote_shards: Iterable[int], clock: Clock) -> None:
        self._clock = clock
        self._progress_by_sender = {
            sender: _SenderProgress(clock.get_monotonic_time()) for sender in remote_shards
        }

    def observe_batch(self, batch: ForwardedBatch) -> None:
        for sender in self._progress_by_sender.keys() & batch.sender_shards:
            self._progress_by_sender[sender] = _SenderProgress(
                received_at=self._clock.get_monotonic_time(),
                watermark=batch.watermark,
                sent_at=batch.sent_at,
                blocked_watermark=batch.blocked_watermark,
            )

    def bypass_silent_senders(self) -> set[int]:
        """Treat silent senders like blocked partitions, and return the newly silent ones."""
        cutoff = self._clock.get_monotonic_time() - _MAX_SILENCE_SECONDS
        silent_senders = {
            sender
            for sender, progress in self._progress_by_sender.items()
            if progress.received_at < cutoff
        }
        for sender in silent_senders:
            last = self._progress_by_sender[sender]
            self._progress_by_sender[sender] = _SenderProgress(
                received_at=math.inf,
                watermark=math.inf,
                sent_at=math.inf,
                blocked_watermark=min(last.blocked_watermark, last.watermark, last.sent_at),
            )
        return silent_senders

    def get_watermarks(self) -> Watermarks:
        """The minimum over all senders."""
        cutoff = self._clock.get_wall_time() - _WATERMARK_TTL_SECONDS
        watermark = blocked_watermark = math.inf
        for progress in self._progress_by_sender.values():
            watermark = min(watermark, progress.watermark)
            if progress.sent_at <= cutoff:
                watermark = min(watermark, progress.sent_at)
            blocked_watermark = min(blocked_watermark, progress.blocked_watermark)
        return Watermarks(watermark, blocked_watermark)
