"""Writes a file run's output, and truncates the lines that a killed run did not commit."""

import contextlib
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from stream_bandit.engine import Output
from stream_bandit_connectors.errors import ServiceError

_TAIL_BYTES = 256
_encode_lines = msgspec.json.Encoder().encode_lines


class OutputPosition(msgspec.Struct, frozen=True):
    """An offset in an output file. `path` and `tail_checksum` detect that the file was replaced."""

    size: int
    tail_checksum: int  # The CRC-32 of up to `_TAIL_BYTES` before the offset `size`.
    path: bytes


class OutputFile:
    def __init__(self, stream: BinaryIO, path: str | None) -> None:
        self._descriptor = stream.fileno()
        self._path = path  # None for standard output.
        self.is_seekable = path is not None and stat.S_ISREG(os.fstat(self._descriptor).st_mode)

    def write_outputs(self, outputs: list[Output]) -> None:
        data = memoryview(_encode_lines(outputs))
        with _translate_write_errors(self._path):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def starts_with(self, data: bytes) -> bool:
        return os.pread(self._descriptor, len(data), 0) == data

    def clear_file(self) -> None:
        if self.is_seekable:
            os.ftruncate(self._descriptor, 0)

    def truncate_to(self, position: OutputPosition) -> None:
        """Remove the data after `position`, unless `position` belongs to a different file."""
        if self.is_seekable and self._read_position(position.size) == position:
            os.ftruncate(self._descriptor, min(position.size, os.fstat(self._descriptor).st_size))

    def sync_file(self) -> OutputPosition | None:
        """Flush a regular file to disk and return its end. Return None for any other output."""
        if not self.is_seekable:
            return None
        with _translate_write_errors(self._path):
            os.fsync(self._descriptor)
        return self._read_position(os.fstat(self._descriptor).st_size)

    def _read_position(self, size: int) -> OutputPosition:
        tail = os.pread(self._descriptor, min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
        real_path = os.fsencode(os.path.realpath(self._path or ""))
        return OutputPosition(size, zlib.crc32(tail), real_path)


@contextlib.contextmanager
def open_output(path: str | None) -> Iterator[OutputFile]:
    """Open `path` without truncating it, so that a run that fails to start leaves it intact."""
    if path is None or path == "-":
        if sys.stdout is None:
            raise ServiceError("cannot write to standard output: it is closed")
        yield OutputFile(sys.stdout.buffer, None)
        return
    with _translate_write_errors(path):
        stream = open(path, "a+b", buffering=0)  # noqa: SIM115 - the caller's errors must propagate.
    with stream:
        yield OutputFile(stream, path)


@contextlib.contextmanager
def _translate_write_errors(path: str | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # For example after `| head`. click then exits without a message.
    except OSError as error:
        raise ServiceError(
            f"cannot write to {path or 'standard output'}: {error.strerror}"
        ) from None
