"""With --state, each line of a rotated log is processed exactly once."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.support.file_runs import (
    append_bytes,
    count_stored_rewards,
    generate_rewards,
    run_with_state,
)

# Written by commit 971a16c from an app.log that held generate_rewards(0, 100).
RELEASED_STATE_DIRECTORY = Path(__file__).parent / "stored" / "state-971a16c"


def copy_and_truncate(log, name="app.log.1"):
    rotated = shutil.copy(log, log.with_name(name))
    log.write_bytes(b"")
    return rotated


def copy_to_unrelated_name(log):
    return copy_and_truncate(log, "2027-01-05.jsonl")


def rename_log(log):
    return log.rename(log.with_name("app.log.1"))


def compress_log(log):
    rotated = append_bytes(log.with_name(f"{log.name}.gz"), gzip.compress(log.read_bytes()))
    log.unlink()
    return rotated


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.mark.parametrize(
    "rotate", [copy_and_truncate, copy_to_unrelated_name, rename_log, compress_log]
)
@pytest.mark.parametrize("is_rotated_file_first", [True, False])
def test_a_rotated_log_is_resumed(log, state, rotate, is_rotated_file_first):
    run_with_state(append_bytes(log, generate_rewards(0, 100)), state)
    rotated = rotate(append_bytes(log, generate_rewards(100, 110)))
    append_bytes(log, generate_rewards(110, 115))
    for path in [rotated, log] if is_rotated_file_first else [log, rotated]:
        run_with_state(path, state)
    assert count_stored_rewards(state) == 115


def test_a_short_csv_log_is_resumed_through_two_rotations(log, state):
    run_with_state(append_bytes(log, b"arm,reward\na,1\n"), state)
    rotated = copy_and_truncate(append_bytes(log, b"b,0\n"))
    run_with_state(rotated, state)
    run_with_state(compress_log(rotated), state)
    assert count_stored_rewards(state) == 2


def test_a_sparse_log_loses_no_line_after_truncation(log, state):
    with open(log, "wb", buffering=0) as writer:  # Without O_APPEND, it keeps its offset.
        writer.write(generate_rewards(0, 8000))
        run_with_state(log, state)
        copy_and_truncate(log)
        for start in (8000, 8005):
            writer.write(generate_rewards(start, start + 5))
            run_with_state(log, state)
    assert count_stored_rewards(state) == 8010


def test_a_file_with_the_contents_of_an_existing_one_is_read_from_its_start(log, state):
    run_with_state(append_bytes(log, generate_rewards(0, 100)), state)
    run_with_state(shutil.copy(log, log.with_name("other.log")), state)
    run_with_state(log, state)
    assert count_stored_rewards(state) == 200


def test_short_batches_with_equal_contents_are_all_read(tmp_path, state):
    batches = [
        append_bytes(tmp_path / f"batch-{number}.csv", b"arm,reward\na,1\n") for number in (1, 10)
    ]
    for batch in batches:
        run_with_state(batch, state)
        batch.unlink()
    assert count_stored_rewards(state) == 2


def test_released_state_resumes_a_rotated_log(log, state):
    shutil.copytree(RELEASED_STATE_DIRECTORY, state)
    assert count_stored_rewards(state) == 100
    run_with_state(compress_log(append_bytes(log, generate_rewards(0, 110))), state)
    assert count_stored_rewards(state) == 110
