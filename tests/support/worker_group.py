"""Runs real workers on the fake cluster, one step at a time."""

import functools

from stream_bandit.engine import Shard
from stream_bandit_connectors.kafka.drivers.protocol import MAX_POLL_RECORDS
from stream_bandit_connectors.kafka.restore import read_state
from stream_bandit_connectors.kafka.task_manager import TaskManager
from stream_bandit_connectors.kafka.topics import TopicLayout, Topics, compute_partition_and_key
from stream_bandit_connectors.kafka.transaction import TransactionalWriter
from stream_bandit_connectors.kafka.worker import Worker
from stream_bandit_connectors.settings import Settings
from tests.support.fake_kafka import FakeClock, FakeCluster, FakeReader, FakeWriter

INPUT_TOPIC = "rewards"
STEP_SECONDS = 0.25


def fail_on_idle_poll(has_advanced, stall_cause):
    """Nothing runs concurrently here, so a restore that has to wait would never end."""
    assert has_advanced, "an open transaction blocks the state topic"


class WorkerGroup:
    """Every topic has `shard_count` partitions."""

    def __init__(self, shard_count=1, max_poll_records=MAX_POLL_RECORDS, **settings):
        self.settings = Settings(topic=(INPUT_TOPIC,), **settings)
        self.topics = Topics.from_settings(self.settings)
        self.clock = FakeClock()
        topic_names = *self.topics.inputs, *self.topics.outputs
        self.cluster = FakeCluster(self.clock, dict.fromkeys(topic_names, shard_count))
        self.layout = TopicLayout(self.topics, self.cluster.topic_infos)
        self._open_reader = functools.partial(
            FakeReader, self.cluster, max_poll_records=max_poll_records
        )

    def start_worker(self, *shards, verify_topics=lambda: None):
        """Fence the former owners of `shards` and restore them, in the order of `service.py`."""
        producer, *_ = [FakeWriter(self.cluster, f"shard-{index}") for index in shards]
        task_manager = TaskManager(
            self.settings, self.layout, self.cluster, self._open_reader, self.clock
        )
        tasks = task_manager.restore_tasks(frozenset(shards), fail_on_idle_poll, verify_topics)
        offsets = {}
        for task in tasks.values():
            offsets |= task.next_offsets
        reader = self._open_reader(offsets)
        writer = TransactionalWriter(producer, self.layout, self.cluster.generation, verify_topics)
        worker = Worker(self.settings, self.layout, tasks, reader, writer, self.clock)
        worker.store_checkpoints(on_commit=lambda: None)
        return worker

    def start_workers(self, worker_count):
        """Distribute all shards over `worker_count` workers."""
        shards = range(self.layout.shard_count)
        return [self.start_worker(*shards[index::worker_count]) for index in range(worker_count)]

    def get_writer(self, shard_index):
        """The writer of the worker whose first shard is `shard_index`."""
        return self.cluster.writers_by_id[f"shard-{shard_index}"]

    def run_workers(self, workers, duration_seconds=2.0):
        """Run one iteration of each worker's main loop every `STEP_SECONDS`."""
        for _ in range(round(duration_seconds / STEP_SECONDS)):
            self.clock.advance_time(STEP_SECONDS)
            for worker in workers:
                worker.process_next_batch(0)
                if worker.needs_commit:
                    worker.commit_transaction()
                worker.store_checkpoints(on_commit=lambda: None)
                stable_offsets = {
                    (INPUT_TOPIC, index): self.cluster.get_stable_offset((INPUT_TOPIC, index))
                    for index in range(self.layout.shard_count)
                }
                worker.detect_blocks(stable_offsets, is_current=True)
                worker.mark_advanced_tasks_dirty()

    def produce_events(self, events, partition_index=0, transaction=None):
        self.cluster.produce_events((INPUT_TOPIC, partition_index), events, transaction)

    def find_bandit(self, shard_index):
        """The name of a bandit that belongs to that shard."""
        names = (f"b{index}" for index in range(100))
        shard_count = self.layout.shard_count
        return next(
            name for name in names if compute_partition_and_key(name, shard_count)[0] == shard_index
        )

    def read_choices(self):
        return self.cluster.read_events(self.topics.choices)

    def read_rejections(self):
        return self.cluster.read_events(self.topics.rejected)

    def read_stored_stats(self):
        """Each bandit's statistics in the committed state, by name."""
        partitions = [(self.topics.state, index) for index in range(self.layout.shard_count)]
        offset_ranges = {
            partition: range(self.cluster.get_stable_offset(partition)) for partition in partitions
        }
        stats_by_name = {}
        for state in read_state(self._open_reader, offset_ranges, lambda *_: None, self.clock):
            shard = Shard.restore(state.records, None)
            for name in shard.bandit_names:
                assert name not in stats_by_name, f"bandit {name} is in two shards"
                stats_by_name[name] = shard.get_bandit_stats(name)
        return stats_by_name

    def read_stored_rewards(self):
        """The count and sum of the rewards in the committed state, by bandit."""
        return {
            name: (
                sum(arm.reward_count for arm in stats.arms.values()),
                sum(arm.reward_sum for arm in stats.arms.values()),
            )
            for name, stats in self.read_stored_stats().items()
        }
