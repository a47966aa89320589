"""The engine's public class."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable
from types import MappingProxyType
from typing import Any

from stream_bandit.engine.events import Event, Output, Rejection
from stream_bandit.engine.processor import Processor
from stream_bandit.engine.settings import EngineSettings
from stream_bandit.engine.stats import BanditStats, EngineStats, read_policy_stats
from stream_bandit.policies.registry import load_learner_class
from stream_bandit.policies.service_entry_points import compile_service_kernels


class Engine:
    """Keeps one policy for each bandit key. It has no clock, does no I/O and is not thread-safe.

    The same events and settings give the same output, however they are batched. Time advances with
    the events' timestamps, and with the `EventKind` values that connectors send.
    """

    def __init__(self, settings: EngineSettings) -> None:
        self._processor = Processor(settings)
        self._rejected_counts: Counter[str] = Counter()

    def process_batch(self, events: list[Event]) -> list[Output]:
        outputs = self._processor.process_batch(events)
        self.count_rejections([output.reason for output in outputs if type(output) is Rejection])
        return outputs

    def process_decoded(self, items: list[Event | Rejection]) -> list[Output]:
        """Process a decoder's events, and pass its rejections to the output in the same order."""
        outputs: list[Output] = []
        for item_type, group in itertools.groupby(items, type):
            batch: list[Any] = list(group)
            if item_type is Rejection:
                self.count_rejections(rejection.reason for rejection in batch)
                outputs += batch
            else:
                outputs += self.process_batch(batch)
        return outputs

    def count_rejections(self, reasons: Iterable[str]) -> None:
        """Count a connector's rejections: one for each reason, or a mapping of reason to count."""
        self._rejected_counts.update(reasons)

    @property
    def bandit_names(self) -> Collection[str]:
        """A live, read-only view, in order of creation."""
        return self._processor.bandits.keys()

    @property
    def has_pending_choices(self) -> bool:
        """Whether an `IDLE` event could expire a choice, an early outcome or a bandit."""
        processor = self._processor
        has_idle_timers = processor.settings.bandit_ttl is not None and processor.bandits
        return bool(processor.join.pending_count or has_idle_timers)

    @property
    def expiry_limit(self) -> float:
        """The time of the last `HOLD` event, or infinity."""
        return self._processor.time.expiry_limit

    def get_stats(self) -> EngineStats:
        processor = self._processor
        return EngineStats(
            bandit_count=len(processor.bandits),
            accepted_count=processor.accepted_count,
            rejected_counts=MappingProxyType(dict(self._rejected_counts)),
            restored_unmatched_count=processor.join.restored_unmatched_count,
            open_choice_count=processor.join.pending_count - len(processor.join.early_outcomes),
            early_outcome_count=len(processor.join.early_outcomes),
            closed_early_count=processor.join.closed_early_count,
        )

    def get_bandit_stats(self, name: str) -> BanditStats:
        bandit = self._processor.bandits[name]
        return read_policy_stats(name, bandit.policy, bandit)

    def count_open_choices(self) -> Counter[tuple[str, str]]:
        """Count by bandit and arm. It takes time in proportion to the open choices."""
        return Counter(
            {
                (name, arm): count
                for name, bandit in self._processor.bandits.items()
                if bandit.pending is not None
                for arm, count in bandit.pending.count_open_choices().items()
            }
        )

    def pop_dirty_bandits(self) -> set[str]:
        """The names of the bandits that have changed or were deleted since the last call."""
        names = self._processor.dirty_bandits.copy()
        self._processor.dirty_bandits.clear()
        return names


def compile_kernels(settings: EngineSettings) -> None:
    """Compile the kernels of every policy in `settings`, or load them from the cache."""
    for name in {each.policy for each in (settings, *settings.bandits.values())}:
        compile_service_kernels(load_learner_class(name).rule)
