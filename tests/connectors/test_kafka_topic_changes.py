"""Topics that are deleted, recreated, truncated or compacted while a group uses them."""

import signal
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import TopicPartition
from kafka.record import MemoryRecords

from stream_bandit_connectors.kafka.drivers.protocol import load_driver
from stream_bandit_connectors.kafka.stream import iter_kafka
from stream_bandit_connectors.settings import Settings
from tests.support.processes import fetch_page, find_free_port, wait_until
from tests.support.service import DRIVERS, read_stored_arms, stop_process

DELETED_UNREAD_SERIES = 'stream_bandit_rejected_events_total{reason="deleted-unread"}'


def build_rewards(bandit, count):
    return [{"bandit": bandit, "arm": "a", "reward": 1}] * count


def count_stored_rewards(broker, topic):
    return {
        bandit: stats.reward_count for (bandit, _), stats in read_stored_arms(broker, topic).items()
    }


def freeze_worker(process):
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)  # Let its pending fetch return with no records.


def delete_records(broker, topic, end_offset):
    partition = TopicPartition(topic, 0, end_offset)
    broker.call_admin(
        lambda admin: [future.result(30) for future in admin.delete_records([partition]).values()]
    )


def has_empty_control_batch(broker, topic):
    for path in (broker.data_directory / "log" / f"{topic}-0").glob("*.log"):
        with suppress(FileNotFoundError):  # The cleaner replaces segments.
            records = MemoryRecords(path.read_bytes())
            while batch := records.next_batch():
                if batch.is_control_batch and not list(batch):
                    return True
    return False


def write_emptied_abort_marker(broker, topic):
    # An abort by timeout raises the producer's epoch, so compaction keeps the marker's batch.
    broker.open_transaction(topic, [{}], key="aborted", timeout_seconds=2)

    def is_emptied():
        broker.produce_events(
            topic, [{}], key="filler"
        )  # The cleaner needs a new segment for each pass.
        return has_empty_control_batch(broker, topic)

    wait_until(is_emptied, timeout=60, description="compaction")


@pytest.fixture
def compaction_config():
    return {
        "cleanup.policy": "compact",
        "delete.retention.ms": "100",
        "segment.ms": "100",
        "min.cleanable.dirty.ratio": "0",
    }


@DRIVERS
@pytest.mark.parametrize(
    ("worker_state", "new_count"), [("running", 5), ("frozen", 50), ("stopped", 50)]
)
def test_a_recreated_input_is_read_from_its_start(
    broker, start_worker, driver, worker_state, new_count
):
    topic = broker.create_topic()
    broker.produce_events(topic, build_rewards("old", 20))
    process = start_worker(topic, "--driver", driver)
    broker.read_events(f"{topic}.choices", 20)
    if worker_state == "stopped":
        stop_process(process)
    elif worker_state == "frozen":
        freeze_worker(process)

    broker.delete_topic(topic)
    broker.create_topic(name=topic)
    broker.produce_events(topic, build_rewards("new", new_count))
    if worker_state == "stopped":
        process = start_worker(topic, "--driver", driver)
    process.send_signal(signal.SIGCONT)

    broker.read_events(f"{topic}.choices", 20 + new_count, timeout_seconds=40)
    stop_process(process)
    assert count_stored_rewards(broker, topic) == {"old": 20, "new": new_count}
    assert f"topic {topic} was recreated" in process.log.read_text()


@DRIVERS
def test_input_that_retention_deletes_before_it_is_read_is_counted(broker, start_worker, driver):
    topic = broker.create_topic()
    port = find_free_port()
    transaction = broker.open_transaction(topic, build_rewards("read", 9))
    transaction.commit_transaction(60)  # Its marker has offset 9, and must not count as unread.
    process = start_worker(topic, "--driver", driver, port=port)
    broker.read_events(f"{topic}.choices", 9)
    wait_until(lambda: f"{DELETED_UNREAD_SERIES} 0.0" in fetch_page(port, "/metrics"), timeout=20)

    freeze_worker(process)
    broker.produce_events(topic, [*build_rewards("deleted", 30), *build_rewards("retained", 5)])
    delete_records(broker, topic, 40)
    process.send_signal(signal.SIGCONT)

    wait_until(lambda: f"{DELETED_UNREAD_SERIES} 30.0" in fetch_page(port, "/metrics"), timeout=40)
    broker.read_events(f"{topic}.choices", 14)
    stop_process(process)
    assert f"{topic}[0]: Kafka deleted 30 offsets" in process.log.read_text()
    assert count_stored_rewards(broker, topic) == {"read": 9, "retained": 5}


@DRIVERS
def test_a_restore_skips_an_emptied_abort_marker(broker, start_worker, driver, compaction_config):
    topic = broker.create_topic()
    state_topic = broker.create_topic(name=f"stream-bandit.{topic}.state", config=compaction_config)
    broker.produce_events(topic, build_rewards("b", 1))
    process = start_worker(topic, "--driver", driver)
    broker.read_events(f"{topic}.choices", 1)
    stop_process(process)
    write_emptied_abort_marker(broker, state_topic)

    broker.produce_events(topic, build_rewards("b", 1))
    process = start_worker(topic, "--driver", driver)
    broker.read_events(f"{topic}.choices", 2, timeout_seconds=40)
    stop_process(process)
    assert count_stored_rewards(broker, topic) == {"b": 2}


def test_iter_kafka_skips_an_emptied_abort_marker(broker, compaction_config):
    topic = broker.create_topic(config=compaction_config)
    write_emptied_abort_marker(broker, topic)
    broker.produce_events(topic, [{"is_last": True}], key="last")
    assert ({"is_last": True}, None) in iter_kafka(topic, broker.address, idle_timeout=2)


@DRIVERS
@pytest.mark.parametrize("client_kind", ["reader", "writer", "member"])
def test_no_client_creates_a_missing_topic(broker, driver, client_kind):
    topic = f"missing-{driver}-{client_kind}"
    settings = Settings(bootstrap_servers=(broker.address,), topic=(topic,), driver=driver)
    driver_module = load_driver(settings)
    with suppress(driver_module.ClientError):
        if client_kind == "writer":
            with closing(driver_module.Writer(settings, topic)) as writer:
                writer.begin_transaction()
                writer.send_records(topic, [(0, None, b"{}")])
                time.sleep(2)
        else:
            consumer = (
                driver_module.Reader(settings, {(topic, 0): 0})
                if client_kind == "reader"
                else driver_module.GroupMember(settings, topic, topic, lambda assignment: None)
            )
            with closing(consumer):
                deadline = time.monotonic() + 2
                while time.monotonic() < deadline:
                    consumer.poll(0.5)
    broker.produce_events(f"{topic}-control", [{}])  # This broker does create topics on request.
    assert {name for name in broker.list_topics() if name.startswith(topic)} == {f"{topic}-control"}
