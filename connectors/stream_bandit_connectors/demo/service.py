"""Runs the demo in real time, with its terminal display and HTTP server."""

import contextlib
import math
import threading
import time

from rich.console import Console

from stream_bandit_connectors.demo.comparison import PAYMENTS_PER_SECOND, Comparison
from stream_bandit_connectors.demo.display import Display
from stream_bandit_connectors.http.server import PortInUseError, serve_http
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings

_TICK_SECONDS = 0.1
_CAPTION = "Demo: three policies route the same simulated payments, and gateways fail."


def run_demo(
    port: int, *, is_port_fixed: bool, duration: float, seed: int, stop: threading.Event
) -> None:
    """If `port` is in use and `is_port_fixed` is False, serve on any free port."""
    defaults = Settings()
    console = Console()
    monitor = Monitor(defaults.max_series, _CAPTION)
    with contextlib.ExitStack() as stack:
        try:
            url = stack.enter_context(serve_http(monitor, defaults.host, port))
        except PortInUseError:
            if is_port_fixed:
                raise
            url = stack.enter_context(serve_http(monitor, defaults.host, 0))
        console.out("Loading the policies. The first run compiles them, which takes seconds.")
        comparison = Comparison(seed, stop)
        display = stack.enter_context(contextlib.closing(Display(console, comparison, url)))
        monitor.is_ready = True
        start_timestamp = time.time()
        start_time = time.monotonic()
        while not stop.wait(_TICK_SECONDS):
            elapsed_seconds = min(time.monotonic() - start_time, duration)
            payment_count = math.ceil(elapsed_seconds * PAYMENTS_PER_SECOND)
            changes = comparison.advance_runs(payment_count, start_timestamp + elapsed_seconds)
            display.render_progress(payment_count, changes)
            monitor.publish_stats([comparison.engine])
            if elapsed_seconds == duration and comparison.has_reached(payment_count):
                break
