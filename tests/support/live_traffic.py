"""A client that sends requests at a fixed rate, and rewards each choice that it reads."""

import json
import math
import random
import threading
import time
from dataclasses import dataclass

from confluent_kafka import Consumer, Producer, TopicPartition

BANDIT_COUNT = 20
DUPLICATE_REWARD_RATE = 0.02


@dataclass
class Request:
    partition: int
    sent_at: float
    answered_at: float = math.inf


class LiveTraffic:
    def __init__(self, broker, topic, partition_count, seed, requests_per_second=100):
        self.requests = {}  # By id.
        self.rewards = {}  # The value, by id.
        self._topic = topic
        self._partition_count = partition_count
        self._interval_seconds = 1 / requests_per_second
        self._rng = random.Random(seed)
        self._delivery_errors = []
        self._producer = Producer({**broker.settings, "enable.idempotence": True})
        options = {"group.id": "client", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        self._consumer = Consumer({**broker.settings, **options})
        self._consumer.assign(
            [TopicPartition(f"{topic}.choices", index, 0) for index in range(partition_count)]
        )
        self._is_requesting = self._is_running = True
        self._thread = threading.Thread(target=self._run_request_loop, daemon=True)
        self._thread.start()

    def is_answered_until(self, sent_at):
        """Whether every request sent up to `sent_at` has a choice."""
        requests = list(self.requests.values())
        return all(
            request.answered_at < math.inf for request in requests if request.sent_at <= sent_at
        )

    def stop_requests(self):
        self._is_requesting = False

    def close(self):
        self._is_running = False
        self._thread.join()
        self._consumer.close()
        assert self._producer.flush(120) == 0
        assert self._delivery_errors == []

    def _run_request_loop(self):
        next_request_time = time.monotonic()
        request_count = 0
        while self._is_running:
            while self._is_requesting and next_request_time < time.monotonic():
                self._send_request(f"r{request_count}")
                next_request_time += self._interval_seconds
                request_count += 1
            self._producer.poll(0)
            for message in self._consumer.consume(1000, 0.02):
                if not message.error():
                    self._send_reward(json.loads(message.value()))

    def _send_request(self, request_id):
        partition = self._rng.randrange(self._partition_count)
        self.requests[request_id] = Request(partition, time.monotonic())
        bandit = f"b{self._rng.randrange(BANDIT_COUNT)}"
        self._send_event({"type": "request", "bandit": bandit, "id": request_id}, partition)

    def _send_reward(self, choice):
        request_id = choice["id"]
        if request_id in self.rewards or request_id not in self.requests:
            return  # `FaultInjection` later reports a repeated or unexpected choice.
        self.requests[request_id].answered_at = time.monotonic()
        # Sums of these values are exact, and a lost and a repeated reward rarely cancel out.
        reward = self.rewards[request_id] = self._rng.randint(1, 1024) / 1024
        for _ in range(2 if self._rng.random() < DUPLICATE_REWARD_RATE else 1):
            event = {"bandit": choice["bandit"], "id": request_id, "reward": reward}
            self._send_event(event, self._rng.randrange(self._partition_count))

    def _send_event(self, event, partition):
        self._producer.produce(
            self._topic, json.dumps(event), partition=partition, on_delivery=self._check_delivery
        )

    def _check_delivery(self, error, _message):
        if error:
            self._delivery_errors.append(error)
