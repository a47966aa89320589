"""Parses the values of an event's fields, other than its timestamp.

`field` is the field's name, for error messages. An absent or empty value is parsed as None.
"""

import re
from typing import Any

import msgspec

from stream_bandit.engine import MAX_NAME_LENGTH, RejectedEventError, RejectionReason

MAX_LISTED_ARMS = 10_000
MAX_MAGNITUDE = 1e100

_CONTAINER_TYPES = (dict, list)
_NUMBER_TYPES = (int, float)
_BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# The comma in 1,234 may be a thousands separator or a decimal separator.
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def build_field_error(field: str, value: Any, problem: str) -> RejectedEventError:
    return RejectedEventError(RejectionReason.INVALID_FIELD, f"{field} {value!r:.100} {problem}")


def parse_name(value: Any, field: str) -> str | None:
    """Convert an arm, id or bandit to a string, so that 7, 7.0 and "7" are equal."""
    if type(value) is str and len(value) <= MAX_NAME_LENGTH:
        return value or None
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, _CONTAINER_TYPES):
        raise build_field_error(field, value, "is neither text nor a number")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > MAX_NAME_LENGTH:
        raise build_field_error(field, text, f"is longer than {MAX_NAME_LENGTH} characters")
    return text or None


def parse_number(value: Any, field: str, decimal_comma: bool) -> float | None:
    if isinstance(value, str):
        value = _parse_number_text(value.strip(), field, decimal_comma)
    if value is None:
        return None
    if not isinstance(value, _NUMBER_TYPES) or not -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
        raise build_field_error(field, value, "is not a finite number")
    return float(value)


def parse_arms(value: Any) -> tuple[str, ...] | None:
    """Return the distinct arms in a list, a JSON string, or a string such as "a|b"."""
    if value is None or value == "":
        return None
    if isinstance(value, str):
        if value.startswith("["):
            value = _decode_embedded_json(value, "arms")
        else:
            value = [arm.strip() for arm in re.split("[,;|]", value)]
    if not isinstance(value, list) or not 0 < len(value) <= MAX_LISTED_ARMS:
        raise build_field_error("arms", value, f"is not a list of 1 to {MAX_LISTED_ARMS:,} arms")
    return tuple(dict.fromkeys([_parse_listed_arm(arm) for arm in value]))


def parse_means(value: Any) -> dict[str, float] | None:
    """Return the mean of each arm in an object or a JSON string."""
    if value is None or value == "":
        return None
    if isinstance(value, str):
        value = _decode_embedded_json(value, "means")
    if not isinstance(value, dict) or len(value) > MAX_LISTED_ARMS:
        raise build_field_error("means", value, "is not an object that gives each arm's mean")
    if len(longest_arm := max(value, key=len, default="")) > MAX_NAME_LENGTH:
        problem = f"is longer than {MAX_NAME_LENGTH} characters"
        raise build_field_error("means", longest_arm, problem)
    means = {arm: parse_number(mean, "means", decimal_comma=False) for arm, mean in value.items()}
    return {arm: mean for arm, mean in means.items() if mean is not None}


def _parse_number_text(text: str, field: str, decimal_comma: bool) -> float | None:
    if not text:
        return None
    if "," in text and not decimal_comma and _AMBIGUOUS_COMMA_PATTERN.fullmatch(text):
        problem = "is ambiguous: remove the separator, or set decimal-comma"
        raise build_field_error(field, text, problem)
    try:
        # Replacing "_" makes float() reject Python's digit grouping, as in 1_000.
        return float(text.replace(",", ".").replace("_", "?").replace("−", "-"))
    except ValueError:
        if text.lower() in _BOOLEAN_VALUES:
            return _BOOLEAN_VALUES[text.lower()]
        raise build_field_error(field, text, "is not a number") from None


def _parse_listed_arm(value: Any) -> str:
    if (name := parse_name(value, "arms")) is None:
        raise build_field_error("arms", value, "is not an arm")
    return name


def _decode_embedded_json(text: str, field: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError, RecursionError:
        raise build_field_error(field, text, "is not valid JSON") from None
