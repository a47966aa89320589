"""Injects faults under live traffic on three brokers, and reports the longest pauses."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.support.broker import Broker
from tests.support.fault_injection import FAULTS, PAUSE_MARGIN_SECONDS, FaultInjection

DRIVERS = ["kafka-python", "confluent"]


def print_pause(fault, seconds):
    print(f"  {fault}: {seconds:.1f} s", file=sys.stderr, flush=True)


def run_driver(broker, driver, args):
    """Print the driver's results, and return its longest pause in seconds."""
    injection = FaultInjection(broker, driver, args.data, args.seed, args.session_timeout)
    report = injection.inject_faults(args.faults, print_pause)
    print(
        f"{driver}: {args.faults} faults, {report.request_count:,} requests with one choice each "
        f"({report.resent_request_count} written twice by the client), "
        f"{report.reward_record_count:,} rewards, {report.duplicate_count:,} of them duplicates "
        "and rejected, all others learned once"
    )
    for fault in FAULTS:
        if pauses := [seconds for name, seconds in report.pauses if name == fault]:
            print(f"  {fault:<26} {len(pauses):>3} times, longest pause {max(pauses):5.1f} s")
    return max(seconds for _, seconds in report.pauses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50, help="the fault count for each driver")
    parser.add_argument("--driver", choices=DRIVERS, help="run only this driver")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--session-timeout", type=float, default=10)
    parser.add_argument("--data", type=Path, help="an empty directory to keep logs and topics in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_directory:
        args.data = args.data or Path(data_directory)
        broker = Broker(args.data, node_count=3)
        try:
            drivers = [args.driver] if args.driver else DRIVERS
            longest_pause = max(run_driver(broker, driver, args) for driver in drivers)
        finally:
            broker.stop()
    target_seconds = args.session_timeout + PAUSE_MARGIN_SECONDS
    print(f"Longest pause: {longest_pause:.1f} s; target: at most {target_seconds:g} s")
    sys.exit(longest_pause > target_seconds)


if __name__ == "__main__":
    main()
