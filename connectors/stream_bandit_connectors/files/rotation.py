"""Detects that log rotation has moved the contents of one file into another."""

import os
import re
from pathlib import Path

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.byte_source import ByteSource
from stream_bandit_connectors.formats.line_buffer import FilePrefix

# Shorter prefixes of unrelated files can be equal by chance, as in one-row batches.
MIN_FINGERPRINT_BYTES = 1024


def is_rotated_from(path: bytes, original_path: bytes, prefix: FilePrefix) -> bool:
    """Whether `path` is a rotated copy of `original_path`.

    The caller has verified that `path` begins with `prefix`, which was read from `original_path`.
    If the original still begins with it too, `path` is an independent copy.
    """
    is_reliable_match = prefix.size >= MIN_FINGERPRINT_BYTES or _has_rotated_name(
        path, original_path
    )
    return is_reliable_match and not _has_prefix(original_path, prefix)


def _has_rotated_name(path: bytes, original_path: bytes) -> bool:
    """True for app.log.1, app.log.2.gz or app-2027-01-05.log if the original is app.log."""
    stem = Path(os.fsdecode(original_path)).stem
    return bool(re.match(rf"{re.escape(stem)}(?![^._-])", Path(os.fsdecode(path)).name))


def _has_prefix(path: bytes, prefix: FilePrefix) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as stream:
            source = ByteSource(stream.fileno(), os.fsdecode(path))
            return source.compute_checksums([prefix.size]) == {prefix.size: prefix.checksum}
    except OSError, ServiceError:
        return False
