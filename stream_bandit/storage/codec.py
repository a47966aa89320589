"""Encodes documents as MessagePack with a checksum, and migrates them as they are decoded."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from stream_bandit.storage.errors import DamagedStateError, NewerFormatError

# Converts a document of lists, dicts and scalars to the next version.
type Migration = Callable[[Any], Any]

MAX_RECORD_BYTES = 768 * 1024  # Below Kafka's default message limit of 1 MiB.
_CHECKSUM_BYTES = 4

encode_msgpack = msgspec.msgpack.Encoder().encode


class _MapHeader(msgspec.Struct):
    version: int


class _ArrayHeader(msgspec.Struct, array_like=True):
    version: int


class Format[Document]:
    """One kind of document: its current `schema` and `version`, and its migration chain.

    `migrations[n]` converts version n to n + 1. A version with no entry needs no conversion.
    """

    def __init__(
        self, name: str, schema: Any, version: int, migrations: Mapping[int, Migration]
    ) -> None:
        self.version = version
        self._name = name
        self._schema = schema
        self._migrations = migrations

    def read_record(self, record: bytes) -> Document:
        """Decode the result of `write_record`. Its `version` stays the one that was stored."""
        data = verify_checksum(record)
        header: Any = _ArrayHeader if self._schema.__struct_config__.array_like else _MapHeader
        stored_version = decode_msgpack(data, header).version
        document = self.decode_document(data, stored_version)
        document.version = stored_version  # type: ignore[attr-defined]
        return document

    def decode_document(self, data: bytes, version: int) -> Document:
        if version != self.version:
            return self.migrate_document(decode_msgpack(data, Any), version)
        document: Document = decode_msgpack(data, self._schema)
        return document

    def migrate_document(self, document: Any, version: int) -> Document:
        """Convert an untyped `document` of format `version` to the current schema."""
        if version > self.version:
            raise NewerFormatError(self._name, version, self.version)
        if version < 1:
            raise DamagedStateError(f"format {version} does not exist")
        try:
            for source_version in range(version, self.version):
                if source_version in self._migrations:
                    document = self._migrations[source_version](document)
            migrated: Document = msgspec.convert(document, self._schema)
        except (LookupError, TypeError, ValueError) as error:
            raise DamagedStateError(f"it does not match format {version}: {error!r}") from None
        return migrated


def write_record(document: msgspec.Struct) -> bytes:
    return append_checksum(encode_msgpack(document))


def decode_msgpack(data: bytes, schema: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError) as error:
        raise DamagedStateError(error) from None


def append_checksum(data: bytes) -> bytes:
    return data + _compute_checksum(data)


def verify_checksum(record: bytes) -> bytes:
    """Return `record` without its checksum."""
    data = record[:-_CHECKSUM_BYTES]
    if not data or _compute_checksum(data) != record[-_CHECKSUM_BYTES:]:
        raise DamagedStateError("its checksum does not match")
    return data


def _compute_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")
