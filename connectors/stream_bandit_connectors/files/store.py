"""Stores a shard's records in SQLite. A lock file admits one writer at a time."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.files.permissions import check_access
from stream_bandit_connectors.files.snapshot import list_database_files, read_snapshot

if TYPE_CHECKING:  # `--help` imports this module.
    from stream_bandit.storage.log import Writes

DATABASE_NAME = "state.sqlite3"
_LOCK_FILE_NAME = "lock"
_TEMPORARY_DATABASE_NAME = "state.new"


class SqliteStore(Mapping[bytes, bytes]):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def apply_writes(self, writes: Writes) -> None:
        """Apply `writes` in one durable transaction. A value of None deletes its key."""
        with self._connection as connection:
            for key, value in writes:
                if value is None:
                    connection.execute("DELETE FROM records WHERE key = ?", (key,))
                else:
                    connection.execute("REPLACE INTO records VALUES (?, ?)", (key, value))

    def __getitem__(self, key: bytes) -> bytes:
        query = "SELECT CAST(value AS BLOB) FROM records WHERE key = ?"
        if (row := self._connection.execute(query, (key,)).fetchone()) is None:
            raise KeyError(key)
        return bytes(row[0] or b"")

    def __iter__(self) -> Iterator[bytes]:
        rows = self._connection.execute("SELECT CAST(key AS BLOB) FROM records").fetchall()
        return (key for (key,) in rows)

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM records").fetchone()[0])


def list_state_files(directory: str) -> list[Path]:
    """Return every file that a run may create in `directory`."""
    database_files = list_database_files(Path(directory, DATABASE_NAME))
    return [
        *database_files,
        Path(directory, _LOCK_FILE_NAME),
        Path(directory, _TEMPORARY_DATABASE_NAME),
    ]


@contextlib.contextmanager
def open_store(directory: str) -> Iterator[SqliteStore]:
    """Open or create the store, and hold an exclusive lock until the context or process exits."""
    path = Path(directory) / DATABASE_NAME
    for file in (path.parent, *list_state_files(directory)):
        check_access(file, os.W_OK)
        check_access(file, os.R_OK)
    with _translate_sqlite_errors(path), contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(
                stack.enter_context(open(path.with_name(_LOCK_FILE_NAME), "a")),
                fcntl.LOCK_EX | fcntl.LOCK_NB,
            )
            if not path.exists():
                _create_database(path)
        except BlockingIOError:
            raise ServiceError(f"another stream-bandit is writing to {directory}") from None
        except OSError as error:
            raise ServiceError(f"cannot store state in {directory}: {error.strerror}") from None
        connection = stack.enter_context(contextlib.closing(sqlite3.connect(path)))
        connection.execute("PRAGMA synchronous = FULL")
        yield SqliteStore(connection)


@contextlib.contextmanager
def read_store(directory: str) -> Iterator[Mapping[bytes, bytes]]:
    """Yield a consistent snapshot, even while a run is writing. This needs no write access."""
    path = Path(directory) / DATABASE_NAME
    for file in list_database_files(path):
        check_access(file, os.R_OK)
    if not path.is_file():
        raise ServiceError(f"there is no state in {directory}")
    with _translate_sqlite_errors(path):
        yield read_snapshot(path)


def _create_database(path: Path) -> None:
    # The rename is atomic, so a database without the table is always damaged and never new.
    temporary_path = path.with_name(_TEMPORARY_DATABASE_NAME)
    temporary_path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(temporary_path)) as connection:
        connection.execute("CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
        connection.execute("PRAGMA journal_mode = WAL")
    temporary_path.rename(path)


@contextlib.contextmanager
def _translate_sqlite_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        error_name = getattr(error, "sqlite_errorname", "")
        if error_name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")):
            hint = "Check the permissions of the directory and its files."
        elif error_name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            hint = "Committed state is intact: free disk space and run the same command again."
        else:
            hint = "If it is damaged, restore it from a backup or use a new --state directory."
        raise ServiceError(f"cannot use {path}: {error}. {hint}") from None
