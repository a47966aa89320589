"""Checks file permissions in advance, because libraries report a denial late or imprecisely."""

import os
from pathlib import Path

from stream_bandit_connectors.errors import ServiceError


def check_access(path: Path, mode: int) -> None:
    """Raise ServiceError if `path` exists and denies `mode`, a mask as for `os.access`."""
    action = "write to" if mode & os.W_OK else "read"
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return
    except OSError as error:
        raise ServiceError(f"cannot {action} {path}: {error.strerror}") from None
    if not os.access(path, mode):
        is_read_only_mount = mode & os.W_OK and os.statvfs(path).f_flag & os.ST_RDONLY
        cause = "Read-only file system" if is_read_only_mount else "Permission denied"
        raise ServiceError(f"cannot {action} {path}: {cause}")
