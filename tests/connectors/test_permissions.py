"""Read-only state can be inspected, and a missing permission is reported as one."""

import shutil
import subprocess

import pytest

from tests.support.file_runs import (
    append_bytes,
    count_stored_rewards,
    generate_rewards,
    run_unprivileged,
    run_with_state,
)
from tests.support.processes import run_command, wait_until


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    log = append_bytes(directory / "log.jsonl", generate_rewards(0, 10))
    run_with_state(log, directory / "state ?#%41")
    return directory


@pytest.fixture
def state(template_directory, tmp_path):
    """A state directory with 10 rewards, whose name needs escaping in a URI."""
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    yield (state := tmp_path / "state ?#%41")
    state.chmod(0o755)


def make_read_only(directory):
    for path in directory.iterdir():
        path.chmod(0o444)
    directory.chmod(0o555)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_inspect_reads_a_read_only_directory(state):
    make_read_only(state)
    assert count_stored_rewards(state, run_unprivileged) == 10


def test_inspect_creates_no_file_next_to_a_read_only_database(state):
    (state / "state.sqlite3").chmod(0o444)
    contents_before = read_files(state)
    assert count_stored_rewards(state, run_unprivileged) == 10
    assert read_files(state) == contents_before


@pytest.mark.parametrize("writer_status", ["running", "killed", "killed, without the WAL index"])
def test_inspect_reads_commits_in_a_read_only_write_ahead_log(state, start_process, writer_status):
    process = start_process("run", "--input", "-", "--state", state, stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write(generate_rewards(10, 15))
        process.stdin.flush()
        wait_until(lambda: count_stored_rewards(state) == 15)
        if writer_status != "running":
            process.kill()
            process.wait()
        if writer_status.endswith("index"):
            (state / "state.sqlite3-shm").unlink()
        make_read_only(state)
        contents_before = read_files(state)
        assert count_stored_rewards(state, run_unprivileged) == 15
        assert read_files(state) == contents_before


@pytest.mark.parametrize(
    ("command", "relative_path", "mode"),
    [
        ("inspect", ".", 0o000),
        ("inspect", "state.sqlite3", 0o000),
        ("run", ".", 0o555),
        ("run", "state.sqlite3", 0o444),
        ("run", "lock", 0o444),
    ],
)
def test_a_missing_permission_on_state_is_reported_with_its_path(
    state, tmp_path, command, relative_path, mode
):
    (state / relative_path).chmod(mode)
    input_flags = ["--input", tmp_path / "log.jsonl"] if command == "run" else []
    result = run_unprivileged(command, "--state", state, *input_flags)
    assert result.returncode == 1
    assert "Permission denied" in result.stderr
    assert str(state / relative_path) in result.stderr
    assert "damaged" not in result.stderr


@pytest.mark.parametrize(
    ("mode", "relative_path"), [(0o555, "plot.png"), (0o000, "plots/plot.png")]
)
def test_an_unwritable_plot_fails_before_the_simulation(state, mode, relative_path):
    (state / "plots").mkdir()
    state.chmod(mode)
    result = run_unprivileged(
        "simulate", "--runs", 1, "--policy", "ucb", "--plot", state / relative_path
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "Permission denied" in result.stderr


def test_inspect_reports_a_directory_without_state(tmp_path):
    assert f"there is no state in {tmp_path}" in run_command("inspect", "--state", tmp_path).stderr
