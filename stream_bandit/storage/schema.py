"""The current schema of everything that is stored. `formats.py` gives each one's version.

An `array_like` struct is stored by position, and any other by field name. Adding a last field with
a default needs no migration. Any other change to the stored bytes needs one.
"""

import math
from typing import Annotated, Any

from msgspec import Meta, Struct

# The values of `EventKind`, `Status` and `ChangeCause`. A new value needs a new format version.
type EventKindCode = Annotated[int, Meta(ge=0, le=7)]
type StatusCode = Annotated[int, Meta(ge=0, le=5)]
type ChangeCauseCode = Annotated[int, Meta(ge=0, le=3)]


# A policy: the result of `snapshot()`, and the contents of a pickle.


class StoredChange(Struct):
    episode: int
    arm: int | str
    test: str
    mean_before: float
    mean_after: float
    n_before: int
    n_after: int
    step: int
    onset_step: int


class Snapshot(Struct, array_like=True):
    version: int
    policy_name: str
    layout_checksum: int  # Of the types and offsets of the fields in `records`, not their names.
    arm_ids: list[int | str]
    records: bytes  # The header record, then one record for each of `arm_ids`.
    changes: list[StoredChange]
    last_cause: ChangeCauseCode


# The contents of a pickled `ChangeDetector`.


class DetectorSnapshot(Struct, array_like=True):
    version: int
    threshold: float
    record: bytes
    verdict: int


# The entries of a shard's log: a checkpoint, then one `Journal` for each commit.


class StoredEvent(Struct, array_like=True, gc=False):
    kind: EventKindCode
    bandit: str
    id: str | None
    arm: str | None
    reward: float | None
    ts: float | None
    arms: tuple[str, ...] | None
    means: dict[str, float] | None
    source: str
    position: int
    payload: bytes
    merge_time: float


class StoredTable(Struct, array_like=True):
    """A bandit's pending choices. The bytes are those of `policies/pending/records.py`."""

    records: bytes  # The table record, then one record for each arm.
    choices: bytes
    ids: list[str | None]  # One for each of `choices`. None if it is closed.
    arms: list[str]
    means_by_id: dict[str, dict[str, float]]


class StoredBandit(Struct, array_like=True):
    name: str
    arms: tuple[str, ...]
    snapshot: bytes
    episode_start: float
    unanswered_count: int
    change_counts: dict[str, int] | None
    pseudo_regret_by_arm: dict[str, float] | None
    regret: float
    last_event_time: float = 0.0
    table: StoredTable | None = None


class Format1Choice(Struct, array_like=True, gc=False):
    """A choice or an early outcome. Only the migration from format 1 produces these."""

    bandit: str
    id: str
    arm: str
    status: StatusCode
    request_time: float | None
    deadline: float
    episode: int
    is_ordered: bool  # Whether it was still to be learned in the order of the choices.
    means: dict[str, float] | None
    outcome: StoredEvent | None
    stale_until: float  # If not 0, the request had waited through downtime.


class StoredWatermark(Struct, array_like=True):
    time: float
    confirming_event_count: int
    outlier_timestamps: list[float]
    idle_seconds: float
    late_event_count: int
    sample_start_time: float
    sample_start_count: int


class CheckpointHeader(Struct, tag="header"):
    settings: dict[str, Any]  # By setting name. The following entries were written under them.
    watermark: StoredWatermark
    has_timed_requests: bool
    accepted_count: int
    closed_early_count: int
    generation_start_time: float
    expiry_limit: float


class Bandits(Struct, tag="bandits"):
    bandits: list[StoredBandit]


class EarlyOutcomes(Struct, tag="early"):
    events: list[StoredEvent]
    start_times: list[float | None]  # One for each of `events`.


class Format1Choices(Struct, tag="pending"):
    choices: list[Format1Choice]


class FinishedIds(Struct, tag="finished"):
    is_current_generation: bool
    ids: list[tuple[str, str, str, StatusCode, float]]  # Bandit, id, arm, status and propensity.


class BufferedEvents(Struct, tag="buffered"):
    events: list[StoredEvent]


class JournalBatch(Struct, array_like=True):
    events: list[StoredEvent]
    watermark: float | None  # None if the events bypassed the merge buffer.


class Journal(Struct, tag="journal"):
    batches: list[JournalBatch]
    chosen_arms: list[str]  # One for each new request in `batches`.
    rules_version: int  # A key of `RULES_BY_VERSION`.


type LogEntry = (
    CheckpointHeader
    | Bandits
    | EarlyOutcomes
    | Format1Choices
    | FinishedIds
    | BufferedEvents
    | Journal
)


# A shard's manifest, with the connector's position in its input and output.


class StoredInputFile(Struct, array_like=True):
    path: bytes
    inode: int
    # The processed prefix of the decompressed contents.
    line_count: int
    size: int
    checksum: int


class StoredOutputFile(Struct, array_like=True):
    size: int
    tail_checksum: int
    path: bytes


class FilePosition(Struct, tag="file"):
    inputs: list[StoredInputFile]
    output: StoredOutputFile | None  # None after a clean exit.


class StoredPartition(Struct, array_like=True):
    topic: str
    partition: int
    next_offset: int
    watermark: float


class KafkaPosition(Struct, tag="kafka"):
    shard_count: int
    partitions: list[StoredPartition]
    topic_ids: dict[str, str]  # Of the topics in `partitions`, and of the state topic.


type SourcePosition = FilePosition | KafkaPosition


class Manifest(Struct):
    version: int  # The format of this manifest and of the log entries that it lists.
    start_index: int
    end_index: int  # Exclusive.
    rejected_counts: dict[str, int]
    source_position: SourcePosition | None


# A record of the forward topic.


class ForwardedBatch(Struct, array_like=True):
    version: int
    events: list[StoredEvent]
    sender_shards: list[int]  # Empty while more records of this batch follow.
    watermark: float  # The sender has sent all events up to this time. Infinite when it has no lag.
    sent_at: float
    # The lowest watermark of the sender's blocked input partitions.
    blocked_watermark: float = math.inf
