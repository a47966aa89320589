"""Failover on a real cluster of three nodes."""

import signal
import subprocess
import time
from contextlib import closing

import pytest

from stream_bandit_connectors.kafka.drivers.protocol import load_driver
from stream_bandit_connectors.kafka.watchdog import call_with_timeout
from stream_bandit_connectors.settings import Settings
from tests.support.broker import LOCAL_BROKER, Broker, find_free_ports, is_listening
from tests.support.fault_injection import FAULTS, FaultInjection
from tests.support.processes import wait_until
from tests.support.service import (
    DRIVERS,
    build_kafka_flags,
    run_inspect,
    stop_process,
    wait_until_serving,
)

pytestmark = pytest.mark.xdist_group("cluster")  # Two cores can run only one cluster at a time.


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    cluster = Broker(tmp_path_factory.mktemp("cluster"), node_count=3)
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.restart_stopped_nodes()
    return shared_cluster


def build_requests(ids):
    return [
        {"type": "request", "bandit": f"b{index % 10}", "id": index, "arms": ["a"]} for index in ids
    ]


@DRIVERS
@pytest.mark.timeout(600)
def test_injected_faults_lose_and_repeat_nothing(cluster, driver, tmp_path):
    injection = FaultInjection(cluster, driver, tmp_path, seed=1, session_timeout=3)
    report = injection.inject_faults(len(FAULTS))
    assert {fault for fault, _ in report.pauses} == set(FAULTS)
    assert report.duplicate_count > 0


@DRIVERS
def test_workers_restore_after_the_coordinator_leaves_permanently(cluster, start_process, driver):
    topic = cluster.create_topic(2)
    node_id = cluster.find_coordinator(f"stream-bandit.{topic}")
    options = "--port", 0, "--driver", driver, "--session-timeout", 3
    # The first worker's only bootstrap server is the node that leaves.
    address = f"127.0.0.1:{cluster.ports[node_id]}"
    first_worker = start_process("run", "--bootstrap-servers", address, "--topic", topic, *options)
    cluster.produce_events(topic, build_requests(range(20)))
    cluster.read_events(f"{topic}.choices", 20)

    cluster.stop(node_id, signal.SIGTERM)
    second_worker = start_process("run", *build_kafka_flags(cluster, topic), *options)
    wait_until_serving(second_worker)
    cluster.produce_events(topic, build_requests(range(20, 40)))

    choices = cluster.read_events(f"{topic}.choices", 40, timeout_seconds=60)
    assert sorted(int(choice["id"]) for choice in choices) == list(range(40))
    stop_process(first_worker)
    stop_process(second_worker)


@DRIVERS
def test_no_choice_expires_while_the_input_has_no_leader(cluster, start_process, driver):
    topic = cluster.create_topic(node_id=1)
    wait_seconds = 10
    options = "--port", 0, "--driver", driver, "--wait", wait_seconds
    process = start_process("run", *build_kafka_flags(cluster, topic), *options)
    wait_until_serving(process)
    cluster.produce_events(topic, build_requests([0]))
    cluster.read_events(f"{topic}.choices", 1, linger_seconds=0.01)

    cluster.stop(1, signal.SIGTERM)
    time.sleep(wait_seconds + 3)

    assert [row["open_choices"] for row in run_inspect(cluster, topic)] == [1]
    cluster.restart_stopped_nodes()
    wait_until(lambda: [row["open_choices"] for row in run_inspect(cluster, topic)] == [0])
    stop_process(process)


def test_a_kafka_python_transaction_survives_the_loss_of_its_coordinator(cluster):
    topic = cluster.create_topic()
    settings = Settings(bootstrap_servers=tuple(cluster.address.split(",")))
    with closing(load_driver(settings).Writer(settings, topic)) as writer:

        def commit_record():
            writer.begin_transaction()
            writer.send_records(topic, [(0, None, b"{}")])
            writer.commit_transaction()

        commit_record()
        cluster.stop(cluster.find_transaction_coordinator(topic))
        call_with_timeout(commit_record, 60, "the commit")  # A dropped request never completes.
    assert cluster.read_events(topic, 2) == [{}, {}]


def test_one_command_starts_and_stops_three_nodes(shared_cluster, tmp_path):
    shared_cluster.stop()
    ports = find_free_ports(3)
    command = LOCAL_BROKER, "--nodes", 3, "--port", ports[0], "--data", tmp_path
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            wait_until(
                lambda: all(map(is_listening, ports)), timeout=200, description="three nodes"
            )
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not any(map(is_listening, ports))
