"""Restores the tasks of an assignment from the state topic."""

import logging
from collections.abc import Callable, Iterable
from typing import Protocol

from stream_bandit.engine import Shard
from stream_bandit.storage.errors import DamagedStateError, NewerFormatError, StateError
from stream_bandit.storage.schema import KafkaPosition
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.clock import Clock
from stream_bandit_connectors.kafka.drivers.protocol import Partition, ReaderFactory
from stream_bandit_connectors.kafka.restore import ProgressCallback, ShardState, read_state
from stream_bandit_connectors.kafka.task import Task
from stream_bandit_connectors.kafka.topics import TopicLayout, format_partition
from stream_bandit_connectors.settings import Settings

logger = logging.getLogger(__name__)


class OffsetAdmin(Protocol):
    """The requests of `ClusterAdmin` that a restore needs."""

    def get_committed_partitions(self) -> set[Partition]: ...
    def get_offset_ranges(self, partitions: Iterable[Partition]) -> dict[Partition, range]: ...


class TaskManager:
    def __init__(
        self,
        settings: Settings,
        layout: TopicLayout,
        admin: OffsetAdmin,
        open_reader: ReaderFactory,
        clock: Clock,
    ) -> None:
        self._settings = settings
        self._layout = layout
        self._topics = layout.topics
        self._admin = admin
        self._open_reader = open_reader
        self._clock = clock

    def restore_tasks(
        self,
        shards: frozenset[int],
        on_progress: ProgressCallback,
        verify_topics: Callable[[], None],
    ) -> dict[int, Task]:
        """Return the tasks by shard index, with their offsets initialized.

        The caller must have fenced their former owners. Either callback may raise to cancel.
        """
        tasks = self._load_tasks(shards, on_progress)
        offset_ranges = self._admin.get_offset_ranges(
            partition for task in tasks.values() for partition in task.next_offsets
        )
        verify_topics()  # Otherwise `offset_ranges` could be those of a recreated topic.
        for task in tasks.values():
            task.initialize_offsets(offset_ranges)
        return tasks

    def _load_tasks(self, shards: frozenset[int], on_progress: ProgressCallback) -> dict[int, Task]:
        layout = self._layout
        topics = self._topics
        committed_partitions = self._admin.get_committed_partitions()
        state_ranges = self._admin.get_offset_ranges((topics.state, index) for index in shards)
        remote_shards = set(range(layout.shard_count)) - shards
        tasks = {}
        for state in read_state(self._open_reader, state_ranges, on_progress, self._clock):
            index = state.shard_index
            has_offsets = not committed_partitions.isdisjoint(layout.list_shard_partitions(index))
            if has_offsets and not state.records:
                location = format_partition((topics.state, index))
                raise ServiceError(
                    f"group {topics.group} has committed offsets, but {location} "
                    "holds no state. Restore that topic, or start with a new --group"
                )
            shard, position = self._load_shard(state, on_progress)
            layout.validate_shard_count(position.shard_count)
            position = self._reset_recreated_topics(index, position)
            tasks[index] = Task(index, shard, position, layout, remote_shards, self._clock)
        return dict(sorted(tasks.items()))

    def _load_shard(
        self, state: ShardState, on_progress: ProgressCallback
    ) -> tuple[Shard, KafkaPosition]:
        location = format_partition((self._topics.state, state.shard_index))
        try:
            if state.records:
                shard = Shard.restore(
                    state.records, self._settings, lambda: on_progress(True, None)
                )
            else:
                shard = Shard(self._settings)
            position = shard.source_position or KafkaPosition(self._layout.shard_count, [], {})
            if not isinstance(position, KafkaPosition):
                raise DamagedStateError("its source position is not that of a Kafka run")
        except NewerFormatError as error:
            raise ServiceError(f"{location}@{state.manifest_offset}: {error}") from None
        except StateError as error:
            raise ServiceError(f"{location}: {error}") from None
        return shard, position

    def _reset_recreated_topics(self, shard_index: int, position: KafkaPosition) -> KafkaPosition:
        """Return `position` with the current topic ids, and without topics whose id has changed."""
        topics = self._topics
        topic_names = *topics.inputs, topics.forward, topics.state
        current_ids = {name: self._layout.infos[name].id for name in topic_names}
        # If the state topic's id has changed too, all topics were copied from another cluster.
        is_same_cluster = position.topic_ids.get(topics.state) == current_ids[topics.state]
        stored_ids = position.topic_ids if is_same_cluster else {}
        recreated_topics = {
            name
            for name, topic_id in current_ids.items()
            if stored_ids.get(name, topic_id) != topic_id
        }
        for name in sorted(recreated_topics):
            logger.warning(
                "topic %s was recreated, so shard %d reads it from its start", name, shard_index
            )
        partitions = [each for each in position.partitions if each.topic not in recreated_topics]
        return KafkaPosition(position.shard_count, partitions, stored_ids | current_ids)
