"""Helpers for tests that run `stream-bandit` or a server as a subprocess."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-X", "faulthandler", "-m", "stream_bandit_connectors"]


def require_program(program, package):
    """Return the program's path. If it is missing, skip the test, or fail it in CI."""
    if path := shutil.which(program):
        return path
    message = f"{program} is missing: install {package}"
    pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(predicate, *, timeout=60, description="the condition"):
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.1)
    return result


def fetch_page(port, path):
    """Return the response body from localhost, or an empty string if the request fails."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
            return response.read().decode()
    except OSError:
        return ""


def run_command(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
