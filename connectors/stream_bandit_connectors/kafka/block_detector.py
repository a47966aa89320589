"""Detects an input partition that an open transaction or an unreachable leader blocks."""

import logging
import math

from stream_bandit_connectors.kafka.drivers.protocol import Partition
from stream_bandit_connectors.kafka.topics import format_partition

_MIN_BLOCK_SECONDS = 1.0
_WARNING_INTERVAL_SECONDS = 30.0
logger = logging.getLogger(__name__)


class BlockDetector:
    def __init__(self, partition: Partition) -> None:
        self.is_blocked = False
        self._partition = partition
        self._position = -1
        self._start_time = math.inf  # Of the current block. Infinite if there is none.
        self._next_warning_time = math.inf

    def record_position(self, position: int, may_hide_records: bool, now: float) -> None:
        """Update `is_blocked`.

        `may_hide_records` means that nothing is readable at `position`, but records may follow it.
        """
        if not may_hide_records or position != self._position:
            self.end_block()
        self._position = position
        if not may_hide_records:
            return
        if self._start_time == math.inf:
            self._start_time = now
            self._next_warning_time = now + _WARNING_INTERVAL_SECONDS
        self.is_blocked = now - self._start_time >= _MIN_BLOCK_SECONDS
        if now >= self._next_warning_time:
            self._next_warning_time = now + _WARNING_INTERVAL_SECONDS
            logger.warning(
                "an open transaction or an unreachable leader has blocked %s at offset %d "
                "for %.0f s; wait windows stay open meanwhile",
                format_partition(self._partition),
                position,
                now - self._start_time,
            )

    def end_block(self) -> None:
        """Record that the partition advances."""
        self._start_time = math.inf
        self.is_blocked = False
