"""The rows of a benchmark's Markdown table, and the timing function that fills them."""

import time
from collections.abc import Callable
from typing import NamedTuple

HEADER = "| What | Ours | Peer | Theirs | Ratio | Target | Note |\n" + "|---" * 7 + "|"


class Row(NamedTuple):
    """Both costs are in `unit`, and lower is better."""

    description: str
    our_cost: float
    peer_name: str
    peer_cost: float
    unit: str
    min_ratio: float | None = None  # The target for `peer_cost / our_cost`.
    note: str = ""

    def __str__(self) -> str:
        ratio = self.peer_cost / self.our_cost
        target = "" if self.min_ratio is None else f"{self.min_ratio:g}×"
        if self.min_ratio is not None and ratio < self.min_ratio:
            target += " MISSED"
        cells = (
            self.description,
            self._format_cost(self.our_cost),
            self.peer_name,
            self._format_cost(self.peer_cost),
            f"{ratio:.3g}×",
            target,
            self.note,
        )
        return f"| {' | '.join(cells)} |"

    def _format_cost(self, cost: float) -> str:
        return f"{float(f'{cost:.3g}'):,g} {self.unit}"


def measure_min_seconds(*actions: Callable[[], object], repeat_count: int = 5) -> list[float]:
    """Return each action's minimum time. Runs are interleaved, so that noise affects all alike."""
    min_seconds = [float("inf")] * len(actions)
    for _ in range(repeat_count):
        for index, action in enumerate(actions):
            start_time = time.perf_counter()
            action()
            min_seconds[index] = min(min_seconds[index], time.perf_counter() - start_time)
    return min_seconds
