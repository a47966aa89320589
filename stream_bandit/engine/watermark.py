"""Tracks event time. An outlying timestamp moves it only after other events confirm it."""

import msgspec

# A timestamp this far from the watermark is always an outlier.
JUMP_SECONDS = 1200.0
MIN_CONFIRMING_EVENTS = 3
_MAX_CONFIRMING_EVENTS = 1000
# A smaller lead is an outlier if it exceeds both the tolerance and this many mean intervals.
_OUTLIER_INTERVAL_COUNT = 10
_TOLERANCE_SECONDS = 1.0
_MIN_SAMPLE_SIZE = 100  # With fewer intervals, the mean interval is taken to be `JUMP_SECONDS`.
_SAMPLE_HALVING_PERIOD = 1024  # In events.
# Outliers are accepted once there are as many as the events that normally arrive in this time.
_CONFIRMATION_SECONDS = 5.0


class Watermark(msgspec.Struct):
    time: float = 0.0
    confirming_event_count: int = 0  # Events that have agreed with `time` since its last jump.
    outlier_timestamps: list[float] = []  # The latest consecutive timestamps far ahead of `time`.
    idle_seconds: float = 0.0  # Since the last of `outlier_timestamps`.
    late_event_count: int = 0  # The latest consecutive timestamps far behind `time`.
    # `time` and `confirming_event_count` at the start of the sample for the mean interval.
    sample_start_time: float = 0.0
    sample_start_count: int = 0

    def observe_timestamp(self, ts: float) -> bool:
        """Update the watermark. Return True if `ts` shows that earlier timestamps were too high."""
        lead = ts - self.time
        if lead > _TOLERANCE_SECONDS and self.confirming_event_count and lead > self._max_lead:
            return self._add_outlier(ts)
        was_corrected = bool(self.outlier_timestamps)
        if was_corrected:
            self.outlier_timestamps = []
        if lead >= -JUMP_SECONDS and self.confirming_event_count:
            self.confirming_event_count += 1
            self.late_event_count = 0
            if lead > 0:
                self.time = ts
            if not self.confirming_event_count % _SAMPLE_HALVING_PERIOD:
                self._halve_sample()
            return was_corrected
        # Late events are common, so the watermark moves back only if they outnumber the others.
        self.late_event_count += 1
        if self.late_event_count > min(self.confirming_event_count, _MAX_CONFIRMING_EVENTS):
            self.confirming_event_count = self.late_event_count = 0
            self._jump_to([ts])
            return True
        return was_corrected

    def add_idle_time(self, seconds: float) -> None:
        self.time += seconds
        self.idle_seconds += seconds
        timeout = min(self._max_lead, _CONFIRMATION_SECONDS)
        if self.outlier_timestamps and self.idle_seconds >= timeout:
            self.accept_outliers()

    def accept_outliers(self) -> None:
        """Advance to the outliers within `JUMP_SECONDS`, which no later event has contradicted."""
        limit = self.time + JUMP_SECONDS
        self.time = max([self.time, *(ts for ts in self.outlier_timestamps if ts <= limit)])
        self.outlier_timestamps = [ts for ts in self.outlier_timestamps if ts > limit]

    @property
    def _mean_interval(self) -> float:
        """The mean time between events."""
        count = self.confirming_event_count - self.sample_start_count
        duration = self.time - self.sample_start_time
        return duration / count if count >= _MIN_SAMPLE_SIZE and duration > 1e-6 else JUMP_SECONDS

    @property
    def _max_lead(self) -> float:
        return min(_OUTLIER_INTERVAL_COUNT * self._mean_interval, JUMP_SECONDS)

    def _halve_sample(self) -> None:
        self.sample_start_time = (self.sample_start_time + self.time) / 2
        self.sample_start_count = (self.sample_start_count + self.confirming_event_count) // 2

    def _add_outlier(self, ts: float) -> bool:
        """Record `ts`, and jump to the earliest cluster of outliers once there are enough."""
        self.late_event_count = 0
        self.idle_seconds = 0.0
        outliers = self.outlier_timestamps
        outliers.append(ts)
        required_count = min(_CONFIRMATION_SECONDS / self._mean_interval, _MAX_CONFIRMING_EVENTS)
        if len(outliers) < max(required_count, MIN_CONFIRMING_EVENTS):
            return False
        limit = min(outliers) + JUMP_SECONDS
        cluster = [outlier for outlier in outliers if outlier <= limit]
        last_index = max(index for index, outlier in enumerate(outliers) if outlier <= limit)
        if min(cluster) > self.time + JUMP_SECONDS:
            self.confirming_event_count = 0
        self.outlier_timestamps = outliers[last_index + 1 :]
        self._jump_to(cluster)
        return last_index >= len(cluster)  # True if a timestamp above `limit` was discarded.

    def _jump_to(self, timestamps: list[float]) -> None:
        self.sample_start_time = min(timestamps)
        self.sample_start_count = self.confirming_event_count
        self.time = max(timestamps)
        self.confirming_event_count += len(timestamps)
