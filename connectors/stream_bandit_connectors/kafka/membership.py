"""Maintains the consumer group membership on a thread, independently of the main loop."""

import contextlib
import logging
import threading
import time

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.drivers.protocol import Assignment, Driver, FencedMemberError
from stream_bandit_connectors.kafka.topics import Topics
from stream_bandit_connectors.settings import Settings

# A coordinator failover can fence a static member too. Repeated fencing means a duplicate id.
_MAX_FENCING_COUNT = 4
_FENCING_INTERVAL_SECONDS = 10.0
logger = logging.getLogger(__name__)


class Membership:
    """The group assigns the partitions of the forward topic. Partition n represents shard n."""

    def __init__(self, driver: Driver, settings: Settings, topics: Topics) -> None:
        self._driver = driver
        self._settings = settings
        self._topics = topics
        self._assignment: Assignment | None = None
        self._fatal_error: Exception | None = None
        self._last_error: Exception | None = None
        self._fencing_count = 0  # Of consecutive `FencedMemberError`s.
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._poll_group, name="membership", daemon=True)
        self._thread.start()

    def get_assignment(self) -> Assignment | None:
        """Return a new object after each rebalance, and None during one."""
        if (error := self._fatal_error) is not None:
            hint = self._topics.get_permission_hint(error)
            raise ServiceError(f"cannot stay in group {self._topics.group}: {error}{hint}")
        return self._assignment

    def describe_missing_assignment(self) -> str:
        last_error = "" if self._last_error is None else f"; the last error was {self._last_error}"
        return f"the coordinator of group {self._topics.group} sends no assignment{last_error}"

    def close(self) -> None:
        self._close_event.set()
        self._thread.join(timeout=5)

    def _set_assignment(self, assignment: Assignment | None) -> None:
        self._assignment = assignment

    def _poll_group(self) -> None:
        """Poll until `close`, and rejoin with a new client after each transient error."""
        topics = self._topics
        while not self._close_event.is_set():
            join_time = time.monotonic()
            try:
                member = self._driver.GroupMember(
                    self._settings, topics.group, topics.forward, self._set_assignment
                )
                with contextlib.closing(member):
                    while not self._close_event.is_set():
                        member.poll(timeout_seconds=0.5)
            except Exception as error:
                self._assignment = None
                if isinstance(error, FencedMemberError):
                    self._count_fencing(time.monotonic() - join_time)
                if self._is_fatal_error(error):
                    self._fatal_error = error
                    return
                self._last_error = error
                logger.warning("rejoining group %s after: %s", topics.group, error)
                time.sleep(1)

    def _count_fencing(self, seconds_since_join: float) -> None:
        is_consecutive = seconds_since_join < _FENCING_INTERVAL_SECONDS
        self._fencing_count = self._fencing_count + 1 if is_consecutive else 1

    def _is_fatal_error(self, error: Exception) -> bool:
        if isinstance(error, FencedMemberError):
            return self._fencing_count >= _MAX_FENCING_COUNT
        return not isinstance(error, self._driver.ClientError) or self._driver.is_permanent_error(
            error
        )
