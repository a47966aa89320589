"""A task: one shard, the partitions that it reads, and the events that are queued for it."""

import logging
import math
from collections.abc import Iterable, Mapping

from stream_bandit.engine import Event, EventKind, Output, RejectionReason, Shard
from stream_bandit.storage.log import Writes
from stream_bandit.storage.schema import KafkaPosition, StoredPartition
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import Partition, ProducerRecord
from stream_bandit_connectors.kafka.input_partition import InputPartition
from stream_bandit_connectors.kafka.repartition import SenderTracker
from stream_bandit_connectors.kafka.topics import TopicLayout, format_partition

# The duration of one `IDLE` event. The maximum keeps a stall of this worker, or of the broker,
# from counting as idle input.
_MIN_IDLE_SECONDS = 0.5
_MAX_IDLE_SECONDS = 1.0
logger = logging.getLogger(__name__)


class Task:
    def __init__(
        self,
        shard_index: int,
        shard: Shard,
        position: KafkaPosition,
        layout: TopicLayout,
        remote_shards: Iterable[int],
        clock: Clock,
    ) -> None:
        self.shard_index = shard_index
        self.shard = shard
        self.senders = SenderTracker(remote_shards, clock)
        self.inbox: list[Event] = []  # Routed to this shard, and not yet passed to it.
        self.is_dirty = False  # Whether the next commit must store this task.
        self.forward_end_offset = 0  # The end of the forward partition at the restore.
        self._clock = clock
        self._last_activity_time = clock.get_monotonic_time()
        self._shard_count = position.shard_count
        self._topic_ids = position.topic_ids
        # This includes topics that are no longer inputs, so that they can resume if added again.
        self._stored_partitions: dict[Partition, InputPartition] = {}
        for stored in position.partitions:
            partition = stored.topic, stored.partition
            self._stored_partitions[partition] = InputPartition(
                partition, clock, stored.next_offset, stored.watermark
            )
        self.sources = [
            self._stored_partitions.setdefault(partition, InputPartition(partition, clock))
            for partition in layout.list_shard_partitions(shard_index)
        ]
        self.forward_source, *self.input_sources = self.sources

    @property
    def next_offsets(self) -> dict[Partition, int]:
        return {source.partition: source.commit_offset for source in self.sources}

    def initialize_offsets(self, offset_ranges: Mapping[Partition, range]) -> None:
        """Start new partitions at their first record, and count records that retention deleted."""
        for source in self.sources:
            offset_range = offset_ranges[source.partition]
            name = format_partition(source.partition)
            if source.next_offset > offset_range.stop:
                raise ServiceError(
                    f"{name} ends at offset {offset_range.stop}, but was read up to "
                    f"{source.next_offset}. The topic was truncated or replaced: start with a new "
                    "--group"
                )
            if 0 <= source.next_offset < offset_range.start:
                lost_count = offset_range.start - source.next_offset
                logger.warning(
                    "%s: Kafka deleted %d offsets before they were read", name, lost_count
                )
                self.shard.count_rejections({RejectionReason.DELETED_UNREAD: lost_count})
                self.is_dirty = True
            source.next_offset = max(source.next_offset, offset_range.start)
        self.forward_end_offset = offset_ranges[self.forward_source.partition].stop
        self.shard.source_position = self._dump_position()

    def record_activity(self) -> None:
        self.is_dirty = True
        self._last_activity_time = self._clock.get_monotonic_time()

    def advance_watermark(self, watermark: float, blocked_watermark: float) -> list[Output]:
        """Process the events up to `watermark`.

        A blocked partition may hold rewards after `blocked_watermark`, so no choice with a later
        deadline expires.
        """
        outputs = []
        if blocked_watermark < min(watermark, self.shard.expiry_limit):
            outputs += self._set_expiry_limit(blocked_watermark)
        expiry_limit = min(blocked_watermark, watermark)
        if self.inbox or self.shard.has_due_events(watermark):
            outputs += self._process_due_events(watermark)
        elif expiry_limit == math.inf:  # No partition has lag or is blocked.
            outputs += self._process_idle_time()
        if expiry_limit > self.shard.expiry_limit:
            outputs += self._set_expiry_limit(expiry_limit)
        return outputs

    def build_commit(self) -> list[ProducerRecord]:
        """Return the state-topic records that store all processed events and `next_offsets`."""
        self.is_dirty = False
        return self.build_state_records(self.shard.build_commit(self._dump_position()))

    def build_state_records(self, writes: Writes) -> list[ProducerRecord]:
        return [(self.shard_index, key, value) for key, value in writes]

    def _set_expiry_limit(self, limit: float) -> list[Output]:
        self.is_dirty = True
        return self.shard.process_batch([Event(EventKind.HOLD, ts=limit)])

    def _process_due_events(self, watermark: float) -> list[Output]:
        events = self.inbox
        self.inbox = []
        self.record_activity()
        return self.shard.process_batch(events, watermark)

    def _process_idle_time(self) -> list[Output]:
        """Advance event time by the time since the last activity, so that choices can expire."""
        idle_seconds = self._clock.get_monotonic_time() - self._last_activity_time
        if not self.shard.has_pending_choices or idle_seconds < _MIN_IDLE_SECONDS:
            return []
        self.record_activity()
        idle_event = Event(EventKind.IDLE, ts=min(idle_seconds, _MAX_IDLE_SECONDS))
        return self.shard.process_batch([idle_event])

    def _dump_position(self) -> KafkaPosition:
        partitions = [
            StoredPartition(*source.partition, source.commit_offset, source.watermark)
            for source in self._stored_partitions.values()
        ]
        return KafkaPosition(self._shard_count, partitions, self._topic_ids)
