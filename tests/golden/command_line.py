"""Runs the command in a directory with fixed file names, so that output holds no absolute path."""

from tests.golden.json_lines import decode_lines, remove_details
from tests.support.processes import run_command

STATE_OPTIONS = ("--config", "config.toml", "--state", "state", "--output", "output.jsonl")


def run_checked_command(directory, *arguments):
    result = run_command(*arguments, cwd=directory)
    assert result.returncode == 0, result.stderr
    return result.stdout


def append_lines(directory, lines):
    with open(directory / "input.jsonl", "ab") as input_file:
        input_file.writelines(lines)


def run_with_state(directory):
    run_checked_command(directory, "run", "--input", "input.jsonl", *STATE_OPTIONS)


def inspect_state(directory):
    return decode_lines(run_checked_command(directory, "inspect", "--state", "state", "--json"))


def read_output(directory):
    return remove_details(decode_lines((directory / "output.jsonl").read_bytes()))
