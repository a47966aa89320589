"""Iterates over a Kafka topic, with the interface of the functions in `river.stream`."""

import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import kafka
import msgspec

from stream_bandit_connectors.kafka.drivers.kafka_python_patches import create_client

type _Sample = tuple[dict[str, Any], Any]

_COMMIT_TIMEOUT_MS = 30_000
logger = logging.getLogger(__name__)


def iter_kafka(
    topic: str,
    bootstrap_servers: str,
    *,
    target: str | None = None,
    converters: Mapping[str, Callable[[Any], Any]] | None = None,
    drop: Collection[str] = (),
    group: str | None = None,
    idle_timeout: float | None = None,
    **client_options: Any,
) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield `(x, y)` for each committed JSON object in a topic, from its start.

    An invalid record is skipped, and logged with its partition, offset and error.

    Parameters
    ----------
    target
        The field that becomes `y`. Without it, `y` is None.
    converters
        A function to apply to each named field.
    drop
        Fields to leave out of `x`.
    group
        A consumer group that stores the position. The last record is redelivered after a `break`,
        and all uncommitted records after a crash.
    idle_timeout
        Return after this many seconds without a record. The default is to wait indefinitely.
    client_options
        Further arguments of `kafka.KafkaConsumer`, such as those for TLS and SASL.
    """
    options = {
        "bootstrap_servers": bootstrap_servers,
        "bootstrap_timeout_ms": 10_000,
        "group_id": group,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }
    decode_sample = functools.partial(_decode_sample, target, converters or {}, drop)
    consumer = create_client(kafka.KafkaConsumer, **options | client_options)
    with contextlib.closing(consumer):
        if topic not in (topics := consumer.topics()):
            raise ValueError(f"topic {topic!r} does not exist; the topics are {sorted(topics)}")
        consumer.subscribe([topic])
        timeout_ms = 1000 * (1.0 if idle_timeout is None else idle_timeout)
        while True:
            was_assigned = bool(consumer.assignment())
            batches = consumer.poll(timeout_ms if was_assigned else max(timeout_ms, 1000))
            if not batches and was_assigned and idle_timeout is not None:
                return
            pending_records = deque(record for batch in batches.values() for record in batch)
            try:
                while pending_records:
                    if sample := _try_decode_record(pending_records[0], decode_sample):
                        yield sample
                    pending_records.popleft()
            finally:
                if batches and group is not None:
                    _commit_consumed_records(consumer, pending_records)


def _commit_consumed_records(consumer: kafka.KafkaConsumer, pending_records: deque[Any]) -> None:
    """Commit up to `pending_records`.

    They include the last record that was yielded, since the caller may have raised an error on it.
    """
    first_offsets = {
        (record.topic, record.partition): record.offset for record in reversed(pending_records)
    }
    for partition, offset in first_offsets.items():
        consumer.seek(kafka.TopicPartition(*partition), offset)
    consumer.commit(timeout_ms=_COMMIT_TIMEOUT_MS)


def _try_decode_record(record: Any, decode_sample: Callable[[bytes], _Sample]) -> _Sample | None:
    try:
        return decode_sample(record.value or b"")
    except (ValueError, TypeError, RecursionError) as error:
        logger.warning(
            "skipped %s[%d]@%d: %r", record.topic, record.partition, record.offset, error
        )
        return None


def _decode_sample(
    target: str | None,
    converters: Mapping[str, Callable[[Any], Any]],
    drop: Collection[str],
    data: bytes,
) -> _Sample:
    fields = msgspec.json.decode(data, type=dict[str, Any])
    if target is not None and target not in fields:
        raise ValueError(f"there is no field {target!r}; the fields are {list(fields)}")
    x = {
        name: converters[name](value) if name in converters else value
        for name, value in fields.items()
        if name not in drop
    }
    return x, None if target is None else x.pop(target)
