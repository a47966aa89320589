"""The engine's API: events in, choices and changes out, and immutable statistics.

Connectors import from here only. The submodules are private, which import-linter enforces. Each is
imported on first use, so that `--help` loads only the settings.
"""

from typing import TYPE_CHECKING

from stream_bandit.lazy_imports import build_lazy_getattr

if TYPE_CHECKING:
    from stream_bandit.engine.api import Engine as Engine
    from stream_bandit.engine.api import compile_kernels as compile_kernels
    from stream_bandit.engine.events import MAX_PAYLOAD_BYTES as MAX_PAYLOAD_BYTES
    from stream_bandit.engine.events import ChangeEvent as ChangeEvent
    from stream_bandit.engine.events import Choice as Choice
    from stream_bandit.engine.events import Event as Event
    from stream_bandit.engine.events import EventKind as EventKind
    from stream_bandit.engine.events import Output as Output
    from stream_bandit.engine.events import RejectedEventError as RejectedEventError
    from stream_bandit.engine.events import Rejection as Rejection
    from stream_bandit.engine.events import RejectionReason as RejectionReason
    from stream_bandit.engine.events import from_stored_events as from_stored_events
    from stream_bandit.engine.events import to_stored_events as to_stored_events
    from stream_bandit.engine.settings import MAX_NAME_LENGTH as MAX_NAME_LENGTH
    from stream_bandit.engine.settings import BanditSettings as BanditSettings
    from stream_bandit.engine.settings import EngineSettings as EngineSettings
    from stream_bandit.engine.settings import Name as Name
    from stream_bandit.engine.shard import Shard as Shard
    from stream_bandit.engine.stats import ArmStats as ArmStats
    from stream_bandit.engine.stats import BanditStats as BanditStats
    from stream_bandit.engine.stats import EngineStats as EngineStats
    from stream_bandit.engine.stats import read_policy_stats as read_policy_stats
    from stream_bandit.engine.validation import validate_event as validate_event
    from stream_bandit.engine.validation import validate_settings as validate_settings
    from stream_bandit.engine.watermark import JUMP_SECONDS as JUMP_SECONDS
    from stream_bandit.engine.watermark import Watermark as Watermark
    from stream_bandit.policies.reports import CHANGE_TEST_NAMES as CHANGE_TEST_NAMES
    from stream_bandit.policies.reports import Change as Change
else:
    __getattr__ = build_lazy_getattr(
        __name__,
        {
            "Engine": "engine.api",
            "compile_kernels": "engine.api",
            "MAX_PAYLOAD_BYTES": "engine.events",
            "ChangeEvent": "engine.events",
            "Choice": "engine.events",
            "Event": "engine.events",
            "EventKind": "engine.events",
            "Output": "engine.events",
            "RejectedEventError": "engine.events",
            "Rejection": "engine.events",
            "RejectionReason": "engine.events",
            "from_stored_events": "engine.events",
            "to_stored_events": "engine.events",
            "MAX_NAME_LENGTH": "engine.settings",
            "BanditSettings": "engine.settings",
            "EngineSettings": "engine.settings",
            "Name": "engine.settings",
            "Shard": "engine.shard",
            "ArmStats": "engine.stats",
            "BanditStats": "engine.stats",
            "EngineStats": "engine.stats",
            "read_policy_stats": "engine.stats",
            "validate_event": "engine.validation",
            "validate_settings": "engine.validation",
            "JUMP_SECONDS": "engine.watermark",
            "Watermark": "engine.watermark",
            "CHANGE_TEST_NAMES": "policies.reports",
            "Change": "policies.reports",
        },
    )
