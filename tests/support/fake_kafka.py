"""An in-memory implementation of `drivers/protocol.py`'s reader and writer, and a fake clock."""

import enum
import json
from dataclasses import dataclass, field

from stream_bandit_connectors.kafka.drivers.protocol import MAX_POLL_RECORDS
from stream_bandit_connectors.kafka.topics import TopicInfo

START_TIME = 1.7e9


class FakeClock:
    """Time passes only in `advance_time`."""

    def __init__(self):
        self._elapsed_seconds = 0.0

    def get_monotonic_time(self):
        return self._elapsed_seconds

    def get_wall_time(self):
        return START_TIME + self._elapsed_seconds

    def advance_time(self, seconds):
        self._elapsed_seconds += seconds


class FakeKafkaError(Exception):
    pass


class TransactionState(enum.Enum):
    OPEN = enum.auto()
    COMMITTED = enum.auto()
    ABORTED = enum.auto()


@dataclass(eq=False)
class Transaction:
    state: TransactionState = TransactionState.OPEN
    partitions: set = field(default_factory=set)
    offsets: dict = field(default_factory=dict)


@dataclass
class LogEntry:
    key: bytes | None
    value: bytes | None
    timestamp_ms: int
    transaction: Transaction | None = None
    is_marker: bool = False  # A marker ends a transaction. It has an offset, but is no record.

    @property
    def is_open(self):
        return self.transaction is not None and self.transaction.state is TransactionState.OPEN

    @property
    def is_committed_record(self):
        return not self.is_marker and (
            self.transaction is None or self.transaction.state is TransactionState.COMMITTED
        )


class FakeCluster:
    """The topics and one consumer group. It also implements `task_manager.OffsetAdmin`."""

    def __init__(self, clock, partition_counts):
        self.clock = clock
        self.topic_infos = {
            topic: TopicInfo(count, f"id-of-{topic}") for topic, count in partition_counts.items()
        }
        self.logs = {
            (topic, index): []
            for topic, count in partition_counts.items()
            for index in range(count)
        }
        self.committed_offsets = {}
        self.generation = 0  # Of the consumer group. A rebalance increments it.
        self.writers_by_id = {}  # The only unfenced writer with each transactional id.

    def append_record(self, partition, key, value, transaction=None):
        """Return the record's offset."""
        timestamp_ms = int(self.clock.get_wall_time() * 1000)
        self.logs[partition].append(LogEntry(key, value, timestamp_ms, transaction))
        if transaction is not None:
            transaction.partitions.add(partition)
        return len(self.logs[partition]) - 1

    def produce_events(self, partition, events, transaction=None):
        for event in events:
            self.append_record(partition, None, json.dumps(event).encode(), transaction)

    def end_transaction(self, transaction, state):
        transaction.state = state
        for partition in transaction.partitions:
            self.logs[partition].append(LogEntry(None, None, 0, transaction, is_marker=True))
        if state is TransactionState.COMMITTED:
            self.committed_offsets |= transaction.offsets

    def get_stable_offset(self, partition):
        """The first offset of any open transaction, or else the end offset."""
        log = self.logs[partition]
        return next((offset for offset, entry in enumerate(log) if entry.is_open), len(log))

    def read_entries(self, partition):
        """The entries that a read-committed consumer receives."""
        stable_entries = self.logs[partition][: self.get_stable_offset(partition)]
        return [entry for entry in stable_entries if entry.is_committed_record]

    def read_events(self, topic):
        return [
            json.loads(entry.value)
            for index in range(self.topic_infos[topic].partition_count)
            for entry in self.read_entries((topic, index))
        ]

    def get_committed_partitions(self):
        return set(self.committed_offsets)

    def get_offset_ranges(self, partitions):
        return {partition: range(len(self.logs[partition])) for partition in partitions}


class FakeReader:
    """Reads committed records. It drains one partition before the next, as a client may."""

    def __init__(self, cluster, offsets, max_poll_records=MAX_POLL_RECORDS):
        self._cluster = cluster
        self._positions = dict(offsets)
        self._max_poll_records = max_poll_records
        self._paused_partitions = set()

    def poll(self, timeout_seconds):
        batches = {}
        record_count = 0
        for partition, position in self._positions.items():
            if partition in self._paused_partitions:
                continue
            for offset in range(position, self._cluster.get_stable_offset(partition)):
                if record_count == self._max_poll_records:
                    return batches
                entry = self._cluster.logs[partition][offset]
                self._positions[partition] = offset + 1
                if entry.is_committed_record:
                    record = offset, entry.key, entry.value, entry.timestamp_ms
                    batches.setdefault(partition, []).append(record)
                    record_count += 1
        return batches

    def get_position(self, partition):
        return self._positions[partition]

    def get_end_offset(self, partition):
        return len(self._cluster.logs[partition])

    def pause(self, partition):
        self._paused_partitions.add(partition)

    def resume(self, partition):
        self._paused_partitions.discard(partition)

    def close(self):
        pass


class FakeWriter:
    """Constructing one fences the previous writer with that id, and aborts its transaction."""

    def __init__(self, cluster, transactional_id):
        self.call_names = []
        self.failing_call = None  # The method with this name raises `FakeKafkaError`.
        self._cluster = cluster
        self._transactional_id = transactional_id
        self._transaction = None
        self._unflushed_records = []
        if previous_writer := cluster.writers_by_id.get(transactional_id):
            previous_writer._end_transaction(TransactionState.ABORTED)
        cluster.writers_by_id[transactional_id] = self

    def begin_transaction(self):
        self._start_call("begin_transaction")
        assert self._transaction is None, "a transaction is already open"
        self._transaction = Transaction()

    def send_records(self, topic, records):
        self._start_call("send_records")
        assert self._transaction is not None, "no transaction is open"
        self._unflushed_records += [((topic, index), key, value) for index, key, value in records]

    def flush(self):
        self._start_call("flush")
        self._append_records()

    def send_offsets(self, offsets, group_metadata):
        self._start_call("send_offsets")
        if group_metadata != self._cluster.generation:
            raise FakeKafkaError("illegal generation")
        self._transaction.offsets |= offsets

    def commit_transaction(self):
        self._start_call("commit_transaction")
        self._append_records()
        self._end_transaction(TransactionState.COMMITTED)

    def close(self):
        pass

    def _start_call(self, name):
        self.call_names.append(name)
        if self._cluster.writers_by_id[self._transactional_id] is not self:
            raise FakeKafkaError("producer fenced")
        if name == self.failing_call:
            raise FakeKafkaError(f"injected failure of {name}")

    def _append_records(self):
        for partition, key, value in self._unflushed_records:
            self._cluster.append_record(partition, key, value, self._transaction)
        self._unflushed_records = []

    def _end_transaction(self, state):
        if self._transaction is not None:
            self._cluster.end_transaction(self._transaction, state)
            self._transaction = None
