"""Reads the records of shards from the state topic."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kafka.errors import KafkaError

from stream_bandit.storage.log import MANIFEST_KEY
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.admin import ClusterAdmin
from stream_bandit_connectors.kafka.clock import Clock, SystemClock
from stream_bandit_connectors.kafka.drivers.protocol import (
    ConsumerRecord,
    Partition,
    ReaderFactory,
    load_driver,
)
from stream_bandit_connectors.kafka.recovering_reader import RecoveringReader
from stream_bandit_connectors.settings import Settings

# Takes whether the restore has advanced, and the cause of any stall. It may raise to cancel.
type ProgressCallback = Callable[[bool, str | None], None]

_POLL_TIMEOUT_SECONDS = 0.05
_INSPECT_TIMEOUT_SECONDS = 30.0


@dataclass
class ShardState:
    """The compacted contents of one partition of the state topic."""

    shard_index: int
    records: dict[bytes, bytes] = field(default_factory=dict)  # The last value of each key.
    manifest_offset: int | None = None

    def apply_records(self, records: list[ConsumerRecord]) -> None:
        for offset, key, value, _ in records:
            if value is None:
                self.records.pop(key or b"", None)
            else:
                self.records[key or b""] = value
            if key == MANIFEST_KEY:
                self.manifest_offset = offset


def read_state(
    open_reader: ReaderFactory,
    offset_ranges: dict[Partition, range],
    on_poll: ProgressCallback,
    clock: Clock,
) -> Iterator[ShardState]:
    """Yield each partition's state once it is read to the end of its offset range.

    An offset range includes open transactions, so this waits until they commit or abort.
    """
    start_offsets = {partition: offsets.start for partition, offsets in offset_ranges.items()}
    end_offsets = {partition: offsets.stop for partition, offsets in offset_ranges.items()}
    empty_partitions = [partition for partition, offsets in offset_ranges.items() if not offsets]
    partial_states = {
        partition: ShardState(partition[1])
        for partition, offsets in offset_ranges.items()
        if offsets
    }
    with contextlib.closing(RecoveringReader(open_reader, start_offsets, clock)) as reader:
        while partial_states:
            reader.check_progress(end_offsets)
            batches = reader.poll(_POLL_TIMEOUT_SECONDS)
            on_poll(any(batches.values()), reader.stall_cause)
            for partition, records in batches.items():
                if partition in partial_states:
                    partial_states[partition].apply_records(records)
            # Transaction markers have offsets but yield no records, so compare the position.
            finished_partitions = [
                partition
                for partition in partial_states
                if reader.get_position(partition) >= end_offsets[partition]
            ]
            for partition in finished_partitions:
                reader.pause(partition)
                yield partial_states.pop(partition)
    # A partition may be empty because it was added later. Yielding it last lets the caller report
    # the changed shard count, which the other shards store, instead of missing state.
    yield from (ShardState(index) for _, index in empty_partitions)


def read_group_state(settings: Settings) -> Iterator[dict[bytes, bytes]]:
    """Yield the records of each shard that has any, without joining the consumer group."""
    driver = load_driver(settings)
    deadline = time.monotonic() + _INSPECT_TIMEOUT_SECONDS

    def check_deadline(has_records: bool, stall_cause: str | None) -> None:
        nonlocal deadline
        if has_records or stall_cause is None:
            deadline = time.monotonic() + _INSPECT_TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            raise TimeoutError(stall_cause)

    with contextlib.closing(ClusterAdmin(settings)) as admin:
        topic = admin.topics.state
        try:
            if (info := admin.describe_topics([topic]).get(topic)) is None:
                raise ServiceError(
                    f"group {admin.topics.group} has no state: {topic} does not exist"
                )
            offset_ranges = admin.get_offset_ranges(
                (topic, index) for index in range(info.partition_count)
            )
            open_reader = functools.partial(driver.Reader, admin.discover_brokers())
            states = read_state(open_reader, offset_ranges, check_deadline, SystemClock())
            yield from (state.records for state in states if state.records)
        except (KafkaError, driver.ClientError, OSError) as error:
            raise ServiceError(f"cannot read {topic}: {error}") from None
