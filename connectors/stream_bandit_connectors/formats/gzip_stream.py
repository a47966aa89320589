"""Decompresses gzip incrementally, without blocking on a pipe and with a limit on expansion."""

import zlib
from collections.abc import Iterable, Iterator

from stream_bandit_connectors.errors import ServiceError

GZIP_SIGNATURE = b"\x1f\x8b"
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 256 * 2**20  # MAX_COMPRESSION_RATIO applies only to larger output.
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # Adding 16 selects the gzip header and trailer.


def decompress_gzip(blocks: Iterable[bytes], input_name: str, block_size: int) -> Iterator[bytes]:
    """Yield at most `block_size` bytes at a time. Empty items of `blocks` are passed through."""
    decompressor = zlib.decompressobj(_GZIP_WBITS)
    input_size = 0
    output_size = 0
    for block in blocks:
        if not block:
            yield b""
        input_size += len(block)
        output = b""
        # zlib may hold more output after it has consumed all of `block`.
        while block or (output and not decompressor.eof):
            if decompressor.eof:
                if not (block := block.lstrip(b"\0")):  # Zero padding may follow a member.
                    break
                decompressor = zlib.decompressobj(_GZIP_WBITS)
            try:
                output = decompressor.decompress(block, block_size)
            except zlib.error as error:
                raise ServiceError(
                    f"{input_name}: the gzip data is corrupt "
                    f"after {output_size:,} decompressed bytes: {error}"
                ) from None
            block = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
            output_size += len(output)
            if output_size > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * input_size):
                raise ServiceError(
                    f"{input_name}: the gzip data expands to more than "
                    f"{RATIO_EXEMPT_BYTES >> 20} MiB and {MAX_COMPRESSION_RATIO} times its size. "
                    "Decompress it with gzip -d"
                )
            if output:
                yield output
    if not decompressor.eof:
        raise ServiceError(
            f"{input_name}: the gzip data is truncated after {output_size:,} decompressed bytes"
        )
