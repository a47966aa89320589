"""Parsing of the timestamp formats of common languages and tools."""

from datetime import UTC, datetime

import pytest

from stream_bandit.engine import RejectedEventError
from stream_bandit_connectors.formats.timestamps import parse_timestamp

EXPECTED_TIME = datetime(2027, 1, 5, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-05 10:00:00 UTC+2",
        "2027-01-05 10:00:00 utc+2",
        "2027-01-05 10:00:00UTC+02:00",
        "2027-01-05 10:00:00 UTC +2",
        "2027-01-05 10:00:00 GMT + 2",
        "2027-01-05 10:00 (UTC+02:00)",
        "2027-01-05 03:00:00 GMT-5",
        "2027-01-05 03:00:00 UTC−05:00",
        "2027-01-05 13:30:00 UTC+5:30",
        "2027-01-05 13:30:00 GMT+530",
        "2027-01-05 04:30:00 GMT-0330",
        "Jan 5, 2027, 1:00 PM GMT+5",
        "Jan 5, 2027 10am UTC+2",
        "Tue Jan 05 2027 10:00:00 GMT+0200",
        "Tue Jan 05 2027 10:00:00 GMT+0200 (Eastern European Standard Time)",
        "Tue Jan 05 2027 05:00:00 GMT-0300 (GMT-03:00)",
        "Tue Jan 05 2027 16:00:00 GMT+0800 (中国标准时间)",
        "Tue Jan 05 10:00:00 GMT+02:00 2027",
    ],
)
def test_an_offset_after_utc_or_gmt_is_east_when_positive(text):
    assert parse_timestamp(text, "ts", date_order=None) == EXPECTED_TIME


@pytest.mark.parametrize(
    "text",
    [
        # Go
        "2027-01-05 08:00:00 +0000 UTC",
        "2027-01-05 09:00:00.000000001 +0100 CET",
        "2027-01-05 05:00:00 -0300 -03",
        "2027-01-05 10:00:00 +0200 UTC+2",
        "2027-01-05 03:00:00 -0500 EST m=+0.000012345",
        # Java and Temporal
        "2027-01-05T09:00:00+01:00[Europe/Paris]",
        "2027-01-05T09:00+01:00[Europe/Paris][u-ca=iso8601]",
        "2027-01-05T08:00Z[UTC]",
        "2027-01-05T08:00:00Z[Europe/Paris]",
        "2027-01-05T10:00:00+02:00[GMT+02:00]",
        "2027-01-05T09:00:00[Europe/Paris]",
        "2027-01-05T08:00:00[UTC]",
        "Tue Jan 05 08:00:00 UTC 2027",
        # SQL
        "2027-01-05 10:00:00+02",
        "2027-01-05 10:00:00.0000000 +02:00",
        "2027-01-05 08:00:00 UTC",
        "2027-01-05 05:00:00.000 America/Argentina/Buenos_Aires",
        "2027-01-05 06:00:00 Etc/GMT+2",
        "2027-01-05 01:00:00.000000 PM +05:00",
        # Ruby, RFC 2822, git, .NET and access logs
        "Tue, 05 Jan 2027 09:00:00.000000000 CET +01:00",
        "Tue, 05 Jan 2027 03:00:00 -0500 (EST)",
        "Tue, 05 Jan 2027 08:00:00 GMT",
        "Tue Jan 5 10:00:00 2027 +0200",
        "Jan 5, 2027 1:00:00 PM+05:00",
        "05/Jan/2027:10:00:00 +0200",
        "[05/Jan/2027:03:00:00 -0500]",
        "05-Jan-2027 08:00:00",
        "10:00 5 Jan 2027 +0200",
        "2027-01-05t08:00:00z",
    ],
)
def test_common_timestamp_formats_are_parsed(text):
    assert parse_timestamp(text, "ts", date_order=None) == pytest.approx(EXPECTED_TIME, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-05 10:00:00 CST",
        "2027-01-05 10:00:00 EST+5",
        "2027-01-05 10:00:00.000000 EST+05",
        "10:00 2027-01-05 CET",
        "2027-01-05 10:00:00 UTC+5.5",
        "2027-01-05 10:00:00 UTC+2:5",
        "2027-01-05 10:00:00 UTC+25",
        "2027-01-05 10:00:00 Europe/Nowhere",
        "2027-01-05 10:00:00 America/Argentina",
        "2027-10-31 02:30:00 Europe/Paris",  # Occurs twice.
        "2027-03-28 02:30:00 Europe/Paris",  # Does not occur.
        f"2027-01-05 10:00:00{' ' * 200}UTC+2",
    ],
)
def test_a_timestamp_with_an_ambiguous_or_invalid_offset_is_rejected(text):
    with pytest.raises(RejectedEventError) as error:
        parse_timestamp(text, "ts", date_order=None)
    assert error.value.reason == "invalid-field"
