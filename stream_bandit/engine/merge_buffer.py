"""Sorts the events of several partitions by time, so that a backlog joins like live traffic."""

import bisect
import operator

from stream_bandit.engine.events import Event

_get_merge_time = operator.attrgetter("merge_time")


class MergeBuffer:
    def __init__(self) -> None:
        self.sorted_runs: list[list[Event]] = []  # Each is sorted by `merge_time`.

    def __len__(self) -> int:
        return sum(map(len, self.sorted_runs))

    def has_due_events(self, watermark: float) -> bool:
        return any(run[0].merge_time <= watermark for run in self.sorted_runs)

    def merge_events(self, new_events: list[Event], watermark: float) -> list[Event]:
        """Add `new_events`, then remove and return all events up to `watermark`, in order."""
        if new_events:
            self.sorted_runs.append(sorted(new_events, key=_get_merge_time))
        due_events: list[Event] = []
        for run in self.sorted_runs:
            end = bisect.bisect_right(run, watermark, key=_get_merge_time)
            due_events += run[:end]
            del run[:end]
        self.sorted_runs = [run for run in self.sorted_runs if run]
        return sorted(due_events, key=_get_merge_time)
