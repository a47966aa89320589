"""Open transactions and missing topics: the worker continues, or reports the cause and exits."""

import time
import urllib.error
import urllib.request

import pytest

from stream_bandit_connectors.kafka.topics import compute_partition_and_key
from tests.support.processes import fetch_page, find_free_port, wait_until
from tests.support.service import DRIVERS, run_inspect, stop_process, wait_until_serving

BANDIT_COUNT = 8  # Enough for both shards to own some.


def build_events(ids, **fields):
    return [{"bandit": f"b{index % BANDIT_COUNT}", "id": index, **fields} for index in ids]


def sum_field(rows, field):
    return sum(row[field] for row in rows)


def fetch_health_error(port):
    """The body of a 503 response from /healthz, or None."""
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=10).close()
    except urllib.error.HTTPError as response:
        with response:
            return response.read().decode() if response.status == 503 else None
    except OSError:
        pass
    return None


@DRIVERS
@pytest.mark.parametrize("worker_count", [1, 2])
def test_an_open_transaction_blocks_only_its_partition(broker, start_worker, driver, worker_count):
    topic = broker.create_topic(2)
    wait_seconds = 8
    choices_topic = f"{topic}.choices"
    options = "--driver", driver, "--arms", "a", "--wait", wait_seconds
    for _ in range(worker_count):
        wait_until_serving(start_worker(topic, *options))
    # Live traffic: each reward follows its choice.
    broker.produce_events(topic, build_events(range(16), type="request"))
    broker.read_events(choices_topic, 16, linger_seconds=0.01)
    broker.produce_events(topic, build_events(range(16), reward=1))
    wait_until(lambda: sum_field(run_inspect(broker, topic), "rewards") == 16)

    transaction = broker.open_transaction(topic, build_events([99], type="request"), partition=0)
    broker.produce_events(topic, build_events(range(16, 32), type="request"), partition=0)
    broker.produce_events(topic, build_events(range(32, 48), type="request"), partition=1)
    choices = broker.read_events(choices_topic, 32, timeout_seconds=30, linger_seconds=0.01)
    assert {int(choice["id"]) for choice in choices} == {*range(16), *range(32, 48)}

    # These rewards are sent in time, but stay behind the transaction for longer than the wait.
    broker.produce_events(topic, build_events(range(32, 48), reward=1), partition=0)
    time.sleep(wait_seconds + 1)
    # This request advances the watermark past their deadlines.
    broker.produce_events(topic, build_events([48], type="request"), partition=1)
    broker.read_events(choices_topic, 33, linger_seconds=0.01)
    broker.produce_events(topic, build_events([48], reward=1), partition=1)
    transaction.abort_transaction(60)

    # The clients of the blocked requests have timed out, and send no reward.
    wait_until(lambda: sum_field(run_inspect(broker, topic), "rewards") == 49)
    assert {row["mean"] for row in run_inspect(broker, topic)} == {1.0}
    assert broker.read_events(f"{topic}.rejected", 0) == []


def test_a_worker_serves_its_shard_while_a_peer_cannot_restore(broker, start_worker):
    topic = broker.create_topic(2)
    state_topic = f"stream-bandit.{topic}.state"
    broker.create_topic(2, state_topic, {"cleanup.policy": "compact"})
    transaction = broker.open_transaction(state_topic, [{}], partition=1, key="hanging")
    for _ in range(2):
        start_worker(topic, "--arms", "a")
    events = build_events(range(16), type="request")
    broker.produce_events(topic, events, partition=0)

    expected = [
        str(event["id"])
        for event in events
        if compute_partition_and_key(event["bandit"], 2)[0] == 0
    ]
    choices = broker.read_events(f"{topic}.choices", len(expected), timeout_seconds=40)
    assert sorted(choice["id"] for choice in choices) == sorted(expected)
    transaction.abort_transaction(60)
    assert len(broker.read_events(f"{topic}.choices", 16)) == 16


@DRIVERS
def test_a_blocked_restore_fails_the_health_check_and_exits(broker, start_worker, driver):
    topic = broker.create_topic()
    port = find_free_port()
    state_topic = f"stream-bandit.{topic}.state"
    broker.create_topic(name=state_topic, config={"cleanup.policy": "compact"})
    transaction = broker.open_transaction(state_topic, [{}], key="hanging")
    process = start_worker(topic, "--driver", driver, "--stall-timeout", 16, port=port)

    cause = f"{state_topic}[0] stays at offset 0 of 1"
    wait_until(
        lambda: cause in (fetch_health_error(port) or ""), description="a failed health check"
    )
    assert process.wait(60) == 1
    assert cause in process.log.read_text().splitlines()[-1]
    transaction.abort_transaction(60)


@DRIVERS
def test_a_worker_is_unhealthy_only_while_its_input_is_missing(broker, start_worker, driver):
    topic = broker.create_topic()
    port = find_free_port()
    process = start_worker(topic, "--driver", driver, "--session-timeout", 2, port=port)
    wait_until_serving(process)
    assert fetch_page(port, "/healthz") == "ok\n"

    broker.delete_topic(topic)
    cause = wait_until(lambda: fetch_health_error(port), description="a failed health check")
    assert f"topic {topic} does not exist" in cause

    broker.create_topic(name=topic)
    broker.produce_events(topic, [{"arm": "a", "reward": 1}])
    broker.read_events(f"{topic}.choices", 1)
    wait_until(lambda: fetch_page(port, "/healthz") == "ok\n")
    stop_process(process)


@DRIVERS
def test_a_standby_exits_too_when_the_forward_topic_is_deleted(broker, start_worker, driver):
    topic = broker.create_topic()
    options = "--driver", driver, "--session-timeout", 3, "--stall-timeout", 15
    processes = [start_worker(topic, *options) for _ in range(2)]
    wait_until(lambda: any("serving" in process.log.read_text() for process in processes))
    time.sleep(16)
    assert [process.poll() for process in processes] == [None, None], "an idle worker must not exit"

    broker.delete_topic(f"stream-bandit.{topic}.forward")
    for process in processes:
        assert process.wait(60) == 1
        assert f"{topic}.forward does not exist" in process.log.read_text().splitlines()[-1]
        assert "rejoining the group after" in process.log.read_text()


def test_a_worker_without_a_broker_exits(broker, start_worker):
    processes = [
        start_worker(broker.create_topic(2), "--driver", driver, "--stall-timeout", 10)
        for driver in ("kafka-python", "confluent")
    ]
    for process in processes:
        wait_until_serving(process)

    broker.stop()
    try:
        assert [process.wait(60) for process in processes] == [1, 1]
    finally:
        broker.start()
    for process in processes:
        assert "stall-timeout has passed" in process.log.read_text().splitlines()[-1]
