"""Splits a file or pipe into lines, and tracks the size and checksum of the consumed prefix."""

import itertools
import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec

from stream_bandit_connectors.formats.byte_source import ByteSource
from stream_bandit_connectors.formats.event_limits import MAX_EVENT_BYTES

_MAX_LINE_BYTES = MAX_EVENT_BYTES + len("\ufeff\r\n".encode())  # With a BOM and a terminator.
_LINE_TERMINATOR_PATTERN = re.compile(rb"\r\n?|\n")


class FilePrefix(msgspec.Struct, frozen=True):
    """Identifies the first `size` bytes of a file's decompressed contents."""

    line_count: int = 0
    size: int = 0
    checksum: int = 0  # CRC-32


class LineBuffer:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self._source = ByteSource(stream.fileno(), name)
        self._source.verify_compression()
        self.is_pipe = self._source.is_pipe
        self.consumed_prefix = FilePrefix()
        self.pending_lines: list[bytes] = []  # Read but not consumed. They keep their terminators.
        self.is_at_eof = False
        self.last_skipped_byte = b""  # The last byte of the prefix that `skip_prefix` skipped.
        self._blocks = self._source.read_blocks()
        self._lookahead = b""  # Taken from `_blocks`, but not yet split into lines.
        self._partial_line = b""
        # Whether the last pending line is only the start of a line longer than `_MAX_LINE_BYTES`.
        self._has_truncated_line = False

    @property
    def can_read_more(self) -> bool:
        """False at the end of the input, and until a truncated line is consumed."""
        return not (self.is_at_eof or self._has_truncated_line)

    @property
    def seconds_since_modified(self) -> float:
        return time.time() - os.fstat(self._source.descriptor).st_mtime

    def find_lines_with_key(self, key: str) -> Iterator[bytes]:
        """Search all of a regular file for lines that contain `key` as a JSON string."""
        search_key = re.compile(re.escape(msgspec.json.encode(key)), re.IGNORECASE).search
        partial_line = b""
        for block in itertools.chain(self._source.read_blocks(), [b"\n"]):
            text, _, partial_line = (partial_line[:_MAX_LINE_BYTES] + block).rpartition(b"\n")
            if search_key(text):
                yield from filter(search_key, text.splitlines())

    def peek_block(self, timeout: float) -> bytes:
        """Return the next block of `read_lines`, or b"" if none arrives within `timeout`."""
        self._lookahead = self._read_block(timeout) or b""
        return self._lookahead

    def read_lines(self, timeout: float) -> bool:
        """Append the next block's lines to `pending_lines`. Return False if `timeout` expires."""
        if not self.can_read_more:
            return True
        if (block := self._read_block(timeout)) is None:
            return False
        if block.startswith(b"\0") and self._is_before_first_line:
            # A writer that keeps its offset after a truncation leaves a hole of zero bytes.
            text = block.lstrip(b"\0")
            self._extend_prefix(block[: len(block) - len(text)], line_count=0)
            if not text:
                return True
            block = text
        lines = (self._partial_line + block).splitlines(keepends=True)
        self.is_at_eof = not block
        self._partial_line = b""
        if block and not lines[-1].endswith(b"\n"):
            self._partial_line = lines.pop()
        self.pending_lines += lines
        if len(self._partial_line) > _MAX_LINE_BYTES and not self._partial_line.endswith(b"\r"):
            self.pending_lines.append(self._partial_line)
            self._partial_line = b""
            self._has_truncated_line = True
        return True

    def consume_lines(self, line_count: int) -> None:
        """Move the first `line_count` pending lines into `consumed_prefix`."""
        self._extend_prefix(b"".join(self.pending_lines[:line_count]), line_count)
        del self.pending_lines[:line_count]
        if self._has_truncated_line and not self.pending_lines:
            self._skip_rest_of_truncated_line()

    def consume_line_remainder(self) -> bytes:
        """Consume and return the rest of the line in which the skipped prefix ends."""
        remainder = self.pending_lines.pop(0)
        self.last_skipped_byte = b""
        self._extend_prefix(remainder, line_count=0)
        return remainder

    def find_matching_prefixes(self, prefixes: Iterable[FilePrefix]) -> set[FilePrefix]:
        """Return those of `prefixes` with which a regular file begins."""
        prefixes = set(prefixes)
        checksums = self._source.compute_checksums(prefix.size for prefix in prefixes)
        return {prefix for prefix in prefixes if checksums.get(prefix.size) == prefix.checksum}

    def skip_prefix(self, prefix: FilePrefix) -> None:
        """Seek to the end of `prefix` in a regular file, unless it is already consumed."""
        if prefix.size <= self.consumed_prefix.size:
            return
        self._blocks = self._source.read_blocks(prefix.size - 1)
        block = next(self._blocks, b"")
        self.last_skipped_byte = block[:1]
        self._lookahead = block[1:]
        self.consumed_prefix = prefix
        self.pending_lines = []
        self._partial_line = b""
        self.is_at_eof = False
        self._has_truncated_line = False

    @property
    def _is_before_first_line(self) -> bool:
        return not (self.consumed_prefix.line_count or self.pending_lines or self._partial_line)

    def _extend_prefix(self, data: bytes, line_count: int) -> None:
        prefix = self.consumed_prefix
        self.consumed_prefix = FilePrefix(
            line_count=prefix.line_count + line_count,
            size=prefix.size + len(data),
            checksum=zlib.crc32(data, prefix.checksum),
        )

    def _read_block(self, timeout: float | None) -> bytes | None:
        """Return the next block, b"" at the end of the input, or None if `timeout` expires."""
        block = self._lookahead or next(self._blocks, None)
        self._lookahead = b""
        while block == b"":  # A pipe has no data yet.
            if not self._source.wait_for_data(timeout):
                return None
            block = next(self._blocks, None)
        return block or b""

    def _skip_rest_of_truncated_line(self) -> None:
        while self._has_truncated_line:
            block = self._read_block(timeout=None) or b""
            terminator = _LINE_TERMINATOR_PATTERN.search(block)
            end_index = terminator.end() if terminator else len(block)
            self._extend_prefix(block[:end_index], line_count=0)
            self._lookahead = block[end_index:]
            self._has_truncated_line = bool(block) and not terminator
