"""An example client: it requests a gateway, simulates a payment with it, and sends the reward."""

import contextlib
import json
import logging
import math
import threading
import time
import uuid
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from stream_bandit_connectors.demo.gateways import CYCLE_LENGTH, GATEWAYS, PaymentSimulator
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.kafka.drivers.kafka_python import build_client_options
from stream_bandit_connectors.kafka.drivers.kafka_python_patches import create_client
from stream_bandit_connectors.kafka.topics import Topics
from stream_bandit_connectors.settings import Settings

BANDITS = ("checkout-asia", "checkout-europe", "checkout-us")
CHOICE_TIMEOUT_SECONDS = 20.0
_MAX_REQUESTS_PER_POLL = 1000
logger = logging.getLogger(__name__)


class PendingRequest(NamedTuple):
    bandit: str
    request_time: float  # Monotonic.


class Checkout:
    def __init__(self, producer: KafkaProducer, topic: str) -> None:
        self._producer = producer
        self._topic = topic
        # Each region starts at another point of the cycle, so that their outages do not coincide.
        self._payments = {
            bandit: PaymentSimulator(index, index * CYCLE_LENGTH // len(BANDITS))
            for index, bandit in enumerate(BANDITS)
        }
        self.pending_requests: dict[str, PendingRequest] = {}  # By id, oldest first.
        self.request_count = 0
        self.payment_count = 0
        self.cancel_count = 0

    def send_request(self) -> None:
        bandit = BANDITS[self.request_count % len(BANDITS)]
        request_id = uuid.uuid4().hex
        self._send_event(bandit, type="request", id=request_id, arms=GATEWAYS)
        self.pending_requests[request_id] = PendingRequest(bandit, time.monotonic())
        self.request_count += 1

    def process_choice(self, choice: dict[str, Any]) -> None:
        # The topic also contains the choices of other clients.
        if self.pending_requests.pop(choice["id"], None):
            reward, success_rates = self._payments[choice["bandit"]].simulate_payment(choice["arm"])
            # Only a simulation knows `means`. A real client omits that field.
            self._send_event(choice["bandit"], id=choice["id"], reward=reward, means=success_rates)
            self.payment_count += 1

    def cancel_expired_requests(self, timeout_seconds: float) -> None:
        """Cancel requests that timed out. Otherwise their choices would get the worst reward."""
        while self.pending_requests:
            request_id, request = next(iter(self.pending_requests.items()))
            if time.monotonic() - request.request_time < timeout_seconds:
                return
            del self.pending_requests[request_id]
            self._send_event(request.bandit, type="cancel", id=request_id)
            self.cancel_count += 1

    def _send_event(self, bandit: str, **event: object) -> None:
        self._producer.send(self._topic, json.dumps(event).encode(), key=bandit.encode())


def send_traffic(
    settings: Settings, rate: int, duration: float, stop_event: threading.Event
) -> Checkout:
    """Send `rate` requests per second for `duration` seconds, or until `stop_event` is set."""
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # kafka-python logs each retry.
    topics = Topics.from_settings(settings)
    options = build_client_options(settings)
    try:
        with contextlib.ExitStack() as stack:
            partitions = _wait_for_service(options, topics, stop_event)
            options["allow_auto_create_topics"] = False
            # Without read_committed, a client would act on the choices of aborted transactions.
            consumer = create_client(KafkaConsumer, **options, isolation_level="read_committed")
            stack.callback(consumer.close)
            consumer.assign(partitions)
            for partition, end_offset in consumer.end_offsets(partitions).items():
                consumer.seek(partition, end_offset)  # Before the first request, to miss no choice.
            producer = create_client(KafkaProducer, **options, linger_ms=10)
            stack.callback(producer.close, timeout=5)
            checkout = Checkout(producer, topics.inputs[0])
            _run_request_loop(checkout, consumer, rate, duration, stop_event)
            return checkout
    except (errors.KafkaError, OSError) as error:
        servers = ", ".join(settings.bootstrap_servers)
        raise ServiceError(f"cannot use Kafka at {servers}: {error}") from None


def _run_request_loop(
    checkout: Checkout,
    consumer: KafkaConsumer,
    rate: int,
    duration: float,
    stop_event: threading.Event,
) -> None:
    start_time = time.monotonic()
    while not stop_event.is_set():
        elapsed_seconds = min(time.monotonic() - start_time, duration)
        due_count = math.ceil(elapsed_seconds * rate) - checkout.request_count
        for _ in range(min(due_count, _MAX_REQUESTS_PER_POLL)):
            checkout.send_request()
        for records in consumer.poll(timeout_ms=20, max_records=5000).values():
            for record in records:
                checkout.process_choice(json.loads(record.value))
        checkout.cancel_expired_requests(CHOICE_TIMEOUT_SECONDS)
        if elapsed_seconds == duration and not due_count and not checkout.pending_requests:
            break
    checkout.cancel_expired_requests(0)


def _wait_for_service(
    options: dict[str, Any], topics: Topics, stop_event: threading.Event
) -> list[TopicPartition]:
    """Create the input topic. Return the partitions of the choices topic, once it exists."""
    with contextlib.closing(KafkaAdminClient(**options)) as admin:
        if topics.inputs[0] not in admin.list_topics():
            with contextlib.suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({topics.inputs[0]: {"num_partitions": len(BANDITS)}})
        logger.info("waiting for the service to create topic %s", topics.choices)
        while not (partitions := admin.describe_topics([topics.choices])[0]["partitions"]):
            if stop_event.wait(0.2):
                raise ServiceError(f"stopped before the service had created {topics.choices}")
    return [TopicPartition(topics.choices, index) for index in range(len(partitions))]
