"""Times scrapes of a worker that holds many bandits: python -m benchmarks.scrape"""

import argparse
import statistics
import time
import urllib.request
from collections.abc import Callable
from functools import partial

from stream_bandit.engine import Engine, EngineSettings, Event, EventKind
from stream_bandit_connectors.http.server import serve_http
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings

ARMS = tuple("abcde")
REPEAT_COUNT = 30


def fetch_url(url: str) -> bytes:
    """Send the same request headers as Prometheus."""
    headers = {"Accept": "application/openmetrics-text; version=1.0.0", "Accept-Encoding": "gzip"}
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
        return bytes(response.read())


def print_timing(name: str, action: Callable[[], object], repeat_count: int = REPEAT_COUNT) -> None:
    durations_ms = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        action()
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    median = statistics.median(durations_ms)
    print(f"{name:32} median {median:8.1f} ms   slowest {max(durations_ms):8.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bandits", type=int, default=100_000)
    parser.add_argument("--max-series", type=int, default=Settings().max_series)
    args = parser.parse_args()

    engine = Engine(EngineSettings(arms=ARMS))
    monitor = Monitor(args.max_series)
    names = [f"bandit-{index}" for index in range(args.bandits)]
    engine.process_batch(
        [Event(EventKind.REWARD, name, arm=arm, reward=1.0) for name in names for arm in ARMS]
    )
    print(f"{args.bandits:,} bandits of {len(ARMS)} arms, max-series {args.max_series:,}")
    refresh = partial(monitor.refresh_snapshot, [engine])
    print_timing("reading all, as after a restore", refresh, repeat_count=1)
    print_timing("a refresh with no new events", refresh)
    with serve_http(monitor, "127.0.0.1", 0) as url:
        print_timing("scrape", partial(fetch_url, f"{url}metrics"))
        print_timing("page data", partial(fetch_url, f"{url}page.json"))
        print_timing("page data with a search", partial(fetch_url, f"{url}page.json?search=77"))


if __name__ == "__main__":
    main()
