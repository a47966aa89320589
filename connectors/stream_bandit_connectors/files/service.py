"""Runs the engine over a file or pipe."""

import contextlib
import threading
import time

from stream_bandit.engine import Engine, Event, EventKind, Output, Rejection
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files.committer import Committer
from stream_bandit_connectors.files.output import OutputFile, open_output
from stream_bandit_connectors.files.store import open_store
from stream_bandit_connectors.formats.line_buffer import LineBuffer
from stream_bandit_connectors.formats.log_reader import LogReader, open_log
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.settings import Settings
from stream_bandit_connectors.summary import RunSummary

_READ_TIMEOUT_SECONDS = 0.25


def run_file(
    path: str, settings: Settings, monitor: Monitor, stop_event: threading.Event
) -> RunSummary:
    """Process the input at `path` until it ends or `stop_event` is set."""
    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(open_log(path, settings))
        store = stack.enter_context(open_store(settings.state)) if settings.state else None
        output = stack.enter_context(open_output(settings.output))
        _check_output_is_not_piped_to_input(reader.buffer, output)
        if store is None:
            committer = None
            engine = Engine(settings)
            output.clear_file()
        else:
            committer = Committer(store, settings, reader.buffer, output, monitor)
            engine = committer.shard
            reader.defers_incomplete_line = not reader.buffer.is_pipe
        runner = _FileRunner(settings, reader, engine, output, committer, monitor)
        monitor.is_ready = True
        while not reader.is_exhausted and not stop_event.is_set():
            runner.process_next_batch()
        runner.finish_run()
        return runner.summary


class _FileRunner:
    """Moves batches from `reader` through `engine` to `output`. Only --state has a `committer`."""

    def __init__(
        self,
        settings: Settings,
        reader: LogReader,
        engine: Engine,
        output: OutputFile,
        committer: Committer | None,
        monitor: Monitor,
    ) -> None:
        self.summary = RunSummary(engine)
        self._settings = settings
        self._reader = reader
        self._engine = engine
        self._output = output
        self._committer = committer
        self._monitor = monitor
        self._next_commit_time = 0.0

    def process_next_batch(self) -> None:
        items = self._read_batch()
        self._emit_outputs(self._engine.process_decoded(items))
        if items and self._committer is not None:
            if not self._is_commit_due():
                return  # Statistics are published only for committed state.
            self._committer.commit()
            self._next_commit_time = time.monotonic() + self._settings.commit_interval
        if self._settings.port is not None:
            self._monitor.publish_stats([self._engine])

    def finish_run(self) -> None:
        """Write the final commit, or roll back so the run can be repeated with other settings."""
        if self._committer is None:
            return
        if self.summary.has_config_error and not self._reader.buffer.is_pipe:
            self._committer.rollback()
            return
        events = [Event(EventKind.PAUSE, ts=time.time())] if self._reader.is_exhausted else []
        self._emit_outputs(self._engine.process_batch(events))
        self._committer.commit(is_final=True)

    def _read_batch(self) -> list[Event | Rejection]:
        """Return the next decoded items, with an `IDLE` or `END` event where one applies."""
        items = self._reader.read_batch(_READ_TIMEOUT_SECONDS)
        if items is None:
            if not self._engine.has_pending_choices:
                return []
            items = [Event(EventKind.IDLE, ts=_READ_TIMEOUT_SECONDS)]
        if self._reader.is_exhausted and self._committer is None:
            items.append(Event(EventKind.END))
        return items

    def _emit_outputs(self, outputs: list[Output]) -> None:
        self._output.write_outputs(outputs)
        self.summary.count_outputs(outputs)

    def _is_commit_due(self) -> bool:
        # A pipe cannot be read again after a crash, so each of its batches is committed.
        return self._reader.buffer.is_pipe or time.monotonic() > self._next_commit_time


def _check_output_is_not_piped_to_input(input_buffer: LineBuffer, output: OutputFile) -> None:
    """In `cat FILE | run --input - --output FILE`, only the contents identify the input file."""
    if not (input_buffer.is_pipe and output.is_seekable):
        return
    if (block := input_buffer.peek_block(_READ_TIMEOUT_SECONDS)) and output.starts_with(block):
        raise ServiceError(
            f"{input_buffer.name} and --output begin with the same data, so the output would "
            "overwrite the input: write to a different file"
        )
