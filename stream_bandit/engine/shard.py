"""An engine that can be stored. Files and Kafka differ only in where its records go.

A commit stores a journal of the events since the last commit. Once replaying the journal would take
far longer than loading the state, a checkpoint replaces it. The cost per event thus stays constant,
however many bandits each commit changes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import msgspec

from stream_bandit.engine import checkpoint
from stream_bandit.engine.api import Engine
from stream_bandit.engine.events import Event, Output, from_stored_events, to_stored_events
from stream_bandit.engine.join_rules import RULES_VERSION
from stream_bandit.engine.merge_buffer import MergeBuffer
from stream_bandit.engine.reconfiguration import reconfigure_processor
from stream_bandit.engine.settings import EngineSettings
from stream_bandit.storage import codec, log, schema
from stream_bandit.storage.errors import DamagedStateError, StateError
from stream_bandit.storage.formats import MANIFEST

# Costs are in units of the time to replay one event. A checkpoint is due when the journal's cost
# exceeds the minimum plus the cost of each stored bandit and id.
_MIN_JOURNAL_COST = 200_000
_COST_PER_BANDIT = 30
_COST_PER_ID = 2
_COST_PER_COMMIT = 200


class Shard(Engine):
    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings)
        self.source_position: schema.SourcePosition | None = None  # Stored with each manifest.
        self._merge_buffer = MergeBuffer()
        self._log = log.LogWriter()
        self._requires_checkpoint = True  # Whether the stored log cannot be extended.
        self._journal_cost = 0
        self._start_journal()

    @classmethod
    def restore(
        cls,
        records: Mapping[bytes, bytes],
        settings: EngineSettings | None,
        on_entry: Callable[[], None] = lambda: None,
    ) -> Shard:
        """Load a shard under `settings`, or under its stored settings if that is None.

        `on_entry` is called for each log entry, to report progress.
        """
        manifest = log.read_manifest(records)
        shard = cls(settings or EngineSettings())
        if manifest.end_index > manifest.start_index:
            shard._load_entries(log.read_entries(records, manifest), on_entry)
            shard._requires_checkpoint = manifest.version != MANIFEST.version
        stored_settings = shard._processor.settings.extract_engine_settings()
        if settings is not None and settings.extract_engine_settings() != stored_settings:
            shard._processor = reconfigure_processor(shard._processor, settings)
            shard._requires_checkpoint = True
        for early_outcome in shard._processor.join.early_outcomes.values():
            early_outcome.is_restored = True
        shard.reset_rejected_counts(manifest.rejected_counts)
        shard.source_position = manifest.source_position
        shard._log = log.LogWriter(manifest, records)
        shard._start_journal()
        return shard

    def process_batch(self, events: list[Event], watermark: float | None = None) -> list[Output]:
        """With `watermark`, sort events by `merge_time` and buffer those that are later than it."""
        if events or self.has_buffered_events:
            batch = schema.JournalBatch(to_stored_events(events), watermark)
            self._journal.batches.append(msgspec.Raw(codec.encode_msgpack(batch)))  # type: ignore[arg-type]
        return self._apply_batch(events, watermark)

    @property
    def has_buffered_events(self) -> bool:
        return bool(self._merge_buffer.sorted_runs)

    def has_due_events(self, watermark: float) -> bool:
        return self._merge_buffer.has_due_events(watermark)

    def reset_rejected_counts(self, counts: Mapping[str, int]) -> None:
        """Replace the counts by reason, after a restore or a connector's rollback."""
        self._rejected_counts = Counter(counts)

    @property
    def has_journal(self) -> bool:
        return self._journal_cost > 0

    @property
    def needs_checkpoint(self) -> bool:
        processor = self._processor
        join = processor.join
        id_count = join.pending_count + len(join.finished_ids) + len(self._merge_buffer)
        state_cost = _COST_PER_BANDIT * len(processor.bandits) + _COST_PER_ID * id_count
        return self._requires_checkpoint or self._journal_cost > _MIN_JOURNAL_COST + state_cost

    def build_commit(self, source_position: schema.SourcePosition | None) -> log.Writes:
        """Return the writes that store all processed events. If they fail, restore the shard."""
        if self._requires_checkpoint:
            raise RuntimeError("the shard must store a checkpoint before its first commit")
        writes: log.Writes = []
        if self._journal.batches:
            writes = self._log.append_entry(self._journal)
            self._journal_cost += _COST_PER_COMMIT
            self._start_journal()
        self.source_position = source_position
        return writes + self._log.write_manifest(self._rejected_counts, source_position)

    def build_checkpoint(self) -> Iterator[log.Writes]:
        """Yield transactions that replace the log. Process no event until the last is stored."""
        if self._journal.batches:
            raise RuntimeError("a checkpoint must follow a commit")
        self._journal_cost = 0
        self._requires_checkpoint = False
        yield from self._log.replace_entries(
            self._dump_entries(), self._rejected_counts, self.source_position
        )

    def _start_journal(self) -> None:
        self._journal = schema.Journal([], [], RULES_VERSION)
        self._processor.allocator.chosen_arms = self._journal.chosen_arms

    def _apply_batch(self, events: list[Event], watermark: float | None) -> list[Output]:
        self._journal_cost += len(events)
        if watermark is not None:
            events = self._merge_buffer.merge_events(events, watermark)
        return super().process_batch(events)

    def _dump_entries(self) -> Iterator[schema.LogEntry]:
        yield checkpoint.dump_header(self._processor)
        yield from checkpoint.dump_bandits(self._processor)
        yield from checkpoint.dump_early_outcomes(self._processor)
        yield from checkpoint.dump_finished_ids(self._processor)
        for run in self._merge_buffer.sorted_runs:
            yield schema.BufferedEvents(to_stored_events(run))

    def _load_entries(
        self, entries: Iterator[schema.LogEntry], on_entry: Callable[[], None]
    ) -> None:
        header = next(entries)
        if not isinstance(header, schema.CheckpointHeader):
            raise DamagedStateError("it does not begin with a checkpoint")
        try:
            self._processor = checkpoint.load_header(header, checkpoint.load_settings(header))
        except ValueError as error:
            raise StateError(
                f"the stored settings are invalid: {error}. If a newer release wrote them, upgrade "
                "stream-bandit"
            ) from None
        has_journal = False
        for entry in entries:
            on_entry()
            match entry:
                case schema.CheckpointHeader():
                    raise DamagedStateError("it holds two checkpoints")
                case schema.Journal(batches, chosen_arms, rules_version):
                    if not has_journal:
                        checkpoint.finish_loading(self._processor)
                    has_journal = True
                    with self._processor.replay_journal(chosen_arms, rules_version):
                        for batch in batches:
                            self._apply_batch(from_stored_events(batch.events), batch.watermark)
                    self._journal_cost += _COST_PER_COMMIT
                case schema.BufferedEvents(events):
                    self._merge_buffer.sorted_runs.append(from_stored_events(events))
                case _:
                    checkpoint.load_chunk(self._processor, entry)
        if not has_journal:
            checkpoint.finish_loading(self._processor)
