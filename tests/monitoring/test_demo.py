"""End-to-end tests of `stream-bandit demo`."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading

from stream_bandit_connectors.demo.comparison import Comparison
from stream_bandit_connectors.demo.service import run_demo
from tests.monitoring.scraping import Scrape
from tests.support.processes import fetch_page, find_free_port, run_command, wait_until

POLICIES = {"AdSwitch", "SwitchingThompson", "UCB"}


def test_the_policies_get_the_same_traffic_and_the_outage_is_detected(start_process):
    port = find_free_port()
    process = start_process("demo", "--port", port, stdout=subprocess.PIPE, text=True)

    def scrape_if_counts_are_equal():
        scrape = Scrape(fetch_page(port, "/metrics"))
        if scrape.get_label_values("pseudo_regret_total", "bandit") == POLICIES:
            counts = {scrape.sum_samples("rewards_total", bandit=name) for name in POLICIES}
            return len(counts) == 1 and min(counts) > 3000 and scrape

    scrape = wait_until(scrape_if_counts_are_equal, timeout=120)
    scrape.assert_promtool_accepts()
    assert scrape.sum_samples("episode", bandit="AdSwitch") >= 2
    assert scrape.sum_samples("episode", bandit="UCB") == 1
    assert "<title>stream-bandit" in fetch_page(port, "/")

    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "AdSwitch detected a change: atlas fell" in output
    assert all(re.search(rf"{name} +\w+ +\d+% +\d+ +[\d,]+", output) for name in POLICIES)
    assert "\x1b" not in output


def test_regret_does_not_depend_on_the_payments_per_tick():
    def compute_regrets(payments_per_tick):
        comparison = Comparison(seed=1, stop=threading.Event())
        wait_until(
            lambda: comparison.advance_runs(0, 1e9) == [] and comparison.has_reached(0), timeout=120
        )
        for payment_count in range(payments_per_tick, 4001, payments_per_tick):
            comparison.advance_runs(payment_count, 1e9 + payment_count / 1000)
        engine = comparison.engine
        return {
            (name, arm_name): arm.pseudo_regret
            for name in engine.bandit_names
            for arm_name, arm in engine.get_bandit_stats(name).arms.items()
        }

    expected_regrets = compute_regrets(100)
    assert {name for (name, _), regret in expected_regrets.items() if regret > 0} == POLICIES
    assert compute_regrets(4000) == expected_regrets


def test_a_terminal_is_redrawn_in_place_until_the_duration_ends(start_process):
    master_fd, terminal_fd = os.openpty()
    terminal_options = {
        "stdout": terminal_fd,
        "env": os.environ | {"TERM": "xterm", "COLUMNS": "80"},
    }
    process = start_process("demo", "--port", 0, "--duration", 0.5, **terminal_options)
    screen = b""
    os.close(terminal_fd)
    with open(master_fd, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while chunk := stream.read(4096):
            screen += chunk
    assert process.wait(60) == 0
    last_frame = screen.decode().rpartition("\x1b[2K")[2]
    assert "Payment 500" in last_frame
    assert last_frame.count("█") == 3 * 12
    assert "\x1b[?25h" in last_frame  # The escape sequence that shows the cursor again.


def test_a_port_in_use_is_an_error_only_if_it_was_set_explicitly(caplog):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        stop = threading.Event()
        result = run_command("demo", "--port", port)
        stop.set()
        with caplog.at_level("INFO"):
            run_demo(port, is_port_fixed=False, duration=1, seed=1, stop=stop)
    assert result.returncode == 1
    assert "already in use" in result.stderr
    assert "The live page is at http://127.0.0.1:" in caplog.text


def test_help_imports_no_slow_dependency():
    command = [sys.executable, "-X", "importtime", "-m", "stream_bandit_connectors"]
    result = subprocess.run([*command, "demo", "--help"], capture_output=True, text=True)
    assert "--duration" in result.stdout
    assert not re.search(r"\| +(river|numba|numpy|kafka)$", result.stderr, re.MULTILINE)
