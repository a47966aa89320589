"""Splits a CSV header into columns, and decodes the rows below it into events."""

import csv
import itertools
import operator
import time
from collections.abc import Iterator

from stream_bandit.engine import (
    MAX_PAYLOAD_BYTES,
    Event,
    RejectedEventError,
    Rejection,
    RejectionReason,
)
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.formats.event_limits import MAX_EVENT_BYTES, check_event_size

_DELIMITERS = ",;\t|"
# How much to buffer for a row with an unclosed quote. It exceeds MAX_EVENT_BYTES, so that the lines
# of an oversized cell are rejected together and not decoded as rows.
_MAX_INCOMPLETE_ROW_BYTES = 4 * MAX_EVENT_BYTES
# On a pipe, an unclosed quote delays all later rows. A timeout starts once its row is this long.
_MIN_LINES_FOR_TIMEOUT = 100
_INCOMPLETE_ROW_TIMEOUT_SECONDS = 2.0

csv.field_size_limit(max(csv.field_size_limit(), 2 * _MAX_INCOMPLETE_ROW_BYTES))


def split_header(line: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield each supported delimiter, with the columns into which it splits `line`."""
    text = line[:MAX_EVENT_BYTES].decode("utf-8-sig", errors="replace").rstrip("\r\n")
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        yield delimiter, [cell.strip() for cell in cells]


class CsvDecoder:
    def __init__(
        self, decoder: Decoder, delimiter: str, columns: list[str], *, is_pipe: bool
    ) -> None:
        self._decoder = decoder
        self._delimiter = delimiter
        self._columns = columns
        self._is_pipe = is_pipe
        self._incomplete_row_deadline: float | None = None
        columns_by_role = decoder.field_mapping.match_names(columns)
        decoder.field_mapping.mark_seen(columns, columns_by_role)
        # A role without a column reads the None that `_decode_row` appends to each row.
        cell_indexes = [
            columns.index(columns_by_role[role]) if role in columns_by_role else len(columns)
            for role in decoder.roles
        ]
        self._get_fields = operator.itemgetter(*cell_indexes)

    @property
    def has_timed_out(self) -> bool:
        """Whether the next `decode_lines` will reject the row that has an unclosed quote."""
        deadline = self._incomplete_row_deadline
        return deadline is not None and time.monotonic() > deadline

    def decode_lines(
        self,
        lines: list[bytes],
        source: str,
        first_line_number: int,
        default_ts: float | None,
        *,
        can_read_more: bool,
    ) -> tuple[list[Event | Rejection], int]:
        """Return the events and rejections in `lines`, and the number of lines consumed.

        If `can_read_more`, a last row with an unclosed quote may be left for the next call.
        """
        texts = [line.decode(errors="replace") for line in lines]
        items: list[Event | Rejection] = []
        row_start = 0  # An index into `lines`, like `row_end` and `reader_start`.
        while row_start < len(lines):  # Each CSV syntax error needs a new reader.
            reader_start = row_start
            reader = csv.reader(
                itertools.islice(texts, reader_start, None),
                delimiter=self._delimiter,
                skipinitialspace=True,
                strict=True,
            )
            try:
                for row in reader:
                    row_end = reader_start + reader.line_num
                    line_number = first_line_number + row_start
                    if row_end == row_start + 1:
                        payload = lines[row_start]
                    else:
                        payload = b"".join(lines[row_start:row_end])
                    try:
                        if event := self._decode_row(row, payload, source, line_number, default_ts):
                            items.append(event)
                    except RejectedEventError as error:
                        items.append(error.reject_payload(source, line_number, payload))
                    row_start = row_end
                    self._incomplete_row_deadline = None
            except csv.Error as error:
                is_at_last_line = reader_start + reader.line_num == len(lines)
                is_incomplete = is_at_last_line and "end of data" in str(error)
                if is_incomplete and can_read_more and self._defer_row(lines[row_start:]):
                    break
                # Reject only the row's first line, so that an unmatched quote affects no other row.
                line = lines[row_start]
                line_number = first_line_number + row_start
                items.append(_convert_error(error, line).reject_payload(source, line_number, line))
                row_start += 1
                self._incomplete_row_deadline = None
        return items, row_start

    def has_missing_cells(self, line: bytes) -> bool:
        return line.count(self._delimiter.encode()) < len(self._columns) - 1

    def _defer_row(self, row_lines: list[bytes]) -> bool:
        """Start an incomplete row's timeout if it is due. Return whether the row may still wait."""
        needs_timeout = self._is_pipe and len(row_lines) >= _MIN_LINES_FOR_TIMEOUT
        if needs_timeout and self._incomplete_row_deadline is None:
            self._incomplete_row_deadline = time.monotonic() + _INCOMPLETE_ROW_TIMEOUT_SECONDS
        return not self.has_timed_out and sum(map(len, row_lines)) <= _MAX_INCOMPLETE_ROW_BYTES

    def _decode_row(
        self,
        row: list[str],
        payload: bytes,
        source: str,
        line_number: int,
        default_ts: float | None,
    ) -> Event | None:
        """Return None for an empty row or a repeated header."""
        cells: list[str | None] = [cell.strip() or None for cell in row]
        column_count = len(self._columns)
        if not any(cells) or cells == self._columns:
            return None
        if len(payload) > MAX_EVENT_BYTES:
            check_event_size(payload)
        if len(cells) > column_count and any(cells[column_count:]):
            raise RejectedEventError(
                RejectionReason.MALFORMED,
                f"the row has {len(cells)} cells and the header {column_count}",
            )
        cells += [None] * (column_count + 1 - len(cells))
        fields = self._get_fields(cells)
        # `decode_lines` replaced invalid UTF-8 with U+FFFD. Unused columns may contain it.
        if not payload.isascii() and any("\ufffd" in field for field in fields if field):
            raise RejectedEventError(
                RejectionReason.MALFORMED, "the row is not UTF-8 text: save the file as UTF-8"
            )
        payload = payload[:MAX_PAYLOAD_BYTES]
        return self._decoder.decode_fields(
            fields, self._columns, payload, source, line_number, None, default_ts
        )


def _convert_error(error: csv.Error, line: bytes) -> RejectedEventError:
    try:
        check_event_size(line)  # An oversized line arrives truncated, possibly inside a quote.
    except RejectedEventError as size_error:
        return size_error
    return RejectedEventError(RejectionReason.MALFORMED, f"the row is not valid CSV: {error}")
