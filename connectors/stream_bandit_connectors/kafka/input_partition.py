"""A partition that a task reads: its next offset, its watermark and its backpressure."""

import math
from collections import deque
from typing import NamedTuple

from stream_bandit.engine import Event, RejectedEventError, Rejection
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.formats.timestamps import MAX_EPOCH_SECONDS
from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import ConsumerRecord, Partition, Reader
from stream_bandit_connectors.kafka.merge_times import MergeTimeAssigner
from stream_bandit_connectors.kafka.topics import format_partition

UNKNOWN_OFFSET = -1
# A partition whose watermark is this close to the wall time counts as having no lag.
_LAG_TOLERANCE_SECONDS = 2.0
_MAX_BUFFERED_EVENTS = 50_000


class _BufferedBatch(NamedTuple):
    """Events that were read, and may still wait in a merge buffer."""

    watermark: float
    event_count: int


class InputPartition:
    def __init__(
        self,
        partition: Partition,
        clock: Clock,
        next_offset: int = UNKNOWN_OFFSET,
        watermark: float = 0.0,
    ) -> None:
        self.partition = partition
        self.next_offset = next_offset
        self.merge_times = MergeTimeAssigner(watermark)
        self._clock = clock
        self._is_paused = False
        self._source = f"{format_partition(partition)}@"
        self._buffered_batches: deque[_BufferedBatch] = deque()

    @property
    def watermark(self) -> float:
        return self.merge_times.watermark.time

    @property
    def commit_offset(self) -> int:
        """The offset to resume from. Held items are not stored, so a restore reads them again."""
        held_offset = self.merge_times.held_offset
        return self.next_offset if held_offset is None else held_offset

    def decode_records(
        self, records: list[ConsumerRecord], decoder: Decoder
    ) -> list[Event | Rejection]:
        items: list[Event | Rejection] = []
        decode = decoder.decode_json
        source = self._source
        uses_key = not decoder.settings.ignore_key
        for offset, key, value, timestamp_ms in records:
            ts = timestamp_ms / 1000 if 0 <= timestamp_ms < MAX_EPOCH_SECONDS * 1000 else None
            try:
                items.append(decode(value or b"", source, offset, key if uses_key else None, ts))
            except RejectedEventError as error:
                items.append(error.reject_payload(source, offset, value or b""))
        return items

    def assign_merge_times(self, items: list[Event | Rejection]) -> list[Event | Rejection]:
        """Advance the watermark, and return the items that are ready to be routed."""
        ready_items = self.merge_times.add_items(items)
        self._buffered_batches.append(_BufferedBatch(self.watermark, len(ready_items)))
        return ready_items

    def get_lag(self, reader: Reader) -> int | None:
        """The number of unread offsets, or None before the reader's first fetch."""
        end_offset = reader.get_end_offset(self.partition)
        if end_offset is None:
            return None
        return max(end_offset - reader.get_position(self.partition), 0)

    def get_effective_watermark(self, reader: Reader) -> float:
        """Return `watermark`, or infinity if the partition has no lag and so delays no other."""
        is_live = (
            abs(self.watermark - self._clock.get_wall_time()) < _LAG_TOLERANCE_SECONDS
            or self.get_lag(reader) == 0
        )
        return math.inf if is_live and not self._is_paused else self.watermark

    def apply_backpressure(
        self, reader: Reader, processed_watermark: float, *, force_pause: bool
    ) -> None:
        """Pause the partition while too many of its events are after `processed_watermark`."""
        batches = self._buffered_batches
        # After the watermark has moved back, older batches must not pause the slowest partition.
        while batches and min(batches[0].watermark, self.watermark) <= processed_watermark:
            batches.popleft()
        should_pause = (
            force_pause or sum(batch.event_count for batch in batches) > _MAX_BUFFERED_EVENTS
        )
        if should_pause != self._is_paused:
            (reader.pause if should_pause else reader.resume)(self.partition)
            self._is_paused = should_pause
