"""The service against a real broker."""

import json
import os
import random
import time
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewPartitions

from stream_bandit.storage import codec
from stream_bandit.storage.formats import FORWARDED_BATCH
from stream_bandit.storage.log import MANIFEST_KEY
from stream_bandit_connectors.kafka.drivers.protocol import load_driver
from stream_bandit_connectors.kafka.stream import iter_kafka
from stream_bandit_connectors.settings import Settings
from tests.support.processes import fetch_page, find_free_port, run_command, wait_until
from tests.support.service import (
    DRIVERS,
    build_kafka_flags,
    run_inspect,
    stop_process,
    wait_until_serving,
)
from tests.support.streams import generate_rewards_with_change


def remove_timestamps(events):
    return [{**event, "ts": None} for event in events]


@pytest.mark.parametrize("is_transactional", [False, True])
def test_reading_with_a_count_of_zero_returns_every_committed_record(broker, is_transactional):
    topic = broker.create_topic(3)
    assert broker.read_events(topic, 0) == []
    if is_transactional:
        broker.open_transaction(topic, [{"n": 1}], partition=2).commit_transaction(60)
        wait_until(lambda: broker.get_stable_offsets(topic)[2] == 2)
    else:
        broker.produce_events(topic, [{"n": 1}], partition=2)
    assert broker.read_events(topic, 0, linger_seconds=0.01) == [{"n": 1}]


@DRIVERS
def test_rewards_become_choices_a_change_and_metrics(broker, start_worker, driver, tmp_path):
    topic = broker.create_topic()
    port = find_free_port()
    events = generate_rewards_with_change()
    broker.produce_events(topic, [*events[:5], b"{oops", {"arm": "a", "reward": 7}, *events[5:]])
    process = start_worker(topic, "--driver", driver, port=port)

    choices = broker.read_events(f"{topic}.choices", len(events))
    [change] = broker.read_events(f"{topic}.changes", 1)
    rejected = broker.read_events(f"{topic}.rejected", 2)
    assert len(choices) == len(events)
    assert (change["arm"], change["episode"]) == ("a", 2)
    assert [(rejection["reason"], rejection["source"]) for rejection in rejected] == [
        ("malformed", f"{topic}[0]@5"),
        ("reward-out-of-range", f"{topic}[0]@6"),
    ]
    wait_until(
        lambda: 'stream_bandit_episode{bandit="default"} 2.0' in fetch_page(port, "/metrics")
    )
    stop_process(process)

    file_result = run_command("run", "--input", "-", input="\n".join(map(json.dumps, events)))
    expected = [json.loads(line) for line in file_result.stdout.splitlines()]
    assert remove_timestamps(choices) == remove_timestamps(
        event for event in expected if event["type"] == "choice"
    )
    assert remove_timestamps([change]) == remove_timestamps(
        event for event in expected if event["type"] == "change"
    )


def test_an_unreachable_broker_is_an_error():
    address = f"127.0.0.1:{find_free_port()}"
    options = "--topic", "t", "--port", 0, "--connect-timeout", 1
    result = run_command("run", "--bootstrap-servers", address, *options)
    assert result.returncode == 1
    assert f"cannot connect to Kafka at {address}" in result.stderr


def test_the_error_for_a_missing_topic_lists_the_existing_topics(broker):
    topic = broker.create_topic(name="a-real-topic")
    result = run_command(
        "run", *build_kafka_flags(broker, "a-rael-topic"), "--port", 0, "--connect-timeout", 1
    )
    assert result.returncode == 1
    assert "'a-rael-topic' does not exist" in result.stderr
    assert topic in result.stderr


@DRIVERS
def test_compressed_records_are_read_and_aborted_ones_are_not(broker, start_worker, driver):
    topic = broker.create_topic()
    producer = Producer({**broker.settings, "transactional.id": topic})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, json.dumps({"bandit": "aborted", "arm": "a", "reward": 1}))
    producer.flush(30)
    producer.abort_transaction(30)
    compression_types = ["gzip", "snappy", "lz4", "zstd"]
    for compression in compression_types:
        broker.produce_events(
            topic,
            [{"arm": "a", "reward": 1}] * 50,
            key=compression,
            **{"compression.type": compression},
        )
    start_worker(topic, "--driver", driver)
    choices = broker.read_events(f"{topic}.choices", 200)
    assert Counter(choice["bandit"] for choice in choices) == dict.fromkeys(compression_types, 50)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_backlog_on_two_topics_joins_as_live_traffic_would(broker, start_worker, worker_count):
    request_topic = broker.create_topic(3)
    reward_topic = broker.create_topic(2)
    request_count = 12_000
    # Over three hours, each reward follows its request by a second. All requests are written first.
    events = [
        {"bandit": f"b{index % 7}", "id": index, "ts": 1.7e9 + index}
        for index in range(request_count)
    ]
    broker.produce_events(request_topic, [{**event, "type": "request"} for event in events])
    broker.produce_events(
        reward_topic, [{**event, "ts": event["ts"] + 1, "reward": 1} for event in events]
    )
    processes = [
        start_worker(f"{request_topic},{reward_topic}", "--arms", "a,b")
        for _ in range(worker_count)
    ]
    assert len(broker.read_events(f"{request_topic}.choices", request_count)) == request_count
    wait_until(
        lambda: sum(row["rewards"] for row in run_inspect(broker, request_topic)) == request_count
    )
    assert {row["mean"] for row in run_inspect(broker, request_topic)} == {1.0}
    assert broker.read_events(f"{request_topic}.rejected", 0) == []
    for process in processes:
        stop_process(process)


def test_requests_sent_during_downtime_penalize_no_arm(broker, start_worker):
    topic = broker.create_topic()
    options = ("--wait", 4, "--arms", "a")
    process = start_worker(topic, *options)
    wait_until_serving(process)
    broker.produce_events(topic, [{"type": "request", "id": index} for index in range(50)])
    broker.read_events(f"{topic}.choices", 50, linger_seconds=0.01)
    broker.produce_events(topic, [{"id": index, "reward": 1} for index in range(50)])
    wait_until(lambda: [row["rewards"] for row in run_inspect(broker, topic)] == [50])
    stop_process(process)
    broker.produce_events(topic, [{"type": "request", "id": index} for index in range(50, 100)])
    time.sleep(2)
    start_worker(topic, *options)
    wait_until(lambda: [row["rewards"] for row in run_inspect(broker, topic)] == [100])
    assert [row["mean"] for row in run_inspect(broker, topic)] == [1]


def test_choices_expire_by_wall_time_when_the_input_is_idle(broker, start_worker):
    topic = broker.create_topic()
    port = find_free_port()
    broker.produce_events(
        topic, [{"type": "request", "id": index, "arms": ["a"]} for index in range(3)]
    )
    process = start_worker(topic, "--wait", 1, port=port)
    wait_until(
        lambda: 'rewards_total{arm="a",bandit="default"} 3.0' in fetch_page(port, "/metrics")
    )
    stop_process(process)
    [row] = run_inspect(broker, topic)
    assert (row["mean"], row["open_choices"]) == (0.0, 0)


def test_input_partitions_may_grow_but_internal_ones_may_not(broker, start_worker):
    topic = broker.create_topic()
    admin = AdminClient(broker.settings)
    broker.produce_events(topic, [{"arm": "a", "reward": 1}])
    process = start_worker(topic)
    broker.read_events(f"{topic}.choices", 1)
    admin.create_partitions([NewPartitions(topic, 2)])[topic].result(30)
    wait_until(lambda: len(admin.list_topics(topic, 10).topics[topic].partitions) == 2)
    broker.produce_events(topic, [{"arm": "a", "reward": 0}], partition=1)
    broker.read_events(f"{topic}.choices", 2)
    stop_process(process)
    assert [(row["rewards"], row["mean"]) for row in run_inspect(broker, topic)] == [(2, 0.5)]

    for internal_topic in (f"stream-bandit.{topic}.state", f"stream-bandit.{topic}.forward"):
        admin.create_partitions([NewPartitions(internal_topic, 2)])[internal_topic].result(30)
    result = run_command("run", *build_kafka_flags(broker, topic), "--port", 0)
    assert result.returncode == 1
    assert "partition count" in result.stderr


def test_a_state_topic_without_compaction_is_an_error(broker):
    topic = broker.create_topic()
    broker.create_topic(name=f"stream-bandit.{topic}.state", config={"cleanup.policy": "delete"})
    result = run_command("run", *build_kafka_flags(broker, topic), "--port", 0)
    assert result.returncode == 1
    assert "cleanup.policy=delete" in result.stderr


@pytest.mark.parametrize(("damage", "message"), [("overwrite", "damaged"), ("delete", "no state")])
def test_damaged_state_is_reported_and_not_replaced(broker, start_worker, damage, message):
    topic = broker.create_topic()
    state_topic = f"stream-bandit.{topic}.state"
    broker.produce_events(topic, [{"arm": "a", "reward": 1}])
    process = start_worker(topic)
    broker.read_events(f"{topic}.choices", 1)
    stop_process(process)
    if damage == "overwrite":
        broker.produce_events(state_topic, [b"not a manifest"], key=MANIFEST_KEY)
    else:
        admin = AdminClient(broker.settings)
        admin.delete_topics([state_topic])[state_topic].result(30)
    for _ in range(2):
        result = run_command("run", *build_kafka_flags(broker, topic), "--port", 0)
        assert result.returncode == 1
        assert message in result.stderr


def test_a_newer_forwarded_record_exits_the_process_with_the_cause(broker):
    topic = broker.create_topic()
    forward_topic = broker.create_topic(name=f"stream-bandit.{topic}.forward")
    version = FORWARDED_BATCH.version
    broker.produce_events(
        forward_topic, [codec.append_checksum(codec.encode_msgpack([version + 1, "unknown"]))]
    )
    result = run_command("run", *build_kafka_flags(broker, topic), "--port", 0)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].endswith(
        f"{forward_topic}[0]@0: the forwarded record has format {version + 1}, and this release "
        f"reads up to format {version}: upgrade stream-bandit"
    )
    assert "Traceback" not in result.stderr
    assert broker.read_events(f"{topic}.rejected", 0) == []


def test_iter_kafka_feeds_a_river_loop_and_resumes_with_a_group(broker, caplog):
    topic = broker.create_topic()
    rng = random.Random(1)
    events = [
        {"arm": rng.choice("ab"), "reward": str(index % 2), "note": index} for index in range(20)
    ]
    broker.produce_events(topic, [*events[:10], b"[]", *events[10:]])
    options = {
        "target": "reward",
        "converters": {"reward": int},
        "drop": ["note"],
        "idle_timeout": 1,
    }
    expected = [({"arm": event["arm"]}, int(event["reward"])) for event in events]
    assert list(iter_kafka(topic, broker.address, **options)) == expected
    assert f"skipped {topic}[0]@10" in caplog.text
    assert (
        list(islice(iter_kafka(topic, broker.address, group=topic, **options), 5)) == expected[:5]
    )
    assert list(iter_kafka(topic, broker.address, group=topic, **options)) == expected[4:]
    assert list(iter_kafka(topic, broker.address, group=topic, **options)) == []


@DRIVERS
def test_a_worker_stops_when_another_takes_its_id(broker, start_worker, driver):
    topic = broker.create_topic()
    options = ("--driver", driver, "--worker-id", "duplicate")
    first_worker = start_worker(topic, *options)
    wait_until_serving(first_worker)
    start_worker(topic, *options)
    assert first_worker.wait(60) == 1
    assert "the same worker-id" in first_worker.log.read_text()


@DRIVERS
def test_a_worker_rejoins_after_being_fenced_once(broker, start_worker, driver):
    topic = broker.create_topic()
    process = start_worker(topic, "--driver", driver, "--worker-id", "stable")
    wait_until_serving(process)
    group = {"group.id": f"stream-bandit.{topic}", "group.instance.id": "stable"}
    with closing(Consumer({**broker.settings, **group, "enable.auto.commit": False})) as consumer:
        consumer.subscribe([f"stream-bandit.{topic}.forward"])
        wait_until(lambda: consumer.poll(0.1) or consumer.assignment())
    broker.produce_events(topic, [{"arm": "a", "reward": 1}])
    assert len(broker.read_events(f"{topic}.choices", 1, timeout_seconds=40)) == 1
    stop_process(process)


@DRIVERS
def test_output_that_the_broker_rejects_is_never_skipped(broker, start_worker, driver):
    topic = broker.create_topic()
    broker.create_topic(name=f"{topic}.rejected", config={"max.message.bytes": "200"})
    broker.produce_events(topic, [{"arm": "a", "reward": 1}, random.Random(1).randbytes(3000)])
    process = start_worker(topic, "--driver", driver)
    assert process.wait(60) == 1
    assert "Kafka rejected a request" in process.log.read_text()
    assert broker.read_events(f"{topic}.choices", 0) == []


@DRIVERS
def test_a_fenced_writer_raises_a_recoverable_error(broker, driver):
    topic = broker.create_topic()
    settings = Settings(bootstrap_servers=(broker.address,), driver=driver)
    driver_module = load_driver(settings)
    with closing(driver_module.Writer(settings, topic)) as writer:

        def flush_record():
            writer.send_records(topic, [(0, None, b"{}")])
            writer.flush()

        writer.begin_transaction()
        flush_record()
        driver_module.Writer(settings, topic).close()
        with pytest.raises(driver_module.ClientError) as raised:  # noqa: PT012
            flush_record()
            writer.commit_transaction()
    assert not driver_module.is_permanent_error(raised.value)
    assert broker.read_events(topic, 0) == []


@DRIVERS
def test_a_closed_writer_releases_its_threads(broker, driver):
    settings = Settings(bootstrap_servers=(broker.address,), driver=driver)
    initial_threads = set(os.listdir("/proc/self/task"))
    writer = load_driver(settings).Writer(settings, "closed-writer")
    assert set(os.listdir("/proc/self/task")) - initial_threads
    writer.close()
    wait_until(lambda: set(os.listdir("/proc/self/task")) <= initial_threads, timeout=10)


@DRIVERS
@pytest.mark.parametrize("next_call", ["send", "commit"])
def test_an_oversized_record_is_a_permanent_error_in_the_next_call(broker, driver, next_call):
    topic = broker.create_topic(config={"max.message.bytes": "200"})
    settings = Settings(bootstrap_servers=(broker.address,), driver=driver)
    driver_module = load_driver(settings)
    with closing(driver_module.Writer(settings, topic)) as writer:
        writer.begin_transaction()
        writer.send_records(topic, [(0, None, random.Random(1).randbytes(3000))])
        writer.flush()
        calls = {
            "send": lambda: writer.send_records(topic, [(0, None, b"small")]),
            "commit": writer.commit_transaction,
        }
        with pytest.raises(driver_module.ClientError) as raised:
            calls[next_call]()
    assert driver_module.is_permanent_error(raised.value)
