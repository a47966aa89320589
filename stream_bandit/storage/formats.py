"""The current version and the migration chain of each stored document.

The versions are independent. Workers of two releases can therefore exchange forwarded records
during a rolling upgrade that changes only the state's format.
"""

from stream_bandit.storage.codec import Format
from stream_bandit.storage.migrations import from_format_1
from stream_bandit.storage.schema import (
    DetectorSnapshot,
    ForwardedBatch,
    LogEntry,
    Manifest,
    Snapshot,
)

_STATE_VERSION = 2

MANIFEST = Format[Manifest](
    "stored state", Manifest, _STATE_VERSION, {1: from_format_1.migrate_manifest}
)
LOG_ENTRY = Format[LogEntry](
    "stored state", LogEntry, _STATE_VERSION, {1: from_format_1.migrate_log_entry}
)
SNAPSHOT = Format[Snapshot]("the snapshot", Snapshot, 2, {1: from_format_1.migrate_snapshot})
DETECTOR_SNAPSHOT = Format[DetectorSnapshot]("the pickled detector", DetectorSnapshot, 1, {})
FORWARDED_BATCH = Format[ForwardedBatch]("the forwarded record", ForwardedBatch, 1, {})
