"""Stores and compares outputs as xz-compressed JSON Lines."""

import json
import lzma
from itertools import zip_longest


def encode_lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def decode_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_records(path, records):
    path.write_bytes(lzma.compress(encode_lines(records).encode()))


def read_records(path):
    return decode_lines(lzma.decompress(path.read_bytes()))


def remove_details(events):
    """Drop the free-text `detail` of rejections, whose wording may change."""
    return [{key: value for key, value in event.items() if key != "detail"} for event in events]


def assert_records_equal(actual, expected):
    """Compare the JSON text, so that key order and types count. Report the first differing line."""
    line_pairs = zip_longest(encode_lines(actual).splitlines(), encode_lines(expected).splitlines())
    for line_number, (actual_line, expected_line) in enumerate(line_pairs, 1):
        assert actual_line == expected_line, (
            f"line {line_number} differs\nexpected: {expected_line}\nactual:   {actual_line}"
        )
