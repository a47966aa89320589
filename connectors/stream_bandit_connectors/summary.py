"""The summary line that a file run prints when it ends."""

from collections import Counter

from stream_bandit.engine import ChangeEvent, Choice, Engine, Output, Rejection, RejectionReason

# An event with one of these reasons reached the join, so it may have changed the engine's state.
_JOIN_REJECTION_REASONS = frozenset(
    {
        RejectionReason.DUPLICATE,
        RejectionReason.LATE,
        RejectionReason.CANCELLED,
        RejectionReason.UNMATCHED,
    }
)


class RunSummary:
    """The counts of one run. They exclude the counts that `engine` restored from earlier runs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._initial_stats = engine.get_stats()
        self._rejected_counts: Counter[str] = Counter()
        self._counts_by_output_type: Counter[type] = Counter()
        self.first_rejection: Rejection | None = None

    def count_outputs(self, outputs: list[Output]) -> None:
        self._counts_by_output_type.update(map(type, outputs))
        has_new_rejections = self._counts_by_output_type[Rejection] > self._rejected_counts.total()
        if has_new_rejections:
            rejections = [output for output in outputs if isinstance(output, Rejection)]
            self._rejected_counts.update(rejection.reason for rejection in rejections)
            self.first_rejection = self.first_rejection or rejections[0]

    @property
    def accepted_count(self) -> int:
        stats = self._engine.get_stats()
        # The engine counts a reward that precedes its request as accepted, and rejects it as
        # unmatched if the request never arrives. Subtract those that this run accepted.
        unmatched_count = (
            self._rejected_counts[RejectionReason.UNMATCHED] - stats.restored_unmatched_count
        )
        return stats.accepted_count - self._initial_stats.accepted_count - unmatched_count

    @property
    def has_only_rejections(self) -> bool:
        """Whether this run read at least one event, and rejected all that it read."""
        restored_unmatched_count = self._engine.get_stats().restored_unmatched_count
        return not self.accepted_count and self._rejected_counts.total() > restored_unmatched_count

    @property
    def has_config_error(self) -> bool:
        """Whether every event was rejected before the join, so other settings might accept it."""
        return self.has_only_rejections and _JOIN_REJECTION_REASONS.isdisjoint(
            self._rejected_counts
        )

    def __str__(self) -> str:
        stats = self._engine.get_stats()
        text = f"{self.accepted_count:,} accepted, {self._rejected_counts.total():,} rejected"
        if reason_counts := self._rejected_counts.most_common():
            text += f" ({', '.join(f'{count:,} {reason}' for reason, count in reason_counts)})"
        text += (
            f"; choices: {self._counts_by_output_type[Choice]:,}, "
            f"changes: {self._counts_by_output_type[ChangeEvent]:,}, "
            f"bandits: {stats.bandit_count:,}"
        )
        if stats.open_choice_count:
            text += f", open choices: {stats.open_choice_count:,}"
        if closed_early_count := stats.closed_early_count - self._initial_stats.closed_early_count:
            text += f", windows closed early by max-open-choices: {closed_early_count:,}"
        return text
