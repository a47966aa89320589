"""Timeouts for client calls that can block indefinitely while a broker is unreachable."""

import contextlib
import queue
import threading
from collections.abc import Callable

_CLOSE_TIMEOUT_SECONDS = 1.0


def call_with_timeout[T](function: Callable[[], T], timeout_seconds: float, description: str) -> T:
    """Run `function` on a daemon thread, which is abandoned after `timeout_seconds`."""
    # A result is wrapped in a tuple, which distinguishes it from a raised exception.
    result_queue: queue.SimpleQueue[tuple[T] | Exception] = queue.SimpleQueue()

    def call_function() -> None:
        try:
            result_queue.put((function(),))
        except Exception as error:
            result_queue.put(error)

    threading.Thread(target=call_function, daemon=True).start()
    try:
        result = result_queue.get(timeout=timeout_seconds)
    except queue.Empty:
        raise TimeoutError(f"{description} timed out after {timeout_seconds:.0f} s") from None
    if isinstance(result, Exception):
        raise result
    return result[0]


def discard_client(close: Callable[[], object]) -> None:
    """Call a client's `close`. A slow close ends in the background, and errors are ignored."""
    with contextlib.suppress(Exception):
        call_with_timeout(close, _CLOSE_TIMEOUT_SECONDS, "closing a client")
