"""Reads all records of a state database without writing to it or to its directory."""

import contextlib
import sqlite3
from pathlib import Path

from stream_bandit_connectors.errors import ServiceError

_MAX_ATTEMPTS = 10
_SELECT_ALL_RECORDS = "SELECT CAST(key AS BLOB), coalesce(CAST(value AS BLOB), x'') FROM records"


def list_database_files(path: Path) -> tuple[Path, Path, Path]:
    """Return the database, its write-ahead log (WAL) and the WAL's shared-memory index."""
    path = path.resolve()  # SQLite keeps the other two beside the target of a symbolic link.
    return path, Path(f"{path}-wal"), Path(f"{path}-shm")


def read_snapshot(path: Path) -> dict[bytes, bytes]:
    """Return the records of one commit, even if a writer starts, commits or exits concurrently."""
    for _ in range(_MAX_ATTEMPTS):
        versions = _get_file_versions(path)
        _, has_wal, has_index = map(bool, versions)
        try:
            records = _read_records(path, has_wal=has_wal, has_index=has_index)
        except sqlite3.Error:
            if _get_file_versions(path) == versions:
                raise
            continue
        # SQLite takes locks only if it uses the index. Otherwise, the files must be unchanged.
        if (has_wal and has_index) or _get_file_versions(path) == versions:
            return records
    raise ServiceError(f"{path} changed during each of {_MAX_ATTEMPTS} attempts to read it")


def _read_records(path: Path, *, has_wal: bool, has_index: bool) -> dict[bytes, bytes]:
    # With mode=ro alone, SQLite creates a missing WAL and index, and fails if it cannot.
    if not has_wal:
        option = "immutable=1"
    elif has_index:
        option = "vfs=unix"
    else:
        option = "vfs=unix-none"  # Disables file locking.
    uri = f"{path.absolute().as_uri()}?mode=ro&{option}"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        if not has_index:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # Keeps the index in memory.
        return dict(connection.execute(_SELECT_ALL_RECORDS))


def _get_file_versions(path: Path) -> list[tuple[int, int] | None]:
    """Return the size and modification time of each database file, or None if it is missing."""
    versions: list[tuple[int, int] | None] = []
    for file in list_database_files(path):
        try:
            file_stat = file.stat()
            versions.append((file_stat.st_size, file_stat.st_mtime_ns))
        except FileNotFoundError:
            versions.append(None)
    return versions
