"""Every member of the consumer group gets its share of the shards."""

import itertools
from contextlib import ExitStack, closing
from types import SimpleNamespace

from msgspec.structs import replace

from stream_bandit_connectors.kafka.drivers import kafka_python
from stream_bandit_connectors.kafka.drivers.protocol import load_driver
from stream_bandit_connectors.kafka.membership import Membership
from stream_bandit_connectors.kafka.topics import Topics
from stream_bandit_connectors.settings import Settings
from tests.support.processes import wait_until
from tests.support.service import DRIVERS


@DRIVERS
def test_workers_with_and_without_a_worker_id_get_one_shard_each(broker, driver):
    worker_ids = [*[None] * 4, "w1", "w2", "w3", "w4"]
    settings = Settings(
        bootstrap_servers=(broker.address,), topic=(broker.create_topic(),), driver=driver
    )
    topics = Topics.from_settings(settings)
    broker.create_topic(len(worker_ids), name=topics.forward)
    with ExitStack() as stack:
        members = [
            Membership(load_driver(settings), replace(settings, worker_id=worker_id), topics)
            for worker_id in worker_ids
        ]
        for member in members:
            stack.enter_context(closing(member))

        def get_assigned_shards():
            assignments = [member.get_assignment() for member in members]
            return sorted(sorted(assignment.shards) for assignment in assignments if assignment)

        expected = [[shard] for shard in range(len(worker_ids))]
        wait_until(
            lambda: get_assigned_shards() == expected,
            timeout=40,
            description="one shard for each member",
        )


def test_the_kafka_python_assignment_is_independent_of_the_member_order():
    assignor = kafka_python.RangeAssignor
    cluster = SimpleNamespace(partitions_for_topic=lambda topic: set(range(6)))
    members = [
        SimpleNamespace(
            member_id=member_id, group_instance_id=worker_id, metadata=assignor.metadata(["t"])
        )
        for member_id, worker_id in [("m1", None), ("m2", "w2"), ("m3", None), ("m4", "w1")]
    ]
    for permutation in itertools.permutations(members):
        assignments = assignor.assign(cluster, list(permutation))
        actual = {
            member_id: [entry.partition for entry in assignment.partitions()]
            for member_id, assignment in assignments.items()
        }
        assert actual == {"m4": [0, 1], "m2": [2, 3], "m1": [4], "m3": [5]}
