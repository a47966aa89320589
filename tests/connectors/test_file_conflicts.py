"""No command writes to a file that it also uses for another purpose."""

import os
import shutil

import pytest

from tests.support.file_runs import generate_rewards, run_in_shell, run_with_state


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    (directory / "log.jsonl").write_bytes(generate_rewards(0, 10))
    (directory / "settings.toml").write_text("seed = 1\n")
    (directory / "scenario.json").write_text('{"horizon": 100, "means": [[0.9, 0.5]]}')
    (directory / "plot.svg").write_text("<svg/>")
    run_with_state(directory / "log.jsonl", directory / "state")
    return directory


@pytest.fixture
def directory(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    os.link(tmp_path / "log.jsonl", tmp_path / "hard-link")
    os.symlink("log.jsonl", tmp_path / "symlink")
    os.symlink("scenario.json", tmp_path / "symlink.svg")
    return tmp_path


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    "arguments",
    [
        "run --input - --output log.jsonl < log.jsonl",
        "run --input - --output hard-link < symlink",
        "run --input log.jsonl >> log.jsonl",
        "run --input - --output - < log.jsonl >> hard-link",
        "run --input log.jsonl --config settings.toml --output settings.toml",
        "run --input log.jsonl --state state --output state/state.sqlite3",
        "run --input log.jsonl --state state >> state/state.sqlite3",
        "run --input log.jsonl --state new --output new/state.sqlite3-wal",
        "run --input log.jsonl --state new --output new",
        "replay --input symlink >> log.jsonl",
        "inspect --state state >> state/state.sqlite3",
        "simulate scenario.json --runs 1 --policy ucb >> scenario.json",
        "simulate scenario.json --runs 1 --policy ucb --plot symlink.svg",
        "simulate scenario.json --runs 1 --policy ucb --plot plot.svg >> plot.svg",
    ],
)
def test_a_file_conflict_fails_and_modifies_no_file(directory, arguments):
    contents_before = read_files(directory)
    result = run_in_shell(f"stream-bandit {arguments}", directory)
    assert read_files(directory) == contents_before
    assert result.returncode == 1
    assert "are the same file" in result.stderr


def test_an_input_that_the_shell_truncated_is_reported(directory):
    result = run_in_shell("stream-bandit run --input log.jsonl > log.jsonl", directory)
    assert result.returncode == 1
    assert "--input log.jsonl and standard output are the same file" in result.stderr


def test_standard_error_may_not_overwrite_the_output(directory):
    result = run_in_shell("stream-bandit run --input log.jsonl --output out 2> out", directory)
    assert result.returncode == 1
    assert "--output out and standard error are the same file" in (directory / "out").read_text()


def test_an_output_that_is_piped_to_the_input_fails_and_is_not_modified(directory):
    script = "cat log.jsonl | stream-bandit run --input - --output log.jsonl"
    result = run_in_shell(script, directory)
    assert (directory / "log.jsonl").read_bytes() == generate_rewards(0, 10)
    assert result.returncode == 1
    assert "same data" in result.stderr


@pytest.mark.parametrize(
    "script",
    [
        "stream-bandit run --input log.jsonl > out 2>&1",
        "stream-bandit run --input log.jsonl --output /dev/stdout 2>&1 | cat > out",
        "stream-bandit run --input log.jsonl --output out > /dev/null 2> /dev/null",
        "echo old > out; cat log.jsonl | stream-bandit run --input - --output out",
    ],
)
def test_redirects_without_a_conflict_are_accepted(directory, script):
    assert run_in_shell(script, directory).returncode == 0
    assert (directory / "out").read_text().count('{"type":"choice"') == 10


@pytest.mark.parametrize("arguments", ["--input - <&-", "--input log.jsonl >&-"])
def test_a_closed_standard_stream_is_reported(directory, arguments):
    result = run_in_shell(f"stream-bandit run {arguments}", directory)
    assert result.returncode == 1
    assert result.stderr.endswith("it is closed\n")
