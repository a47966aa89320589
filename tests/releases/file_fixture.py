"""A `--state` directory with a checkpoint and a journal, and its input and output files."""

import json
import lzma
import subprocess

import msgspec

from tests.golden import traffic
from tests.golden.command_line import (
    STATE_OPTIONS,
    append_lines,
    inspect_state,
    read_output,
    run_with_state,
)
from tests.golden.json_lines import write_records
from tests.support.processes import COMMAND, wait_until

# Bandits with one id in each join state, named after the part of the state that stores them.
PROBE_BANDITS = ("in-checkpoint", "in-journal")


def encode_probe_lines(bandit, ts, events):
    return [json.dumps({"bandit": bandit, **event, "ts": ts}).encode() + b"\n" for event in events]


def build_stored_probe_lines(bandit, ts):
    events = [
        {"id": "direct", "arm": "a", "reward": 1},
        {"type": "request", "id": "finished"},
        {"id": "finished", "reward": 0.5},
        {"id": "early", "reward": 0.25},
        {"type": "request", "id": "open"},
    ]
    return encode_probe_lines(bandit, ts, events)


def build_resumed_probe_lines(bandit, ts):
    events = [
        {"id": "direct", "arm": "a", "reward": 0},
        {"id": "finished", "reward": 0},
        {"id": "open", "reward": 0.125},
        {"type": "request", "id": "early"},
    ]
    return encode_probe_lines(bandit, ts, events)


def split_lines(lines, ts):
    """Split before the first event whose timestamp is `ts`."""
    index = next(index for index, line in enumerate(lines) if b'"ts": %d' % ts in line)
    return lines[:index], lines[index:]


def kill_run_after_commit(directory, lines):
    """Run on a pipe that stays open, so that no final checkpoint replaces the journal."""

    def is_last_line_committed():
        rows = inspect_state(directory)
        return any(row["bandit"] == "in-journal" and row["open_choices"] for row in rows)

    command = [*COMMAND, "run", "--input", "-", *STATE_OPTIONS]
    with subprocess.Popen(command, cwd=directory, stdin=subprocess.PIPE) as process:
        try:
            process.stdin.write(b"".join(lines))
            process.stdin.flush()
            wait_until(is_last_line_committed, description="the commit of the last line")
        finally:
            process.kill()


def record_files(release_directory, directory):
    """The state stores the absolute path of `directory`, which must not exist during the tests."""
    checkpoint_time = traffic.START_TIME + 700
    kill_time = traffic.START_TIME + 760
    lines = traffic.generate_open_loop_lines(step_count=950, phase_length=400, seed=11)
    checkpoint_lines, later_lines = split_lines(lines, checkpoint_time)
    journal_lines, next_lines = split_lines(later_lines, kill_time)
    checkpoint_lines += build_stored_probe_lines("in-checkpoint", checkpoint_time)
    journal_lines += build_stored_probe_lines("in-journal", kill_time)
    for bandit in PROBE_BANDITS:
        next_lines = build_resumed_probe_lines(bandit, kill_time) + next_lines

    probe_tables = "".join(f"[bandits.{bandit}]\nwait = 3600\n" for bandit in PROBE_BANDITS)
    (directory / "config.toml").write_text(traffic.build_config() + probe_tables)
    (directory / "next-input.jsonl").write_bytes(b"".join(next_lines))
    append_lines(directory, checkpoint_lines)
    run_with_state(directory)
    kill_run_after_commit(directory, journal_lines)

    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    contents = {str(path.relative_to(directory)): path.read_bytes() for path in paths}
    archive = lzma.compress(msgspec.msgpack.encode(contents))
    (release_directory / "files.msgpack.xz").write_bytes(archive)
    write_records(release_directory / "files-stored.jsonl.xz", inspect_state(directory))
    write_records(release_directory / "files-resumed.jsonl.xz", resume_files(directory))


def extract_files(release_directory, directory):
    archive = (release_directory / "files.msgpack.xz").read_bytes()
    for relative_path, content in msgspec.msgpack.decode(lzma.decompress(archive)).items():
        (directory / relative_path).parent.mkdir(exist_ok=True)
        (directory / relative_path).write_bytes(content)


def resume_files(directory):
    """Append to the input and run. Return the new output events, then the rows of `inspect`."""
    output_path = directory / "output.jsonl"
    stored_output = output_path.read_bytes()
    append_lines(directory, [(directory / "next-input.jsonl").read_bytes()])
    run_with_state(directory)
    assert output_path.read_bytes().startswith(stored_output), "the stored output was modified"
    return read_output(directory)[stored_output.count(b"\n") :] + inspect_state(directory)
