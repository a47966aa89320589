"""End-to-end tests of `run` and `inspect` on files."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.engines import filter_outputs, list_rejection_reasons
from tests.support.processes import run_command, wait_until
from tests.support.streams import generate_requests_and_rewards, generate_rewards_with_change


def append_events(path, events):
    with open(path, "a") as stream:
        stream.writelines(f"{json.dumps(event)}\n" for event in events)
    return path


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run_and_parse(*arguments, **options):
    result = run_command("run", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return parse_json_lines(result.stdout)


def inspect_state(state):
    return parse_json_lines(run_command("inspect", "--state", state, "--json").stdout)


def get_file_size(path):
    return path.stat().st_size if path.exists() else 0


def test_an_invalid_line_is_rejected_with_its_line_number_and_the_run_continues(tmp_path):
    log = tmp_path / "log.jsonl"
    valid_line = '{"arm": 7, "reward": true}\n'
    invalid_lines = f'{{oops\n\n{"x" * 600_000}\n{{"arm": "7", "reward": 2}}\n'
    log.write_text(valid_line + invalid_lines + valid_line)
    outputs = run_and_parse("--input", log)
    assert list_rejection_reasons(outputs) == ["malformed", "too-large", "reward-out-of-range"]
    sources = [rejection["source"] for rejection in filter_outputs("rejected", outputs)]
    assert sources == [f"{log}:{line_number}" for line_number in (2, 4, 5)]
    assert [choice["arm"] for choice in filter_outputs("choice", outputs)] == ["7", "7"]


def test_a_run_that_rejects_everything_fails_with_the_cause():
    result = run_command("run", "--input", "-", input='{"arm": "a", "reward": 250}\n')
    assert result.returncode == 1
    assert "stdin:1: reward 250.0 is outside [0, 1]" in result.stderr


def test_a_rerun_resumes_an_appended_file_and_reads_a_new_one_from_its_start(tmp_path):
    events = generate_rewards_with_change()
    log = tmp_path / "log.jsonl"
    state = tmp_path / "state"
    options = ("--state", state)
    expected = run_and_parse("--input", append_events(tmp_path / "all.jsonl", events))
    outputs = run_and_parse("--input", append_events(log, events[:1000]), *options)
    assert run_and_parse("--input", log, *options) == []
    outputs += run_and_parse("--input", append_events(log, events[1000:2000]), *options)
    log.unlink()
    outputs += run_and_parse("--input", append_events(log, events[2000:]), *options)
    assert outputs == expected
    table = run_command("inspect", "--state", state).stdout
    assert ["default", "adswitch", "2", "a"] in [line.split()[:4] for line in table.splitlines()]


def test_a_run_that_rejected_everything_can_be_repeated_with_corrected_settings(tmp_path):
    log = tmp_path / "log.csv"
    output = tmp_path / "out.jsonl"
    log.write_text("arm,reward\na,120\nb,340\n")
    options = "--input", log, "--state", tmp_path / "state", "--output", output
    assert run_command("run", *options).returncode == 1
    run_and_parse(*options, "--reward-range", "0:1000")
    assert [event["type"] for event in parse_json_lines(output.read_text())] == ["choice"] * 2
    assert [row["mean"] for row in inspect_state(tmp_path / "state")] == pytest.approx([120, 340])


def test_an_earlier_runs_unmatched_reward_does_not_fail_this_run(tmp_path):
    log = append_events(tmp_path / "log.jsonl", [{"id": 1, "reward": 1, "ts": 1.8e9}])
    run_and_parse("--input", log, "--state", tmp_path)
    append_events(log, [{"arm": "a", "reward": 1, "ts": 1.8e9 + 100}])
    result = run_command("run", "--input", log, "--state", tmp_path)
    assert (result.returncode, result.stderr[:22]) == (0, "1 accepted, 1 rejected")


def test_an_edited_file_is_reread_with_a_warning(tmp_path):
    log = tmp_path / "log.csv"
    for reward, expects_warning in [(0, False), (0, False), (1, True)]:
        log.write_text(f"arm,reward\na,{reward}\n")
        stderr = run_command("run", "--input", log, "--state", tmp_path).stderr
        assert ("read from its start" in stderr) == expects_warning


@pytest.mark.parametrize(
    ("chunks", "expected_mean", "expected_rejected_lines"),
    [
        (["arm,reward\na,0.25\n", "a,0.", "75\n"], 0.5, []),
        (["arm,reward,bandit\na,0.25,x\na,0.75", ",x\n"], 0.5, []),
        (["arm,reward\na,0.25", "\na,0.75\n?,?\n"], 0.5, ["4"]),
        (["arm,reward\na,0.", "5\na,1\n"], 0.5, ["2"]),
    ],
)
def test_a_partially_written_csv_row_is_counted_once(
    tmp_path, chunks, expected_mean, expected_rejected_lines
):
    log = tmp_path / "log.csv"
    outputs = []
    for chunk in chunks:
        with open(log, "a") as stream:
            stream.write(chunk)
        outputs += run_and_parse("--input", log, "--state", tmp_path)
    sources = [rejection["source"] for rejection in filter_outputs("rejected", outputs)]
    assert [source.rpartition(":")[2] for source in sources] == expected_rejected_lines
    rows = inspect_state(tmp_path)
    assert [(row["rewards"], row["mean"]) for row in rows] == [(2, expected_mean)]


def test_a_pipe_does_not_mix_event_timestamps_with_arrival_times():
    lines = '{"type":"request","id":1,"arms":["a"],"ts":1.7e9}\n{"id":1,"reward":1}\n'
    assert [event["type"] for event in run_and_parse("--input", "-", input=lines)] == ["choice"]


def test_a_name_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    log = append_events(tmp_path / "log.jsonl", [{"arm": "café", "reward": 1}])
    run_and_parse("--input", log, "--state", tmp_path)
    ascii_environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert r"caf\xe9" in run_command("inspect", "--state", tmp_path, env=ascii_environment).stdout


def test_open_choices_close_at_the_end_unless_state_keeps_them(tmp_path):
    log = append_events(tmp_path / "log.jsonl", [{"type": "request", "id": 1, "arms": ["a"]}])
    assert "open choices" not in run_command("run", "--input", log).stderr
    run_and_parse("--input", log, "--state", tmp_path / "state")
    assert [row["open_choices"] for row in inspect_state(tmp_path / "state")] == [1]
    run_and_parse(
        "--input", append_events(log, [{"id": 1, "reward": 1}]), "--state", tmp_path / "state"
    )
    rows = inspect_state(tmp_path / "state")
    assert [(row["open_choices"], row["mean"]) for row in rows] == [(0, 1)]


def test_a_second_writer_fails_on_the_lock(tmp_path, start_process):
    options = "run", "--input", "-", "--state", tmp_path / "state"
    first_writer = start_process(*options, stdin=subprocess.PIPE)
    wait_until((tmp_path / "state" / "state.sqlite3").exists)
    assert "another stream-bandit is writing" in run_command(*options, input="").stderr
    first_writer.send_signal(signal.SIGTERM)
    assert first_writer.wait(30) == 0


@pytest.mark.parametrize("damage", ["truncate", "record"])
def test_damaged_state_is_reported_and_not_modified(tmp_path, damage):
    log = append_events(tmp_path / "log.jsonl", generate_rewards_with_change())
    options = ("--input", log, "--state", tmp_path)
    database = tmp_path / "state.sqlite3"
    run_and_parse(*options)
    if damage == "truncate":
        database.write_bytes(b"")
    else:
        with sqlite3.connect(database, isolation_level=None) as connection:
            connection.execute("UPDATE records SET value = x'0000000000'")
        connection.close()
    contents_before = database.read_bytes()
    result = run_command("run", *options)
    assert (result.returncode, result.stdout) == (1, "")
    assert "damaged" in result.stderr
    assert database.read_bytes() == contents_before


class ReferenceRun(NamedTuple):
    """A long log, with the output and `inspect` rows of an uninterrupted run over it."""

    log: Path
    output: bytes
    state_rows: list[dict]


def build_run_options(log, output_directory):
    return (
        *("--input", log, "--arms", "a,b,c", "--commit-interval", 0.02),
        *("--output", output_directory / "out.jsonl", "--state", output_directory / "state"),
    )


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, pytestconfig):
    directory = tmp_path_factory.mktemp("reference")
    request_count = 200_000 if pytestconfig.getoption("--full") else 60_000
    events = generate_requests_and_rewards(request_count, bandit_count=100)
    log = append_events(directory / "log.jsonl", events)
    run_and_parse(*build_run_options(log, directory))
    output = (directory / "out.jsonl").read_bytes()
    return ReferenceRun(log, output, inspect_state(directory / "state"))


def test_kills_neither_repeat_nor_lose_a_line(reference_run, tmp_path, start_process, pytestconfig):
    options = build_run_options(reference_run.log, tmp_path)
    output = tmp_path / "out.jsonl"
    rng = random.Random(1)
    kill_count = 20 if pytestconfig.getoption("--full") else 4
    max_kill_offset = len(reference_run.output) * 9 // 10
    for kill_offset in sorted(rng.randrange(max_kill_offset) for _ in range(kill_count)):
        process = start_process("run", *options)
        start_time = time.time()
        while get_file_size(output) <= kill_offset or output.stat().st_mtime < start_time:
            assert process.poll() is None
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    run_and_parse(*options)
    assert output.read_bytes() == reference_run.output
    assert inspect_state(tmp_path / "state") == reference_run.state_rows


def test_a_write_failure_at_the_file_size_limit_loses_no_data(reference_run, tmp_path):
    options = build_run_options(reference_run.log, tmp_path)
    for max_size in (40_000, 1_500_000, len(reference_run.output) - 1000):
        limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_size, max_size))
        result = run_command("run", *options, preexec_fn=limit_file_size)
        assert result.returncode == 1
        assert result.stderr.startswith("Error: cannot"), result.stderr
    run_and_parse(*options)
    assert (tmp_path / "out.jsonl").read_bytes() == reference_run.output
    assert inspect_state(tmp_path / "state") == reference_run.state_rows
