"""The topics and offsets of a two-shard group that stopped with unread forwarded events."""

import contextlib
import json
import lzma
import random
import re
import signal
import subprocess
from collections import Counter
from operator import itemgetter

import msgspec
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from tests.golden.command_line import run_checked_command
from tests.golden.json_lines import decode_lines, write_records
from tests.golden.traffic import START_TIME, get_means
from tests.support.processes import COMMAND, wait_until

PARTITIONS = (0, 1)
BANDITS_PER_PARTITION = 6
# With this wait, no window closes by the wall clock.
WORKER_OPTIONS = ("--arms", "a,b", "--wait", "86400", "--port", "0")
# The records keep their timestamps, whatever the date of the test run.
TOPIC_CONFIG = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}


class Record(msgspec.Struct):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int


class KafkaFixture(msgspec.Struct):
    topic: str
    records: dict[str, list[Record]]  # The committed records, by topic.
    committed_offsets: dict[str, list[int]]  # By topic, then by partition.
    next_events: list[list[dict]]  # By partition: the input to produce after loading.


def get_group(topic):
    return f"stream-bandit.{topic}"


def generate_events(partition, batch_index, step_count):
    """Events for one input partition. Each bandit uses one partition, which fixes its order.

    Each batch answers the open choice of the previous batch. All but batch 2 leave one open.
    """
    rng = random.Random(10 * batch_index + partition)
    events = []
    bandits = [f"p{partition}-b{index}" for index in range(BANDITS_PER_PARTITION)]
    start_time = START_TIME + 1000 * batch_index
    for bandit in bandits if batch_index > 0 else ():
        events.append(
            {"bandit": bandit, "id": f"r{batch_index - 1}", "reward": 0.5, "ts": start_time}
        )
    for step in range(step_count):
        for bandit in bandits:
            arm = rng.choice("ab")
            reward = int(rng.random() < get_means(0)[arm])
            events.append({"bandit": bandit, "arm": arm, "reward": reward, "ts": start_time + step})
    for bandit in bandits if batch_index < 2 else ():
        request = {"type": "request", "bandit": bandit, "id": f"r{batch_index}"}
        events.append({**request, "ts": start_time + step_count})
    return events


@contextlib.contextmanager
def open_consumer(broker, topic):
    """A consumer that has the workers' group id, but does not join their group."""
    options = {"enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer({**broker.settings, "group.id": get_group(topic), **options})
    with contextlib.closing(consumer):
        yield consumer


def read_topic(broker, topic):
    """Every committed record, ordered by partition and offset."""
    records = []
    unread_partitions = set(PARTITIONS)
    with open_consumer(broker, topic) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in PARTITIONS])
        while unread_partitions:
            message = consumer.poll(60)
            assert message is not None, f"timed out reading {topic}"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unread_partitions.discard(message.partition())
            else:
                position = message.partition(), message.offset()
                records.append(
                    Record(*position, message.key(), message.value(), message.timestamp()[1])
                )
    return sorted(records, key=lambda record: (record.partition, record.offset))


def get_committed_offsets(broker, input_topic, topic):
    with open_consumer(broker, input_topic) as consumer:
        partitions = [TopicPartition(topic, partition) for partition in PARTITIONS]
        return [partition.offset for partition in consumer.committed(partitions, 30)]


def inspect_group(broker, topic, directory):
    arguments = "--bootstrap-servers", broker.address, "--topic", topic, "--json"
    rows = decode_lines(run_checked_command(directory, "inspect", *arguments))
    return sorted(rows, key=itemgetter("bandit", "arm"))


def count_learned_rewards(rows):
    reward_counts = Counter()
    for row in rows:
        reward_counts[row["bandit"]] += row["rewards"]
    return reward_counts


def count_input_rewards(broker, topic):
    events = [json.loads(record.value) for record in read_topic(broker, topic)]
    return Counter(event["bandit"] for event in events if "reward" in event)


def wait_until_learned(broker, topic, directory):
    input_count = count_input_rewards(broker, topic).total()
    wait_until(
        lambda: (
            count_learned_rewards(inspect_group(broker, topic, directory)).total() >= input_count
        ),
        description=f"{input_count} learned rewards",
    )


@contextlib.contextmanager
def run_worker(broker, topic, log_path, *options):
    arguments = "run", "--bootstrap-servers", broker.address, "--topic", topic, *WORKER_OPTIONS
    with open(log_path, "w") as log_file:
        process = subprocess.Popen(
            [*COMMAND, *arguments, *options], cwd=log_path.parent, stderr=log_file
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log_path.read_text())


def get_served_shards(log_path):
    assignments = re.findall(r"serving shards (\[.*?\])", log_path.read_text())
    return json.loads(assignments[-1]) if assignments else []


def produce_batch(broker, topic, batch_index, step_count):
    for partition in PARTITIONS:
        events = generate_events(partition, batch_index, step_count)
        broker.produce_events(topic, events, partition=partition)


def interrupt_two_workers(broker, topic, directory):
    """Kill one worker, let the other forward a batch to it, then kill the other."""
    log_paths = [directory / f"worker-{index}.log" for index in PARTITIONS]
    options = "--session-timeout", "30"
    with (
        run_worker(broker, topic, log_paths[0], *options) as first_worker,
        run_worker(broker, topic, log_paths[1], *options),
    ):
        wait_until(
            lambda: sorted(map(get_served_shards, log_paths)) == [[0], [1]],
            timeout=180,
            description="one shard each",
        )
        produce_batch(broker, topic, batch_index=0, step_count=30)
        wait_until_learned(broker, topic, directory)
        first_worker.kill()
        first_worker.wait()
        produce_batch(broker, topic, batch_index=1, step_count=10)
        (live_shard,) = get_served_shards(log_paths[1])
        end_offset = broker.get_stable_offsets(topic)[live_shard]
        wait_until(
            lambda: get_committed_offsets(broker, topic, topic)[live_shard] == end_offset,
            description=f"the commit of offset {end_offset} in partition {live_shard}",
        )


def list_unread_forward_records(fixture):
    topic = f"{get_group(fixture.topic)}.forward"
    offsets = fixture.committed_offsets[topic]
    return [
        record for record in fixture.records[topic] if record.offset >= offsets[record.partition]
    ]


def record_kafka(release_directory, broker, directory):
    topic = broker.create_topic(len(PARTITIONS), f"release-{release_directory.name}")
    forward_topic = f"{get_group(topic)}.forward"
    state_topic = f"{get_group(topic)}.state"
    interrupt_two_workers(broker, topic, directory)
    fixture = KafkaFixture(
        topic=topic,
        records={name: read_topic(broker, name) for name in (topic, forward_topic, state_topic)},
        committed_offsets={
            name: get_committed_offsets(broker, topic, name) for name in (topic, forward_topic)
        },
        next_events=[generate_events(partition, 2, step_count=10) for partition in PARTITIONS],
    )
    assert any(b"-b" in record.value for record in list_unread_forward_records(fixture)), (
        "no unread forward record names a bandit"
    )
    archive = lzma.compress(msgspec.msgpack.encode(fixture))
    (release_directory / "kafka.msgpack.xz").write_bytes(archive)
    write_records(
        release_directory / "kafka-stored.jsonl.xz", inspect_group(broker, topic, directory)
    )
    # The worker can join only after the 30 s sessions of the killed workers have expired.
    write_records(
        release_directory / "kafka-resumed.jsonl.xz", resume_kafka(broker, fixture, directory)
    )


def read_kafka_fixture(release_directory):
    archive = (release_directory / "kafka.msgpack.xz").read_bytes()
    return msgspec.msgpack.decode(lzma.decompress(archive), type=KafkaFixture)


def pad_records(records, partition, committed_offset):
    """One partition's records, with filler at the transaction markers below `committed_offset`."""
    by_offset = {record.offset: record for record in records if record.partition == partition}
    filler = Record(partition, -1, None, b"filler", START_TIME * 1000)
    consumed_records = [by_offset.pop(offset, filler) for offset in range(committed_offset)]
    return consumed_records + list(by_offset.values())


def load_kafka_fixture(broker, fixture):
    """Create the fixture's topics, so that each committed offset points to the same next record."""
    producer = Producer({**broker.settings, "enable.idempotence": True})
    offsets_to_commit = []
    for topic, records in fixture.records.items():
        cleanup_policy = "compact" if topic.endswith(".state") else "delete"
        broker.create_topic(
            len(PARTITIONS), topic, {**TOPIC_CONFIG, "cleanup.policy": cleanup_policy}
        )
        for partition, offset in enumerate(fixture.committed_offsets.get(topic, [0, 0])):
            for record in pad_records(records, partition, offset):
                producer.produce(
                    topic, record.value, record.key, partition, timestamp=record.timestamp
                )
            if topic in fixture.committed_offsets:
                offsets_to_commit.append(TopicPartition(topic, partition, offset))
    assert producer.flush(60) == 0
    with open_consumer(broker, fixture.topic) as consumer:
        consumer.commit(offsets=offsets_to_commit, asynchronous=False)


def resume_kafka(broker, fixture, directory):
    """Run one worker. Return its output events by bandit, then the rows of `inspect`."""
    topic = fixture.topic
    log_path = directory / "resumed-worker.log"
    output_topics = [f"{topic}.{suffix}" for suffix in ("choices", "changes", "rejected")]
    existing_topics = broker.list_topics()
    start_offsets = {
        name: broker.get_stable_offsets(name) if name in existing_topics else [0, 0]
        for name in output_topics
    }
    for partition, events in enumerate(fixture.next_events):
        broker.produce_events(topic, events, partition=partition)
    with run_worker(broker, topic, log_path) as worker:
        wait_until(
            lambda: worker.poll() is not None or get_served_shards(log_path),
            timeout=180,
            description="the worker",
        )
        assert worker.poll() is None, log_path.read_text()
        wait_until_learned(broker, topic, directory)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(30) == 0, log_path.read_text()
    events = [
        json.loads(record.value)
        for name in output_topics
        for record in read_topic(broker, name)
        if record.offset >= start_offsets[name][record.partition]
    ]
    events.sort(key=lambda event: event.get("bandit") or "")
    return events + inspect_group(broker, topic, directory)
