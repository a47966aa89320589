"""Helpers for tests that run the command on files."""

import json
import os
import subprocess

from tests.support.processes import COMMAND, require_program, run_command


def generate_rewards(start, stop):
    """Return distinct JSON lines without ids, so that a line read twice is counted twice."""
    events = (
        {"arm": "ab"[index % 2], "reward": 1, "sequence": index} for index in range(start, stop)
    )
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def append_bytes(path, content):
    with open(path, "ab") as stream:
        stream.write(content)
    return path


def run_with_state(input_path, state_directory):
    result = run_command("run", "--input", input_path, "--state", state_directory)
    assert result.returncode == 0, result.stderr
    return result


def count_stored_rewards(state_directory, command_runner=run_command):
    result = command_runner("inspect", "--state", state_directory, "--json")
    assert result.returncode == 0, result.stderr
    return sum(json.loads(line)["rewards"] for line in result.stdout.splitlines())


def run_in_shell(script, directory):
    """Run a bash `script` in which `stream-bandit` is the command under test."""
    # The file size limit stops a command that reads its own output from filling the disk.
    preamble = 'command=("$@"); stream-bandit() { "${command[@]}" "$@"; }; ulimit -f 20000'
    arguments = ["bash", "-c", f"{preamble}; {script}", "bash", *COMMAND]
    return subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=120)


def run_unprivileged(*arguments):
    """Run the command subject to file permissions, which root would otherwise override."""
    prefix = []
    if os.geteuid() == 0:
        capabilities = "-dac_override,-dac_read_search"
        setpriv = require_program("setpriv", "util-linux")
        prefix = [setpriv, f"--bounding-set={capabilities}", f"--inh-caps={capabilities}"]
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)
