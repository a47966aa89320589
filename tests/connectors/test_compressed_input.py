"""gzip input is decompressed, and other binary formats are identified in the error."""

import bz2
import gzip
import io
import json
import lzma
import os
import signal
import subprocess
import tarfile
import zipfile
import zlib
from compression import zstd

import lz4.frame
import pytest

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.log_reader import open_log
from stream_bandit_connectors.settings import Settings
from tests.support.file_runs import (
    append_bytes,
    count_stored_rewards,
    generate_rewards,
    run_in_shell,
    run_with_state,
)
from tests.support.processes import run_command, wait_until

REWARDS = generate_rewards(0, 10_000)


def read_items(path, **settings):
    with open_log(str(path), Settings(**settings)) as reader:
        return list(reader)


def create_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("log.jsonl", content)
    return buffer.getvalue()


def create_tar(content):
    member = tarfile.TarInfo("log.jsonl")
    member.size = len(content)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "script",
    [
        "stream-bandit {} --input log.jsonl.gz",
        "stream-bandit {} --input - < log.jsonl.gz",
        "cat log.jsonl.gz | stream-bandit {} --input -",
    ],
)
@pytest.mark.parametrize("command", ["run", "replay --policy ucb"])
def test_gzip_input_gives_the_same_result_as_plain_text(tmp_path, script, command):
    content = REWARDS.replace(b"sequence", b"ts")
    append_bytes(tmp_path / "log.jsonl", content)
    append_bytes(tmp_path / "log.jsonl.gz", gzip.compress(content))
    expected = run_in_shell(f"stream-bandit {command} --input log.jsonl", tmp_path)
    result = run_in_shell(script.format(command), tmp_path)
    assert (result.returncode, result.stderr) == (0, expected.stderr)
    assert result.stdout == expected.stdout


def test_gzip_members_and_padding_are_read_regardless_of_the_file_name(tmp_path):
    members = [b"arm;rew", b"", b"ard\r\na;0,5\r\n", b"b;1"]
    log = append_bytes(tmp_path / "log", b"".join(map(gzip.compress, members)) + bytes(512))
    assert [(event.arm, event.reward) for event in read_items(log)] == [("a", 0.5), ("b", 1)]


def test_an_optional_field_is_found_late_in_a_gzip_file(tmp_path):
    content = REWARDS + b'{"arm":"a","reward":1,"request":"r1"}'
    log = append_bytes(tmp_path / "log.jsonl.gz", gzip.compress(content))
    assert read_items(log, id_field="request")[-1].id == "r1"


def test_a_gzip_file_is_resumed_after_an_append_or_a_rewrite(tmp_path):
    log = tmp_path / "log.jsonl.gz"
    state = tmp_path / "state"
    run_with_state(append_bytes(log, gzip.compress(REWARDS)), state)
    run_with_state(append_bytes(log, gzip.compress(generate_rewards(10_000, 10_005))), state)
    log.write_bytes(gzip.compress(generate_rewards(0, 10_010)))
    assert run_with_state(log, state).stderr.startswith("5 accepted, 0 rejected")
    assert count_stored_rewards(state) == 10_010


def test_a_gzip_pipe_produces_output_before_eof(tmp_path, start_process):
    output = tmp_path / "out.jsonl"
    compressor = zlib.compressobj(wbits=31)  # The gzip container.
    output.touch()
    process = start_process("run", "--input", "-", "--output", output, stdin=subprocess.PIPE)
    with process.stdin:
        data = compressor.compress(REWARDS) + compressor.flush(zlib.Z_SYNC_FLUSH)
        os.write(process.stdin.fileno(), data)
        wait_until(lambda: process.poll() or output.read_text().count("\n") == 10_000)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0


def test_a_gzip_pipe_may_deliver_one_byte_at_a_time():
    read_descriptor, write_descriptor = os.pipe()
    events = []
    with open_log(f"/dev/fd/{read_descriptor}", Settings()) as reader:
        for byte in gzip.compress(generate_rewards(0, 3)):
            os.write(write_descriptor, bytes([byte]))
            events += reader.read_batch(timeout=0) or []
    os.close(read_descriptor)
    os.close(write_descriptor)
    assert [event.arm for event in events] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "corrupt"),
        (lambda data: data + b"trailing text", "corrupt"),
    ],
)
def test_a_damaged_gzip_file_changes_neither_state_nor_output(tmp_path, corrupt, cause):
    log = append_bytes(tmp_path / "log.jsonl.gz", corrupt(gzip.compress(REWARDS)))
    output = append_bytes(tmp_path / "out.jsonl", b"old\n")
    state = tmp_path / "state"
    result = run_command("run", "--input", log, "--state", state, "--output", output)
    assert result.returncode == 1
    assert f"{log}: the gzip data is {cause}" in result.stderr
    assert (output.read_bytes(), state.exists()) == (b"old\n", False)


def test_the_event_size_limit_applies_after_decompression(tmp_path):
    content = json.dumps({"arm": "a", "reward": 1, "note": "x" * 10**7}).encode() + b"\n"
    log = append_bytes(tmp_path / "log.gz", gzip.compress(content + generate_rewards(1, 2)))
    rejection, event = read_items(log)
    assert (rejection.reason, event.arm, event.position) == ("too-large", "b", 2)


def test_a_decompression_bomb_is_rejected(tmp_path):
    log = append_bytes(tmp_path / "log.gz", gzip.compress(b"\n" * 2**24) * 600)
    with pytest.raises(ServiceError, match="more than 256 MiB and 200 times"):
        read_items(log)


@pytest.mark.parametrize(
    ("format_name", "encode"),
    [
        ("Parquet", lambda content: b"PAR1\x15\x04\x15" + content + b"PAR1"),
        ("Avro", lambda content: b"Obj\x01\x04\x16avro.schema" + content),
        ("Arrow", lambda content: b"ARROW1\x00\x00" + content),
        ("SQLite", lambda content: b"SQLite format 3\x00" + content),
        ("bzip2", bz2.compress),
        ("xz", lzma.compress),
        ("Zstandard", zstd.compress),
        ("LZ4", lz4.frame.compress),
        ("ZIP", create_zip),
        ("tar", create_tar),
        ("tar", lambda content: gzip.compress(create_tar(content))),
        ("UTF-16", lambda content: gzip.compress(content.decode().encode("utf-16"))),
        ("UTF-32", lambda content: content.decode().encode("utf-32")),
        ("binary", lambda content: bytes(range(1, 256)) + bytes(10)),
    ],
)
def test_an_unsupported_format_is_identified_in_the_error(tmp_path, format_name, encode):
    log = append_bytes(tmp_path / "log", encode(generate_rewards(0, 10)))
    with pytest.raises(ServiceError) as error:
        read_items(log)
    message = error.value.message.removeprefix(str(log))
    assert format_name in message
    assert "\\x" not in message


def test_a_header_that_resembles_a_signature_is_read_as_csv(tmp_path):
    log = append_bytes(tmp_path / "log.csv", b"PAR1,arm,reward\nx,a,1\n")
    assert [event.arm for event in read_items(log)] == ["a"]
