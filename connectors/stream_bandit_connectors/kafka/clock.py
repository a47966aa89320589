"""The time source of a worker. Tests replace it with a fake."""

import time
from typing import Protocol


class Clock(Protocol):
    def get_monotonic_time(self) -> float:
        """Seconds, for measuring durations within this process."""

    def get_wall_time(self) -> float:
        """Epoch seconds, comparable with event timestamps and with other workers' clocks."""


class SystemClock:
    get_monotonic_time = staticmethod(time.monotonic)
    get_wall_time = staticmethod(time.time)
