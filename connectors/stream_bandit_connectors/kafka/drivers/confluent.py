"""The faster driver, on confluent-kafka."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from stream_bandit_connectors.kafka.drivers import protocol
from stream_bandit_connectors.kafka.drivers.protocol import (
    Assignment,
    AssignmentCallback,
    ConsumerRecord,
    Partition,
    ProducerRecord,
    get_group_id,
)
from stream_bandit_connectors.kafka.watchdog import call_with_timeout
from stream_bandit_connectors.settings import Settings

ClientError = KafkaException
_PERMANENT_ERROR_CODES = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_TIMEOUT_SECONDS = protocol.TRANSACTION_TIMEOUT_MS / 1000
_MIN_OFFSETS_TIMEOUT_SECONDS = 2.0


def is_permanent_error(error: Exception) -> bool:
    return isinstance(error, ClientError) and error.args[0].code() in _PERMANENT_ERROR_CODES


def _build_client_options(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap.servers": ",".join(settings.bootstrap_servers),
        "client.id": "stream-bandit",
        "reconnect.backoff.max.ms": 1000,
        "allow.auto.create.topics": False,
        # A Python logger would raise SystemError if called while a fatal error is pending.
        "log_level": 0,
        "socket.nagle.disable": True,
        "security.protocol": settings.security_protocol,
        "ssl.ca.location": settings.ssl_cafile,
        "ssl.certificate.location": settings.ssl_certfile,
        "ssl.key.location": settings.ssl_keyfile,
        "sasl.mechanism": settings.sasl_mechanism.upper(),
        "sasl.username": settings.sasl_username,
        "sasl.password": settings.sasl_password,
    }
    return {name: value for name, value in options.items() if value is not None}


def _create_consumer(settings: Settings, options: dict[str, Any]) -> Consumer:
    common_options = {
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "isolation.level": "read_committed",
    }
    return Consumer(_build_client_options(settings) | common_options | options)


class GroupMember:
    def __init__(
        self,
        settings: Settings,
        group: str,
        topic: str,
        on_assignment: AssignmentCallback,
    ) -> None:
        self._on_assignment = on_assignment
        session_timeout_ms = int(settings.session_timeout * 1000)
        options = {
            "group.id": group,
            "session.timeout.ms": session_timeout_ms,
            "heartbeat.interval.ms": min(session_timeout_ms // 4, 1000),
            "max.poll.interval.ms": protocol.get_max_poll_interval_ms(settings),
            "partition.assignment.strategy": "range",
        }
        instance_options = {"group.instance.id": settings.worker_id} if settings.worker_id else {}
        self._consumer = _create_consumer(settings, options | instance_options)
        self._consumer.subscribe(
            [topic], on_assign=self._handle_assign, on_revoke=self._handle_revoke
        )

    def _handle_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        shards = frozenset(partition.partition for partition in partitions)
        self._on_assignment(Assignment(shards, consumer.consumer_group_metadata()))

    def _handle_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._on_assignment(None)

    def poll(self, timeout_seconds: float) -> None:
        message = self._consumer.poll(timeout_seconds)
        if message is not None and (error := message.error()):
            if error.code() == KafkaError._FATAL:  # A consumer's only fatal error.
                raise protocol.FencedMemberError
            raise KafkaException(error)

    def close(self) -> None:
        self._consumer.close()


class Reader:
    def __init__(self, settings: Settings, offsets: Mapping[Partition, int]) -> None:
        options = {
            "group.id": get_group_id(settings),  # Required, although the reader never joins.
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": protocol.MAX_FETCH_WAIT_MS,
            "fetch.queue.backoff.ms": 10,
            "check.crcs": True,
        }
        self._consumer = _create_consumer(settings, options)
        self._positions = dict(offsets)
        self._consumer.assign(
            [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        )

    def poll(self, timeout_seconds: float) -> Mapping[Partition, list[ConsumerRecord]]:
        batches: dict[Partition, list[ConsumerRecord]] = {
            partition: [] for partition in self._positions
        }
        messages: list[Any] = self._consumer.consume(
            protocol.MAX_POLL_RECORDS, min(timeout_seconds, 0.01)
        )
        eof_offsets = {}
        for message in messages:
            if (error := message.error()) is None:
                batches[message.topic(), message.partition()].append(
                    (message.offset(), message.key(), message.value(), message.timestamp()[1])
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                # Unlike the last record's offset, this one is past any transaction markers.
                eof_offsets[message.topic(), message.partition()] = message.offset()
            else:
                raise KafkaException(error)
        for partition, records in batches.items():
            next_offset = records[-1][0] + 1 if records else 0
            self._positions[partition] = max(
                self._positions[partition], next_offset, eof_offsets.get(partition, 0)
            )
        return {partition: records for partition, records in batches.items() if records}

    def get_position(self, partition: Partition) -> int:
        return self._positions[partition]

    def get_end_offset(self, partition: Partition) -> int | None:
        _, end_offset = self._consumer.get_watermark_offsets(
            TopicPartition(*partition), cached=True
        )
        return end_offset if end_offset >= 0 else None

    def pause(self, partition: Partition) -> None:
        self._consumer.pause([TopicPartition(*partition)])

    def resume(self, partition: Partition) -> None:
        self._consumer.resume([TopicPartition(*partition)])

    def close(self) -> None:
        self._consumer.close()


class Writer:
    def __init__(self, settings: Settings, transactional_id: str) -> None:
        options = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": protocol.TRANSACTION_TIMEOUT_MS,
            "retry.backoff.ms": protocol.RETRY_BACKOFF_MS,
            "delivery.report.only.error": True,
            "queue.buffering.max.messages": 0,  # One commit interval bounds the queue.
            "linger.ms": 20,
            "batch.size": 262_144,
        }
        self._producer = Producer(_build_client_options(settings) | options)
        self._offsets_timeout_seconds = _TIMEOUT_SECONDS
        self._producer.init_transactions(_TIMEOUT_SECONDS)

    def begin_transaction(self) -> None:
        self._producer.begin_transaction()

    def send_records(self, topic: str, records: Iterable[ProducerRecord]) -> None:
        produce = self._producer.produce
        try:
            for partition, key, value in records:
                produce(topic, value, key, partition)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._STATE:
                # `_STATE` only means that the transaction has failed. This call raises the cause.
                self._producer.begin_transaction()
            raise

    def flush(self) -> None:
        if self._producer.flush(_TIMEOUT_SECONDS):
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: Any) -> None:
        entries = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        send = self._producer.send_offsets_to_transaction
        start_time = time.monotonic()
        # librdkafka can wait 15 s for a cached group coordinator that has left, whatever timeout it
        # is given. A new producer is faster, so a call far slower than the last one is abandoned.
        call_with_timeout(
            lambda: send(entries, group_metadata, _TIMEOUT_SECONDS),
            self._offsets_timeout_seconds,
            "sending offsets",
        )
        duration = time.monotonic() - start_time
        self._offsets_timeout_seconds = max(4 * duration, _MIN_OFFSETS_TIMEOUT_SECONDS)

    def commit_transaction(self) -> None:
        self._producer.commit_transaction(_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._producer.purge(blocking=False)
        # The producer's threads end when it is freed, and a traceback may keep `self` alive.
        del self._producer
