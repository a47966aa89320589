"""Injects seeded faults into workers and a three-node cluster, under live traffic."""

import json
import math
import random
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

from tests.support.live_traffic import LiveTraffic, Request
from tests.support.processes import COMMAND, wait_until
from tests.support.service import (
    build_kafka_flags,
    read_stored_arms,
    stop_process,
    wait_until_serving,
)

FAULTS = (
    "kill_worker",
    "freeze_worker",
    "add_worker",
    "kill_broker",
    "roll_brokers",
    "move_coordinator",
    "open_upstream_transaction",
)
PAUSE_MARGIN_SECONDS = 10  # The target for a pause is session-timeout plus this.
PARTITION_COUNT = 4
MIN_WORKER_COUNT = 2
MAX_WORKER_COUNT = 3


@dataclass
class FaultReport:
    request_count: int
    reward_record_count: int
    duplicate_count: int
    resent_request_count: int  # Requests that the client's producer wrote more than once.
    pauses: list  # Each fault's name, and the longest wait of a request for its choice.


def draw_faults(fault_count, rng):
    """Shuffled rounds of every fault, so that even a short run includes each kind."""
    round_count = math.ceil(fault_count / len(FAULTS))
    faults = [fault for _ in range(round_count) for fault in rng.sample(FAULTS, len(FAULTS))]
    return faults[:fault_count]


class FaultInjection:
    def __init__(self, broker, driver, log_directory, seed, session_timeout):
        self._broker = broker
        self._driver = driver
        self._log_directory = log_directory
        self._seed = seed
        self._rng = random.Random(seed)
        self._session_timeout = session_timeout
        self._topic = broker.create_topic(PARTITION_COUNT)
        self._workers = {}  # The processes, by worker index.
        self._start_count = 0

    def inject_faults(self, fault_count, report_pause=lambda fault, seconds: None):
        """Raise `AssertionError` if an event is lost or repeated, or a worker exits."""
        try:
            self._start_missing_workers()
            self._traffic = LiveTraffic(self._broker, self._topic, PARTITION_COUNT, self._seed)
            try:
                pauses = []
                for fault in draw_faults(fault_count, self._rng):
                    pauses.append((fault, self._inject_fault(fault)))
                    report_pause(*pauses[-1])
                self._traffic.stop_requests()
                time.sleep(0.2)
                self._wait_until_answered()
            finally:
                self._traffic.close()
            return self._verify_output(pauses)
        finally:
            for process in self._workers.values():
                process.kill()
                process.wait()

    def kill_worker(self):
        process = self._workers.pop(self._rng.choice(sorted(self._workers)))
        process.kill()
        process.wait()
        self._start_missing_workers()

    def freeze_worker(self):
        process = self._workers[self._rng.choice(sorted(self._workers))]
        process.send_signal(signal.SIGSTOP)
        # It resumes before its session expires, or after another worker has taken its shards.
        if self._rng.random() < 0.25:
            time.sleep(self._rng.uniform(0.2, 0.9) * self._session_timeout)
        else:
            time.sleep(0.5)
            self._wait_until_answered()
        process.send_signal(signal.SIGCONT)

    def add_worker(self):
        if len(self._workers) == MAX_WORKER_COUNT:
            stop_process(self._workers.pop(self._rng.choice(sorted(self._workers))))
            time.sleep(0.5)
            self._wait_until_answered()
        self._start_worker()

    def kill_broker(self):
        self._broker.stop(self._rng.choice(sorted(self._broker.ports)))
        time.sleep(0.5)
        self._wait_until_answered()
        self._broker.restart_stopped_nodes()

    def roll_brokers(self):
        for node_id in self._broker.ports:
            self._broker.stop(node_id, signal.SIGTERM)
            self._broker.restart_stopped_nodes()

    def move_coordinator(self):
        """Kill the group coordinator's node, and force a rebalance while it is down."""
        self._broker.stop(self._broker.find_coordinator(f"stream-bandit.{self._topic}"))
        time.sleep(0.5)
        self._wait_until_answered()
        self.add_worker()
        self._wait_until_answered()
        self._broker.restart_stopped_nodes()

    def open_upstream_transaction(self):
        partition = self._rng.randrange(PARTITION_COUNT)
        opened_at = time.monotonic()
        ids = [f"t{len(self._traffic.requests)}-{index}" for index in range(5)]
        events = [{"type": "request", "bandit": "b0", "id": request_id} for request_id in ids]
        producer = self._broker.open_transaction(self._topic, events, partition=partition)
        time.sleep(self._session_timeout + PAUSE_MARGIN_SECONDS + 1)
        ended_at = time.monotonic()
        if self._rng.random() < 0.5:
            self._traffic.requests.update({id_: Request(partition, ended_at) for id_ in ids})
            producer.commit_transaction(60)
        else:
            producer.abort_transaction(60)
        # Kafka delivers nothing behind an open transaction, so those waits count from its end.
        for request in list(self._traffic.requests.values()):
            if request.partition == partition and opened_at - 1 < request.sent_at < ended_at:
                request.sent_at = ended_at

    def _inject_fault(self, fault):
        """Return the longest time from sending a request to reading its committed choice."""
        started_at = time.monotonic()
        time.sleep(self._rng.uniform(1, 2))
        getattr(self, fault)()
        time.sleep(2)
        self._wait_until_answered()
        now = time.monotonic()
        requests = list(self._traffic.requests.values())
        return max(
            min(request.answered_at, now) - request.sent_at
            for request in requests
            if request.answered_at > started_at
        )

    def _wait_until_answered(self):
        now = time.monotonic()

        def is_answered():
            for process in self._workers.values():
                assert process.poll() is None, process.log.read_text()
            return self._traffic.is_answered_until(now)

        wait_until(is_answered, timeout=120, description="a choice for every request")

    def _start_missing_workers(self):
        while len(self._workers) < MIN_WORKER_COUNT:
            self._start_worker()

    def _start_worker(self):
        worker_index = min(set(range(MAX_WORKER_COUNT)) - set(self._workers))
        options = ["--driver", self._driver, "--session-timeout", self._session_timeout]
        # Workers with and without a stable id recover in different ways.
        options += ["--worker-id", "stable"] if worker_index == 0 else []
        arguments = [
            "run",
            *build_kafka_flags(self._broker, self._topic),
            "--port",
            0,
            "--arms",
            "a,b,c",
        ]
        self._start_count += 1
        log_path = self._log_directory / f"{self._driver}-worker-{self._start_count}.log"
        with open(log_path, "w") as log:
            process = subprocess.Popen([*COMMAND, *map(str, arguments + options)], stderr=log)
        process.log = log_path
        self._workers[worker_index] = process
        wait_until_serving(process)

    def _verify_output(self, pauses):
        broker = self._broker
        topic = self._topic
        traffic = self._traffic
        # An idempotent producer can write a record twice in a leader change, so the input topic
        # defines the expected counts: https://github.com/confluentinc/librdkafka/issues/4953
        events = broker.read_events(topic, 0)
        request_counts = Counter(event["id"] for event in events if "reward" not in event)
        reward_counts = Counter(event["id"] for event in events if "reward" in event)
        assert request_counts.keys() == reward_counts.keys() == traffic.requests.keys()
        reward_record_count = reward_counts.total()

        def is_finished():
            learned_count = sum(
                arm.reward_count for arm in read_stored_arms(broker, topic).values()
            )
            return (
                learned_count + len(broker.read_events(f"{topic}.rejected", 0))
                >= reward_record_count
            )

        wait_until(is_finished, timeout=120, description="every reward to be learned or rejected")
        while self._workers:
            stop_process(self._workers.popitem()[1])

        choices = broker.read_events(f"{topic}.choices", 0)
        choice_counts = Counter(choice["id"] for choice in choices)
        missing = request_counts - choice_counts
        extra = choice_counts - request_counts
        assert not missing, f"requests without a choice: {missing}"
        assert not extra, f"choices without a request record: {extra}"
        rejections = broker.read_events(f"{topic}.rejected", 0)
        assert len({rejection["source"] for rejection in rejections}) == len(rejections)
        rejection_counts = Counter(
            json.loads(rejection["payload"])["id"] for rejection in rejections
        )
        duplicate_counts = reward_counts - Counter(reward_counts.keys())
        assert rejection_counts == duplicate_counts, Counter(
            rejection["reason"] for rejection in rejections
        )

        counts = Counter()
        totals = Counter()
        unique_choices = {(choice["bandit"], choice["arm"], choice["id"]) for choice in choices}
        for bandit, arm, request_id in unique_choices:
            counts[bandit, arm] += 1
            totals[bandit, arm] += traffic.rewards[request_id]
        expected = {key: (counts[key], counts[key], totals[key]) for key in counts}
        stored = read_stored_arms(broker, topic)
        actual = {
            key: (stats.choice_count, stats.reward_count, stats.reward_sum)
            for key, stats in stored.items()
        }
        assert actual == expected, "the stored counts and totals differ from the rewards sent"
        resent_count = request_counts.total() - len(request_counts)
        return FaultReport(len(choices), reward_record_count, len(rejections), resent_count, pauses)
