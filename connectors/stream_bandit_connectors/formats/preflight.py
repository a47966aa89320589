"""Checks the first batch of a log for problems that would affect all of its events."""

import contextlib
import itertools
import logging

from stream_bandit.engine import Event, RejectedEventError
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.formats.line_buffer import LineBuffer

# Numeric encodings of the dates from 2000 to 2099, which are also valid epoch seconds.
_NUMERIC_DATE_RANGES = {
    "a spreadsheet's day number": range(36_526, 73_051),
    "a date without dashes": range(2000_01_01, 2100_00_00),
}
_MAX_SAMPLED_LINES = 100
# A log is in reverse order if its timestamps decrease this often, and this many times as often as
# they increase.
_MIN_DECREASE_COUNT = 20
_MIN_DECREASE_RATIO = 10
logger = logging.getLogger(__name__)


def check_field_names(decoder: Decoder, buffer: LineBuffer, *, is_csv: bool) -> None:
    """Raise if a field setting matches no field. Only warn for a JSON pipe, where it still may."""
    if not is_csv and not buffer.is_pipe:
        # An optional field may first occur later in the file. Decoding that line marks it as seen.
        for path in decoder.field_mapping.unseen_paths:
            lines = buffer.find_lines_with_key(path.rpartition(".")[2])
            for line in itertools.islice(lines, _MAX_SAMPLED_LINES):
                with contextlib.suppress(RejectedEventError):
                    decoder.decode_json(line, source="", position=0, key=None, default_ts=None)
    if message := decoder.describe_unseen_field():
        if is_csv or not buffer.is_pipe:
            raise ServiceError(f"{buffer.name}: {message}")
        logger.warning("%s", message)


def check_first_timestamp(events: list[Event]) -> None:
    """Raise if the first timestamp could be a numeric date.

    Later ones are not checked, because a log that counts seconds from 0 reaches the same values.
    """
    event = next((event for event in events if event.ts is not None), None)
    if event is None:
        return
    for description, date_range in _NUMERIC_DATE_RANGES.items():
        if int(event.ts or 0) in date_range:
            raise ServiceError(
                f"{event.source}{event.position}: time {event.ts} could be seconds or "
                f"{description}. Write times in ISO 8601, or set --time-field to -"
            )


def check_timestamp_order(events: list[Event], input_name: str) -> None:
    """Raise if `events` are in reverse chronological order."""
    pairs = list(itertools.pairwise(event.ts for event in events if event.ts is not None))
    decrease_count = sum(current < previous for previous, current in pairs)
    increase_count = sum(current > previous for previous, current in pairs)
    if decrease_count >= max(_MIN_DECREASE_COUNT, _MIN_DECREASE_RATIO * increase_count):
        raise ServiceError(
            f"{input_name} has its newest events first, so every change would be read backwards. "
            "Sort it oldest first, or set --time-field to -"
        )
