"""A file run's position in its inputs and output, and the conversion to the stored schema."""

import msgspec

from stream_bandit.storage.errors import DamagedStateError
from stream_bandit.storage.schema import (
    FilePosition,
    SourcePosition,
    StoredInputFile,
    StoredOutputFile,
)
from stream_bandit_connectors.files.output import OutputPosition
from stream_bandit_connectors.formats.line_buffer import FilePrefix


class InputPosition(msgspec.Struct):
    """How much of one input file has been processed."""

    path: bytes
    inode: int  # Identifies the file after log rotation renames it.
    prefix: FilePrefix


def dump_source_position(
    inputs: list[InputPosition], output: OutputPosition | None
) -> FilePosition:
    stored_inputs = [
        StoredInputFile(
            path=position.path,
            inode=position.inode,
            line_count=position.prefix.line_count,
            size=position.prefix.size,
            checksum=position.prefix.checksum,
        )
        for position in inputs
    ]
    if output is None:
        return FilePosition(stored_inputs, None)
    stored_output = StoredOutputFile(output.size, output.tail_checksum, output.path)
    return FilePosition(stored_inputs, stored_output)


def load_source_position(
    stored: SourcePosition | None,
) -> tuple[list[InputPosition], OutputPosition | None]:
    if stored is None:
        return [], None
    if not isinstance(stored, FilePosition):
        raise DamagedStateError("its source position is not that of a file run")
    inputs = [
        InputPosition(file.path, file.inode, FilePrefix(file.line_count, file.size, file.checksum))
        for file in stored.inputs
    ]
    if (output := stored.output) is None:
        return inputs, None
    return inputs, OutputPosition(output.size, output.tail_checksum, output.path)
