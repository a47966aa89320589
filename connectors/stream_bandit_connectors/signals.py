"""Handles SIGTERM and SIGINT by requesting a graceful shutdown."""

import signal
import threading


def install_stop_handlers() -> threading.Event:
    """Return an event that either signal sets. Repeating that signal terminates the process."""
    stop_event = threading.Event()

    def request_stop(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        stop_event.set()

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, request_stop)
    return stop_event
