"""Times `stream-bandit run` on files, and its start-up, as subprocesses."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from numpy.random import Generator

from benchmarks.rows import Row, measure_min_seconds
from benchmarks.traffic import ARMS, generate_rewards

COMMAND = [sys.executable, "-m", "stream_bandit_connectors"]
PEERS_DIRECTORY = Path(__file__).parent / "peers"


def _run_process(*command: object) -> None:
    subprocess.run(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )


def _write_log(directory: str, rng: Generator, event_count: int) -> Path:
    log_path = Path(directory, "rewards.jsonl")
    with open(log_path, "wb") as stream:
        stream.writelines(
            line + b"\n" for _, line in generate_rewards(rng, event_count, bandit_count=10)
        )
    return log_path


def measure_throughput(rng: Generator) -> Iterator[Row]:
    arms = ",".join(ARMS)
    for event_count in (10_000, 2_000_000):
        with tempfile.TemporaryDirectory() as directory:
            log_path = _write_log(directory, rng, event_count)
            run_seconds, baseline_seconds = measure_min_seconds(
                partial(_run_process, *COMMAND, "run", "--input", log_path, "--arms", arms),
                partial(
                    _run_process, sys.executable, PEERS_DIRECTORY / "json_ucb.py", log_path, arms
                ),
                repeat_count=3,
            )
        label = f"`run` on {event_count:,} JSON lines"
        yield Row(label, run_seconds, "`json` and River UCB", baseline_seconds, "s", 3)


def measure_startup(rng: Generator) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        help_seconds, run_seconds, import_seconds = measure_min_seconds(
            partial(_run_process, *COMMAND, "--help"),
            partial(_run_process, *COMMAND, "run", "--input", _write_log(directory, rng, 1)),
            partial(_run_process, sys.executable, "-c", "import river.bandit"),
        )
    yield Row("`--help`", help_seconds, "`import river.bandit`", import_seconds, "s", 1)
    target_seconds = import_seconds + 1.5
    yield Row("Warm `run` of one event", run_seconds, "that import + 1.5 s", target_seconds, "s", 1)
