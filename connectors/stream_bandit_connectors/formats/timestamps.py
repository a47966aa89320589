"""Parses timestamps: epoch numbers, ISO 8601, and the other formats in docs/events.md.

`field` is the field's name, for error messages. `date_order` is the setting of that name.
"""

import re
from datetime import UTC, datetime
from typing import Any

from stream_bandit_connectors.formats.time_zones import split_time_zone
from stream_bandit_connectors.formats.values import build_field_error

# An epoch time at or above this (the year 5138) is in milliseconds or a finer unit.
MAX_EPOCH_SECONDS = 1e11

_MAX_TIMESTAMP_LENGTH = 200
_YEAR_FIRST_PATTERN = re.compile(r"\d{4}\D")
_ACCESS_LOG_PATTERN = re.compile(r"^\[?(\d\d/\w{3}/\d{4}):(.*?)\]?$")  # [05/Jan/2027:10:00:00 Z]
# dateutil copies missing components from a default. These differ in year, month and day.
_DEFAULT_DATES = (datetime(2001, 1, 1), datetime(2003, 3, 3))


def parse_timestamp(value: Any, field: str, date_order: str | None) -> float | None:
    """Return epoch seconds, or None for an empty value. A time without a zone is in UTC."""
    if type(value) is str:
        text = value.strip()
        if not text:
            return None
        if not text.replace(".", "", 1).isdecimal():
            seconds = _parse_datetime_text(text, field, date_order)
            if (
                not -MAX_EPOCH_SECONDS / 10 < seconds < 2.5 * MAX_EPOCH_SECONDS
            ):  # Years 1653 to 9892.
                raise build_field_error(field, text, "is out of range")
            return seconds
        value = float(text)
    elif value is None:
        return None
    if not (type(value) is int or type(value) is float) or not 0 <= value < 10**20:
        raise build_field_error(field, value, "is not an ISO 8601 or epoch time")
    seconds = float(value)
    if 2000e10 < seconds < 2100e10:
        # YYYYMMDDhhmmss. As epoch milliseconds, the value would be after the year 2600.
        return _parse_datetime_text(f"{value // 10**6:.0f}T{value % 10**6:06.0f}", field, None)
    while seconds >= MAX_EPOCH_SECONDS:
        seconds /= 1000.0
    return seconds


def _parse_datetime_text(text: str, field: str, date_order: str | None) -> float:
    parsed = _parse_iso_datetime(text) or _parse_non_iso_datetime(text, field, date_order)
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def _parse_iso_datetime(text: str) -> datetime | None:
    # fromisoformat would ignore a word, such as PM, between fractional seconds and an offset.
    if text.rfind(" ") > len("YYYY-MM-DD"):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _parse_non_iso_datetime(text: str, field: str, date_order: str | None) -> datetime:
    if len(text) > _MAX_TIMESTAMP_LENGTH:
        raise build_field_error(field, text, f"is longer than {_MAX_TIMESTAMP_LENGTH} characters")
    try:
        local_text, zone = split_time_zone(_ACCESS_LOG_PATTERN.sub(r"\1 \2", text))
    except ValueError, KeyError, OSError:
        raise build_field_error(field, text, "has an unknown time zone") from None
    try:
        parsed = _parse_iso_datetime(local_text) or _parse_free_form(local_text, date_order)
    except ValueError, ArithmeticError, OSError:
        problem = "is not a date with a UTC offset, an IANA time zone or no zone"
        raise build_field_error(field, text, problem) from None
    if parsed is None:
        problem = "is ambiguous: write it in ISO 8601, or set date-order"
        raise build_field_error(field, text, problem)
    if zone is None:
        return parsed
    parsed = parsed.replace(tzinfo=zone)
    if parsed.utcoffset() != parsed.replace(fold=1).utcoffset():
        problem = "is repeated or skipped by a clock change: add its UTC offset"
        raise build_field_error(field, text, problem)
    return parsed


def _parse_free_form(text: str, date_order: str | None) -> datetime | None:
    """Parse `text` with dateutil. Return None if its date is ambiguous or incomplete."""
    from dateutil import parser

    if _YEAR_FIRST_PATTERN.match(text):
        date_order = "month-first"
    day_first_options = [date_order == "day-first"] * 2 if date_order else [False, True]
    # The two results are equal only if neither `default` nor a guessed `dayfirst` affects them.
    first_result, second_result = (
        parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_require_utc)
        for default, is_day_first in zip(_DEFAULT_DATES, day_first_options, strict=True)
    )
    return first_result if first_result == second_result else None


def _require_utc(zone_name: str | None, offset: int | None) -> int | None:
    """Reject other zones: CST names several, and the sign in EST+5 has two conventions."""
    if offset or (zone_name and offset is None):
        raise ValueError(zone_name)
    return offset
