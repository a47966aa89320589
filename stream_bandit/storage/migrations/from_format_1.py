"""Converts format 1 to format 2.

Format 2 renames fields, stores log entries by field name, moves the source position into the
manifest's schema, and excludes field names from a snapshot's layout checksum.
"""

import math
from typing import Any

import msgspec

from stream_bandit.storage.migrations.format_1_records import LAYOUTS


def migrate_snapshot(snapshot: list[Any]) -> list[Any]:
    """Keep the records and their checksum. The policy converts them with `convert_records`."""
    _, policy_name, layout_checksum, *contents = snapshot
    if layout_checksum != LAYOUTS[policy_name].checksum:
        raise ValueError(f"layout checksum {layout_checksum} is not that of {policy_name}")
    return [2, policy_name, layout_checksum, *contents]


def convert_pickled_state(policy_name: str, contents: list[Any]) -> list[Any]:
    """Build a format 1 snapshot from a pickle of that release, which has no version or layout."""
    builtins = msgspec.to_builtins(contents, builtin_types=[bytes])
    return [1, policy_name, LAYOUTS[policy_name].checksum, *builtins]


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": 2,
        "start_index": manifest["first"],
        "end_index": manifest["end"],
        "rejected_counts": manifest["rejected"],
        "source_position": _migrate_source_position(manifest["bookmark"]),
    }


def _migrate_source_position(data: bytes) -> dict[str, Any] | None:
    if not data:
        return None
    position = msgspec.msgpack.decode(data)
    if "files" in position:
        inputs = [[path, inode, *prefix] for path, inode, prefix in position["files"]]
        return {"type": "file", "inputs": inputs, "output": position["output"]}
    return {
        "type": "kafka",
        "shard_count": position["shards"],
        "partitions": [[*partition, *progress] for partition, *progress in position["lanes"]],
        "topic_ids": position.get("topic_ids", {}),
    }


def migrate_log_entry(entry: list[Any]) -> dict[str, Any]:
    tag, *fields = entry
    migrated: dict[str, Any] = _ENTRY_MIGRATIONS[tag](*fields)
    return migrated


def _migrate_header(
    settings: dict[str, Any],
    watermark: list[Any],
    _downtime: list[Any],
    accepted_count: int,
    closed_early_count: int,
    generation_start_time: float,
    expiry_limit: float = math.inf,
) -> dict[str, Any]:
    return {
        "type": "header",
        "settings": settings,
        "watermark": watermark,
        "has_timed_requests": True,
        "accepted_count": accepted_count,
        "closed_early_count": closed_early_count,
        "generation_start_time": generation_start_time,
        "expiry_limit": expiry_limit,
    }


def _migrate_bandits(bandits: list[Any]) -> dict[str, Any]:
    rows = [[name, arms, snapshot, *totals] for name, arms, snapshot, totals in bandits]
    return {"type": "bandits", "bandits": rows}


def _migrate_finished_ids(is_current_generation: bool, ids: list[Any]) -> dict[str, Any]:
    rows = [[*key, *arm_and_status, math.nan] for key, arm_and_status in ids]
    return {"type": "finished", "is_current_generation": is_current_generation, "ids": rows}


def _migrate_journal(
    batches: list[Any], chosen_arms: list[str], rules_version: int = 1
) -> dict[str, Any]:
    return {
        "type": "journal",
        "batches": batches,
        "chosen_arms": chosen_arms,
        "rules_version": rules_version,
    }


_ENTRY_MIGRATIONS: dict[int, Any] = {
    0: _migrate_header,
    1: _migrate_bandits,
    2: lambda choices: {"type": "pending", "choices": choices},
    3: _migrate_finished_ids,
    4: lambda events: {"type": "buffered", "events": events},
    5: _migrate_journal,
}
