import subprocess

import pytest


@pytest.fixture
def start_program(tmp_path):
    """Starts a program in the background. Teardown sends SIGTERM, so it can stop its children."""
    processes = []

    def start_program(*command):
        log_path = tmp_path / f"launched-{len(processes)}.log"
        with open(log_path, "w") as stream:
            process = subprocess.Popen(list(map(str, command)), stdout=stream, stderr=stream)
        process.log = log_path
        processes.append(process)
        return process

    yield start_program
    for process in reversed(processes):
        process.terminate()
        try:
            process.wait(100)
        finally:
            process.kill()
            print(process.log.read_text()[-5000:])  # pytest shows it if the test failed.
