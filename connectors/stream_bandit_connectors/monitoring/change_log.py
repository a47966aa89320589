"""The latest changes of all bandits, for the live page."""

from collections import deque
from collections.abc import Sequence

import msgspec

from stream_bandit.engine import BanditStats, Change
from stream_bandit_connectors.monitoring.counter_table import StatsSource

MAX_CHANGE_COUNT = 100


class ChangeLogEntry(msgspec.Struct, frozen=True):
    bandit: str
    change: Change
    time: float | None  # None for an old change in restored state.


class ChangeLog:
    def __init__(self) -> None:
        self.entries: deque[ChangeLogEntry] = deque(maxlen=MAX_CHANGE_COUNT)  # Oldest first.

    def add_new_changes(self, stats: BanditStats, previous_episode: int, now: float) -> None:
        for change in stats.recent_changes:
            if change.episode > previous_episode:
                self.entries.append(ChangeLogEntry(stats.name, change, now))

    def add_restored_changes(self, stats: BanditStats) -> None:
        """Insert the bandit's earlier changes at the start, while the log has capacity."""
        logged = {entry.change for entry in self.entries if entry.bandit == stats.name}
        for change in reversed(stats.recent_changes):
            if change not in logged and len(self.entries) < MAX_CHANGE_COUNT:
                time = stats.episode_start if change.episode == stats.episode else None
                self.entries.appendleft(ChangeLogEntry(stats.name, change, time))

    def retain_sources(self, sources: Sequence[StatsSource]) -> None:
        """Remove the changes of the bandits that are not in `sources`."""
        retained = [
            entry
            for entry in self.entries
            if any(entry.bandit in source.bandit_names for source in sources)
        ]
        self.entries = deque(retained, MAX_CHANGE_COUNT)
