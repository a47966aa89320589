"""Identifies unsupported file formats by their signatures (magic numbers)."""

import re

from stream_bandit_connectors.errors import ServiceError

MAX_SIGNATURE_BYTES = 262  # The tar signature, at offset 257, has the highest end offset.
_DECOMPRESS_HINT = "decompress it, or use gzip"
_EXPORT_HINT = "export it as CSV or JSON Lines"
_EXTRACT_HINT = "extract the CSV or JSON Lines file"
_UNSUPPORTED_FORMATS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32 text: save it as UTF-8",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text: save it as UTF-8",
    rb"\x1f\x8b": "compressed twice with gzip: decompress it",
    rb"BZh[1-9]1AY&SY": f"compressed with bzip2: {_DECOMPRESS_HINT}",
    rb"\xfd7zXZ\0": f"compressed with xz: {_DECOMPRESS_HINT}",
    rb"\x28\xb5\x2f\xfd": f"compressed with Zstandard (zstd): {_DECOMPRESS_HINT}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4: {_DECOMPRESS_HINT}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": f"compressed with Snappy: {_DECOMPRESS_HINT}",
    rb"PK\x03\x04": "a ZIP archive or an Excel (.xlsx) or OpenDocument workbook: "
    f"{_EXTRACT_HINT}, or {_EXPORT_HINT}",
    rb"7z\xbc\xaf": f"a 7z archive: {_EXTRACT_HINT}",
    rb".{257}ustar(?:\0|  \0)": f"a tar archive: {_EXTRACT_HINT}",
    rb"\xd0\xcf\x11\xe0": f"an Excel (.xls) workbook: {_EXPORT_HINT}",
    rb"PAR1(?:[\0-\x08\x0e-\x1f]|.*\0)": f"a Parquet file: {_EXPORT_HINT}",
    rb"ORC.*\0": f"an ORC file: {_EXPORT_HINT}",
    rb"Obj\x01": f"an Avro file: {_EXPORT_HINT}",
    rb"ARROW1\0": f"an Arrow (Feather) file: {_EXPORT_HINT}",
    rb"SQLite format 3\0": f"an SQLite database: {_EXPORT_HINT}",
}


def check_signature(header: bytes, input_name: str) -> None:
    """Raise ServiceError if `header`, the first block of an input, is of an unsupported format."""
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, header, re.DOTALL):
            raise ServiceError(f"{input_name} is {description}")
