"""A reader that reconnects when a partition stays behind its target offset."""

import logging
from collections.abc import Mapping

from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import (
    MAX_POLL_RECORDS,
    ConsumerRecord,
    Partition,
    ReaderFactory,
)
from stream_bandit_connectors.kafka.topics import format_partition
from stream_bandit_connectors.kafka.watchdog import discard_client

_MIN_TIMEOUT_SECONDS = 5.0
_MAX_TIMEOUT_SECONDS = 60.0
# A longer interval between polls is a stall of this process, not of a partition.
_MAX_POLL_INTERVAL_SECONDS = 0.25
# Under a backlog a client fetches one partition at a time, so time counts with this weight.
_BACKLOG_TIME_WEIGHT = 0.02
logger = logging.getLogger(__name__)


class RecoveringReader:
    def __init__(
        self, open_reader: ReaderFactory, offsets: Mapping[Partition, int], clock: Clock
    ) -> None:
        self._open_reader = open_reader
        self._reader = open_reader(offsets)
        self._clock = clock
        self._paused_partitions: set[Partition] = set()
        self._last_poll_time = clock.get_monotonic_time()
        self._polling_seconds = 0.0  # The elapsed time that counts towards the timeout.
        self._timeout_seconds = _MIN_TIMEOUT_SECONDS
        # Each partition's position and `_polling_seconds` when it last advanced or had no lag.
        self._last_progress = {partition: (offset, 0.0) for partition, offset in offsets.items()}
        self._unverified_partitions = set(offsets)  # Those with no progress yet.
        self._has_backlog = False
        self._stall_causes: dict[Partition, str] = {}  # Of those that have timed out.

    @property
    def is_progressing(self) -> bool:
        return not self._stall_causes and (self._has_backlog or not self._unverified_partitions)

    @property
    def stall_cause(self) -> str | None:
        return min(self._stall_causes.values(), default=None)

    def poll(self, timeout_seconds: float) -> Mapping[Partition, list[ConsumerRecord]]:
        batches = self._reader.poll(timeout_seconds)
        now = self._clock.get_monotonic_time()
        elapsed = min(now - self._last_poll_time, _MAX_POLL_INTERVAL_SECONDS)
        self._last_poll_time = now
        self._has_backlog = 2 * sum(map(len, batches.values())) >= MAX_POLL_RECORDS
        self._polling_seconds += elapsed * (_BACKLOG_TIME_WEIGHT if self._has_backlog else 1)
        return batches

    def check_progress(self, target_offsets: Mapping[Partition, int]) -> None:
        """Reconnect if a partition has stayed below its target for the timeout."""
        has_timed_out = False
        for partition, target in target_offsets.items():
            position = self.get_position(partition)
            last_position, last_seconds = self._last_progress[partition]
            if (
                position != last_position
                or position >= target
                or partition in self._paused_partitions
            ):
                self._last_progress[partition] = position, self._polling_seconds
                self._unverified_partitions.discard(partition)
                self._stall_causes.pop(partition, None)
            elif self._polling_seconds - last_seconds > self._timeout_seconds:
                has_timed_out = True
                self._stall_causes[partition] = (
                    f"{format_partition(partition)} stays at offset {position} of {target}: "
                    "its leader is unreachable, or an open transaction blocks it "
                    "(see kafka-transactions.sh find-hanging)"
                )
        if has_timed_out:
            logger.warning("reconnecting, since %s", self.stall_cause)
            self._replace_reader()
        elif not self._stall_causes:
            self._timeout_seconds = _MIN_TIMEOUT_SECONDS

    def get_position(self, partition: Partition) -> int:
        return self._reader.get_position(partition)

    def get_end_offset(self, partition: Partition) -> int | None:
        return self._reader.get_end_offset(partition)

    def pause(self, partition: Partition) -> None:
        self._paused_partitions.add(partition)
        self._reader.pause(partition)

    def resume(self, partition: Partition) -> None:
        self._paused_partitions.discard(partition)
        self._reader.resume(partition)

    def close(self) -> None:
        discard_client(self._reader.close)

    def _replace_reader(self) -> None:
        positions = {partition: self.get_position(partition) for partition in self._last_progress}
        reader = self._open_reader(positions)
        self.close()
        self._reader = reader
        for partition in self._paused_partitions:
            reader.pause(partition)
        self._last_progress = {
            partition: (offset, self._polling_seconds) for partition, offset in positions.items()
        }
        # Doubling lets a fetch complete on a slow link.
        self._timeout_seconds = min(2 * self._timeout_seconds, _MAX_TIMEOUT_SECONDS)
