"""Lays out a shard's manifest and log entries as key-value records.

An entry is compressed with LZ4 and split into records that fit a Kafka message. Their keys are
consecutive indexes, and the manifest names the range that is valid.
"""

from collections.abc import Iterable, Iterator, Mapping

import lz4.block

from stream_bandit.storage import codec
from stream_bandit.storage.errors import DamagedStateError
from stream_bandit.storage.formats import LOG_ENTRY, MANIFEST
from stream_bandit.storage.schema import LogEntry, Manifest, SourcePosition

# The records of one transaction. A value of None deletes its key.
type Writes = list[tuple[bytes, bytes | None]]

MANIFEST_KEY = b"head"
_CONTINUATION_FLAG = b"+"
_FINAL_FLAG = b"."
_MAX_TRANSACTION_BYTES = 8 * 2**20


class LogWriter:
    """Produces the writes that extend or replace a log. The caller stores them."""

    def __init__(self, manifest: Manifest | None = None, stored_keys: Iterable[bytes] = ()) -> None:
        self._has_manifest = manifest is not None
        self._start_index = manifest.start_index if manifest else 0
        self._end_index = manifest.end_index if manifest else 0
        # Written by a checkpoint that a crash interrupted.
        self._orphaned_keys = set(stored_keys) - {MANIFEST_KEY, *self._list_keys()}

    def append_entry(self, entry: LogEntry) -> Writes:
        data = lz4.block.compress(codec.encode_msgpack(entry))
        writes: Writes = []
        for start in range(0, len(data), codec.MAX_RECORD_BYTES):
            end = start + codec.MAX_RECORD_BYTES
            flag = _CONTINUATION_FLAG if end < len(data) else _FINAL_FLAG
            record = codec.append_checksum(flag + data[start:end])
            writes.append((_format_key(self._end_index), record))
            self._end_index += 1
        return writes

    def write_manifest(
        self, rejected_counts: Mapping[str, int], position: SourcePosition | None
    ) -> Writes:
        self._has_manifest = True
        manifest = Manifest(
            MANIFEST.version, self._start_index, self._end_index, dict(rejected_counts), position
        )
        return [(MANIFEST_KEY, codec.write_record(manifest))]

    def replace_entries(
        self,
        entries: Iterable[LogEntry],
        rejected_counts: Mapping[str, int],
        position: SourcePosition | None,
    ) -> Iterator[Writes]:
        """Yield transactions. The old entries, in their own format, are valid until the last."""
        # A new log gets an empty manifest first, so that records without one always mean damage.
        writes = [] if self._has_manifest else self.write_manifest(rejected_counts, position)
        obsolete_keys = self._orphaned_keys.union(self._list_keys())
        start_index = self._end_index
        byte_count = 0
        for entry in entries:
            entry_writes = self.append_entry(entry)
            writes += entry_writes
            byte_count += sum(len(value or b"") for _, value in entry_writes)
            if byte_count >= _MAX_TRANSACTION_BYTES:
                yield writes
                writes = []
                byte_count = 0
        self._start_index = start_index
        self._orphaned_keys = set()
        obsolete_keys.difference_update(self._list_keys())
        writes += self.write_manifest(rejected_counts, position)
        yield [*writes, *((key, None) for key in sorted(obsolete_keys))]

    def _list_keys(self) -> Iterator[bytes]:
        return map(_format_key, range(self._start_index, self._end_index))


def read_manifest(records: Mapping[bytes, bytes]) -> Manifest:
    if MANIFEST_KEY not in records:
        raise DamagedStateError("its manifest is missing")
    return MANIFEST.read_record(records[MANIFEST_KEY])


def read_entries(records: Mapping[bytes, bytes], manifest: Manifest) -> Iterator[LogEntry]:
    chunks: list[bytes] = []
    for index in range(manifest.start_index, manifest.end_index):
        if (record := records.get(_format_key(index))) is None:
            raise DamagedStateError(f"record {index} is missing")
        body = codec.verify_checksum(record)
        chunks.append(body[1:])
        if body.startswith(_FINAL_FLAG):
            try:
                data = lz4.block.decompress(b"".join(chunks))
            except (lz4.block.LZ4BlockError, ValueError) as error:
                raise DamagedStateError(f"record {index}: {error}") from None
            yield LOG_ENTRY.decode_document(data, manifest.version)
            chunks = []
    if chunks:
        raise DamagedStateError("its last entry is truncated")


def _format_key(index: int) -> bytes:
    return b"%d" % index
