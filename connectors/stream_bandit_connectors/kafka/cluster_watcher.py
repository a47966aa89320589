"""Polls topic metadata and end offsets in the background, independently of the reader."""

import contextlib
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from kafka.errors import KafkaError

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.admin import ClusterAdmin
from stream_bandit_connectors.kafka.drivers.protocol import Partition
from stream_bandit_connectors.kafka.topics import TopicLayout
from stream_bandit_connectors.settings import Settings

_POLL_INTERVAL_SECONDS = 1.0
_MAX_AGE_SECONDS = 2 * _POLL_INTERVAL_SECONDS


@dataclass
class ClusterStatus:
    """The poll results for one assignment. The watcher's thread updates them."""

    layout: TopicLayout
    partitions: list[Partition]
    has_layout_changed: bool = False
    target_offsets: Mapping[Partition, int] = field(default_factory=dict)  # Empty until polled.
    error: Exception | None = None  # Of the last poll.
    update_time: float = -math.inf

    @property
    def is_current(self) -> bool:
        """Whether the leader of every partition has responded within `_MAX_AGE_SECONDS`."""
        return time.monotonic() - self.update_time < _MAX_AGE_SECONDS


class ClusterWatcher:
    def __init__(self, settings: Settings) -> None:
        self._admin = ClusterAdmin(settings)
        self._status: ClusterStatus | None = None
        self._wakeup_event = threading.Event()
        self._is_closed = False
        threading.Thread(target=self._poll_cluster, name="cluster-watcher", daemon=True).start()

    def start_watching(self, layout: TopicLayout, partitions: list[Partition]) -> ClusterStatus:
        status = self._status = ClusterStatus(layout, partitions)
        self._wakeup_event.set()
        return status

    def stop_watching(self) -> None:
        self._status = None
        self._wakeup_event.set()

    def close(self) -> None:
        self._is_closed = True
        self._wakeup_event.set()

    def _poll_cluster(self) -> None:
        with contextlib.closing(self._admin):
            while not self._is_closed:
                if (status := self._status) is not None:
                    self._update_status(status)
                self._wakeup_event.wait(_POLL_INTERVAL_SECONDS)
                self._wakeup_event.clear()

    def _update_status(self, status: ClusterStatus) -> None:
        try:
            if self._admin.has_layout_changed(status.layout):
                status.has_layout_changed = True
            else:
                status.target_offsets = self._admin.get_target_offsets(status.partitions)
                status.update_time = time.monotonic()
            status.error = None
        except ServiceError:
            status.has_layout_changed = True  # The next restore then raises the same error.
        except (KafkaError, OSError) as error:
            status.error = error
