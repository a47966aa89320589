"""The interface that the service needs from a Kafka client. Each driver module implements it."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, cast

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.settings import Settings

type Partition = tuple[str, int]  # Topic and partition index.
# Offset, key, value, and timestamp in milliseconds.
type ConsumerRecord = tuple[int, bytes | None, bytes | None, int]
type ProducerRecord = tuple[int, bytes | None, bytes | None]  # Partition index, key and value.
type ReaderFactory = Callable[[Mapping[Partition, int]], Reader]  # Takes the start offsets.
# Takes each new assignment, and None when a rebalance revokes it.
type AssignmentCallback = Callable[[Assignment | None], None]

# An open transaction blocks every read-committed consumer, so a dead worker's must time out soon.
TRANSACTION_TIMEOUT_MS = 10_000
# The broker rejects a new transaction for a few milliseconds after a commit. The default backoff
# before the retry would therefore delay every transaction.
RETRY_BACKOFF_MS = 5
REQUEST_TIMEOUT_MS = 5000
MAX_FETCH_WAIT_MS = 20
MAX_POLL_RECORDS = 5000


class Assignment(NamedTuple):
    shards: frozenset[int]
    group_metadata: object  # Opaque. It holds the group generation that assigned `shards`.


class FencedMemberError(Exception):
    def __str__(self) -> str:
        return "another worker has joined with the same worker-id"


class GroupMember(Protocol):
    """Joins the consumer group, and reads no records. `poll` may raise `FencedMemberError`."""

    def poll(self, timeout_seconds: float) -> None: ...
    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed records from given offsets, without joining a group.

    `poll` raises the driver's error when a position is out of range, and never resets it.
    `get_end_offset` returns the partition's end as of the last fetch, or None before the first.
    """

    def poll(self, timeout_seconds: float) -> Mapping[Partition, list[ConsumerRecord]]: ...
    def get_position(self, partition: Partition) -> int: ...
    def get_end_offset(self, partition: Partition) -> int | None: ...
    def pause(self, partition: Partition) -> None: ...
    def resume(self, partition: Partition) -> None: ...
    def close(self) -> None: ...


class Writer(Protocol):
    """A transactional producer. Constructing one fences any other with the same id."""

    def begin_transaction(self) -> None: ...
    def send_records(self, topic: str, records: Iterable[ProducerRecord]) -> None: ...
    def flush(self) -> None: ...
    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None: ...
    def commit_transaction(self) -> None: ...
    def close(self) -> None: ...


class Driver(Protocol):
    """A module of this package. An error that is not permanent is retried with a new client."""

    ClientError: type[Exception]
    GroupMember: Callable[[Settings, str, str, AssignmentCallback], GroupMember]
    Reader: Callable[[Settings, Mapping[Partition, int]], Reader]
    Writer: Callable[[Settings, str], Writer]

    def is_permanent_error(self, error: Exception) -> bool: ...


def get_max_poll_interval_ms(settings: Settings) -> int:
    """How long a rebalance waits for a member that sends heartbeats but does not rejoin."""
    return int(settings.session_timeout * 1000) + REQUEST_TIMEOUT_MS


def get_group_id(settings: Settings) -> str:
    return settings.group or f"stream-bandit.{settings.topic[0]}"


def load_driver(settings: Settings) -> Driver:
    module_name = "confluent" if settings.driver == "confluent" else "kafka_python"
    try:
        return cast(Driver, importlib.import_module(f"{__package__}.{module_name}"))
    except ModuleNotFoundError as error:
        raise ServiceError(f'{error.name} is missing: pip install ".[fast]"') from None
