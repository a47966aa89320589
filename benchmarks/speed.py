"""Times each interface and its peer on random inputs: python -m benchmarks.speed [PART...]"""

import argparse

import numpy as np

from benchmarks import on_files, on_kafka, python_calls
from benchmarks.rows import HEADER

PARTS = {
    "calls": python_calls.measure_pull_and_update,
    "batches": python_calls.measure_batches,
    "simulate": python_calls.measure_simulation,
    "selector": python_calls.measure_selector,
    "file": on_files.measure_throughput,
    "start": on_files.measure_startup,
    "kafka": on_kafka.measure_throughput,
    "latency": on_kafka.measure_latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, help="seeds the inputs, to reproduce a run")
    args = parser.parse_args()
    if unknown_parts := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown_parts)}; the parts are {', '.join(PARTS)}")
    print(HEADER)
    for part in args.parts or PARTS:
        for row in PARTS[part](np.random.default_rng(args.seed)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
