"""A histogram that does not import prometheus-client, which a file run may never need."""

import bisect
import itertools
import math
from collections.abc import Sequence


class DurationHistogram:
    def __init__(self, upper_bounds: Sequence[float]) -> None:
        self._upper_bounds = (*upper_bounds, math.inf)
        self._counts = [0] * len(self._upper_bounds)
        self.total_seconds = 0.0

    def observe_duration(self, seconds: float) -> None:
        self._counts[bisect.bisect_left(self._upper_bounds, seconds)] += 1
        self.total_seconds += seconds

    def list_buckets(self) -> list[tuple[float, int]]:
        """Each upper bound, with its cumulative count."""
        return list(zip(self._upper_bounds, itertools.accumulate(self._counts), strict=True))
