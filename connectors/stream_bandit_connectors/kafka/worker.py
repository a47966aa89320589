"""Runs the tasks of one assignment: read, repartition, process, commit."""

import logging
import math
from collections.abc import Callable, Mapping

from stream_bandit.engine import (
    Engine,
    Event,
    RejectedEventError,
    Rejection,
    RejectionReason,
    from_stored_events,
)
from stream_bandit.storage.errors import DamagedStateError, NewerFormatError
from stream_bandit.storage.formats import FORWARDED_BATCH
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.kafka.block_detector import BlockDetector
from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import ConsumerRecord, Partition, Reader
from stream_bandit_connectors.kafka.input_partition import InputPartition
from stream_bandit_connectors.kafka.repartition import Outbox, Watermarks
from stream_bandit_connectors.kafka.task import Task
from stream_bandit_connectors.kafka.topics import (
    TopicLayout,
    compute_partition_and_key,
    format_partition,
)
from stream_bandit_connectors.kafka.transaction import TransactionalWriter
from stream_bandit_connectors.settings import Settings

_MAX_LIVE_LAG_SECONDS = 60.0  # Input that is further behind the wall time is a backlog.
logger = logging.getLogger(__name__)


class Worker:
    """After any error, discard the worker and its tasks, and restore the last commit."""

    def __init__(
        self,
        settings: Settings,
        layout: TopicLayout,
        tasks: Mapping[int, Task],
        reader: Reader,
        writer: TransactionalWriter,
        clock: Clock,
    ) -> None:
        self._topics = layout.topics
        self._shard_count = layout.shard_count
        self._tasks = tasks
        self._reader = reader
        self._writer = writer
        self._clock = clock
        self._decoder = Decoder(settings)
        self._outbox = Outbox(list(tasks), layout.shard_count, clock)
        self._sources_by_partition = {
            source.partition: (task, source) for task in tasks.values() for source in task.sources
        }
        self._inputs = [source for task in tasks.values() for source in task.input_sources]
        self._has_single_input = layout.shard_count == len(self._inputs) == 1
        self._block_detectors = {
            source.partition: BlockDetector(source.partition) for source in self._inputs
        }
        # Events that were forwarded before the restore are older than any unread input. The inputs
        # are therefore paused until each forward partition is read to its end offset.
        self._forward_backlog_ends = {
            task.forward_source.partition: task.forward_end_offset for task in tasks.values()
        }
        self._input_watermarks = Watermarks()
        self._has_checked_field_names = False
        self._advance_tasks()

    @property
    def engines(self) -> list[Engine]:
        return [task.shard for task in self._tasks.values()]

    @property
    def needs_commit(self) -> bool:
        has_dirty_task = any(task.is_dirty for task in self._tasks.values())
        return has_dirty_task or self._outbox.is_watermark_due(self._input_watermarks)

    def get_lag(self) -> dict[Partition, int]:
        lags = {source.partition: source.get_lag(self._reader) for source in self._inputs}
        return {partition: lag for partition, lag in lags.items() if lag is not None}

    def process_next_batch(self, timeout_seconds: float) -> None:
        """Poll the reader once, route its records, and process the events that are due."""
        for partition, records in self._reader.poll(timeout_seconds).items():
            task, source = self._sources_by_partition[partition]
            first_offset = records[0][0]
            if first_offset < source.next_offset:  # A client may redeliver records after a pause.
                records = [record for record in records if record[0] >= source.next_offset]
            if not records:
                continue
            if source is task.forward_source:
                self._receive_forwarded_records(task, records)
            else:
                self._block_detectors[partition].end_block()
                self._route_input_records(task, source, records)
            last_offset = records[-1][0]
            source.next_offset = last_offset + 1
            task.is_dirty = True
        self._release_held_items()
        self._advance_tasks()

    def detect_blocks(self, stable_offsets: Mapping[Partition, int], *, is_current: bool) -> None:
        """Find blocked inputs and silent peers. `is_current` is False for outdated offsets."""
        now = self._clock.get_monotonic_time()
        for source in self._inputs:
            position = self._reader.get_position(source.partition)
            is_at_stable_end = position >= stable_offsets.get(source.partition, math.inf)
            if source.get_lag(self._reader) == 0:
                # The reader's lag is cached, and stays 0 while the leader is unreachable.
                may_hide_records = not (is_at_stable_end and is_current)
            else:  # Lag beyond the last stable offset means an open transaction.
                may_hide_records = is_at_stable_end
            self._block_detectors[source.partition].record_position(position, may_hide_records, now)
        # A backlog must still be merged by event time, so only live input bypasses a peer.
        if self._input_watermarks.watermark > self._clock.get_wall_time() - _MAX_LIVE_LAG_SECONDS:
            self._bypass_silent_peers()

    def mark_advanced_tasks_dirty(self) -> None:
        """Have the next commit store positions that advanced over transaction markers only.

        If retention deleted a marker past the stored position, it would count as unread.
        """
        for partition, (task, source) in self._sources_by_partition.items():
            task.is_dirty |= self._reader.get_position(partition) > source.next_offset

    def commit_transaction(self) -> None:
        """Commit the output, the forwarded events, the state and the offsets atomically."""
        for records in self._outbox.drain_records(self._input_watermarks):
            self._writer.send_records(self._topics.forward, records)
        dirty_tasks = [task for task in self._tasks.values() if task.is_dirty]
        offsets: dict[Partition, int] = {}
        # Sending offsets is what fences a former owner, so every transaction has those of a task.
        for task in dirty_tasks or list(self._tasks.values())[:1]:
            for source in task.sources:
                position = self._reader.get_position(source.partition)
                source.next_offset = max(source.next_offset, position)
            self._writer.send_records(self._topics.state, task.build_commit())
            offsets |= task.next_offsets
        self._writer.commit_transaction(offsets)

    def store_checkpoints(self, on_commit: Callable[[], None], *, is_final: bool = False) -> None:
        """Store the checkpoints that are due. All processed events must be committed."""
        for task in self._tasks.values():
            if task.shard.needs_checkpoint or (is_final and task.shard.has_journal):
                for writes in task.shard.build_checkpoint():
                    self._writer.send_records(self._topics.state, task.build_state_records(writes))
                    self._writer.commit_transaction(task.next_offsets)
                    on_commit()

    def _bypass_silent_peers(self) -> None:
        silent_shards: set[int] = set()
        for task in self._tasks.values():
            silent_shards |= task.senders.bypass_silent_senders()
        if silent_shards:
            logger.warning(
                "continuing without shards %s, whose owners send no watermarks",
                sorted(silent_shards),
            )

    def _route_input_records(
        self, task: Task, source: InputPartition, records: list[ConsumerRecord]
    ) -> None:
        items = source.decode_records(records, self._decoder)
        if not self._has_checked_field_names and (message := self._decoder.describe_unseen_field()):
            logger.warning("%s", message)
        self._has_checked_field_names = True
        is_merging = task.shard.has_buffered_events or source.merge_times.held_offset is not None
        if self._has_single_input and not is_merging:
            # There is nothing to repartition or merge.
            task.record_activity()
            self._writer.send_outputs(task.shard.process_decoded(items))
        else:
            self._route_items(task, source.assign_merge_times(items))

    def _route_items(self, task: Task, items: list[Event | Rejection]) -> None:
        """Queue each event for the shard that owns its bandit. `task` has read `items`."""
        events = [item for item in items if type(item) is Event]
        if len(events) < len(items):
            self._send_rejections(task, [item for item in items if type(item) is Rejection])
        shard_count = self._shard_count
        queues = [
            self._tasks[index].inbox
            if index in self._tasks
            else self._outbox.events_by_shard[index]
            for index in range(shard_count)
        ]
        for event in events:
            queues[compute_partition_and_key(event.bandit, shard_count)[0]].append(event)

    def _release_held_items(self) -> None:
        """Route the outliers of live or blocked inputs, where waiting would add latency."""
        for source in self._inputs:
            if source.merge_times.held_offset is not None and (
                self._block_detectors[source.partition].is_blocked
                or source.get_effective_watermark(self._reader) == math.inf
            ):
                task, _ = self._sources_by_partition[source.partition]
                self._route_items(task, source.merge_times.release_held_items())
                task.is_dirty = True

    def _receive_forwarded_records(self, task: Task, records: list[ConsumerRecord]) -> None:
        location = f"{format_partition(task.forward_source.partition)}@"
        for offset, _, value, _ in records:
            try:
                batch = FORWARDED_BATCH.read_record(value or b"")
            except NewerFormatError as error:
                # Nothing is committed past this record, so an upgraded worker will process it.
                raise ServiceError(f"{location}{offset}: {error}") from None
            except DamagedStateError as error:
                cause = RejectedEventError(RejectionReason.MALFORMED, str(error))
                self._send_rejections(task, [cause.reject_payload(location, offset, value or b"")])
                continue
            task.inbox += from_stored_events(batch.events)
            task.senders.observe_batch(batch)

    def _send_rejections(self, task: Task, rejections: list[Rejection]) -> None:
        task.shard.count_rejections(rejection.reason for rejection in rejections)
        self._writer.send_outputs(list(rejections))

    def _advance_tasks(self) -> None:
        """Advance each task to the lowest watermark of all workers, then apply backpressure."""
        self._forward_backlog_ends = {
            partition: end_offset
            for partition, end_offset in self._forward_backlog_ends.items()
            if self._reader.get_position(partition) < end_offset
        }
        has_forward_backlog = bool(self._forward_backlog_ends)
        local = self._input_watermarks = self._compute_input_watermarks()
        processed_watermark = math.inf
        for task in self._tasks.values():
            remote = task.senders.get_watermarks()
            watermark = -math.inf if has_forward_backlog else min(local.watermark, remote.watermark)
            blocked_watermark = min(local.blocked_watermark, remote.blocked_watermark)
            self._writer.send_outputs(task.advance_watermark(watermark, blocked_watermark))
            processed_watermark = min(processed_watermark, watermark)
        for source in self._inputs:
            source.apply_backpressure(
                self._reader, processed_watermark, force_pause=has_forward_backlog
            )

    def _compute_input_watermarks(self) -> Watermarks:
        watermark = blocked_watermark = math.inf
        for source in self._inputs:
            if not self._block_detectors[source.partition].is_blocked:
                watermark = min(watermark, source.get_effective_watermark(self._reader))
            elif self._has_single_input:
                watermark = source.watermark
            else:  # A blocked partition must not delay the events of the others.
                blocked_watermark = min(blocked_watermark, source.watermark)
        return Watermarks(watermark, blocked_watermark)
