"""Detects a command whose output file is also one of its inputs or another output."""

import os
import stat
from collections.abc import Iterable, Mapping

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files.store import list_state_files

# Maps a file's description in error messages to its path or file descriptor.
type FilesByDescription = Mapping[str, str | int]

_STDIN_DESCRIPTOR = 0
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2

STANDARD_OUTPUT: FilesByDescription = {"standard output": _STDOUT_DESCRIPTOR}


def describe_file(flag: str, path: str | None) -> FilesByDescription:
    return {} if path is None else {f"{flag} {path}": path}


def describe_input(path: str | None) -> FilesByDescription:
    return {"standard input": _STDIN_DESCRIPTOR} if path == "-" else describe_file("--input", path)


def describe_output(path: str | None) -> FilesByDescription:
    return STANDARD_OUTPUT if path in (None, "-") else describe_file("--output", path)


def describe_state(directory: str | None) -> FilesByDescription:
    if directory is None:
        return {}
    files = {f"the state file {path}": str(path) for path in list_state_files(directory)}
    return {**describe_file("--state", directory), **files}


def check_file_conflicts(
    *, inputs: Iterable[FilesByDescription], outputs: Iterable[FilesByDescription]
) -> None:
    """Raise ServiceError if an output or standard error is also an input or another output."""
    descriptions_by_identity = {
        _identify_file(file): description for files in inputs for description, file in files.items()
    }
    all_outputs = {description: file for files in outputs for description, file in files.items()}
    # Standard error may share a pipe with any output, and a file with standard output (2>&1).
    writes_to_stdout = _STDOUT_DESCRIPTOR in all_outputs.values()
    is_stderr_merged = _identify_file(_STDOUT_DESCRIPTOR) == _identify_file(_STDERR_DESCRIPTOR)
    if os.path.isfile(_STDERR_DESCRIPTOR) and not (writes_to_stdout and is_stderr_merged):
        all_outputs["standard error"] = _STDERR_DESCRIPTOR
    for description, file in all_outputs.items():
        identity = _identify_file(file)
        if identity is not None and identity in descriptions_by_identity:
            raise ServiceError(
                f"{descriptions_by_identity[identity]} and {description} are the same file: "
                "write to a different one"
            )
        descriptions_by_identity[identity] = description


def _identify_file(file: str | int) -> tuple[int, int] | str | None:
    """Return the device and inode, or a missing file's real path. None for other file types."""
    try:
        file_stat = os.stat(file)
    except OSError:
        return os.path.realpath(file) if isinstance(file, str) else None
    if stat.S_ISREG(file_stat.st_mode) or stat.S_ISFIFO(file_stat.st_mode):
        return file_stat.st_dev, file_stat.st_ino
    return None
