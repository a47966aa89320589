import signal
import subprocess

import pytest

from tests.support.broker import Broker
from tests.support.processes import COMMAND
from tests.support.service import build_kafka_flags


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the crash tests at full size")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("broker"), ["--set=log.cleaner.backoff.ms=200"])
    yield broker
    broker.stop()


@pytest.fixture
def start_process(tmp_path):
    """Starts `stream-bandit` in the background. `process.log` is the path of its standard error."""
    processes = []

    def start_command(*arguments, **options):
        log_path = tmp_path / f"process-{len(processes)}.log"
        with open(log_path, "w") as log_file:
            process = subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=log_file, **options)
        process.log = log_path
        processes.append(process)
        return process

    yield start_command
    for process in processes:
        # On SIGABRT, faulthandler logs the stack of each thread, which helps to diagnose a hang.
        process.send_signal(signal.SIGABRT)
        process.send_signal(signal.SIGCONT)
        process.wait()
        print(process.log.read_text())  # pytest shows it if the test failed.


@pytest.fixture
def start_worker(broker, start_process):
    """Starts a worker on a topic of the shared broker."""

    def start_run_command(topic, *options, port=0):
        return start_process("run", *build_kafka_flags(broker, topic), "--port", port, *options)

    return start_run_command
