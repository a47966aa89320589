"""The limits on an event's size and on its JSON nesting depth."""

from typing import Any

import msgspec

from stream_bandit.engine import MAX_PAYLOAD_BYTES, RejectedEventError, RejectionReason

MAX_EVENT_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 64


def is_small_json(payload: bytes) -> bool:
    """Whether `payload` cannot exceed a limit, and needs no truncation to `MAX_PAYLOAD_BYTES`."""
    is_short = len(payload) <= MAX_PAYLOAD_BYTES
    return is_short and payload.count(b"{") + payload.count(b"[") <= MAX_NESTING_DEPTH


def check_event_size(payload: bytes) -> None:
    """Reject `payload` if it exceeds `MAX_EVENT_BYTES` without its line terminator."""
    if len(payload.removesuffix(b"\n").removesuffix(b"\r")) > MAX_EVENT_BYTES:
        raise RejectedEventError(
            RejectionReason.TOO_LARGE, f"an event has at most {MAX_EVENT_BYTES:,} bytes"
        )


def decode_large_json(payload: bytes) -> Any:
    """Decode `payload`, or reject it if it exceeds `MAX_EVENT_BYTES` or `MAX_NESTING_DEPTH`."""
    check_event_size(payload)
    detail = f"an event nests at most {MAX_NESTING_DEPTH} levels deep"
    try:
        document = msgspec.json.decode(payload)
    except RecursionError:
        raise RejectedEventError(RejectionReason.TOO_DEEP, detail) from None
    if _compute_nesting_depth(document) > MAX_NESTING_DEPTH:
        raise RejectedEventError(RejectionReason.TOO_DEEP, detail)
    return document


def _compute_nesting_depth(document: Any) -> int:
    depth = 0
    values = [document]
    while containers := [value for value in values if isinstance(value, dict | list)]:
        values = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
        ]
        depth += 1
    return depth
