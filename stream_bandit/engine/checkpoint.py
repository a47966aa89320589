"""Converts a processor's state to the stored schemas, and back."""

import sys
from collections.abc import Iterator
from itertools import batched

import msgspec
import numpy as np

from stream_bandit.engine.bandit import Bandit
from stream_bandit.engine.deduplication import FinishedId
from stream_bandit.engine.early_outcomes import EarlyOutcome
from stream_bandit.engine.events import from_stored_events, to_stored_events
from stream_bandit.engine.format_1_choices import load_format_1_choice
from stream_bandit.engine.pending import PendingChoices, Status
from stream_bandit.engine.processor import Processor
from stream_bandit.engine.settings import BanditSettings, EngineSettings
from stream_bandit.engine.watermark import Watermark
from stream_bandit.storage import schema
from stream_bandit.storage.errors import DamagedStateError, StateError

type Chunk = schema.Bandits | schema.EarlyOutcomes | schema.FinishedIds | schema.Format1Choices

# Small chunks keep a second copy of the state out of memory.
_BANDITS_PER_CHUNK = 100
_IDS_PER_CHUNK = 10_000
_STATUSES_BY_CODE = {status.value: status for status in Status}


def dump_header(processor: Processor) -> schema.CheckpointHeader:
    watermark = processor.time.watermark
    return schema.CheckpointHeader(
        settings=msgspec.to_builtins(processor.settings.extract_engine_settings()),
        watermark=schema.StoredWatermark(
            watermark.time,
            watermark.confirming_event_count,
            watermark.outlier_timestamps,
            watermark.idle_seconds,
            watermark.late_event_count,
            watermark.sample_start_time,
            watermark.sample_start_count,
        ),
        has_timed_requests=processor.time.has_timed_requests,
        accepted_count=processor.accepted_count,
        closed_early_count=processor.join.closed_early_count,
        generation_start_time=processor.join.finished_ids.generation_start_time,
        expiry_limit=processor.time.expiry_limit,
    )


def load_settings(header: schema.CheckpointHeader) -> EngineSettings:
    """Raise `ValueError` for an unknown setting, whose value would otherwise be ignored."""
    settings = msgspec.convert(header.settings, EngineSettings)
    unknown_names = header.settings.keys() - EngineSettings.__struct_fields__
    for bandit_settings in header.settings.get("bandits", {}).values():
        unknown_names |= bandit_settings.keys() - BanditSettings.__struct_fields__
    if unknown_names:
        raise ValueError(f"unknown setting {min(unknown_names)!r}")
    return settings


def load_header(header: schema.CheckpointHeader, settings: EngineSettings) -> Processor:
    processor = Processor(settings)
    stored = header.watermark
    processor.time.watermark = Watermark(
        time=stored.time,
        confirming_event_count=stored.confirming_event_count,
        outlier_timestamps=stored.outlier_timestamps,
        idle_seconds=stored.idle_seconds,
        late_event_count=stored.late_event_count,
        sample_start_time=stored.sample_start_time,
        sample_start_count=stored.sample_start_count,
    )
    processor.time.has_timed_requests = header.has_timed_requests
    processor.accepted_count = header.accepted_count
    processor.join.closed_early_count = header.closed_early_count
    processor.join.finished_ids.generation_start_time = header.generation_start_time
    processor.time.expiry_limit = header.expiry_limit
    return processor


def dump_bandits(processor: Processor) -> Iterator[schema.Bandits]:
    for bandits in batched(processor.bandits.values(), _BANDITS_PER_CHUNK, strict=False):
        yield schema.Bandits([_dump_bandit(bandit) for bandit in bandits])


def dump_early_outcomes(processor: Processor) -> Iterator[schema.EarlyOutcomes]:
    for chunk in batched(processor.join.early_outcomes.values(), _IDS_PER_CHUNK, strict=False):
        events = to_stored_events(early.event for early in chunk)
        yield schema.EarlyOutcomes(events, [early.start_time for early in chunk])


def dump_finished_ids(processor: Processor) -> Iterator[schema.FinishedIds]:
    cache = processor.join.finished_ids
    for generation in (cache.previous_generation, cache.current_generation):
        for chunk in batched(generation.items(), _IDS_PER_CHUNK, strict=False):
            rows = [(*key, each.arm, each.status, each.propensity) for key, each in chunk]
            yield schema.FinishedIds(generation is cache.current_generation, rows)  # type: ignore[arg-type]


def load_chunk(processor: Processor, chunk: Chunk) -> None:
    """Load bandits before the pending choices that refer to them."""
    get_settings = processor.settings.get_bandit_settings
    match chunk:
        case schema.Bandits(bandits):
            for stored in bandits:
                processor.bandits[stored.name] = _load_bandit(stored, get_settings(stored.name))
        case schema.EarlyOutcomes(events, start_times):
            for event, start_time in zip(from_stored_events(events), start_times, strict=False):
                early = EarlyOutcome(event, get_settings(event.bandit).wait, start_time)
                processor.join.early_outcomes[event.bandit, event.id or ""] = early
        case schema.Format1Choices(choices):
            for choice in choices:
                load_format_1_choice(processor, choice)
        case schema.FinishedIds(is_current_generation, ids):
            cache = processor.join.finished_ids
            target = (
                cache.current_generation if is_current_generation else cache.previous_generation
            )
            for bandit, id_, arm, status, propensity in ids:
                target[bandit, id_] = FinishedId(arm, _STATUSES_BY_CODE[status], propensity)


def finish_loading(processor: Processor) -> None:
    """Derive the counts and timers that are not stored."""
    join = processor.join
    time = processor.time
    join.pending_count = len(join.early_outcomes)
    for name, bandit in processor.bandits.items():
        if (pending := bandit.pending) is not None:
            join.pending_count += len(pending.index_by_id)
            if np.isnan(pending.choices["start_time"][-1:]).any():
                time.untimed_bandits[name] = bandit
    for key, early in join.early_outcomes.items():
        if early.start_time is None:
            time.untimed_outcomes[key] = early
    join.timers.rebuild_timers()


def _dump_bandit(bandit: Bandit) -> schema.StoredBandit:
    return schema.StoredBandit(
        bandit.name,
        bandit.arms,
        bandit.policy.snapshot(),
        bandit.episode_start,
        bandit.unanswered_count,
        bandit.change_counts,
        bandit.pseudo_regret_by_arm,
        bandit.regret,
        bandit.last_event_time,
        None if bandit.pending is None else _dump_table(bandit.pending),
    )


def _load_bandit(stored: schema.StoredBandit, settings: BanditSettings) -> Bandit:
    try:
        bandit = Bandit(stored.name, settings, stored.snapshot)
    except StateError as error:
        raise StateError(f"bandit {stored.name!r}: {error}") from None
    bandit.set_arms(tuple(map(sys.intern, stored.arms)))
    for arm in () if settings.arms else bandit.arms:
        bandit.policy.find_or_add_arm(arm)
    if len(bandit.arms) > bandit.policy.max_offered_arms:
        raise StateError(f"bandit {stored.name!r} has more arms than its policy allows")
    if stored.table is not None:
        _load_table(bandit, stored.table)
    bandit.last_event_time = stored.last_event_time
    bandit.episode_start = stored.episode_start
    bandit.unanswered_count = stored.unanswered_count
    bandit.change_counts = stored.change_counts
    bandit.pseudo_regret_by_arm = stored.pseudo_regret_by_arm
    bandit.regret = stored.regret
    return bandit


def _dump_table(pending: PendingChoices) -> schema.StoredTable:
    pending.free_capacity()
    return schema.StoredTable(
        *pending.dump_records(), pending.ids, pending.arms, pending.means_by_id
    )


def _load_table(bandit: Bandit, stored: schema.StoredTable) -> None:
    pending = bandit.pending = PendingChoices()
    pending.load_records(stored.records, stored.choices, len(bandit.state.arm_ids))
    pending.apply_settings(bandit.settings)
    pending.set_ids(stored.ids)
    pending.arms = list(map(sys.intern, stored.arms))
    pending.means_by_id = stored.means_by_id
    open_indexes = np.flatnonzero(pending.choices["status"] == Status.OPEN).tolist()
    has_equal_lengths = len(pending.choices) == len(stored.ids) == len(stored.arms)
    if not has_equal_lengths or open_indexes != list(pending.index_by_id.values()):
        raise DamagedStateError("the ids of the pending choices do not match their records")
