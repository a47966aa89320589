"""Creates topics, and queries metadata and offsets. It uses kafka-python under either driver."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from kafka import OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.admin_connection import AdminConnection
from stream_bandit_connectors.kafka.drivers.protocol import Partition
from stream_bandit_connectors.kafka.topics import TopicInfo, TopicLayout, Topics
from stream_bandit_connectors.settings import Settings

# A restore reads the whole state topic. Small segments let compaction remove old journals early.
_STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 * 2**20),
    "segment.ms": str(3_600_000),
    "min.cleanable.dirty.ratio": "0.1",
}
_FORWARD_CONFIG = {"cleanup.policy": "delete", "retention.ms": str(7 * 86_400_000)}
_CREATE_TIMEOUT_SECONDS = 30.0
_MAX_LISTED_TOPICS = 50
logger = logging.getLogger(__name__)


class ClusterAdmin:
    def __init__(self, settings: Settings) -> None:
        self.topics = Topics.from_settings(settings)
        self._topic_timeout_seconds = settings.connect_timeout
        self._connection = AdminConnection(settings)

    def discover_brokers(self) -> Settings:
        return self._connection.discover_brokers()

    def close(self) -> None:
        self._connection.close()

    def prepare_topics(self) -> None:
        """Create the missing output topics, and reject a configuration that would lose state."""
        topics = self.topics
        if cyclic_topics := set(topics.inputs) & set(topics.outputs):
            raise ServiceError(f"topic {min(cyclic_topics)} cannot be both an input and an output")
        infos = self._wait_for_topics(topics.inputs)
        infos |= self.describe_topics(topics.outputs)
        # An existing internal topic fixes the shard count. Otherwise the largest input sets it.
        internal_info = infos.get(topics.state) or infos.get(topics.forward)
        if internal_info is not None:
            shard_count = internal_info.partition_count
        else:
            shard_count = max(infos[topic].partition_count for topic in topics.inputs)
        configs = {topics.state: _STATE_CONFIG, topics.forward: _FORWARD_CONFIG}
        for topic in dict.fromkeys(topics.outputs):
            if topic not in infos:
                self._create_topic(topic, shard_count, configs.get(topic, {}))
        infos |= self._wait_for_topics(topics.outputs)
        TopicLayout(topics, infos).validate_internal_topics()
        if (policy := self._connection.send_request(self._get_cleanup_policy)) != "compact":
            raise ServiceError(
                f"topic {topics.state} has cleanup.policy={policy}, so Kafka would delete state: "
                "set it to compact"
            )

    def describe_topics(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        """Describe each of `topics` that exists."""
        names = list(dict.fromkeys(topics))
        infos = {}
        for topic in self._connection.send_request(lambda client: client.describe_topics(names)):
            error = errors.for_code(topic["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise _build_permission_error("Describe", topic["name"])
            if error is errors.InvalidTopicError:
                raise ServiceError(f"cannot use topic {topic['name']!r}: {error.message}")
            if partition_count := len(topic["partitions"]):
                infos[topic["name"]] = TopicInfo(partition_count, str(topic.get("topic_id") or ""))
        return infos

    def describe_layout(self) -> TopicLayout:
        """Describe every input and output topic. A missing one is a transient error."""
        names = (*self.topics.inputs, *self.topics.outputs)
        infos = self.describe_topics(names)
        if missing_topics := set(names) - set(infos):
            raise ConnectionError(f"topic {min(missing_topics)} does not exist")
        layout = TopicLayout(self.topics, infos)
        layout.validate_internal_topics()
        return layout

    def has_layout_changed(self, layout: TopicLayout) -> bool:
        """Whether any topic of `layout` was deleted, recreated or given more partitions."""
        return self.describe_topics(layout.infos) != layout.infos

    def get_offset_ranges(self, partitions: Iterable[Partition]) -> dict[Partition, range]:
        """Each partition's offsets, including those of transactions that are still open."""
        starts = self._list_offsets(partitions, OffsetSpec.EARLIEST)
        ends = self._list_offsets(starts, OffsetSpec.LATEST)
        return {partition: range(starts[partition], ends[partition]) for partition in starts}

    def get_target_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        """The offset in each partition that a reader must reach unless it is stalled.

        For an input it is the last stable offset, since a producer may keep a transaction open.
        """
        inputs = {partition for partition in partitions if partition[0] in self.topics.inputs}
        stable_offsets = self._list_offsets(inputs, OffsetSpec.LATEST, "read_committed")
        return stable_offsets | self._list_offsets(set(partitions) - inputs, OffsetSpec.LATEST)

    def get_committed_partitions(self) -> set[Partition]:
        """The partitions for which the group has committed an offset."""
        group = self.topics.group
        offsets = self._connection.send_request(
            lambda client: client.list_group_offsets({group: None})
        )[group]
        return {partition for partition, entry in offsets.items() if entry.offset >= 0}

    def count_members(self) -> int:
        def request_member_count(client: Any) -> int:
            [description] = client.describe_groups([self.topics.group]).values()
            if description["error"]:  # For example, the cached coordinator has moved.
                raise ConnectionError(description["error"])
            return len(description["members"])

        return self._connection.send_request(request_member_count)

    def _list_offsets(
        self, partitions: Iterable[Partition], spec: Any, isolation_level: str = "read_uncommitted"
    ) -> dict[Partition, int]:
        specs = {TopicPartition(*partition): spec for partition in partitions}
        offsets = self._connection.send_request(
            lambda client: client.list_partition_offsets(specs, isolation_level)
        )
        return {(key.topic, key.partition): entry.offset for key, entry in offsets.items()}

    def _get_cleanup_policy(self, client: Any) -> str:
        topic = self.topics.state
        configs = client.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        if policy := configs["topic"][topic].get("cleanup.policy"):
            return str(policy["value"])
        # The client drops the error code, and returns an empty configuration.
        [description] = client.describe_topics([topic])
        operations = description.get("authorized_operations") or ()
        if description["partitions"] and "DESCRIBE_CONFIGS" not in operations:
            raise _build_permission_error("DescribeConfigs", topic)
        raise ConnectionError(f"DescribeConfigs returned no cleanup.policy for topic {topic}")

    def _wait_for_topics(self, topics: tuple[str, ...]) -> dict[str, TopicInfo]:
        deadline = time.monotonic() + self._topic_timeout_seconds
        while missing_topics := set(topics) - set(infos := self.describe_topics(topics)):
            if time.monotonic() > deadline:
                names = self._connection.send_request(lambda client: client.list_topics())
                existing_topics = sorted(name for name in names if not name.startswith("__"))
                raise ServiceError(
                    f"topic {min(missing_topics)!r} does not exist; the topics are "
                    f"{', '.join(existing_topics[:_MAX_LISTED_TOPICS]) or 'none'}"
                )
            time.sleep(0.1)
        return infos

    def _create_topic(self, topic: str, partition_count: int, config: dict[str, str]) -> None:
        def request_creation(client: Any) -> None:
            try:
                client.create_topics(
                    {topic: {"num_partitions": partition_count, "configs": config}}
                )
                logger.info("created topic %s (partitions: %d)", topic, partition_count)
            except errors.TopicAlreadyExistsError:
                pass  # Another worker created it concurrently.
            except errors.TopicAuthorizationFailedError:
                raise _build_permission_error("Create", topic) from None

        self._connection.send_request(request_creation, timeout_seconds=_CREATE_TIMEOUT_SECONDS)


def _build_permission_error(operation: str, topic: str) -> ServiceError:
    return ServiceError(f"the Kafka principal lacks the {operation} permission on topic {topic}")
