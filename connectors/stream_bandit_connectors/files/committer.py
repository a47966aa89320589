"""Commits a file run's state atomically with its positions in the input and the output."""

import logging
import os
import time

from stream_bandit.engine import Shard
from stream_bandit_connectors.files.output import OutputFile, OutputPosition
from stream_bandit_connectors.files.rotation import is_rotated_from
from stream_bandit_connectors.files.source_position import (
    InputPosition,
    dump_source_position,
    load_source_position,
)
from stream_bandit_connectors.files.store import SqliteStore
from stream_bandit_connectors.formats.line_buffer import FilePrefix, LineBuffer
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings

MAX_TRACKED_INPUTS = 1000
logger = logging.getLogger(__name__)


class Committer:
    def __init__(
        self,
        store: SqliteStore,
        settings: Settings,
        input_buffer: LineBuffer,
        output: OutputFile,
        monitor: Monitor,
    ) -> None:
        """Restore the shard, and move `input_buffer` and `output` to their committed positions."""
        self._store = store
        self._input_buffer = input_buffer
        self._output = output
        self._monitor = monitor

        start_time = time.monotonic()
        self.shard = Shard(settings) if len(store) == 0 else Shard.restore(store, settings)
        monitor.observe_restore(time.monotonic() - start_time)

        # `_input_positions` is ordered from the least to the most recently read file.
        self._input_positions, output_position = load_source_position(self.shard.source_position)
        if self.shard.source_position is None:
            output.clear_file()
        elif output_position is not None:
            output.truncate_to(output_position)
        self._current_input: InputPosition | None = None  # None for a pipe or standard input.
        if settings.input not in (None, "-") and not input_buffer.is_pipe:
            self._resume_input(str(settings.input))
        if self.shard.needs_checkpoint:
            self._write_checkpoint()
        self.commit()

        self._initial_prefix = input_buffer.consumed_prefix
        self._initial_output_position = output.sync_file()
        self._initial_rejected_counts = self.shard.get_stats().rejected_counts

    def commit(self, *, is_final: bool = False) -> None:
        """Sync the output, then store the state, so that a crash cannot lose committed output.

        The final commit stores no output position, so the next run does not truncate the output.
        """
        start_time = time.monotonic()
        output_position = self._output.sync_file()
        self._write_commit(
            self._input_buffer.consumed_prefix, None if is_final else output_position
        )
        self._monitor.observe_commit(time.monotonic() - start_time)
        if self.shard.needs_checkpoint or (is_final and self.shard.has_journal):
            self._write_checkpoint()

    def rollback(self) -> None:
        """Commit this run's initial positions, so that the next run reads the same input again.

        Bandits are not rolled back, so the run must have accepted no event.
        """
        self.shard.reset_rejected_counts(self._initial_rejected_counts)
        self._write_commit(self._initial_prefix, self._initial_output_position)

    def _write_commit(self, prefix: FilePrefix, output_position: OutputPosition | None) -> None:
        if self._current_input is not None:
            self._current_input.prefix = prefix
        source_position = dump_source_position(self._input_positions, output_position)
        self._store.apply_writes(self.shard.build_commit(source_position))

    def _write_checkpoint(self) -> None:
        for writes in self.shard.build_checkpoint():
            self._store.apply_writes(writes)

    def _resume_input(self, input_path: str) -> None:
        """Skip the prefix of `input_path` that earlier runs processed, and track the file."""
        real_path = os.fsencode(os.path.realpath(input_path))
        inode = os.stat(input_path).st_ino
        resume_position = self._find_resume_position(real_path, inode)
        if resume_position is not None:
            self._input_buffer.skip_prefix(resume_position.prefix)
        elif any(position.path == real_path for position in self._input_positions):
            logger.warning(
                "%s differs from the file read before, so it is read from its start", input_path
            )
        other_positions = [
            position for position in self._input_positions if position is not resume_position
        ]
        self._current_input = InputPosition(real_path, inode, self._input_buffer.consumed_prefix)
        self._input_positions = [*other_positions, self._current_input][-MAX_TRACKED_INPUTS:]

    def _find_resume_position(self, path: bytes, inode: int) -> InputPosition | None:
        """Find the input's stored position. Prefer the longest prefix, then the most recent."""
        matching_prefixes = self._input_buffer.find_matching_prefixes(
            position.prefix for position in self._input_positions
        )
        candidates = [
            position
            for position in reversed(self._input_positions)
            if position.prefix in matching_prefixes
        ]
        for position in sorted(candidates, key=lambda position: -position.prefix.size):
            is_same_file = position.path == path or position.inode == inode
            if is_same_file or is_rotated_from(path, position.path, position.prefix):
                return position
        return None
