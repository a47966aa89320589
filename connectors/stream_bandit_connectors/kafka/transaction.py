"""Writes records in transactions, and defines the order of the steps of a commit."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from stream_bandit.engine import ChangeEvent, Choice, Output, Rejection
from stream_bandit_connectors.kafka.drivers.protocol import (
    TRANSACTION_TIMEOUT_MS,
    Partition,
    ProducerRecord,
    Writer,
)
from stream_bandit_connectors.kafka.topics import TopicLayout, compute_partition_and_key
from stream_bandit_connectors.kafka.watchdog import call_with_timeout

_encode_json = msgspec.json.Encoder().encode


class TransactionalWriter:
    """The first write after a commit begins a transaction. `verify_topics` raises to cancel one."""

    def __init__(
        self,
        writer: Writer,
        layout: TopicLayout,
        group_metadata: object,
        verify_topics: Callable[[], None],
    ) -> None:
        self._writer = writer
        self._layout = layout
        self._group_metadata = group_metadata
        self._verify_topics = verify_topics
        self._topics_by_output_type: dict[type, str] = {
            Choice: layout.topics.choices,
            ChangeEvent: layout.topics.changes,
            Rejection: layout.topics.rejected,
        }
        self._is_in_transaction = False

    def send_records(self, topic: str, records: Iterable[ProducerRecord]) -> None:
        self._ensure_transaction()
        self._writer.send_records(topic, records)

    def send_outputs(self, outputs: list[Output]) -> None:
        """Send each output as JSON to the topic for its type, keyed by bandit."""
        for output_type in set(map(type, outputs)):
            topic = self._topics_by_output_type[output_type]
            partition_count = self._layout.get_partition_count(topic)
            records = [
                (*compute_partition_and_key(output.bandit, partition_count), _encode_json(output))
                for output in outputs
                if type(output) is output_type
            ]
            self.send_records(topic, records)

    def commit_transaction(self, offsets: Mapping[Partition, int]) -> None:
        self._ensure_transaction()
        call_with_timeout(
            lambda: self._run_commit_steps(offsets), TRANSACTION_TIMEOUT_MS / 1000, "a commit"
        )
        self._is_in_transaction = False

    def _ensure_transaction(self) -> None:
        if not self._is_in_transaction:
            self._writer.begin_transaction()
            self._is_in_transaction = True

    def _run_commit_steps(self, offsets: Mapping[Partition, int]) -> None:
        # The broker accepts the offsets only while this worker owns its shards. The records are
        # flushed before that, so any later owner sees the open transaction and waits for its end.
        self._writer.flush()
        # Readers address a topic by name, so these offsets could be those of a recreated topic.
        self._verify_topics()
        self._writer.send_offsets(offsets, self._group_metadata)
        self._writer.commit_transaction()
