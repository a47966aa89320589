"""Exactly-once processing on a real broker, through kills, a frozen worker and a broker restart."""

import json
import random
import signal
import threading
import time
from collections import Counter

import pytest
from confluent_kafka import Producer

from tests.support.processes import wait_until
from tests.support.service import DRIVERS, read_stored_arms, stop_process, wait_until_serving
from tests.support.streams import generate_requests_and_rewards

SESSION_TIMEOUT_SECONDS = 3


def produce_in_background(broker, topic, events, duration_seconds):
    """Produce `events` over `duration_seconds`, so that faults interrupt open transactions."""

    def generate_throttled_events():
        for index, event in enumerate(events):
            if index % 100 == 0:
                time.sleep(duration_seconds * 100 / len(events))
            yield event

    thread = threading.Thread(
        target=broker.produce_events, args=(topic, generate_throttled_events())
    )
    thread.start()
    return thread


def test_the_local_broker_ends_a_transaction_that_was_open_during_its_restart(broker):
    topic = broker.create_topic()
    options = {"transactional.id": topic, "transaction.timeout.ms": 2000}
    producer = Producer({**broker.settings, **options})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, json.dumps({"committed": False}))
    assert producer.flush(60) == 0
    broker.stop()
    broker.start()
    broker.produce_events(topic, [{"committed": True}])
    assert broker.read_events(topic, 1, timeout_seconds=30) == [{"committed": True}]


@DRIVERS
@pytest.mark.timeout(900)
def test_two_workers_lose_and_repeat_nothing(broker, start_worker, driver, request):
    is_full_size = request.config.getoption("--full")
    request_count = 200_000 if is_full_size else 30_000
    kill_count = 20 if is_full_size else 3
    topic = broker.create_topic(4)
    rng = random.Random(1)
    events = generate_requests_and_rewards(request_count, bandit_count=100, interval_seconds=0.002)
    options = "--driver", driver, "--arms", "a,b,c", "--session-timeout", SESSION_TIMEOUT_SECONDS

    def start_static_worker(worker_index):
        # One worker has a stable id and one has none, since they recover in different ways.
        return start_worker(topic, *options, *(["--worker-id", "stable"] if worker_index else []))

    workers = [start_static_worker(0), start_static_worker(1)]
    faults = ["kill"] * kill_count + ["freeze", "restart"]
    rng.shuffle(faults)
    chunk_size = len(events) // len(faults) + 1
    for index, fault in enumerate(faults):
        worker_index = rng.randrange(2)
        wait_until_serving(workers[worker_index])
        producer_thread = produce_in_background(
            broker, topic, events[index * chunk_size : (index + 1) * chunk_size], 2
        )
        time.sleep(rng.uniform(0.2, 1.8))
        if fault == "kill":
            workers[worker_index].kill()
            workers[worker_index] = start_static_worker(worker_index)
        elif fault == "freeze":
            workers[worker_index].send_signal(signal.SIGSTOP)
            time.sleep(SESSION_TIMEOUT_SECONDS + 3)
            workers[worker_index].send_signal(signal.SIGCONT)
        else:
            broker.stop()
            broker.start()
        producer_thread.join()

    broker.read_events(f"{topic}.choices", request_count, timeout_seconds=180)

    def count_learned_rewards():
        return sum(stats.reward_count for stats in read_stored_arms(broker, topic).values())

    wait_until(
        lambda: count_learned_rewards() >= request_count,
        timeout=180,
        description="every choice to close",
    )
    rewards = [event for event in events if "reward" in event]
    broker.read_events(f"{topic}.rejected", len(rewards) - request_count)
    for worker in workers:
        stop_process(worker)

    choices = broker.read_events(f"{topic}.choices", request_count)
    assert Counter(choice["id"] for choice in choices) == {
        f"r{index}": 1 for index in range(request_count)
    }
    rejected = broker.read_events(f"{topic}.rejected", 0)
    assert len({rejection["source"] for rejection in rejected}) == len(rejected)
    accepted_counts = Counter(event["id"] for event in rewards)
    accepted_counts.subtract(json.loads(rejection["payload"])["id"] for rejection in rejected)
    assert set(accepted_counts.values()) == {1}, Counter(
        rejection["reason"] for rejection in rejected
    )

    rewards_by_id = {event["id"]: event["reward"] for event in rewards}
    counts = Counter()
    totals = Counter()
    for choice in choices:
        counts[choice["bandit"], choice["arm"]] += 1
        totals[choice["bandit"], choice["arm"]] += rewards_by_id[choice["id"]]
    stored = read_stored_arms(broker, topic)
    actual = {
        key: (stats.choice_count, stats.reward_count, stats.reward_sum)
        for key, stats in stored.items()
    }
    assert actual == {key: (counts[key], counts[key], totals[key]) for key in counts}


@DRIVERS
def test_on_one_partition_kills_do_not_change_the_output(broker, start_worker, driver):
    request_count = 40_000
    rng = random.Random(2)
    events = generate_requests_and_rewards(request_count, bandit_count=10)
    options = "--driver", driver, "--arms", "a,b,c", "--worker-id", "w", "--commit-interval", 0.02
    outputs = []
    choice_counts_at_kills = []
    for kill_count in (0, 3):
        topic = broker.create_topic()
        broker.produce_events(topic, events)
        for _ in range(kill_count):
            worker = start_worker(topic, *options)
            wait_until_serving(worker)
            time.sleep(rng.uniform(0.1, 0.3))
            worker.kill()
            choice_counts_at_kills.append(len(broker.read_events(f"{topic}.choices", 0)))
        worker = start_worker(topic, *options)
        choices = broker.read_events(f"{topic}.choices", request_count)
        rejected = broker.read_events(f"{topic}.rejected", request_count // 50)
        stop_process(worker)
        sources = [rejection["source"].removeprefix(topic) for rejection in rejected]
        outputs.append((choices, broker.read_events(f"{topic}.changes", 10), sources))
    assert choice_counts_at_kills[0] < request_count, (
        "the worker processed all input before the first kill"
    )
    assert outputs[0] == outputs[1]
