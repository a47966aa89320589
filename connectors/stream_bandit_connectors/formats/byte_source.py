"""Reads the contents of a file or pipe in blocks, decompressed if they are gzip."""

import collections
import itertools
import os
import select
import stat
import zlib
from collections.abc import Generator, Iterable, Iterator

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.gzip_stream import GZIP_SIGNATURE, decompress_gzip
from stream_bandit_connectors.formats.signatures import MAX_SIGNATURE_BYTES, check_signature

_BLOCK_BYTES = 128 * 1024


class ByteSource:
    """A regular file can be read repeatedly. A pipe yields an empty block while it has no data."""

    def __init__(self, descriptor: int, name: str) -> None:
        self.descriptor = descriptor
        self.name = name
        # Also true for a terminal or a socket: any input that can be read only once.
        self.is_pipe = not stat.S_ISREG(os.fstat(descriptor).st_mode)
        # A redirected standard input may already be past the start of its file.
        self._start_offset = 0 if self.is_pipe else os.lseek(descriptor, 0, os.SEEK_CUR)

    def wait_for_data(self, timeout: float | None) -> bool:
        return bool(select.select([self.descriptor], [], [], timeout)[0])

    def read_blocks(self, offset: int = 0) -> Iterator[bytes]:
        """Yield the contents from `offset`, which counts decompressed bytes."""
        if offset and not self._is_gzip_file():
            yield from self._read_raw_blocks(offset)
            return
        # gzip is not seekable, so decompress from the start and discard `offset` bytes.
        for block in self._read_decompressed_blocks():
            if not offset or offset < len(block):
                yield block[offset:]
            offset = max(offset - len(block), 0)

    def verify_compression(self) -> None:
        """Verify a gzip file before any event is processed, as its checksum is at its end."""
        if self._is_gzip_file():
            collections.deque(self._read_decompressed_blocks(), maxlen=0)  # Exhausts the iterator.

    def compute_checksums(self, sizes: Iterable[int]) -> dict[int, int]:
        """Return the CRC-32 of a regular file's prefix of each size. Omit sizes past its end."""
        checksums: dict[int, int] = {}
        blocks = self.read_blocks()
        block = memoryview(b"")
        position = 0
        checksum = 0
        for size in sorted(sizes):
            while position < size:
                if not (block := block or memoryview(next(blocks, b""))):
                    return checksums
                chunk = block[: size - position]
                block = block[len(chunk) :]
                checksum = zlib.crc32(chunk, checksum)
                position += len(chunk)
            checksums[size] = checksum
        return checksums

    def _is_gzip_file(self) -> bool:
        return not self.is_pipe and next(self._read_raw_blocks(0), b"").startswith(GZIP_SIGNATURE)

    def _read_decompressed_blocks(self) -> Iterator[bytes]:
        blocks = self._read_raw_blocks(0)
        header = yield from _read_header(blocks)
        if header.startswith(GZIP_SIGNATURE):
            blocks = decompress_gzip(itertools.chain([header], blocks), self.name, _BLOCK_BYTES)
            header = yield from _read_header(blocks)
        check_signature(header, self.name)
        if header:
            yield header
        yield from blocks

    def _read_raw_blocks(self, offset: int) -> Iterator[bytes]:
        try:
            while True:
                if not self.is_pipe:
                    block = os.pread(self.descriptor, _BLOCK_BYTES, self._start_offset + offset)
                elif self.wait_for_data(0):
                    block = os.read(self.descriptor, _BLOCK_BYTES)
                else:
                    yield b""
                    continue
                if not block:
                    return
                offset += len(block)
                yield block
        except OSError as error:
            raise ServiceError(f"cannot read {self.name}: {error.strerror}") from None


def _read_header(blocks: Iterator[bytes]) -> Generator[bytes, None, bytes]:
    """Return enough bytes to identify the format. Yield b"" while a pipe has no data."""
    header = b""
    for block in blocks:
        header += block
        if (
            len(header) >= MAX_SIGNATURE_BYTES
            or b"\n" in header
            or header.startswith(GZIP_SIGNATURE)
        ):
            break
        if not block:
            yield b""
    return header
