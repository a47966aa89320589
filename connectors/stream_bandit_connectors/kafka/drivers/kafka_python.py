"""The default driver, on kafka-python."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_bandit_connectors.kafka.drivers import protocol
from stream_bandit_connectors.kafka.drivers.kafka_python_patches import (
    RangeAssignor,
    close_producer,
    create_client,
)
from stream_bandit_connectors.kafka.drivers.protocol import (
    Assignment,
    AssignmentCallback,
    ConsumerRecord,
    Partition,
    ProducerRecord,
)
from stream_bandit_connectors.settings import Settings

ClientError = errors.KafkaError
_PERMANENT_ERRORS = (
    errors.AuthorizationError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.SaslAuthenticationFailedError,
)
_PERMANENT_ERROR_NAMES = [
    error_class.__name__
    for error_class in vars(errors).values()
    if isinstance(error_class, type) and issubclass(error_class, _PERMANENT_ERRORS)
]


def is_permanent_error(error: Exception) -> bool:
    # The client often wraps the original error as text in a plain KafkaError.
    return any(name in repr(error) for name in _PERMANENT_ERROR_NAMES)


@contextlib.contextmanager
def capture_logs(logger_name: str, listener: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Redirect a logger's warnings to `listener`. The client logs some errors without raising."""
    logger = logging.getLogger(logger_name)

    def redirect_record(record: logging.LogRecord) -> bool:
        listener(record)
        return False

    logger.setLevel(logging.WARNING)
    logger.addFilter(redirect_record)
    try:
        yield
    finally:
        logger.removeFilter(redirect_record)
        logger.setLevel(logging.NOTSET)


def build_client_options(settings: Settings) -> dict[str, Any]:
    uses_sasl = settings.security_protocol.startswith("sasl")
    return {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "bootstrap_timeout_ms": int(settings.connect_timeout * 1000),
        "reconnect_backoff_max_ms": 1000,
        "client_id": "stream-bandit",
        "security_protocol": settings.security_protocol.upper(),
        "ssl_cafile": settings.ssl_cafile,
        "ssl_certfile": settings.ssl_certfile,
        "ssl_keyfile": settings.ssl_keyfile,
        "sasl_mechanism": settings.sasl_mechanism.upper() if uses_sasl else None,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": settings.sasl_password,
    }


def _create_consumer(settings: Settings, **options: Any) -> Any:
    return create_client(
        kafka.KafkaConsumer,
        **build_client_options(settings),
        metrics_enabled=False,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        isolation_level="read_committed",
        **options,
    )


class GroupMember(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        group: str,
        topic: str,
        on_assignment: AssignmentCallback,
    ) -> None:
        self._on_assignment = on_assignment
        session_timeout_ms = int(settings.session_timeout * 1000)
        self._consumer = _create_consumer(
            settings,
            group_id=group,
            group_instance_id=settings.worker_id,
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=min(session_timeout_ms // 4, 1000),
            max_poll_interval_ms=protocol.get_max_poll_interval_ms(settings),
            request_timeout_ms=protocol.REQUEST_TIMEOUT_MS,
            partition_assignment_strategy=[RangeAssignor],
        )
        self._is_fenced = False
        self._exit_stack = contextlib.ExitStack()
        self._exit_stack.enter_context(
            capture_logs("kafka.coordinator.heartbeat", self._detect_fencing)
        )
        self._consumer.subscribe([topic], listener=self)

    def _detect_fencing(self, record: logging.LogRecord) -> None:
        self._is_fenced |= "fenced" in record.msg

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._consumer.pause(*assigned)
        shards = frozenset(partition.partition for partition in assigned)
        self._on_assignment(Assignment(shards, self._consumer.group_metadata()))

    def on_partitions_revoked(self, _revoked: Iterable[Any]) -> None:
        self._on_assignment(None)

    def poll(self, timeout_seconds: float) -> None:
        try:
            self._consumer.poll(timeout_seconds * 1000)
        except errors.FencedInstanceIdError:
            self._is_fenced = True
        if self._is_fenced:
            raise protocol.FencedMemberError

    def close(self) -> None:
        with self._exit_stack:
            self._consumer.close(autocommit=False, timeout_ms=2000)


class Reader:
    def __init__(self, settings: Settings, offsets: Mapping[Partition, int]) -> None:
        self._consumer = _create_consumer(
            settings,
            auto_offset_reset="none",
            fetch_max_wait_ms=protocol.MAX_FETCH_WAIT_MS,
            max_poll_records=protocol.MAX_POLL_RECORDS,
        )
        self._positions = dict(offsets)
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def poll(self, timeout_seconds: float) -> Mapping[Partition, list[ConsumerRecord]]:
        return {
            partition: [
                (record.offset, record.key, record.value, record.timestamp) for record in records
            ]
            for partition, records in self._consumer.poll(timeout_seconds * 1000).items()
        }

    def get_position(self, partition: Partition) -> int:
        if (position := self._consumer.position(TopicPartition(*partition), 0)) is not None:
            self._positions[partition] = position
        return self._positions[partition]

    def get_end_offset(self, partition: Partition) -> int | None:
        end_offset: int | None = self._consumer.highwater(TopicPartition(*partition))
        return end_offset

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(TopicPartition(*partition))

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class Writer:
    def __init__(self, settings: Settings, transactional_id: str) -> None:
        self._producer = create_client(
            kafka.KafkaProducer,
            **build_client_options(settings),
            metrics_enabled=False,
            transactional_id=transactional_id,
            transaction_timeout_ms=protocol.TRANSACTION_TIMEOUT_MS,
            max_block_ms=protocol.TRANSACTION_TIMEOUT_MS,
            request_timeout_ms=protocol.REQUEST_TIMEOUT_MS,
            retry_backoff_ms=protocol.RETRY_BACKOFF_MS,
            allow_auto_create_topics=False,
            linger_ms=20,
            batch_size=262_144,
        )
        try:
            self._producer.init_transactions()
        except ClientError:
            self.close()
            raise

    def begin_transaction(self) -> None:
        self._producer.begin_transaction()

    def send_records(self, topic: str, records: Iterable[ProducerRecord]) -> None:
        send = self._producer.send
        for partition, key, value in records:
            if (future := send(topic, value, key, None, partition)).exception:
                raise future.exception

    def flush(self) -> None:
        self._producer.flush()

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None:
        entries = {
            TopicPartition(*partition): OffsetAndMetadata(offset, "", -1)
            for partition, offset in offsets.items()
        }
        self._producer.send_offsets_to_transaction(entries, group_metadata)

    def commit_transaction(self) -> None:
        self._producer.commit_transaction()

    def close(self) -> None:
        close_producer(self._producer)
