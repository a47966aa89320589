"""The documented size limits hold in every file format."""

import json
import os
import time

import pytest

from stream_bandit.engine import Rejection
from stream_bandit_connectors.formats.log_reader import open_log
from stream_bandit_connectors.settings import Settings

MAX_EVENT_BYTES = 256 * 1024
HEADER = "arm,reward,note"


@pytest.fixture
def decode_lines(tmp_path):
    def decode_lines(lines, line_terminator="\n"):
        path = tmp_path / "log"
        path.write_text("".join(line + line_terminator for line in lines), newline="")
        with open_log(str(path), Settings()) as reader:
            return summarize_items(reader)

    return decode_lines


def summarize_items(items):
    return [item.reason if isinstance(item, Rejection) else item.arm for item in items]


def test_a_long_csv_cell_in_an_unused_column_is_accepted(decode_lines):
    assert decode_lines([HEADER, f"a,1,{'x' * 140_000}", "b,1,"]) == ["a", "b"]


@pytest.mark.parametrize("line_terminator", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (MAX_EVENT_BYTES, "a"),
        (MAX_EVENT_BYTES + 1, "too-large"),
        (9 * MAX_EVENT_BYTES, "too-large"),
    ],
)
@pytest.mark.parametrize(
    ("header", "template"),
    [(HEADER, "a,1,%s"), (HEADER, 'a,1,"%s"'), ("", '{"arm":"a","reward":1,"note":"%s"}')],
)
def test_the_event_size_limit_is_exact(
    decode_lines, header, template, size, expected, line_terminator
):
    line = template % ("x" * (size - len(template % "")))
    assert decode_lines([header, line, template % ""], line_terminator) == [expected, "a"]


@pytest.mark.parametrize(("line_count", "expected"), [(35_000, "a"), (100_000, "too-large")])
def test_the_lines_of_a_long_quoted_cell_are_not_rows(decode_lines, line_count, expected):
    cell = "c,0,x\n" * line_count
    assert decode_lines([HEADER, f'a,1,"{cell}"', "b,1,"]) == [expected, "b"]


def test_an_unclosed_quote_in_a_long_file_rejects_only_one_row(decode_lines):
    rows = [f"b,1,{'x' * 100}"] * 20_000
    assert decode_lines([HEADER, 'a,1,"x', *rows]) == ["malformed", *["b"] * 20_000]


@pytest.mark.parametrize(
    ("continuation", "expected"), [(b"", ["malformed", *["b"] * 200]), (b'"\n', ["a"])]
)
def test_a_pipe_waits_for_a_closing_quote_until_the_timeout(continuation, expected):
    read_descriptor, write_descriptor = os.pipe()
    with open_log(f"/dev/fd/{read_descriptor}", Settings()) as reader:
        os.write(write_descriptor, f'{HEADER}\na,1,"x\n'.encode() + b"b,1,\n" * 200)
        items = reader.read_batch(timeout=0)
        os.write(write_descriptor, continuation)
        deadline = time.monotonic() + 30
        while not items and time.monotonic() < deadline:
            items = reader.read_batch(timeout=0.1)
    os.close(read_descriptor)
    os.close(write_descriptor)
    assert summarize_items(items) == expected


def test_the_name_length_limit_applies_to_means(decode_lines):
    events = [{"arm": "a", "reward": 1, "means": {"x" * length: 1}} for length in (256, 257)]
    assert decode_lines(map(json.dumps, events)) == ["a", "invalid-field"]


def test_a_long_list_of_arms_is_split_in_linear_time(decode_lines):
    line = json.dumps({"type": "request", "id": 1, "arms": f"a{' ' * 100_000}b|c"})
    start_time = time.process_time()
    assert decode_lines([line]) == ["invalid-field"]
    assert time.process_time() - start_time < 1
