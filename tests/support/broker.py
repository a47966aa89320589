"""A real Kafka cluster of one or three nodes, and the clients that tests use with it."""

import json
import random
import signal
import socket
import subprocess
import time
import uuid
from contextlib import closing

from confluent_kafka import (
    Consumer,
    ElectionType,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from kafka import KafkaAdminClient

from tests.support.processes import ROOT, require_program, wait_until

LOCAL_BROKER = ROOT / "deploy/kafka/local-broker"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_free_ports(port_count):
    """Consecutive ports below the ephemeral range, so no client binds a stopped node's port."""
    while True:
        first_port = random.SystemRandom().randrange(20_000, 32_000)
        ports = range(first_port, first_port + port_count)
        if not any(map(is_listening, ports)):
            return ports


class Broker:
    def __init__(self, data_directory, options=(), client_settings=None, node_count=1):
        require_program("java", "Java 25")
        require_program("mvn", "Maven 3.10")
        self.data_directory = data_directory
        self._log_path = data_directory / "broker.log"
        self._options = options
        self.ports = dict(enumerate(find_free_ports(node_count), 1))  # By node id.
        self.address = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self.settings = {
            "bootstrap.servers": self.address,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
            **(client_settings or {}),
        }
        self.processes = {}  # Of the running nodes, by node id.
        try:
            self.start()
        except BaseException:
            self.stop()
            raise

    def start(self):
        """Start every node that is not running."""
        cluster_flags = ["--port", self.ports[1], "--nodes", len(self.ports)]
        cluster_flags += ["--data", self.data_directory]
        for node_id in self.ports.keys() - self.processes.keys():
            command = map(str, [LOCAL_BROKER, *cluster_flags, "--node", node_id, *self._options])
            with open(self._log_path, "a") as log:
                self.processes[node_id] = subprocess.Popen(list(command), stdout=log, stderr=log)
        wait_until(self._is_listening, timeout=280, description="the broker")

    def stop(self, node_id=None, signal_number=signal.SIGKILL):
        """Stop one node, or all of them."""
        for stopped_id in [node_id] if node_id else list(self.processes):
            process = self.processes.pop(stopped_id)
            process.send_signal(signal_number)
            process.wait()

    def _is_listening(self):
        for process in self.processes.values():
            assert process.poll() is None, self._log_path.read_text()[-10_000:]
        return all(map(is_listening, self.ports.values()))

    def call_admin(self, request):
        """The result of `request(admin)`, retried on a new client while the cluster fails over."""

        def try_request():
            admin = AdminClient(self.settings)
            try:
                return [request(admin)]
            except KafkaException, TimeoutError:
                return None

        return wait_until(try_request, timeout=120, description="an admin request")[0]

    def list_topics(self):
        return self.call_admin(lambda admin: admin.list_topics(timeout=5).topics)

    def restart_stopped_nodes(self):
        """Start the stopped nodes, and elect them again as the leaders of their partitions."""

        def is_in_sync():
            topics = self.list_topics().values()
            partitions = [partition for topic in topics for partition in topic.partitions.values()]
            return all(len(partition.isrs) == len(partition.replicas) for partition in partitions)

        self.start()
        wait_until(is_in_sync, timeout=120, description="every replica to be in sync")
        self.call_admin(lambda admin: admin.elect_leaders(ElectionType.PREFERRED).result(10))

    def find_coordinator(self, group):
        """The id of the node that coordinates `group`."""
        return self.call_admin(
            lambda admin: admin.describe_consumer_groups([group])[group].result(5).coordinator.id
        )

    def find_transaction_coordinator(self, transactional_id):
        with closing(KafkaAdminClient(bootstrap_servers=self.address.split(","))) as admin:
            return admin.describe_transactions([transactional_id])[transactional_id].coordinator_id

    def create_topic(self, partition_count=1, name=None, config=None, node_id=None):
        """With `node_id`, that node has the only replica."""
        name = name or f"rewards-{uuid.uuid4().hex[:8]}"
        admin = AdminClient(self.settings)
        replicas = (
            {"replica_assignment": [[node_id]] * partition_count}
            if node_id
            else {"replication_factor": len(self.ports)}
        )
        topic = NewTopic(name, partition_count, config=config or {}, **replicas)
        admin.create_topics([topic])[name].result(60)
        wait_until(
            lambda: admin.list_topics(name, 10).topics[name].partitions, description="the topic"
        )
        return name

    def delete_topic(self, name):
        admin = AdminClient(self.settings)
        admin.delete_topics([name])[name].result(60)
        wait_until(lambda: name not in self.list_topics(), description="the deletion")

    def produce_events(self, topic, events, *, key=None, partition=-1, **settings):
        """Write dicts as JSON, and bytes unchanged. Records without a key go to any partition."""
        defaults = {
            "enable.idempotence": True,
            "sticky.partitioning.linger.ms": 0,
            "queue.buffering.max.messages": 0,
        }
        producer = Producer({**self.settings, **defaults, **settings})
        for event in events:
            value = json.dumps(event) if isinstance(event, dict) else event
            producer.produce(topic, value, key=key, partition=partition)
        assert producer.flush(120) == 0

    def open_transaction(self, topic, events, *, partition=0, key=None, timeout_seconds=300):
        """Write `events` in a transaction, and return the producer that can end it."""
        options = {
            "transactional.id": uuid.uuid4().hex,
            "transaction.timeout.ms": timeout_seconds * 1000,
        }
        producer = Producer({**self.settings, **options})
        producer.init_transactions(60)
        producer.begin_transaction()
        for event in events:
            producer.produce(topic, json.dumps(event), key=key, partition=partition)
        assert producer.flush(60) == 0
        return producer

    def get_stable_offsets(self, topic):
        """Each partition's last stable offset: the end for a `read_committed` consumer."""

        def list_offsets(admin):
            indexes = admin.list_topics(timeout=5).topics[topic].partitions
            specs = {TopicPartition(topic, index): OffsetSpec.latest() for index in indexes}
            futures = admin.list_offsets(specs, isolation_level=IsolationLevel.READ_COMMITTED)
            return {key.partition: future.result(5).offset for key, future in futures.items()}

        return self.call_admin(list_offsets)

    def read_events(self, topic, min_count, timeout_seconds=90, linger_seconds=0.5):
        """Return at least `min_count` events.

        They include all that were committed before the call, and any within `linger_seconds` after.
        """
        wait_until(lambda: topic in self.list_topics(), timeout=timeout_seconds, description=topic)
        end_offsets = self.get_stable_offsets(topic)
        options = {"group.id": "test", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer({**self.settings, **options})
        consumer.assign([TopicPartition(topic, index, 0) for index in end_offsets])
        unread_partitions = {index for index, offset in end_offsets.items() if offset}
        events = []
        deadline = time.monotonic() + timeout_seconds
        while True:
            is_complete = len(events) >= min_count and not unread_partitions
            batch = consumer.consume(100_000, linger_seconds if is_complete else 0.2)
            for message in batch:
                if not (error := message.error()):
                    events.append(json.loads(message.value()))
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread_partitions.discard(message.partition())
            if is_complete and all(message.error() for message in batch):
                consumer.close()
                return events
            assert time.monotonic() < deadline, f"{topic} has {len(events)} of {min_count} events"
