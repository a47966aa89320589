"""The names of the service's topics, and the mapping of shards and bandits to their partitions."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kafka.partitioner.default import murmur2

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.drivers.protocol import Partition, get_group_id
from stream_bandit_connectors.settings import Settings


@dataclass(frozen=True)
class Topics:
    group: str
    inputs: tuple[str, ...]
    choices: str
    changes: str
    rejected: str
    state: str
    forward: str

    @classmethod
    def from_settings(cls, settings: Settings) -> Topics:
        group = get_group_id(settings)
        first_input = settings.topic[0] if settings.topic else ""
        return cls(
            group=group,
            inputs=tuple(dict.fromkeys(settings.topic)),
            choices=settings.choices_topic or f"{first_input}.choices",
            changes=settings.changes_topic or f"{first_input}.changes",
            rejected=settings.rejected_topic or f"{first_input}.rejected",
            state=f"{group}.state",
            forward=f"{group}.forward",
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every topic that the service writes, including the two internal topics."""
        return self.choices, self.changes, self.rejected, self.state, self.forward

    def get_permission_hint(self, error: Exception) -> str:
        """List the required ACLs for an authorization error, which does not name them itself."""
        if "authoriz" not in repr(error).lower():
            return ""
        return (
            f". The principal needs Read on the topics {', '.join(self.inputs)}, {self.state} and "
            f"{self.forward}; Write on the topics {', '.join(self.outputs)}; Read on the group "
            f"{self.group}; and Write on transactional ids with the prefix {self.group}."
        )


class TopicInfo(NamedTuple):
    partition_count: int
    id: str  # It changes when the topic is deleted and recreated. Empty before Kafka 2.8.


@dataclass(frozen=True)
class TopicLayout:
    """The metadata of all `topics` at one time. A change to it requires a restore."""

    topics: Topics
    infos: Mapping[str, TopicInfo]  # By topic name.

    @property
    def shard_count(self) -> int:
        return self.get_partition_count(self.topics.state)

    def get_partition_count(self, topic: str) -> int:
        return self.infos[topic].partition_count

    def list_shard_partitions(self, shard_index: int) -> list[Partition]:
        """The partitions that a shard reads: its forward partition, then its input partitions."""
        input_partitions = [
            (topic, index)
            for topic in self.topics.inputs
            for index in range(shard_index, self.get_partition_count(topic), self.shard_count)
        ]
        return [(self.topics.forward, shard_index), *input_partitions]

    def validate_internal_topics(self) -> None:
        self._validate_count(self.shard_count, self.get_partition_count(self.topics.forward))

    def validate_shard_count(self, stored_count: int) -> None:
        self._validate_count(stored_count, self.shard_count)

    def _validate_count(self, expected_count: int, actual_count: int) -> None:
        if actual_count != expected_count:
            raise ServiceError(
                f"the partition count of {self.topics.state} or {self.topics.forward} has changed "
                f"({expected_count} and {actual_count}), which would map bandits to shards "
                "that do not hold their state: start with a new --group"
            )


@functools.lru_cache(maxsize=2**18)
def compute_partition_and_key(bandit: str | None, partition_count: int) -> tuple[int, bytes | None]:
    """Return the partition index that Java's default partitioner selects, and the record key."""
    if bandit is None:
        return 0, None
    key = bandit.encode()
    return (murmur2(key) & 0x7FFFFFFF) % partition_count, key


def format_partition(partition: Partition) -> str:
    topic, index = partition
    return f"{topic}[{index}]"
