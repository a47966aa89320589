"""Gives each event of one partition its `merge_time`: the partition's watermark at that event.

An outlying timestamp is either a wrong clock or the end of a gap, and only later events show which.
Its event is held until `Watermark` decides, so the result does not depend on batch boundaries.
"""

import math
from collections import deque

from stream_bandit.engine import Event, Rejection, Watermark

# `Watermark` bounds the outliers. This bounds the rejections and untimed events behind them.
_MAX_HELD_ITEMS = 50_000
# Only the time of a partition's watermark is stored. It resumes with this sample of dense traffic,
# since an empty sample would accept the outliers among the first events.
_RESTORED_SAMPLE_SIZE = 100
_RESTORED_SAMPLE_SECONDS = 10.0


class MergeTimeAssigner:
    def __init__(self, stored_time: float = 0.0) -> None:
        self.watermark = Watermark()
        if stored_time:
            self.watermark = Watermark(
                time=stored_time,
                confirming_event_count=_RESTORED_SAMPLE_SIZE,
                sample_start_time=stored_time - _RESTORED_SAMPLE_SECONDS,
            )
        self._held_items: deque[Event | Rejection] = deque()  # The first one is an outlier.
        self._held_outlier_count = 0

    @property
    def held_offset(self) -> int | None:
        """The offset of the first held item, or None if no item is held."""
        first_item = self._held_items[0] if self._held_items else None
        return first_item.position if type(first_item) is Event else None

    def add_items(self, items: list[Event | Rejection]) -> list[Event | Rejection]:
        """Return the items that are no longer held, in offset order."""
        ready_items: list[Event | Rejection] = []
        watermark = self.watermark
        observe_timestamp = watermark.observe_timestamp
        held_items = self._held_items
        for item in items:
            previous_time = watermark.time
            if type(item) is Event:
                if item.ts is not None:
                    observe_timestamp(item.ts)
                item.merge_time = watermark.time
            if not held_items and not watermark.outlier_timestamps:
                ready_items.append(item)
                continue
            held_items.append(item)
            self._held_outlier_count += _get_timestamp(item) is not None
            undecided_count = len(watermark.outlier_timestamps)
            ready_items += self._pop_items(undecided_count, previous_time, watermark.time)
            if len(held_items) > _MAX_HELD_ITEMS:
                ready_items += self.release_held_items()
        return ready_items

    def release_held_items(self) -> list[Event | Rejection]:
        """Return all held items, merged at their own timestamps. The watermark does not move."""
        return self._pop_items(0, self.watermark.time, math.inf)

    def _pop_items(
        self, undecided_count: int, merge_time: float, max_time: float
    ) -> list[Event | Rejection]:
        """Remove the items that precede the last `undecided_count` outliers.

        Their merge times start at `merge_time`, and follow the timestamps up to `max_time`.
        """
        items = []
        while self._held_items:
            ts = _get_timestamp(self._held_items[0])
            if ts is not None:
                if self._held_outlier_count <= undecided_count:
                    break
                self._held_outlier_count -= 1
                if merge_time < ts <= max_time:
                    merge_time = ts
            item = self._held_items.popleft()
            if type(item) is Event:
                item.merge_time = merge_time
            items.append(item)
        return items


def _get_timestamp(item: Event | Rejection) -> float | None:
    return item.ts if type(item) is Event else None
