"""Reads events from a file or pipe, and detects whether it is JSON Lines or CSV."""

import codecs
import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from stream_bandit.engine import Event, RejectedEventError, Rejection, RejectionReason
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats import preflight
from stream_bandit_connectors.formats.csv_decoder import CsvDecoder, split_header
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.formats.field_mapping import describe_names
from stream_bandit_connectors.formats.line_buffer import LineBuffer
from stream_bandit_connectors.settings import Settings

MAX_LINES_ABOVE_HEADER = 100
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_LINE_TERMINATORS = (b"\n", b"\r")
# A file that has not been modified for this long is assumed to be complete.
_WRITER_IDLE_TIMEOUT_SECONDS = 60.0
logger = logging.getLogger(__name__)


@contextlib.contextmanager
def open_log(path: str, settings: Settings, decoder: Decoder | None = None) -> Iterator[LogReader]:
    """Open the file at `path`, or standard input if that is "-"."""
    if path == "-":
        if sys.stdin is None:
            raise ServiceError("cannot read standard input: it is closed")
        yield LogReader(LineBuffer(sys.stdin.buffer, "stdin"), settings, decoder)
        return
    try:
        stream = open(path, "rb")  # noqa: SIM115 - `except` must not catch the caller's errors.
    except OSError as error:
        raise ServiceError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        display_name = path.encode(errors="replace").decode()
        yield LogReader(LineBuffer(stream, display_name), settings, decoder)


class LogReader:
    """Iterate over it for all events and rejections, or call `read_batch` until `is_exhausted`."""

    def __init__(
        self, buffer: LineBuffer, settings: Settings, decoder: Decoder | None = None
    ) -> None:
        self.buffer = buffer
        # Whether to leave a partially written last line unconsumed, for a later run to read.
        self.defers_incomplete_line = False
        self._decoder = decoder or Decoder(settings)
        self._is_json = buffer.name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
        self._csv_decoder: CsvDecoder | None = None
        self._uses_arrival_time = buffer.is_pipe  # As the default for an event's timestamp.
        self._source = f"{buffer.name}:"
        self._has_run_preflight = False
        while not buffer.is_pipe and not self._is_format_known and not buffer.is_at_eof:
            buffer.read_lines(timeout=0)
            self._detect_format()

    def __iter__(self) -> Iterator[Event | Rejection]:
        while not self.is_exhausted:
            yield from self.read_batch(timeout=1.0) or ()

    @property
    def is_exhausted(self) -> bool:
        return self.buffer.is_at_eof and not self.buffer.pending_lines

    def read_batch(self, timeout: float) -> list[Event | Rejection] | None:
        """Return the next events and rejections in input order, or None if `timeout` expires."""
        buffer = self.buffer
        has_input = buffer.read_lines(timeout)
        if not has_input and not (self._csv_decoder and self._csv_decoder.has_timed_out):
            return None
        if not self._is_format_known:
            self._detect_format()
        if not self._is_format_known:
            return []
        remainder_rejections = self._reject_line_remainder()
        first_line_number = buffer.consumed_prefix.line_count + 1
        arrival_time = time.time() if self._uses_arrival_time else None
        items, line_count = self._decode_pending_lines(first_line_number, arrival_time)
        last_line_number = first_line_number + line_count - 1
        if self.defers_incomplete_line and self._is_last_line_incomplete(items, last_line_number):
            logger.warning(
                "%s%d may be incomplete, so it is left for a later run; a line break completes it",
                self._source,
                last_line_number,
            )
            del items[-1]
            del buffer.pending_lines[-1]
            line_count -= 1
        buffer.consume_lines(line_count)
        if self._uses_arrival_time:
            self._stop_arrival_time_at_first_timestamp(items, arrival_time)
        if items and not self._has_run_preflight:
            self._run_preflight_checks(items, first_line_number)
        return remainder_rejections + items

    @property
    def _is_format_known(self) -> bool:
        return self._is_json or self._csv_decoder is not None

    def _decode_pending_lines(
        self, first_line_number: int, default_ts: float | None
    ) -> tuple[list[Event | Rejection], int]:
        """Return the events and rejections, and the number of lines that they cover."""
        lines = self.buffer.pending_lines
        if self._csv_decoder is None:
            return self._decode_json_lines(lines, first_line_number, default_ts), len(lines)
        return self._csv_decoder.decode_lines(
            lines,
            self._source,
            first_line_number,
            default_ts,
            can_read_more=self.buffer.can_read_more,
        )

    def _decode_json_lines(
        self, lines: list[bytes], first_line_number: int, default_ts: float | None
    ) -> list[Event | Rejection]:
        items: list[Event | Rejection] = []
        decode_json = self._decoder.decode_json
        source = self._source
        if first_line_number == 1 and lines:
            lines = [lines[0].removeprefix(codecs.BOM_UTF8), *lines[1:]]
        for line_number, line in enumerate(lines, first_line_number):
            try:
                items.append(decode_json(line, source, line_number, None, default_ts))
            except RejectedEventError as error:
                if line.strip():
                    items.append(error.reject_payload(source, line_number, line))
        return items

    def _reject_line_remainder(self) -> list[Event | Rejection]:
        """Reject text that was appended to an unterminated line after an earlier run read it."""
        buffer = self.buffer
        if not buffer.pending_lines or buffer.last_skipped_byte in (b"", *_LINE_TERMINATORS):
            return []
        if self._is_json and buffer.pending_lines[0].lstrip().startswith(b"{"):
            return []  # The appended text is a new event.
        remainder = buffer.consume_line_remainder()
        if not remainder.strip():
            return []
        error = RejectedEventError(
            RejectionReason.MALFORMED, "an earlier run used this line before this part was written"
        )
        return [error.reject_payload(self._source, buffer.consumed_prefix.line_count, remainder)]

    def _is_last_line_incomplete(
        self, items: list[Event | Rejection], last_line_number: int
    ) -> bool:
        """Whether `items[-1]` is from an unterminated last line that may still be being written."""
        buffer = self.buffer
        if not items or not buffer.is_at_eof:
            return False
        last_item = items[-1]
        last_line = buffer.pending_lines[-1]
        if last_line.endswith(_LINE_TERMINATORS):
            return False
        if isinstance(last_item, Rejection):
            return last_item.source == f"{self._source}{last_line_number}"
        if self._csv_decoder is None or last_item.position != last_line_number:
            return False
        # A partial CSV row can be valid, and a complete file may also lack its last terminator.
        # So require evidence: the previous run ended on a terminator, or the row lacks cells.
        return (
            buffer.last_skipped_byte in _LINE_TERMINATORS
            or self._csv_decoder.has_missing_cells(last_line)
        ) and buffer.seconds_since_modified < _WRITER_IDLE_TIMEOUT_SECONDS

    def _stop_arrival_time_at_first_timestamp(
        self, items: list[Event | Rejection], arrival_time: float | None
    ) -> None:
        """After an event with a time field, use no arrival times: the two clocks may differ."""
        for item in items:
            if not isinstance(item, Event):
                continue
            if item.ts is not arrival_time:  # By identity: a parsed timestamp is a new object.
                self._uses_arrival_time = False
            elif not self._uses_arrival_time:
                item.ts = None

    def _run_preflight_checks(self, items: list[Event | Rejection], first_line_number: int) -> None:
        self._has_run_preflight = True
        events = [item for item in items if isinstance(item, Event)]
        is_csv = self._csv_decoder is not None
        preflight.check_field_names(self._decoder, self.buffer, is_csv=is_csv)
        if is_csv and first_line_number <= MAX_LINES_ABOVE_HEADER + 1:
            preflight.check_first_timestamp(events)
        if not self.buffer.is_pipe:
            preflight.check_timestamp_order(events, self.buffer.name)

    def _detect_format(self) -> None:
        """Search the pending lines for a JSON object or a CSV header, and consume the header."""
        buffer = self.buffer
        lines = buffer.pending_lines[:MAX_LINES_ABOVE_HEADER]
        widest_row: list[str] = []  # The most likely header, for the error message.
        for line_number, line in enumerate(lines, 1):
            if line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
                self._is_json = True
                return
            for delimiter, columns in split_header(line):
                if self._is_header(columns, line_number):
                    self._csv_decoder = CsvDecoder(
                        self._decoder, delimiter, columns, is_pipe=buffer.is_pipe
                    )
                    buffer.consume_lines(line_number)
                    return
                widest_row = max(widest_row, [column for column in columns if column], key=len)
        if buffer.is_at_eof and not widest_row:
            self._is_json = True  # An empty file has no events in either format.
        elif not buffer.can_read_more or len(lines) == MAX_LINES_ABOVE_HEADER:
            raise self._build_format_error(lines, widest_row)

    def _is_header(self, columns: list[str], line_number: int) -> bool:
        """Whether `columns` has the required fields of a reward or of a request."""
        try:
            roles = self._decoder.field_mapping.match_names(columns).keys()
        except RejectedEventError as error:
            raise ServiceError(f"{self._source}{line_number}: column {error.detail}") from None
        return roles >= {"reward", "arm"} or roles >= {"reward", "id"} or roles >= {"type", "id"}

    def _build_format_error(self, lines: list[bytes], columns: list[str]) -> ServiceError:
        name = self.buffer.name
        if any(b"\0" in line for line in lines):
            return ServiceError(f"{name} is binary data or UTF-16, not JSON Lines or CSV in UTF-8")
        paths = self._decoder.field_mapping.paths
        return ServiceError(
            f"{name} is neither JSON Lines nor CSV with the columns {paths['reward']!r} "
            f"and {paths['arm']!r} or {paths['id']!r}; {describe_names(columns)}. "
            "Name the columns with --reward-field and --arm-field."
        )
