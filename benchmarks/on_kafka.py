"""Compares the service with its peers on a local broker. CPU time is read from Linux's /proc."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition
from numpy.random import Generator

from benchmarks.on_files import COMMAND, PEERS_DIRECTORY
from benchmarks.rows import Row
from benchmarks.traffic import ARMS, generate_rewards
from tests.support.broker import Broker

# Quix Streams pins an older confluent-kafka.
QUIX_ENVIRONMENT = Path(__file__).parents[1] / "build" / "quix"
BACKLOG_SIZE = 2_500_000
MEASUREMENT_SECONDS = 6
ROUND_COUNT = 3
# Our run, the run to compare it with, and the minimum ratio of that run's cost to ours.
COMPARISONS = [
    ("confluent", "Quix, UCB in state", 5),
    ("kafka-python", "Quix, UCB in state", 1),
    ("kafka-python, no choices", "Quix, UCB in state, no output", 2),
    ("confluent", "Quix, UCB cached", None),
    ("kafka-python", "Quix, UCB cached", None),
    ("kafka-python, no choices", "Quix, UCB cached, no output", None),
    ("kafka-python", "bare copy", 0.8),
    ("confluent, 10,000 bandits", "confluent", 0.5),
    ("kafka-python, 10,000 bandits", "kafka-python", 0.5),
]
REQUESTS_PER_SECOND = 2000
COMMIT_INTERVAL_SECONDS = 0.1


class Cost(NamedTuple):
    """Microseconds per event."""

    wall: float
    cpu: float


class Commit(NamedTuple):
    """A committed offset, and the wall and CPU times at which it was observed."""

    offset: int
    wall_seconds: float
    cpu_seconds: float


@contextlib.contextmanager
def _run_broker() -> Iterator[Broker]:
    with tempfile.TemporaryDirectory() as data_directory:
        broker = Broker(Path(data_directory))
        try:
            yield broker
        finally:
            broker.stop()


@contextlib.contextmanager
def _run_process(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _install_quix() -> Path:
    """Return the Python executable of a virtual environment with Quix Streams."""
    python = QUIX_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", QUIX_ENVIRONMENT], check=True)
    packages = "quixstreams==3.28.2", "river==0.28.0"
    subprocess.run([python, "-m", "pip", "-qq", "install", *packages], check=True)
    return python


def _create_backlog(broker: Broker, rng: Generator, bandit_count: int) -> str:
    topic: str = broker.create_topic()
    producer = Producer({**broker.settings, "queue.buffering.max.messages": 0, "linger.ms": 50})
    for key, value in generate_rewards(rng, BACKLOG_SIZE, bandit_count):
        producer.produce(topic, value, key)
    producer.flush()
    return topic


def _read_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, fields[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def _measure_cost(broker: Broker, topic: str, group: str, *command: object) -> Cost:
    """The cost between the process's first commit and its last within `MEASUREMENT_SECONDS`."""
    settings = {**broker.settings, "group.id": group, "isolation.level": "read_uncommitted"}
    commits: list[Commit] = []
    with contextlib.closing(Consumer(settings)) as consumer, _run_process(*command) as process:
        while not commits or (
            commits[-1].offset < BACKLOG_SIZE
            and commits[-1].wall_seconds < commits[0].wall_seconds + MEASUREMENT_SECONDS
        ):
            if process.poll() is not None:
                raise RuntimeError(f"{command} exited with status {process.returncode}")
            [partition] = consumer.committed([TopicPartition(topic, 0)], 30)
            if partition.offset > (commits[-1].offset if commits else 0):
                commits.append(
                    Commit(partition.offset, time.monotonic(), _read_cpu_seconds(process.pid))
                )
            time.sleep(0.03)
    event_count, wall_seconds, cpu_seconds = np.subtract(commits[-1], commits[0])
    return Cost(1e6 * wall_seconds / event_count, 1e6 * cpu_seconds / event_count)


def _build_service_command(broker: Broker, topic: str, group: str, driver: str) -> list[object]:
    kafka_flags = "--bootstrap-servers", broker.address, "--topic", topic, "--group", group
    options = "--choices-topic", f"{group}.choices", "--driver", driver, "--arms", ",".join(ARMS)
    return [*COMMAND, "run", *kafka_flags, *options, "--port", 0]


def measure_throughput(rng: Generator) -> Iterator[Row]:
    python = _install_quix()
    with _run_broker() as broker:
        few_bandits_topic = _create_backlog(broker, rng, 10)
        many_bandits_topic = _create_backlog(broker, rng, 10_000)

        def create_group() -> str:
            group = uuid.uuid4().hex
            broker.create_topic(name=f"{group}.choices")
            return group

        def measure_service(topic: str, driver: str, *options: str) -> Cost:
            group = create_group()
            command = _build_service_command(broker, topic, group, driver)
            return _measure_cost(broker, topic, group, *command, *options)

        def measure_peer(python: object, script: str, *options: object) -> Cost:
            group = create_group()
            command = (
                python,
                PEERS_DIRECTORY / script,
                broker.address,
                few_bandits_topic,
                group,
                *options,
            )
            return _measure_cost(broker, few_bandits_topic, group, *command)

        def measure_quix(state_mode: str, output: str) -> Cost:
            options = ",".join(ARMS), broker.data_directory / "quix", state_mode, output
            return measure_peer(python, "quix_ucb.py", *options)

        runs: dict[str, Callable[[], Cost]] = {
            "confluent": partial(measure_service, few_bandits_topic, "confluent"),
            "Quix, UCB in state": partial(measure_quix, "state", "choices"),
            "Quix, UCB cached": partial(measure_quix, "cache", "choices"),
            "kafka-python": partial(measure_service, few_bandits_topic, "kafka-python"),
            "bare copy": partial(measure_peer, sys.executable, "copy_loop.py"),
            "kafka-python, no choices": partial(
                measure_service, few_bandits_topic, "kafka-python", "--no-choices"
            ),
            "Quix, UCB in state, no output": partial(measure_quix, "state", "none"),
            "Quix, UCB cached, no output": partial(measure_quix, "cache", "none"),
            "confluent, 10,000 bandits": partial(measure_service, many_bandits_topic, "confluent"),
            "kafka-python, 10,000 bandits": partial(
                measure_service, many_bandits_topic, "kafka-python"
            ),
        }
        # The runs are interleaved, so that broker warm-up and machine noise affect all equally.
        rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUND_COUNT)]
    for label, peer_name, target in COMPARISONS:
        cost, peer_cost = (min(costs[name] for costs in rounds) for name in (label, peer_name))
        note = f"{1e6 / cost.wall:,.0f}/s; CPU {cost.cpu:.1f} against {peer_cost.cpu:.1f} µs"
        yield Row(f"Kafka, {label}", cost.wall, peer_name, peer_cost.wall, "µs", target, note)


def _send_requests(
    producer: Producer, topic: str, request_count: int, send_times: list[float]
) -> None:
    start_time = time.monotonic()
    for index in range(request_count):
        time.sleep(max(start_time + index / REQUESTS_PER_SECOND - time.monotonic(), 0))
        send_times.append(time.monotonic())
        event = {"type": "request", "bandit": f"checkout-{index % 10}", "id": index}
        producer.produce(topic, json.dumps(event))
    producer.flush()


def _measure_latencies(broker: Broker, topic: str, driver: str) -> list[float]:
    request_count = 20 * REQUESTS_PER_SECOND
    send_times = list[float]()
    latencies = list[float]()
    choices_topic = broker.create_topic(name=f"{topic}.choices")
    settings = {**broker.settings, "group.id": "latency", "fetch.wait.max.ms": 10}
    with (
        _run_process(*_build_service_command(broker, topic, topic, driver)),
        contextlib.closing(Consumer(settings)) as consumer,
    ):
        # A warm-up request excludes the startup of these clients from the measurement.
        producer = Producer({**broker.settings, "linger.ms": 1, "socket.nagle.disable": True})
        producer.produce(topic, b'{"type": "request", "id": "ready"}')
        consumer.assign([TopicPartition(choices_topic, 0, 0)])
        if not consumer.consume(1, 60):
            raise RuntimeError("the service sent no choice within 60 s")
        threading.Thread(
            target=_send_requests, args=(producer, topic, request_count, send_times)
        ).start()
        while len(latencies) < request_count:
            for message in consumer.consume(1000, 0.002):
                latencies.append(
                    time.monotonic() - send_times[int(json.loads(message.value())["id"])]
                )
    return latencies


def measure_latency(_rng: Generator) -> Iterator[Row]:
    with _run_broker() as broker:
        _measure_latencies(broker, broker.create_topic(), "confluent")  # Warm up the broker's JVM.
        for driver in ("confluent", "kafka-python"):
            median, p99 = 1000 * np.quantile(
                _measure_latencies(broker, broker.create_topic(), driver), [0.5, 0.99]
            )
            label = f"Request to committed choice, p99, {driver}"
            note = f"median {median:.0f} ms"
            yield Row(
                label, p99, "commit interval", 1000 * COMMIT_INTERVAL_SECONDS, "ms", 0.5, note
            )
