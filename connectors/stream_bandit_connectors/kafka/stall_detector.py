"""Measures the time without progress, fails the health check, and finally exits the process."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator

from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings

_TICK_SECONDS = 0.25
_HEALTH_MARGIN_SECONDS = 20.0  # Beyond session-timeout, which a normal failover can take.
_MAX_RECOVERY_COUNT = 3
logger = logging.getLogger(__name__)


class StallDetector:
    """Progress is a completed iteration of the main loop, or a step of a recovery (a restore).

    Only `_MAX_RECOVERY_COUNT` consecutive recoveries count. One long restore is thus healthy, and a
    loop of failing restores is not.
    """

    def __init__(self) -> None:
        self.cause = "no cause is known"
        self.stalled_seconds = 0.0
        self._recovery_count = 0  # Of recoveries with any step, since the last `record_progress`.
        self._is_new_recovery = False

    def record_progress(self) -> None:
        self.stalled_seconds = 0.0
        self._recovery_count = 0
        self.cause = "the main loop is blocked"

    def start_recovery(self) -> None:
        self._is_new_recovery = True

    def record_recovery_step(self) -> None:
        self._recovery_count += self._is_new_recovery
        self._is_new_recovery = False
        if self._recovery_count <= _MAX_RECOVERY_COUNT:
            self.stalled_seconds = 0.0


@contextlib.contextmanager
def supervise_progress(settings: Settings, monitor: Monitor) -> Iterator[StallDetector]:
    """Supervise from a thread, which also runs while the main thread is blocked in a client."""
    detector = StallDetector()
    stop_event = threading.Event()
    health_timeout_seconds = min(
        settings.session_timeout + _HEALTH_MARGIN_SECONDS, settings.stall_timeout / 2
    )

    def detect_stall() -> None:
        # Ticks are counted, so the time for which the whole process was suspended is excluded.
        while not stop_event.wait(_TICK_SECONDS):
            detector.stalled_seconds += _TICK_SECONDS
            stalled_seconds = detector.stalled_seconds
            message = f"no progress for {stalled_seconds:.0f} s: {detector.cause}"
            monitor.stall_message = message if stalled_seconds > health_timeout_seconds else None
            if stalled_seconds > settings.stall_timeout:
                logger.error("exiting, since stall-timeout has passed with %s", message)
                os._exit(1)  # All committed state is in Kafka.

    threading.Thread(target=detect_stall, name="stall-detector", daemon=True).start()
    try:
        yield detector
    finally:
        stop_event.set()
