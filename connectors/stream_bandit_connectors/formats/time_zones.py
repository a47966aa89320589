"""Separates a timestamp's time zone from its local date and time."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_UTC_OFFSET_PATTERN = re.compile(
    r"""
    (?:
        # The sign follows ISO 8601, so UTC+2 is east. dateutil would invert it, as POSIX does.
        (?: \(? (?<![a-z/]) (?:UTC|GMT) \s*
          | (?:\s [a-z]{3,5})? \s                                         # CET +01:00
          | (?P<time> (?: :\d\d | [T\s]\d{6} ) (?:[.,]\d+)? | [ap]m )     # 10:00+01:00
        )
        (?P<sign>[+−-]) \s? (?P<hours>\d\d?) (?: :? (?P<minutes>[0-5]\d) )? (?![\d:./-]) \)?
      | (?<=\d) Z \b
    )
    # A zone name after the offset is ignored: [Europe/Paris], (Eastern Time), Go's CET m=+0.1.
    (?: \s* [\[(] .* [\])] | \s+ (?![ap]m$) [a-z+-]\S* (?:\s+ m=\S+)? $ )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_IANA_NAME_PATTERN = re.compile(
    r"[\[(]? (?P<name> [A-Z][A-Za-z]+ (?: /[A-Z][\w+-]* )+ | (?<=[\[(]) (?:UTC|GMT) ) [\])]?",
    re.VERBOSE,
)


def split_time_zone(text: str) -> tuple[str, tzinfo | None]:
    """Return `text` without its zone, and the zone. A numeric offset overrides an IANA name.

    Raises ValueError for an offset of 24 hours or more, and KeyError for an unknown name.
    """
    zone: tzinfo | None = None
    if match := _UTC_OFFSET_PATTERN.search(text):
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        zone = timezone(offset if match["sign"] == "+" else -offset)
        text = f"{text[: match.start()]}{match['time'] or ''} {text[match.end() :]}"
    if match := _IANA_NAME_PATTERN.search(text):
        zone = zone or ZoneInfo(match["name"])
        text = f"{text[: match.start()]} {text[match.end() :]}"
    return text.strip(), zone
