"""Controls and inspects workers that run as subprocesses on a real broker."""

import json
import signal

import pytest

from stream_bandit.engine import Shard
from stream_bandit_connectors.kafka.restore import read_group_state
from stream_bandit_connectors.settings import Settings
from tests.support.processes import run_command, wait_until

DRIVERS = pytest.mark.parametrize("driver", ["kafka-python", "confluent"])


def build_kafka_flags(broker, topic):
    return "--bootstrap-servers", broker.address, "--topic", topic


def wait_until_serving(process):
    wait_until(
        lambda: "serving shards" in process.log.read_text(), timeout=120, description="the worker"
    )


def stop_process(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0
    assert "Traceback" not in process.log.read_text()


def read_stored_arms(broker, topic):
    """The statistics in the state topic, by bandit and arm."""
    settings = Settings(bootstrap_servers=tuple(broker.address.split(",")), topic=(topic,))
    shards = [Shard.restore(records, None) for records in read_group_state(settings)]
    names = [name for shard in shards for name in shard.bandit_names]
    assert len(names) == len(set(names)), "a bandit has two owners"
    return {
        (name, arm): stats
        for shard in shards
        for name in shard.bandit_names
        for arm, stats in shard.get_bandit_stats(name).arms.items()
    }


def run_inspect(broker, topic):
    result = run_command("inspect", *build_kafka_flags(broker, topic), "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
