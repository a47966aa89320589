"""Peak memory and restore time of real runs with --state: python -m benchmarks.memory"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.on_files import COMMAND


def measure_run(
    events: Iterable[dict[str, object]], state_directory: Path, *options: str
) -> tuple[float, float]:
    """Return the duration of a run in seconds, and its peak memory in MB."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as input_file:
        input_file.writelines(f"{json.dumps(event)}\n" for event in events)
        input_file.flush()
        path_options = ["--input", input_file.name, "--state", str(state_directory)]
        command = [*COMMAND, "run", *path_options, *options]
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e6


def generate_many_bandits(count: int) -> Iterator[dict[str, object]]:
    for round_index in range(20):
        for bandit in range(count):
            yield {
                "bandit": f"b{bandit}",
                "arm": "abcde"[round_index % 5],
                "reward": (round_index + bandit) % 2,
            }


def generate_requests_and_rewards(count: int) -> Iterator[dict[str, object]]:
    """1,000 requests a second for 100 bandits. About one in 100 gets no reward."""
    for index in range(count // 2):
        common_fields = {"bandit": f"b{index % 100}", "id": f"r{index}", "ts": 1.7e9 + index / 1000}
        yield {"type": "request", **common_fields}
        if index % 101:
            yield {**common_fields, "reward": index % 3 == 0}


def main() -> None:
    cases = [
        (
            f"{count:,} bandits of 5 arms, {policy}",
            generate_many_bandits(count),
            ("--policy", policy),
        )
        for count, policy in [(100, "adswitch"), (10**5, "adswitch"), (10**5, "switching-thompson")]
    ]
    cases += [
        (
            f"{count:,} requests and rewards",
            generate_requests_and_rewards(count),
            ("--arms", "a,b,c,d,e"),
        )
        for count in (10**6, 3 * 10**6, 10**7)
    ]
    print(
        "| Run | Peak memory | On disk | Start and restore | Its peak memory |\n" + "|---" * 5 + "|"
    )
    for name, events, options in cases:
        with tempfile.TemporaryDirectory() as directory:
            _, peak_mb = measure_run(events, Path(directory), *options)
            disk_mb = sum(path.stat().st_size for path in Path(directory).iterdir()) / 1e6
            restore_seconds, restore_peak_mb = measure_run([], Path(directory), *options)
        print(
            f"| {name} | {peak_mb:.0f} MB | {disk_mb:.0f} MB "
            f"| {restore_seconds:.1f} s | {restore_peak_mb:.0f} MB |"
        )


if __name__ == "__main__":
    main()
